// The table of locks.

// A participant of release 2 does not say who it is.
const unknownParticipant = "an unknown process";
const processOf = caller => caller.host && `${caller.host} pid ${caller.pid}`;

function metaOf(caller) {
  return [
    ...Object.entries(caller.meta ?? {}).map(([name, value]) => element("span", "meta", `${name}=${value}`)),
    caller.meta_cut && tag("more metadata"),
  ];
}

const isOtherClient = caller => !caller.host && !caller.taken_by;

function who(caller) {
  return [
    element("span", "who", isOtherClient(caller) ? caller.value : processOf(caller) || unknownParticipant),
    caller.local && tag("this process"),
    isOtherClient(caller) && tag("another client"),
    caller.mode !== "exclusive" && tag(caller.limit ? `limit ${caller.limit}` : caller.mode),
    ...metaOf(caller),
  ];
}

function participantLine(role, participant) {
  return element("span", "participant", `${role} `, element("span", "who", processOf(participant) || unknownParticipant), ...metaOf(participant));
}

function participantLines({taken_by: takenBy, others = [], other_count: total = 0}) {
  return [
    takenBy && participantLine("first taken by", takenBy),
    ...others.map(other => participantLine("also at work:", other)),
    total > others.length && element("span", "participant", `and ${number(total - others.length)} more at work`),
  ];
}

function heldFor(holder) {
  if (holder.parked) return "";
  if (holder.held_ms === null) return "unknown";
  return (holder.held_exact ? "" : "≤ ") + duration(holder.held_ms);
}

function callSiteOf({place}, tagName) {
  const node = element(tagName, "call-site", place.split("/").slice(-2).join("/"));
  node.title = place;
  return node;
}

function nameLink(lock) {
  const link = element("a", "name", nameOf(lock));
  link.href = `?${new URLSearchParams({filter: nameOf(lock)})}`;
  return link;
}

function holderRow(lock, holder) {
  const held = element("td", "number", heldFor(holder));
  if (holder.asked) held.title = `asked at ${holder.asked}`;
  return element("tr", holder.slow ? "holder slow" : "holder",
    element("td", "", holder.resting ? "minimum hold" : holder.parked ? "parked" : "holds", holder.slow && tag("slow", "warn"), holder.deadlocked && tag("deadlock", "bad")),
    element("td", "caller", holder.parked && element("span", "dim", "first taken by "), ...who(holder),
      holder.place && callSiteOf(holder, "span"), ...participantLines(holder)),
    held,
    element("td", "number lease", holder.ttl_ms < 0 ? tag("no expiry", "warn") : duration(holder.ttl_ms)),
    element("td", "number", holder.token && releaseButton(lock, holder)));
}

function waiterRow(waiter) {
  return element("tr", "waiter",
    element("td", "dim", waiter.position ? `waits, #${waiter.position}` : "waits"),
    element("td", "caller", ...who(waiter), waiter.behind && tag(`and ${number(waiter.behind)} more there`)),
    element("td", "number", duration(waiter.waited_ms)),
    element("td", ""), element("td", ""));
}

function noteRow(text) {
  const cell = element("td", "dim", text);
  cell.colSpan = 5;
  return element("tr", "note", cell);
}

function moreRow(total, shown, noun) {
  return total > shown.length && noteRow(`and ${count(total - shown.length, `more ${noun}`)}`);
}

function queueRow({waiters, waiter_count: total, waiters_at_least: atLeast}) {
  if (atLeast) return total > 0 && noteRow(`at least ${count(total, "waiter")} in all`);
  return total > waiters.length && noteRow(`${count(total, "waiter")} in all`);
}

function lockRows(lock) {
  const rows = [
    lock.holder_count === 0 && noteRow("no holder seen"),
    ...lock.holders.map(holder => holderRow(lock, holder)),
    moreRow(lock.holder_count, lock.holders, "holder"),
    ...lock.waiters.map(waiterRow),
    queueRow(lock),
  ].filter(Boolean);
  const head = element("th", "", nameLink(lock));
  head.scope = "rowgroup";
  head.rowSpan = rows.length;
  rows[0].prepend(head);
  const body = element("tbody", "", ...rows);
  body.dataset.lock = nameOf(lock);
  return body;
}

function renderTable(report) {
  const restoreScroll = saveScroll(), restoreFocus = saveFocus();
  $("locks").replaceChildren($("locks").tHead, ...report.locks.map(lockRows));
  renderContention(report);
  restoreScroll();
  restoreFocus();
}

const drawnLocks = () => [...$("locks").tBodies];
const drawnLock = name => drawnLocks().find(body => body.dataset.lock === name);

// saveScroll returns a function that keeps the screen still when locks above it
// have come or gone. It goes by the visible lock that moved least, since one that
// changes hands moves to the far end of the list.
function saveScroll() {
  const visible = drawnLocks().map(body => ({name: body.dataset.lock, box: body.getBoundingClientRect()}))
    .filter(({box}) => scrollY > 0 && box.bottom > 0 && box.top < innerHeight);
  return () => {
    const shifts = visible.map(({name, box}) => drawnLock(name)?.getBoundingClientRect().top - box.top);
    const [least] = shifts.filter(shift => Math.abs(shift) < innerHeight).sort((a, b) => Math.abs(a) - Math.abs(b));
    if (least) scrollBy(0, least);
  };
}

// saveFocus returns a function that focuses the same control in the new table. If
// that has gone it takes the nearest lock's name, never another holder's button.
function saveFocus() {
  const body = document.activeElement?.closest("tbody");
  if (!body) return () => {};
  const {token} = document.activeElement.dataset, index = drawnLocks().indexOf(body);
  return () => {
    const nearest = drawnLock(body.dataset.lock) ?? drawnLocks()[index] ?? drawnLocks().at(-1);
    (releaseButtonOf(token) ?? nearest?.querySelector(".name") ?? $("locks")).focus({preventScroll: true});
  };
}
