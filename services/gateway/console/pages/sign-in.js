// The sign-in page, which leads to the identity provider or trades a token for a cookie. The token is kept nowhere.

import { ApiError, request } from "../api/client.js";
import { currentRoute } from "../route.js";
import { field, form } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { showFailure } from "../ui/notices.js";
import { providerUrl, signInCard } from "./provider.js";

/** @import { Values } from "../ui/controls.js" */

const REFUSED = "That token is unknown, expired or revoked. Check it, or ask an admin for a new one.";

/** @param {() => unknown} onSignedIn */
export function signInPage(onSignedIn) {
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
  const byToken = form(
    submit,
    field("Token", h("input", { name: "token", type: "password", required: true, autocomplete: "off" })),
    h("button", { class: "primary" }, "Sign in"),
  );
  offerProvider(byToken).catch(showFailure);
  return signInCard(
    "Sign in to Daybook",
    isExpired && h("p", { class: "notice warn" }, "That link was used already, or has expired."),
    byToken,
    h("p", { class: "muted" }, "Or run ", h("code", {}, "daybook console"), " for a sign-in link."),
  );
}

/**
 * Where there is a provider, it is the first way in.
 * @param {HTMLElement} byToken
 */
async function offerProvider(byToken) {
  const { provider } = await request("/console/sign-in");
  if (!provider) return;
  const leave = async () => location.assign(await providerUrl({ route: location.hash }));
  const button = h("button", { class: "primary" }, `Sign in with ${provider}`);
  byToken.before(form(leave, button));
  byToken.querySelector("button")?.classList.remove("primary");
  if (!byToken.querySelector("input")?.value) button.focus();
}
