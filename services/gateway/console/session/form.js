// Reads a question's JSON Schema as the fields of a form, and draws nothing.
// libs/domain/src/form.rs has the same rules, and libs/domain/cases/form.json tests both.

import { asFields, asList, asText, printed } from "./untrusted.js";

/** @import { Fields } from "../api/types.js" */

/**
 * @typedef {object} FormField
 * @property {string} name Its key in the answer.
 * @property {string} label
 * @property {string} hint
 * @property {string} kind One of `KINDS`.
 * @property {boolean} required
 * @property {Choice[]} choices What it may be, or for an array what its items may be.
 */

/** @typedef {{value: unknown, label: string, hint: string}} Choice */

/** JSON Schema's types. A field with none of these is read as a string. */
const KINDS = ["string", "number", "integer", "boolean", "array", "object"];

/**
 * In the schema's own order.
 * @param {Fields} schema
 * @returns {FormField[]}
 */
export function formFields(schema) {
  return Object.entries(asFields(schema.properties)).map(([name, value]) => {
    const property = asFields(value);
    const kind = KINDS.find((known) => known === property.type) ?? "string";
    return {
      name,
      label: asText(property.title) || name,
      hint: asText(property.description),
      kind,
      required: asList(schema.required).includes(name),
      choices: choicesOf(kind === "array" ? asFields(property.items) : property),
    };
  });
}

/**
 * @param {Fields} schema
 * @returns {Choice[]}
 */
function choicesOf(schema) {
  const names = asList(schema.enumNames);
  const listed = asList(schema.enum).map((value, index) => ({ const: value, title: names[index] }));
  const alternatives = asList(schema.oneOf).length ? asList(schema.oneOf) : asList(schema.anyOf);
  return [...listed, ...alternatives]
    .map(asFields)
    .filter((choice) => "const" in choice)
    .map(({ const: value, title, description }) => ({
      value,
      label: asText(title) || printed(value),
      hint: asText(description),
    }));
}
