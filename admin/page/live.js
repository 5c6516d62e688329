// Reading the locks, again and again. The address holds the filter and the page,
// and its history entry the scroll position, so a reload or Back finds the same view.

const pollEvery = 2000;
const typingPause = 150;

let drawn = null; // the report that the table shows
let arriving = true; // the table has yet to show the present address
let reading = null; // aborts the request under way
let timer = 0;
let pressed = false;

function addressed() {
  const query = new URLSearchParams(location.search);
  return {filter: query.get("filter") ?? "", offset: Math.max(parseInt(query.get("offset"), 10) || 0, 0)};
}

function addressOf({filter, offset}) {
  const address = new URL(document.URL);
  address.search = new URLSearchParams({...filter && {filter}, ...offset && {offset}});
  return address;
}

function totalsOf({redis, waiters_at_least: atLeast, totals: {locks, holders, slow, waiters}}) {
  const waiting = (atLeast && redis === "complete" ? "at least " : "") + count(waiters, "waiter");
  const totals = `${count(locks, "lock")} · ${count(holders, "holder")}, ${number(slow)} slow · ${waiting}`;
  if (redis === "complete") return totals;
  return redis === "unavailable" || locks === 0 ? "Totals unknown" : `At least ${totals}`;
}

function rangeOf({redis, matched, offset, locks}) {
  const whole = redis === "complete";
  if (matched > 0) return `${number(offset + 1)} to ${number(offset + locks.length)} of ${number(matched)}${whole ? "" : " found"}`;
  if (!whole) return "No locks were found.";
  return addressed().filter.trim() ? "No lock matches." : "No locks are held.";
}

// The health of Redis and of the instance is shown even while the table is paused.
function renderHealth({report, error}) {
  setText($("totals"), error ? "Totals unknown" : totalsOf(report));
  $("totals").classList.toggle("unknown", Boolean(error) || report.redis === "unavailable");
  banner("notice", report?.notice ?? "");
  $("notice").classList.toggle("bad", report?.redis === "unavailable");
  banner("failure", error ? `The table is out of date: ${error.message}` : "");
  $("locks").classList.toggle("stale", Boolean(error));
}

function renderPager({offset, matched, page_size: size}) {
  $("pager").hidden = matched <= size;
  setText($("page"), `Page ${number(Math.floor(offset / size) + 1)} of ${number(Math.ceil(matched / size))}`);
  $("previous").ariaDisabled = offset === 0; // a disabled button would lose the focus
  $("next").ariaDisabled = offset + size >= matched;
}

function renderPause() {
  const live = $("live").checked, paused = !live || selecting();
  $("live").indeterminate = live && paused;
  banner("paused", live && paused ? "The table is paused while text in it is selected." : "");
  $("time").classList.toggle("paused", paused);
  if (drawn) setText($("time"), `${paused ? "paused at" : "as of"} ${new Date(drawn.time).toISOString().slice(11, 19)} UTC`);
}

function render(report) {
  drawn = report;
  setText($("range"), rangeOf(report));
  renderPager(report);
  renderTable(report);
  renderPause();
  if (arriving) scrollTo(0, history.state?.scrollY ?? 0);
  arriving = false;
}

function selecting() {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode($("locks"), true);
}

// A poll leaves the table alone while it is being clicked, copied from or decided on.
const inUse = () => !$("live").checked || pressed || $("confirm").open || selecting();

function poll() {
  if ($("live").checked && !document.hidden) refresh(inUse);
  else timer = setTimeout(poll, pollEvery);
}

// read falls back on the last page if the list has become too short. The address
// follows only if the list is whole, so that the page number outlasts an outage.
async function read({filter, offset}, signal) {
  $("json").href = `?${new URLSearchParams({format: "json", filter, offset})}`;
  const report = await call($("json").search, {signal});
  if (offset === 0 || offset < report.matched) return report;
  const last = {filter, offset: Math.max(Math.ceil(report.matched / report.page_size) - 1, 0) * report.page_size};
  if (report.redis === "complete") history.replaceState(history.state, "", addressOf(last));
  return read(last, signal);
}

function stopReading() {
  clearTimeout(timer);
  reading?.abort();
}

async function refresh(unwanted = () => false) {
  stopReading();
  const {signal} = reading = new AbortController();
  const result = await read(addressed(), signal).then(report => ({report}), error => ({error}));
  if (signal.aborted) return;
  timer = setTimeout(poll, pollEvery);
  renderHealth(result);
  if (result.report && !unwanted()) render(result.report);
}

function arrive() {
  arriving = true;
  clearOutcomes();
  refresh();
}

function turn(button, pages) {
  if (button.ariaDisabled === "true") return;
  history.pushState(null, "", addressOf({...addressed(), offset: Math.max(drawn.offset + pages * drawn.page_size, 0)}));
  arrive();
}

function followAddress() {
  $("filter").value = addressed().filter;
  arrive();
}

$("filter").oninput = () => {
  stopReading();
  timer = setTimeout(() => {
    history.replaceState(null, "", addressOf({filter: $("filter").value, offset: 0}));
    arrive();
  }, typingPause);
};
$("previous").onclick = () => turn($("previous"), -1);
$("next").onclick = () => turn($("next"), +1);
$("live").onchange = () => {
  renderPause();
  if ($("live").checked) refresh(inUse);
};
$("locks").onpointerdown = event => { pressed = event.button === 0; };
onpointerup = onpointercancel = () => { pressed = false; };
document.onselectionchange = renderPause;
// The browser would restore the position before the table is there.
history.scrollRestoration = "manual";
window.onscrollend = () => arriving || history.replaceState({scrollY}, "");
onpopstate = followAddress;
// Not autofocus: that scrolls to the top at the first frame, which may come after the table.
$("filter").focus({preventScroll: true});
followAddress();
