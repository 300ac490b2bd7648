// Reads what an agent wrote, which may have any shape and hold any character.

/** @import { Fields } from "../api/types.js" */

// eslint-disable-next-line no-control-regex -- Control characters are what it looks for.
const HIDDEN = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]|\r(?!\n|$)/g;

/** @param {unknown} value */
export function asText(value) {
  return typeof value === "string" ? value : "";
}

/**
 * @param {unknown} value
 * @returns {unknown[]}
 */
export function asList(value) {
  return Array.isArray(value) ? value : [];
}

/** @param {unknown} value */
export function asFields(value) {
  return /** @type {Fields} */ (value && typeof value === "object" && !Array.isArray(value) ? value : {});
}

/**
 * A string as it is, and anything else as JSON.
 * @param {unknown} value
 */
export function printed(value) {
  return typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? "");
}

/**
 * The text of an ACP content block, or what it is if it has none. Images are never shown.
 * @param {unknown} block
 */
export function blockText(block) {
  const { type, text, uri, resource } = asFields(block);
  if (type === "text") return asText(text);
  return `[${[asText(type), asText(uri ?? asFields(resource).uri)].filter(Boolean).join(": ")}]`;
}

/**
 * Spells out the characters that could make a command or an edit look like another.
 * @param {string} text
 */
export function revealed(text) {
  return text.replace(HIDDEN, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);
}
