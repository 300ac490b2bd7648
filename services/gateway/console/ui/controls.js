// Buttons, fields and forms. While its request is under way, a button or a form takes no second press.

import { rememberInAddress } from "../route.js";
import { h } from "./dom.js";
import { showFailure } from "./notices.js";
import { explain } from "./states.js";

/** @import { Attributes, Child } from "./dom.js" */
/** @typedef {Record<string, string | undefined>} Values A form's values by name. An empty one is left out. */

/**
 * @param {Child} label
 * @param {() => unknown} action
 * @param {Attributes} attributes
 */
export function button(label, action, attributes = {}) {
  /** @param {{currentTarget: HTMLElement}} event */
  const onclick = (event) => whileBusy(event.currentTarget, action).catch(showFailure);
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/**
 * A form that shows its own failure above its last child, which holds its buttons.
 * @param {(values: Values) => unknown} submit
 * @param {Child[]} children
 */
export function form(submit, ...children) {
  const failure = h("p", { class: "notice bad", role: "alert" });
  const element = h("form", { class: "stack" }, ...children);
  element.onsubmit = (event) => {
    event.preventDefault();
    failure.remove();
    const checkAndSubmit = () => {
      // A browser takes spaces for an answer.
      const blank = fieldsOf(element).find(({ required, disabled, value }) => required && !disabled && !value.trim());
      if (blank) throw new Error(`Fill in “${labelOf(blank)}”`);
      return submit(valuesOf(element));
    };
    /** @param {string} path */
    const labelAt = (path) => {
      const named = fieldsOf(element).find(
        ({ name, dataset }) => name === path || dataset.paths?.split(" ").includes(path),
      );
      return named && labelOf(named);
    };
    whileBusy(element, checkAndSubmit).catch((error) => {
      failure.textContent = explain(error, labelAt);
      element.lastElementChild?.before(failure);
    });
  };
  return element;
}

/**
 * A row of filters, whose values are kept in the address.
 * @param {() => void} onChange
 * @param {Child[]} controls
 */
export function filterBar(onChange, ...controls) {
  const element = h("form", { class: "filters", role: "search" }, ...controls);
  element.onsubmit = (event) => event.preventDefault();
  element.oninput = () => {
    rememberInAddress(element);
    onChange();
  };
  return element;
}

/**
 * @param {HTMLFormElement} element
 * @returns {Values}
 */
export function valuesOf(element) {
  const entries = [...new FormData(element)].map(([name, value]) => [name, String(value).trim()]);
  return Object.fromEntries(entries.filter(([, value]) => value));
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  const labelled = h("label", {}, h("span", {}, label), control);
  return h("div", { class: "field" }, labelled, hint && h("small", {}, hint));
}

/**
 * @param {Attributes} attributes
 * @param {string[][]} choices Pairs of a value and its label.
 * @param {string | null} [chosen]
 */
export function select(attributes, choices, chosen) {
  const options = choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label ?? value));
  return h("select", attributes, options);
}

/**
 * @param {Attributes} attributes
 * @param {Child} label
 */
export function checkbox(attributes, label) {
  return h("label", { class: "check" }, h("input", { type: "checkbox", ...attributes }), label);
}

/** @param {HTMLFormElement} element */
export function fieldsOf(element) {
  return /** @type {HTMLInputElement[]} */ ([...element.querySelectorAll("input, textarea, select")]);
}

/** @param {HTMLInputElement} control */
function labelOf(control) {
  return control.labels?.[0]?.firstElementChild?.textContent || control.ariaLabel || control.name;
}

/**
 * It is not disabled meanwhile, since that would take the focus from it.
 * @param {HTMLElement} element
 * @param {() => unknown} action
 */
async function whileBusy(element, action) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await action();
  } finally {
    element.ariaBusy = null;
  }
}
