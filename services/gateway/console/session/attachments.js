// Files that go with a prompt: pasted, dropped or picked.

import { button } from "../ui/controls.js";
import { h, patch } from "../ui/dom.js";
import { bytes } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { showFailure } from "../ui/notices.js";

const MOST_BYTES = 20 * 1024 * 1024;

export class Attachments {
  element = h("ul", { class: "tags attachments", "aria-label": "Attachments" });
  /** @type {File[]} */
  files = [];
  #input = h("input", { type: "file", multiple: true, hidden: true });
  picker = h(
    "span",
    {},
    button(icon("attach"), () => this.#input.click(), { class: "quiet", title: "Attach files" }),
    this.#input,
  );

  /** @param {HTMLElement} target Takes pastes and drops. */
  constructor(target) {
    this.#input.onchange = () => {
      this.#add(this.#input.files);
      this.#input.value = "";
    };
    target.addEventListener("paste", (event) => {
      // Office programs put a picture of the text beside it.
      const isText = event.clipboardData?.types.includes("text/rtf");
      if (!isText && this.#add(event.clipboardData?.files)) event.preventDefault();
    });
    target.addEventListener(
      "dragover",
      (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault(),
    );
    target.addEventListener("drop", (event) => this.#add(event.dataTransfer?.files) && event.preventDefault());
  }

  /**
   * The ACP content blocks of a prompt with this text.
   * @param {string} text
   * @returns {Promise<object[]>}
   */
  async after(text) {
    const blocks = await Promise.all(this.files.map(blockOf));
    return text.trim() ? [{ type: "text", text }, ...blocks] : blocks;
  }

  /** @param {File[]} files */
  remove(files) {
    this.files = this.files.filter((file) => !files.includes(file));
    this.#draw();
  }

  /**
   * Returns whether there were any.
   * @param {FileList | null | undefined} added
   */
  #add(added) {
    if (!added?.length) return false;
    const files = [...this.files, ...added];
    if (files.reduce((sum, file) => sum + file.size, 0) > MOST_BYTES) {
      showFailure(new Error("The files of one prompt can have 20 MiB in all"));
    } else {
      this.files = files;
      this.#draw();
    }
    return true;
  }

  #draw() {
    const items = this.files.map((file) =>
      h(
        "li",
        { class: "tag line", "data-key": `${file.name}/${file.lastModified}` },
        h("span", { class: "clip" }, `${file.name} · ${bytes(file.size)}`),
        button(icon("cross"), () => this.remove([file]), { class: "quiet small", title: `Remove ${file.name}` }),
      ),
    );
    patch(this.element, items);
  }
}

/** @param {File} file */
async function blockOf(file) {
  const reader = new FileReader();
  await new Promise((resolve, reject) => {
    reader.onload = resolve;
    reader.onerror = () => reject(new Error(`${file.name} could not be read`));
    reader.readAsDataURL(file);
  });
  const data = String(reader.result).split(",")[1] ?? "";
  const named = {
    uri: `attachment:///${encodeURIComponent(file.name)}`,
    mimeType: file.type || "application/octet-stream",
  };
  const [type] = file.type.split("/");
  if (type === "image" || type === "audio") return { type, data, ...named };
  return { type: "resource", resource: { ...named, blob: data } };
}
