// Updates the DOM in place, so that focus, typed text and open forms survive each refresh.

// Each element at the top of `html` is merged into the one with its id.
export function show(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  for (const fresh of [...template.content.children]) merge(document.getElementById(fresh.id), fresh);
}

const OURS = ["open", "aria-busy", "aria-live", "data-stale"]; // set here in the browser

function merge(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !OURS.includes(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  mergeChildren(shown, [...fresh.children].some((child) => child.id) ? [...fresh.children] : [...fresh.childNodes]);
}

const kind = (node) => `${node.nodeName}#${node.id ?? ""}`;

function mergeChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, kind);
  for (const nodes of spare.values()) nodes.reverse();
  const pairs = wanted.map((fresh) => [spare.get(kind(fresh))?.pop(), fresh]);
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const [shown, fresh] of pairs) {
    if (shown && shown === next) next = next.nextSibling;
    else parent.insertBefore(shown ?? fresh, next);
    if (shown) merge(shown, fresh);
  }
}
