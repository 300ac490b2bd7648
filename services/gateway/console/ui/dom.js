// Makes and updates elements. A string always becomes text, never markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** Attributes that hold what the user did, which a redraw must leave alone. */
const USER_STATE = ["open", "aria-busy", "aria-disabled"];

/**
 * An attribute that is false or absent is left out, and one that is a function is a handler, such as `onclick`.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

/**
 * Makes the children of `parent` like these by changing as little as it can, so that focus, selection and scroll
 * positions last. Elements are matched by `data-key`, or else by position. One that is already there stays as it is.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  const old = [...parent.childNodes];
  const keyed = new Map(old.filter(keyOf).map((node) => [keyOf(node), node]));
  const unkeyed = old.filter((node) => !keyOf(node)).values();
  const wanted = nodesOf(children).map((fresh) => {
    if (fresh.parentNode === parent) return fresh;
    const match = keyOf(fresh) ? keyed.get(keyOf(fresh)) : unkeyed.next().value;
    keyed.delete(keyOf(fresh));
    if (match?.nodeName !== fresh.nodeName) return fresh;
    update(match, fresh);
    return match;
  });

  const kept = new Set(wanted);
  for (const node of old) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (old instanceof Text && fresh instanceof Text) {
    if (old.data === fresh.data) return;
    // Setting all of the text would collapse a selection within it.
    let same = 0;
    while (same < old.length && old.data[same] === fresh.data[same]) same++;
    old.replaceData(same, old.length - same, fresh.data.slice(same));
  } else if (old instanceof Element && fresh instanceof Element) {
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (USER_STATE.includes(name) || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      // The content security policy forbids the attribute, but not the property.
      else if (name === "style" && old instanceof HTMLElement) old.style.cssText = value;
      else old.setAttribute(name, value);
    }
    if (old instanceof HTMLElement && fresh instanceof HTMLElement) old.onclick = fresh.onclick;
    patch(old, [...fresh.childNodes]);
  }
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/** @param {Child[]} children */
function nodesOf(children) {
  const shown = children.flat().filter((child) => child !== false && child != null && child !== "");
  return shown.map((child) => (child instanceof Node ? child : new Text(String(child))));
}
