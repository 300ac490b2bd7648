// What a person has typed and not sent. It lasts through a reload, Back and Esc, for as long as the tab does.

import { viewer } from "../api/viewer.js";

/**
 * Gives the field its draft, and keeps each change.
 * @param {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} control
 * @param {string} name
 */
export function keepDraft(control, name) {
  const draft = loadDraft(name);
  const isChoice = control instanceof HTMLSelectElement;
  if (isChoice ? [...control.options].some(({ value }) => value === draft) : draft) {
    control.value = draft;
    control.dispatchEvent(new Event("change"));
  }
  control.addEventListener("input", () => saveDraft(name, isChoice ? control.value : control.value || undefined));
}

/** @param {string} name */
export function loadDraft(name) {
  return JSON.parse(sessionStorage.getItem(keyOf(name)) ?? "null") ?? undefined;
}

/**
 * @param {string} name
 * @param {unknown} value Undefined forgets it.
 */
export function saveDraft(name, value) {
  try {
    if (value === undefined) sessionStorage.removeItem(keyOf(name));
    else sessionStorage.setItem(keyOf(name), JSON.stringify(value));
  } catch {
    // It is too large to keep, and is still in its field.
  }
}

export function forgetDrafts() {
  sessionStorage.clear();
}

/** @param {string} name */
function keyOf(name) {
  return `${viewer.tenant.id}/${viewer.id}/${name}`;
}
