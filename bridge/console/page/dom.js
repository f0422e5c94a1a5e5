// Builds the page from nodes and text. Nothing is ever parsed as HTML.

const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit"];

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) node[name] = value;
    else if (value != null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? node.id ?? ""}`;

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  // What the operator typed or unfolded stays, until the view has a new value for it.
  const value = fresh.getAttribute("value");
  if (value !== old.getAttribute("value") && old.value !== value) old.value = value ?? "";
  if (old.type === "checkbox") old.checked = fresh.checked;
  for (const name of old.getAttributeNames())
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  for (const { name, value } of fresh.attributes)
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of HANDLERS) old[name] = fresh[name];
  patchChildren(old, [...fresh.childNodes]);
}

function patchChildren(parent, fresh) {
  const spare = Map.groupBy(parent.childNodes, keyOf);
  const kept = fresh.map((node) => spare.get(keyOf(node))?.shift());
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = parent.firstChild;
  fresh.forEach((node, index) => {
    const old = kept[index];
    if (old) patch(old, node);
    if (old && old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? node, next);
  });
}

// Gives `parent` these children. Nodes with the same tag and `data-key` or id are kept, so that
// focus and selected text survive.
export function show(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, [...html("div", {}, children).childNodes]);
  if (focused.isConnected && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
}

export const redraw = () => void dispatchEvent(new Event("redraw"));
