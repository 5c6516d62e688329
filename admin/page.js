"use strict";

const pollEvery = 2000;
const patience = 20000;
// One URL serves everything, so it does not matter where the handler is mounted.
const endpoint = location.origin + location.pathname;
const $ = id => document.getElementById(id);

let offset = 0;
let pageSize = 0;
let reading = null; // aborts the request under way
let timer = 0;
let pressed = false;

// Strings among the children become text nodes: nothing here parses markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function banner(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text; // or a screen reader repeats it
  $(id).hidden = !text;
}

const number = n => n.toLocaleString("en");
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const nameOf = lock => `${lock.namespace}:${lock.id}`;
const tag = (text, kind = "") => element("span", `tag ${kind}`, text);

function duration(ms) {
  const s = Math.floor(ms / 1000), m = Math.floor(s / 60), h = Math.floor(m / 60);
  if (s < 1) return `${ms} ms`;
  if (m < 1) return `${(Math.floor(ms / 100) / 10).toFixed(1)} s`;
  if (h < 1) return `${m} m ${s % 60} s`;
  return h < 48 ? `${h} h ${m % 60} m` : `${number(Math.floor(h / 24))} d`;
}

function who(caller) {
  return [
    element("span", "who", caller.host ? `${caller.host} pid ${caller.pid}` : caller.value),
    caller.local && tag("this process"),
    !caller.host && tag("another client"),
    caller.mode !== "exclusive" && tag(caller.limit ? `limit ${caller.limit}` : caller.mode),
    ...Object.entries(caller.meta ?? {}).map(([name, value]) => element("span", "meta", `${name}=${value}`)),
    caller.meta_cut && tag("more metadata"),
  ];
}

function heldFor(holder) {
  if (holder.held_ms === null) return "unknown";
  return (holder.local ? "" : "≤ ") + duration(holder.held_ms);
}

function holderRow(lock, holder) {
  const held = element("td", "number", heldFor(holder));
  if (holder.asked) held.title = `asked at ${holder.asked}`;
  const place = holder.place && element("span", "place", holder.place.split("/").slice(-2).join("/"));
  if (place) place.title = holder.place;
  return element("tr", holder.slow ? "holder slow" : "holder",
    element("td", "", holder.resting ? "minimum hold" : "holds", holder.slow && tag("slow", "warn")),
    element("td", "caller", ...who(holder), place),
    held,
    element("td", "number lease", holder.ttl_ms < 0 ? tag("no expiry", "warn") : duration(holder.ttl_ms)),
    element("td", "number", holder.token && releaseButton(lock, holder)));
}

