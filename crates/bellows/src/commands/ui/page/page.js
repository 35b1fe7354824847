// Selection, search, keys and live updates. The server draws the page, and this makes no markup
// from strings: every name reaches the document as a text node or an attribute's value.

/**
 * A node or pod: its name, its headline in `lines`, the rest in `bodies`, and a pod's node in
 * `subjects`. See explanations.rs.
 * @typedef {[name: string, headline: number, body: number, node?: number]} Subject
 * @typedef {{lines: string[], bodies: number[][], subjects: Subject[]}} Explanations
 * @typedef {{version: string, problem: string | null}} Status
 */

const POLL_MS = 2000;
const PATIENCE_MS = 60_000;
const MOST_MATCHES = 30;

/** @param {string} id */
const byId = (id, root = document) => /** @type {HTMLElement} */ (root.getElementById(id));

/** @type {(selector: string, root?: ParentNode) => HTMLElement[]} */
const all = (
  selector,
  root = document,
) => /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);

/** @type {(tag: string, ...children: (Node | string)[]) => HTMLElement} */
function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

const search = /** @type {HTMLInputElement} */ (byId("search"));
/** @type {Explanations | undefined} */
let parsed;
let selected = "";
/** The node that Tab stops at. All the bars together are one stop. */
let cursor = "";
/** Gives the focus back to where the panel was opened from. */
let returnFocus = () => search.focus();

/** @returns {Explanations} */
const explanations = () => parsed ??= JSON.parse(byId("explanations").textContent);

// Selecting

/** @param {string} subject */
function link(subject) {
  const button = make("button", subject.slice(subject.indexOf("/") + 1));
  button.dataset.subject = subject;
  return button;
}

/** @param {Subject[]} subjects */
const links = (subjects) => make("ul", ...subjects.map(([name]) => make("li", link(name))));

/** @param {string} name */
function explain(name) {
  const { lines, bodies, subjects } = explanations();
  const index = subjects.findIndex((it) => it[0] === name);
  if (index < 0) return [make("p", "It is not in the cluster now.")];
  const [, headline, body, node] = subjects[index];
  const parts = [make("p", lines[headline])];
  for (const line of bodies[body].map((at) => lines[at])) {
    const list = parts.at(-1);
    if (line.startsWith("    ")) list?.lastElementChild?.append(make("div", line.trim()));
    else if (line.startsWith("  ")) list?.append(make("li", line.trim()));
    else parts.push(make("h3", line), make("ul"));
  }
  const pods = subjects.filter((it) => it[3] === index);
  // A node's labels are many, and matter less than its pods.
  const labels = parts.findIndex((it) => it.textContent === "Labels");
  const list = pods.length > 0 ? [make("h3", `Pods (${pods.length})`), links(pods)] : [];
  parts.splice(labels < 0 ? parts.length : labels, 0, ...list);
  if (node !== undefined) parts.push(make("h3", "Node"), links([subjects[node]]));
  return parts;
}

function showSelection() {
  for (const it of all("main [data-subject]")) {
    it.ariaCurrent = it.dataset.subject === selected ? "true" : null;
  }
  byId("panel").hidden = !selected;
  byId("subject").textContent = selected;
  fill(byId("explanation"), selected ? explain(selected) : []);
}

/** @param {string} subject An empty one closes the panel. */
function select(subject) {
  selected = subject;
  history.replaceState(null, "", `#${encodeURIComponent(subject).replaceAll("%2F", "/")}`);
  showSelection();
  byId("panel").scrollTop = 0;
  if (subject) byId("subject").focus({ preventScroll: true });
  else returnFocus();
}

function selectFromAddress() {
  const subject = [...new URLSearchParams(location.hash.slice(1)).keys()][0] ?? "";
  if (/^(group|node|pod)\//.test(subject)) select(subject);
}

// Searching

/** The subjects that have every word in their name or in what is said of them. */
function find(/** @type {string[]} */ words) {
  const { lines, bodies, subjects } = explanations();
  const lowered = lines.map((line) => line.toLowerCase());
  return words.reduce((found, word) => {
    const inLine = lowered.map((line) => line.includes(word));
    const inBody = bodies.map((body) => body.some((at) => inLine[at]));
    return found.filter(([name, headline, body]) =>
      inLine[headline] || inBody[body] || name.toLowerCase().includes(word)
    );
  }, subjects);
}

function showMatches() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = words.length > 0 ? find(words) : undefined;
  const names = new Set(found?.map(([name]) => name));
  const state = all("[data-state][aria-pressed=true]")[0]?.dataset.state;
  for (const bar of all(".node")) {
    const isFound = !found || names.has(bar.dataset.subject ?? "");
    bar.hidden = !isFound || (state !== undefined && !bar.classList.contains(state));
  }
  for (const box of all(".group, .zone")) {
    box.hidden = Boolean(found || state) && !box.querySelector(".node:not([hidden])");
  }
  placeCursor();
  byId("matches").hidden = !found;
  const kinds = ["Node", "Pod", "Group"].flatMap((kind) => {
    const own = found?.filter(([name]) => name.startsWith(kind.toLowerCase())) ?? [];
    const note = own.length > MOST_MATCHES ? `, of which the first ${MOST_MATCHES} are listed` : "";
    const heading = make("h3", `${kind}s found: ${own.length}${note}`);
    return own.length > 0 ? [heading, links(own.slice(0, MOST_MATCHES))] : [];
  });
  fill(byId("matches"), kinds.length > 0 ? kinds : [make("p", "Nothing has all of these words.")]);
}

// Keys

const bars = () => all(".node:not([hidden])");

