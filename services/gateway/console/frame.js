// The bar above every page: the sections, what waits for a person, and who is signed in.

import { connection, request } from "./api/client.js";
import { onPending } from "./api/pending.js";
import { viewer } from "./api/viewer.js";
import { currentRoute } from "./route.js";
import { SECTIONS, showShortcuts } from "./shortcuts.js";
import { setWaitingCount } from "./title.js";
import { button } from "./ui/controls.js";
import { h, patch } from "./ui/dom.js";
import { forgetDrafts } from "./ui/drafts.js";
import { icon } from "./ui/icons.js";

/** @param {AbortSignal} signal */
export function frame(signal) {
  const nav = h("nav", { class: "tabs", "aria-label": "Sections" });
  let waiting = 0;
  const draw = () => {
    const count = waiting > 0 && h("span", { class: "count", title: "Waiting for a person" }, waiting);
    const links = SECTIONS.map(({ section, name }) => {
      const current = currentRoute().section === section && "page";
      return h("a", { href: `#/${section}`, "aria-current": current }, name, section === "sessions" && count);
    });
    patch(nav, links);
    setWaitingCount(waiting);
  };
  onPending(signal, (pending) => {
    waiting = pending.length;
    draw();
  });
  addEventListener("hashchange", draw, { signal });
  signal.addEventListener("abort", () => setWaitingCount(0));

  const who = `${viewer.name} · ${viewer.tenant.id}`;
  const logo = h("img", { src: "/console/icon.svg", alt: "", width: 22, height: 22 });
  return h(
    "header",
    { class: "frame" },
    h("a", { class: "brand", href: "#/", "aria-label": "Daybook" }, logo, h("span", { class: "wide" }, "Daybook")),
    nav,
    h("span", { class: "viewer muted clip", title: who }, who),
    button(icon("keyboard"), showShortcuts, { class: "quiet wide", title: "Keyboard shortcuts" }),
    button(icon("leave"), signOut, { class: "quiet", title: "Sign out" }),
  );
}

async function signOut() {
  await request("/console/sign-out", { body: {}, write: true });
  forgetDrafts();
  connection.dispatchEvent(new Event("signed-out"));
}