function waiterRow(waiter, i) {
  return element("tr", "waiter",
    element("td", "dim", `waits, #${i + 1}`),
    element("td", "caller", ...who(waiter)),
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

function lockRows(lock) {
  const rows = [
    lock.holder_count === 0 && noteRow("no holder seen"),
    ...lock.holders.map(holder => holderRow(lock, holder)),
    moreRow(lock.holder_count, lock.holders, "holder"),
    ...lock.waiters.map(waiterRow),
    moreRow(lock.waiter_count, lock.waiters, "waiter"),
  ].filter(Boolean);
  const link = element("a", "name", nameOf(lock));
  link.href = `?${new URLSearchParams({filter: nameOf(lock)})}`;
  link.dataset.focus = nameOf(lock);
  const head = element("th", "", link);
  head.scope = "rowgroup";
  head.rowSpan = rows.length;
  rows[0].prepend(head);
  return element("tbody", "", ...rows);
}

function renderTable(locks) {
  const focus = document.activeElement?.dataset.focus;
  $("locks").replaceChildren($("locks").tHead, ...locks.map(lockRows));
  if (focus) [...document.querySelectorAll("[data-focus]")].find(e => e.dataset.focus === focus)?.focus({preventScroll: true});
}

function rangeOf(report) {
  const end = report.offset + report.locks.length;
  if (report.matched > 0) return `${number(report.offset + 1)} to ${number(end)} of ${number(report.matched)}`;
  if (report.redis !== "complete") return "No locks were found.";
  return $("filter").value.trim() ? "No lock matches." : "No locks are held.";
}

function render(report) {
  const {locks, holders, slow, waiters} = report.totals;
  $("totals").textContent = `${count(locks, "lock")} · ${count(holders, "holder")}, ${number(slow)} slow · ${count(waiters, "waiter")}`;
  $("time").textContent = `as of ${new Date(report.time).toISOString().slice(11, 19)} UTC`;
  $("range").textContent = rangeOf(report);
  $("previous").hidden = $("next").hidden = report.matched <= pageSize;
  $("previous").disabled = offset === 0;
  $("next").disabled = offset + pageSize >= report.matched;
  banner("notice", report.notice ?? "");
  renderTable(report.locks);
}

// call returns the answer's JSON, or throws what went wrong.
async function call(query, options) {
  const signal = AbortSignal.any([options.signal, AbortSignal.timeout(patience)].filter(Boolean));
  const response = await fetch(endpoint + query, {...options, signal});
  const body = await response.json().catch(() => ({error: `the answer was HTTP ${response.status}, and not JSON`}));
  if (!response.ok || body.error) throw new Error(body.error ?? `HTTP ${response.status}`);
  return body;
}

// A poll leaves the table alone while it is being clicked, copied from or decided on.
function inUse() {
  const selection = getSelection();
  return !$("live").checked || document.hidden || pressed || $("confirm").open ||
    (!selection.isCollapsed && $("locks").contains(selection.anchorNode));
}

function poll() {
  if (inUse()) timer = setTimeout(poll, pollEvery);
  else refresh(inUse);
}

async function refresh(unwanted = () => false) {
  clearTimeout(timer);
  reading?.abort();
  const {signal} = reading = new AbortController();
  $("json").href = `?${new URLSearchParams({format: "json", filter: $("filter").value, offset})}`;
  let failure = "";
  try {
    const report = await call($("json").search, {signal});
    if (signal.aborted) return;
    pageSize = report.page_size;
    if (offset > 0 && offset >= report.matched) return turnTo(report.matched - 1 - (report.matched - 1) % pageSize);
    if (!unwanted()) render(report);
  } catch (error) {
    if (signal.aborted) return;
    failure = `The table is out of date: ${error.message}`;
  }
  banner("failure", failure);
  $("locks").classList.toggle("stale", Boolean(failure));
  timer = setTimeout(poll, pollEvery);
}

function turnTo(start) {
  offset = Math.max(start, 0);
  refresh();
}

// Rows move, so the question repeats whom the click was on.
function releaseButton(lock, holder) {
  const button = element("button", "release", "Release");
  button.dataset.focus = holder.token;
  button.onclick = () => {
    $("confirm-lock").textContent = nameOf(lock);
    $("confirm-holder").replaceChildren("Held by ", ...who(holder).filter(Boolean));
    $("release").onclick = () => release(lock, holder);
    $("confirm").showModal();
  };
  return button;
}

async function release(lock, holder) {
  $("confirm").close();
  try {
    await call("", {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify({holder: holder.token})});
    banner("outcome", `Released ${nameOf(lock)}.`);
  } catch (error) {
    banner("outcome", `Releasing ${nameOf(lock)}: ${error.message}.`);
  }
  $("outcome").scrollIntoView({block: "nearest"});
  refresh();
}

$("filter").value = new URLSearchParams(location.search).get("filter") ?? "";
$("filter").oninput = () => {
  banner("outcome", "");
  clearTimeout(timer);
  reading?.abort();
  timer = setTimeout(() => {
    const filter = $("filter").value;
    const address = new URL(document.URL);
    address.search = filter && new URLSearchParams({filter});
    history.replaceState(null, "", address);
    turnTo(0);
  }, 150);
};
$("previous").onclick = () => turnTo(offset - pageSize);
$("next").onclick = () => turnTo(offset + pageSize);
$("cancel").onclick = () => $("confirm").close();
$("locks").onpointerdown = event => { pressed = event.button === 0; };
onpointerup = onpointercancel = () => { pressed = false; };
refresh();
