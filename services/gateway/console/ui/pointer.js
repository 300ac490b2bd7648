// A click acts on what the person aimed at. A button that has just come under a resting pointer takes none.

/** Long enough to notice that something has moved. */
const SETTLE_MS = 700;
const CHECK_MS = 50;
/** How long a page may glide after the wheel. */
const GLIDE_MS = 300;

/** Where a mouse or a pen is, or where a finger last was. @type {{x: number, y: number, hovers: boolean} | undefined} */
let pointer;
/** The button under it, and where that was. @type {{button: Element | null, box?: DOMRect}} */
let aimed = { button: null };
/** With the timer that ends it. @type {WeakMap<Element, number>} */
const unsettled = new WeakMap();
let wheeledAt = -Infinity;

export function guardClicks() {
  for (const type of /** @type {const} */ (["pointermove", "pointerdown"])) addEventListener(type, follow, true);
  document.documentElement.addEventListener("pointerleave", ({ pointerType }) => {
    if (pointerType !== "touch") pointer = undefined;
  });
  // What the person moves themselves, they watch.
  addEventListener("touchmove", () => (pointer = undefined), { passive: true });
  addEventListener("wheel", () => (wheeledAt = performance.now()), { passive: true });
  addEventListener("scroll", () => isGliding() && noteArrival(), true);
  addEventListener("click", refuseStrayClick, true);
  addEventListener("keydown", refuseHeldKey, true);

  let timer = 0;
  const checkSoon = () => {
    if (!pointer) return;
    timer ||= setTimeout(() => {
      timer = 0;
      noteArrival();
    }, CHECK_MS);
  };
  new MutationObserver(checkSoon).observe(document.body, { childList: true, subtree: true });
}

/**
 * While it is, a list keeps its rows where they are.
 * @param {Element} element
 */
export function isPointedAt(element) {
  return Boolean(pointer?.hovers && contains(element.getBoundingClientRect(), pointer));
}

/**
 * A finger gives no sign of where it is about to land. So if entries have moved, all their buttons wait.
 * @param {Element} list
 * @param {string[]} before The keys of its entries.
 * @param {string[]} now
 */
export function guardIfMoved(list, before, now) {
  if (before.every((key, place) => key === now[place])) return;
  for (const button of list.querySelectorAll("button")) unsettle(button);
}

/** @param {PointerEvent} event */
function follow({ clientX: x, clientY: y, pointerType }) {
  const hasStayed =
    pointer && (aimed.box ? contains(aimed.box, { x, y }) : Math.hypot(x - pointer.x, y - pointer.y) < 4);
  pointer = { x, y, hovers: pointerType !== "touch" };
  if (hasStayed) noteArrival();
  else aimAt(buttonAt(pointer));
}

function noteArrival() {
  if (!pointer) return;
  const button = buttonAt(pointer);
  if (button && button !== aimed.button && !isGliding()) unsettle(button);
  aimAt(button);
}

function isGliding() {
  return performance.now() - wheeledAt < GLIDE_MS;
}

/** @param {Element} button */
function unsettle(button) {
  const settle = () => {
    unsettled.delete(button);
    button.ariaDisabled = null;
  };
  clearTimeout(unsettled.get(button));
  unsettled.set(button, setTimeout(settle, SETTLE_MS));
  button.ariaDisabled = "true";
}

/** @param {Element | null} button */
function aimAt(button) {
  aimed = { button, box: button?.getBoundingClientRect() };
}

/** @param {MouseEvent} event */
function refuseStrayClick(event) {
  const button = event.target instanceof Element && event.target.closest("button");
  // A press by the keyboard has no count of clicks.
  if (!button || !event.detail) return;
  if (event.detail > 1 || unsettled.has(button)) {
    event.preventDefault();
    event.stopPropagation();
  }
}

/** @param {KeyboardEvent} event */
function refuseHeldKey(event) {
  if (event.repeat && event.key === "Enter" && event.target instanceof HTMLButtonElement) event.preventDefault();
}

/** @param {{x: number, y: number}} point */
function buttonAt({ x, y }) {
  return document.elementFromPoint(x, y)?.closest("button") ?? null;
}

/**
 * @param {DOMRect} box
 * @param {{x: number, y: number}} point
 */
function contains(box, { x, y }) {
  return box.left <= x && x <= box.right && box.top <= y && y <= box.bottom;
}