function placeCursor() {
  for (const bar of all(".node[tabindex='0']")) bar.tabIndex = -1;
  const shown = bars();
  const bar = shown.find((it) => it.dataset.subject === cursor) ?? shown[0];
  if (bar) bar.tabIndex = 0;
}

/** The bar nearest to `from` in the first other row that `ahead` reaches. */
function inNextRow(/** @type {HTMLElement} */ from, /** @type {HTMLElement[]} */ ahead) {
  const here = from.getBoundingClientRect();
  const top = (/** @type {HTMLElement} */ bar) => bar.getBoundingClientRect().top;
  const gap = (/** @type {HTMLElement} */ it) =>
    Math.abs(it.getBoundingClientRect().left - here.left);
  const first = ahead.find((it) => it.parentNode !== from.parentNode || top(it) !== here.top);
  const row = ahead.filter((it) => it.parentNode === first?.parentNode && top(it) === top(first));
  return row.sort((a, b) => gap(a) - gap(b))[0];
}

/** @type {(from: HTMLElement, key: string) => HTMLElement | undefined} */
function neighbour(from, key) {
  const shown = bars();
  const at = shown.indexOf(from);
  const isBackwards = ["ArrowLeft", "ArrowUp", "PageUp", "Home"].includes(key);
  const ahead = isBackwards ? shown.slice(0, at).reverse() : shown.slice(at + 1);
  if (key === "ArrowLeft" || key === "ArrowRight") return ahead[0];
  if (key === "ArrowUp" || key === "ArrowDown") return inNextRow(from, ahead);
  if (key === "Home" || key === "End") return ahead.at(-1);
  if (key !== "PageUp" && key !== "PageDown") return undefined;
  const group = ahead.find((it) => !from.closest(".group")?.contains(it))?.closest(".group");
  return shown.find((it) => group?.contains(it));
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || !(target instanceof HTMLElement)) return;
  const next = target.matches(".node") && neighbour(target, key);
  if (next) next.focus();
  else if (key === "/" && target !== search) search.focus();
  else if (key === "Enter" && target === search) all("#matches button")[0]?.focus();
  else if (key === "Escape" && selected) select("");
  else return;
  event.preventDefault();
}

/** @param {MouseEvent} event */
function onClick({ target }) {
  const button = target instanceof Element && target.closest("button");
  if (!button) return;
  if (button.dataset.state) {
    for (const it of all("[data-state]")) {
      it.ariaPressed = String(it === button && it.ariaPressed !== "true");
    }
    return showMatches();
  }
  if (!byId("panel").contains(button)) returnFocus = bookmark(button);
  select(button.dataset.subject ?? "");
}

/** A function that focuses an element, or what has taken its place after an update. */
function bookmark(/** @type {HTMLElement} */ element) {
  const area = element.closest("section, aside");
  return (preventScroll = false) => {
    const isSame = (/** @type {HTMLElement} */ it) =>
      it.dataset.subject === element.dataset.subject;
    const twin = area && (all("[data-subject]", area).find(isSame) ?? all("h2", area)[0]);
    const choices = [element, twin, search];
    choices.find((it) => it?.checkVisibility())?.focus({ preventScroll });
  };
}

// Live updates

/** What the reader has set, and the server knows nothing of. */
const READERS_OWN = ["open", "aria-pressed", "hidden"];

/** @param {Node} node */
const keyOf = (node) =>
  node instanceof HTMLElement
    ? [node.tagName, node.id, node.dataset.subject, node.dataset.key].join()
    : node.nodeName;

/** Makes `old` like `fresh`. What has not changed stays, and so keeps its focus and scroll. */
function patch(/** @type {Node} */ old, /** @type {Node} */ fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  fill(old, [...fresh.childNodes]);
}

/** Gives `parent` these children, by patching those that it has where their keys match. */
function fill(/** @type {Element} */ parent, /** @type {ChildNode[]} */ children) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), keyOf);
  const kept = children.map((child) => spare.get(keyOf(child))?.pop());
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  children.forEach((child, index) => {
    const node = kept[index] ?? child;
    patch(node, child);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  });
}

/** @param {Document} fresh */
function update(fresh) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const refocus = bookmark(focused);
  for (const id of ["time", "content", "explanations"]) patch(byId(id), byId(id, fresh));
  parsed = undefined;
  showMatches();
  showSelection();
  if (document.activeElement !== focused) refocus(true);
}

/** @param {string} path */
async function get(path) {
  const reply = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!reply.ok) throw new Error(reply.statusText);
  return reply.text();
}

/** Brings the page up to date, and returns what is wrong, if anything. */
async function refresh() {
  try {
    /** @type {Status} */
    const { version, problem } = JSON.parse(await get("status"));
    if (version !== byId("time").dataset.version) {
      update(new DOMParser().parseFromString(await get("."), "text/html"));
    }
    return problem ?? "";
  } catch {
    return "bellows ui does not answer. Start it again, and this page will catch up.";
  }
}

async function follow() {
  // A hidden tab asks nothing, which lets the server rest.
  if (!document.hidden) {
    const problem = await refresh();
    byId("state").textContent = problem ? "Out of date" : "Live";
    byId("state").className = problem ? "failure" : "live";
    fill(byId("problem"), problem ? [new Text(problem)] : []);
  }
  setTimeout(follow, POLL_MS);
}

addEventListener("click", onClick);
addEventListener("keydown", onKey);
addEventListener("hashchange", selectFromAddress);
addEventListener("focusin", ({ target }) => {
  if (!(target instanceof HTMLElement && target.matches(".node"))) return;
  cursor = target.dataset.subject ?? "";
  placeCursor();
});
search.addEventListener("input", () => {
  showMatches();
  scrollTo(0, 0);
});
showMatches();
selectFromAddress();
if (byId("time").dataset.version && location.protocol !== "file:") follow();
