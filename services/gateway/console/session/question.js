// The form for an agent's question, made from the JSON Schema of its answer.

import { button, field, form } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { asFields, asList, asText, printed } from "./untrusted.js";

/** @import { Fields } from "../api/types.js" */
/** @typedef {{element: HTMLElement, value: () => unknown}} Input Its value is undefined while it is empty. */
/** @typedef {{label: string, hint: string, required: boolean}} Wording */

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
  const inputs = Object.entries(asFields(schema.properties)).map(([name, value], place) => {
    const property = asFields(value);
    const required = asList(schema.required).includes(name);
    const wording = { label: asText(property.title) || name, hint: asText(property.description), required };
    return { name, ...inputFor(property, wording, `answer-${place}`) };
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
 * @param {Fields} property
 * @param {Wording} wording
 * @param {string} group A name that is unique in the form. The agent's own could shadow the form's properties.
 * @returns {Input}
 */
function inputFor(property, wording, group) {
  const choices = choicesOf(property.type === "array" ? asFields(property.items) : property);
  if (choices.length) return choiceInput(property, choices, wording, group);
  if (property.type !== "boolean") return typedInput(property, wording);
  const box = h("input", { type: "checkbox", checked: property.default === true });
  const label = h("label", { class: "check" }, box, wording.label);
  return { element: h("div", { class: "field" }, label, h("small", {}, wording.hint)), value: () => box.checked };
}

/** @param {Fields} schema */
function choicesOf(schema) {
  const plain = asList(schema.enum).map((value, place) => ({ const: value, title: asList(schema.enumNames)[place] }));
  const all = [...plain, ...asList(schema.oneOf ?? schema.anyOf)].map(asFields).filter((choice) => "const" in choice);
  return all.map(({ const: value, title, description }) => ({
    value,
    label: asText(title) || printed(value),
    hint: asText(description),
  }));
}

/**
 * @param {Fields} property
 * @param {ReturnType<typeof choicesOf>} choices
 * @param {Wording} wording
 * @param {string} name
 * @returns {Input}
 */
function choiceInput(property, choices, { label, hint, required }, name) {
  const isMany = property.type === "array";
  const kind = isMany ? { type: "checkbox" } : { type: "radio", required };
  const boxes = choices.map((choice) => ({
    ...choice,
    box: h("input", { ...kind, name, checked: [property.default].flat().includes(choice.value) }),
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
 * @param {Fields} property
 * @param {Wording} wording
 * @returns {Input}
 */
function typedInput(property, { label, hint, required }) {
  const { type = "string" } = property;
  const isNumber = type === "number" || type === "integer";
  const input = h("input", {
    type: isNumber ? "number" : (INPUT_TYPES.get(property.format) ?? "text"),
    step: type === "number" && "any",
    min: limit(property.minimum),
    max: limit(property.maximum),
    minlength: limit(property.minLength),
    maxlength: limit(property.maxLength),
    placeholder: (type === "object" || type === "array") && "JSON",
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
