// Brings elements up to date with a newer copy from the server.
//
// Each element is compared with what the server sent last, and not with what is on the screen. So what a person has
// typed, opened, added or removed stays as it is, unless the server's own copy of that very thing has changed.

/** @type {WeakMap<Node, Node>} */
const lastSent = new WeakMap();

/** The scripts make their own `once` values, and the server's differ each time. @param {ParentNode} root */
export function clearOnceFields(root) {
  for (const field of root.querySelectorAll("input[name=once]")) field.value = "";
}

/** @param {Node} node @param {Node} sent */
export function remember(node, sent = node.cloneNode(true)) {
  lastSent.set(node, sent);
  node.childNodes.forEach((child, index) => {
    remember(child, sent.childNodes[index]);
  });
  return node;
}

/** Nodes with the same key are the same thing. A field named `id` would hide a form's property. @param {Node} node */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const own = node.getAttribute("id") ?? node.getAttribute("data-key");
  return [node.nodeName, own ?? node.getAttribute("class"), node.getAttribute("name"), node.matches("option") && node.value].join();
}

/** @param {Node} node */
function hasTyping(node) {
  const fields = node instanceof Element ? node.querySelectorAll("textarea, select, input:not([type=hidden], [type=checkbox])") : [];
  return [...fields].some((field) => field.value !== "");
}

/**
 * @param {Node} node
 * @param {Node} fresh
 * @param {boolean} isRefresh Whether the person did nothing to cause it. Then the values of fields never change.
 */
export function morph(node, fresh, isRefresh) {
  if (!(node instanceof Element)) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  const last = lastSent.get(node) ?? node.cloneNode(false);
  if (last.outerHTML === fresh.outerHTML || (isRefresh && node.hasAttribute("data-keep"))) return;
  lastSent.set(node, fresh);
  const keepsValue = isRefresh && node.matches("textarea, option, input:not([type=hidden])");
  for (const name of new Set([...last.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === last.getAttribute(name) || (keepsValue && ["value", "selected"].includes(name))) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (node instanceof HTMLTemplateElement) node.innerHTML = fresh.innerHTML;
  else if (!(keepsValue && node.matches("textarea"))) morphChildren(node, fresh, isRefresh);
}

/** @param {Element} parent @param {Element} freshParent @param {boolean} isRefresh */
function morphChildren(parent, freshParent, isRefresh) {
  const unmatched = new Set(parent.childNodes);
  const byKey = Map.groupBy(unmatched, keyOf);
  // Only the person adds and removes the rows of a list in a form.
  const isTheirs = (node) => isRefresh && node instanceof Element && node.matches(".item");
  const matches = [...freshParent.childNodes].map((fresh) => [byKey.get(keyOf(fresh))?.shift(), fresh]);
  const pairs = matches.filter(([node, fresh]) => node || !isTheirs(fresh));
  for (const [node] of pairs) unmatched.delete(node);
  for (const node of unmatched) {
    if (isTheirs(node) || (node instanceof Element && !lastSent.has(node))) continue;
    if (hasTyping(node) && (isRefresh || node.hasAttribute("data-gone"))) node.setAttribute("data-gone", "");
    else node.remove();
  }

  let next = parent.firstChild;
  for (const [node, fresh] of pairs) {
    // Moving an element would take the focus from it, so text is moved around it.
    const staysBehind = () => unmatched.has(next) || (node instanceof Element && !(next instanceof Element));
    while (next && next !== node && staysBehind()) next = next.nextSibling;
    if (node && node === next) next = next.nextSibling;
    else parent.insertBefore(node ?? remember(document.importNode(fresh, true), fresh), next);
    if (node) {
      if (node instanceof Element) node.removeAttribute("data-gone");
      morph(node, fresh, isRefresh);
    }
  }
}
