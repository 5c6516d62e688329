// What concerns more than one lock: deadlocks, and this process's hot keys.

function linkItem(link) {
  return element("li", "", nameLink(link), " is held by ", element("span", "who", `${link.host} pid ${link.pid}`),
    " at ", callSiteOf(link, "code"), ", which waits for ", nameLink(link.waits_for));
}

function deadlockBox({links, link_count: total}) {
  const more = total > links.length && element("li", "", `and ${count(total - links.length, "more link")}`);
  return element("div", "deadlock bad", element("h2", "", "Deadlock"), element("ul", "", ...links.map(linkItem), more));
}

function hotKeyRow(key) {
  return element("tr", "", element("th", "", nameLink(key)),
    element("td", "number", count(key.calls, "call")),
    element("td", "number", `${number(key.refused)} refused`),
    element("td", "number", `${duration(key.waited_ms)} waited`));
}

// redraw keeps the focus on the same link, and leaves a part alone if it has not changed.
function redraw(node, children) {
  if (node.children.length === children.length && children.every((child, i) => child.isEqualNode(node.children[i]))) return;
  const focused = node.contains(document.activeElement) && document.activeElement.href;
  node.replaceChildren(...children);
  [...node.querySelectorAll("a")].find(link => link.href === focused)?.focus({preventScroll: true});
}

function renderContention({deadlocks, hot_keys: hotKeys}) {
  redraw($("deadlocks"), deadlocks.map(deadlockBox));
  redraw($("hot-keys"), hotKeys.map(hotKeyRow));
  $("hot").hidden = $("to-hot").hidden = hotKeys.length === 0;
}

// Following the link would add a history entry, which redraws the table and scrolls back to the top.
$("to-hot").onclick = event => {
  event.preventDefault();
  $("hot").scrollIntoView();
  $("hot").focus({preventScroll: true});
};
