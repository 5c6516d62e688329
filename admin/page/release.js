// Releasing a holder: the button, the question and the outcome.

const successShownFor = 10000;
const releasing = new Set(); // the tokens of releases under way

const releaseButtonOf = token => [...$("locks").querySelectorAll(".release")].find(button => button.dataset.token === token);
const others = (n, holder) => count(n, holder.mode === "shared" ? "other reader" : "other holder");

function releaseButton(lock, holder) {
  const button = element("button", "release");
  button.dataset.token = holder.token;
  button.onclick = () => releasing.has(holder.token) || ask(lock, holder);
  showProgress(button);
  return button;
}

// It sets aria-disabled because a disabled button loses the focus.
function showProgress(button) {
  if (!button) return;
  const busy = releasing.has(button.dataset.token);
  button.textContent = busy ? "Releasing…" : "Release";
  button.ariaDisabled = busy;
}

function effectOnHolder(holder) {
  if (isOtherClient(holder)) return "The key is deleted. The client that wrote it is not told, and its work runs on.";
  if (holder.parked) return "Nobody is at work. This ends the hold, and its token will no longer resume it.";
  if (holder.resting) return "Its work is over. This ends the minimum hold, so the job may run again now.";
  if (holder.taken_by) return "This ends the whole hold: everybody at work in it is cancelled, and its token will no longer resume it.";
  return "This holder's context is cancelled. Work that ignores its context runs on beside the next holder's.";
}

function effectOnLock(lock, holder) {
  if (holder.limit) return "A waiter can then take its permit.";
  if (holder.mode === "shared" && lock.holder_count > 1) {
    return `The lock stays held by ${others(lock.holder_count - 1, holder)}, so a writer goes on waiting.`;
  }
  return lock.waiter_count > 0 ? "The next waiter starts at once." : "If anybody is waiting, the first starts at once.";
}

// Rows move, so the question repeats whom the click was on.
function ask(lock, holder) {
  $("confirm-lock").textContent = nameOf(lock);
  $("confirm-holder").replaceChildren(holder.parked ? "First taken by " : "Held by ", ...[...who(holder), ...participantLines(holder)].filter(Boolean));
  $("confirm-effect").textContent = `${effectOnHolder(holder)} ${effectOnLock(lock, holder)}`;
  $("release").onclick = () => release(lock, holder);
  $("confirm").showModal();
}

function successOf(answer, lock, holder) {
  if (answer.parked) return `Released ${nameOf(lock)}. It was parked, and its token will no longer resume it.`;
  if (!answer.other_holders) return `Released ${nameOf(lock)}.`;
  return `Evicted one holder. ${nameOf(lock)} is still held by ${others(answer.other_holders, holder)}.`;
}

// A release that had no answer may still have reached Redis.
function failureOf(error, lock) {
  const reason = error instanceof Refusal ? error.message : `no answer came, so it may or may not have been released (${error.message})`;
  return `${nameOf(lock)}: ${reason}.`;
}

function clearOutcomes() {
  for (const line of $("outcome").querySelectorAll(".good, .bad")) line.remove();
}

// A success goes by itself, and a failure stays until it has been seen.
function settle(line, kind, text) {
  const dismiss = element("button", "", "Dismiss");
  dismiss.onclick = () => {
    if (document.activeElement === dismiss) $("locks").focus({preventScroll: true});
    line.remove();
  };
  line.className = `banner ${kind}`;
  line.replaceChildren(element("span", "", text), dismiss);
  if (kind === "good") setTimeout(dismiss.onclick, successShownFor);
}

async function release(lock, holder) {
  $("confirm").close();
  clearOutcomes();
  const line = element("p", "banner plain", `Releasing ${nameOf(lock)}…`);
  $("outcome").append(line);
  releasing.add(holder.token);
  showProgress(releaseButtonOf(holder.token));
  try {
    const answer = await call("", {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify({holder: holder.token})});
    settle(line, "good", successOf(answer, lock, holder));
  } catch (error) {
    settle(line, "bad", failureOf(error, lock));
  }
  releasing.delete(holder.token);
  showProgress(releaseButtonOf(holder.token));
  refresh(() => pressed); // a redraw under the pointer would swallow its click
}

$("cancel").onclick = () => $("confirm").close();
