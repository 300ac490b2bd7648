// The sign-in page, which trades a token for a cookie. The token is kept nowhere.

import { ApiError, request } from "../api/client.js";
import { currentRoute } from "../route.js";
import { setPageTitle } from "../title.js";
import { field, form } from "../ui/controls.js";
import { h } from "../ui/dom.js";

/** @import { Values } from "../ui/controls.js" */

const REFUSED = "That token is unknown, expired or revoked. Check it, or ask an admin for a new one.";

/** @param {() => unknown} onSignedIn */
export function signInPage(onSignedIn) {
  setPageTitle("Sign in");
  /** @param {Values} values */
  const submit = async ({ token = "" }) => {
    // A header cannot carry anything else.
    if (!/^[ -~]+$/.test(token)) throw new Error(REFUSED);
    await request("/console/sign-in", { body: {}, write: true, token }).catch((error) => {
      throw error instanceof ApiError && error.code === 40101 ? new Error(REFUSED) : error;
    });
    await onSignedIn();
  };
  const isExpired = currentRoute().section === "link-expired";
  return h(
    "main",
    { class: "sign-in" },
    h("img", { src: "/console/icon.svg", alt: "", width: 44, height: 44 }),
    h("h1", {}, "Sign in to Daybook"),
    isExpired && h("p", { class: "notice warn" }, "That link was used already, or has expired."),
    form(
      submit,
      field("Token", h("input", { name: "token", type: "password", required: true, autocomplete: "off" })),
      h("button", { class: "primary" }, "Sign in"),
    ),
    h("p", { class: "muted" }, "Or run ", h("code", {}, "daybook console"), " for a sign-in link."),
  );
}
