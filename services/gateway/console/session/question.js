// Draws the form for an agent's question, and reads the answer from it.

import { button, field, form } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { formFields } from "./form.js";
import { asFields, printed } from "./untrusted.js";

/** @import { Fields } from "../api/types.js" */
/** @import { FormField } from "./form.js" */
/** @typedef {{element: HTMLElement, value: () => unknown}} Input Its value is undefined while it is empty. */

/** @type {Map<unknown, string>} */
const INPUT_TYPES = new Map([
  ["email", "email"],
  ["uri", "url"],
  ["date", "date"],
]);

/**
 * @param {Fields} schema
 * @param {(response: object) => Promise<void>} respond
 */
export function questionForm(schema, respond) {
  const inputs = formFields(schema).map((formField, index) => {
    const property = asFields(asFields(schema.properties)[formField.name]);
    return { name: formField.name, ...inputFor(formField, property, `answer-${index}`) };
  });
  const answer = () => Object.fromEntries(inputs.map(({ name, value }) => [name, value()]));
  const decline = button("Decline", () => respond({ decision: "rejected" }));
  return form(
    () => respond({ answer: answer() }),
    inputs.map(({ element }) => element),
    h("div", { class: "actions" }, h("button", { class: "primary" }, "Answer"), decline),
  );
}

/**
 * @param {FormField} formField
 * @param {Fields} property Its schema, for the default and the bounds that a browser can check.
 * @param {string} group A name that is unique in the form. The agent's own could shadow the form's properties.
 * @returns {Input}
 */
function inputFor(formField, property, group) {
  if (formField.choices.length) return choiceInput(formField, property, group);
  if (formField.kind !== "boolean") return typedInput(formField, property);
  const box = h("input", { type: "checkbox", checked: property.default === true });
  const label = h("label", { class: "check" }, box, formField.label);
  return { element: h("div", { class: "field" }, label, h("small", {}, formField.hint)), value: () => box.checked };
}

/**
 * @param {FormField} formField
 * @param {Fields} property
 * @param {string} name
 * @returns {Input}
 */
function choiceInput({ label, hint, kind, required, choices }, property, name) {
  const isMany = kind === "array";
  const attributes = isMany ? { type: "checkbox" } : { type: "radio", required };
  const boxes = choices.map((choice) => ({
    ...choice,
    box: h("input", { ...attributes, name, checked: [property.default].flat().includes(choice.value) }),
  }));
  const rows = boxes.map((each) => h("label", { class: "check" }, each.box, each.label, h("small", {}, each.hint)));
  const value = () => {
    const chosen = boxes.filter(({ box }) => box.checked).map((choice) => choice.value);
    if (!isMany) return chosen[0];
    if (!chosen.length && !required) return undefined;
    const [least, most] = [Number(limit(property.minItems) ?? 0), Number(limit(property.maxItems) ?? Infinity)];
    if (chosen.length < least) throw new Error(`${label}: choose at least ${least}`);
    if (chosen.length > most) throw new Error(`${label}: choose at most ${most}`);
    return chosen;
  };
  return { element: h("fieldset", {}, h("legend", {}, label), h("small", {}, hint), rows), value };
}

/**
 * A string or a number. Anything else is written as JSON.
 * @param {FormField} formField
 * @param {Fields} property
 * @returns {Input}
 */
function typedInput({ label, hint, kind, required }, property) {
  const isNumber = kind === "number" || kind === "integer";
  const input = h("input", {
    type: isNumber ? "number" : (INPUT_TYPES.get(property.format) ?? "text"),
    step: kind === "number" && "any",
    min: limit(property.minimum),
    max: limit(property.maximum),
    minlength: limit(property.minLength),
    maxlength: limit(property.maxLength),
    placeholder: (kind === "object" || kind === "array") && "JSON",
    value: printed(property.default ?? ""),
    required,
  });
  const value = () => {
    if (!input.value) return undefined;
    if (isNumber) return input.valueAsNumber;
    return input.placeholder ? JSON.parse(input.value) : input.value;
  };
  return { element: field(label, input, hint), value };
}

/** @param {unknown} value */
function limit(value) {
  return typeof value === "number" ? value : undefined;
}
