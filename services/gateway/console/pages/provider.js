// The pages on the way to and from the identity provider: choosing a tenant, confirming the code of a
// `daybook login`, and a refusal.

import { request } from "../api/client.js";
import { setPageTitle } from "../title.js";
import { button } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { capitalized } from "../ui/format.js";

/** @import { Child } from "../ui/dom.js" */
/** @typedef {{route?: string, code?: string, choices: {tenant: string, email: string}[]}} Progress */

const LOGIN_PAGE = "/console/login";
const CALLBACK_PAGE = "/console/callback";

export function isProviderPage() {
  return [LOGIN_PAGE, CALLBACK_PAGE].includes(location.pathname);
}

/**
 * Where to send the browser.
 * @param {{route: string} | {code: string}} purpose
 * @returns {Promise<string>}
 */
export function providerUrl(purpose) {
  return request("/console/oidc/start", { body: purpose });
}

/** @param {HTMLElement} app */
export async function showProviderPage(app) {
  const query = Object.fromEntries(new URLSearchParams(location.search));
  /** @type {(title: string, ...content: Child[]) => void} */
  const show = (title, ...content) => app.replaceChildren(signInCard(title, ...content));
  /** @param {unknown} error */
  const refuse = (error) => {
    const reason = capitalized(error instanceof Error ? error.message : String(error)).replace(/\.?$/, ".");
    const back = h("a", { href: "/" }, "Go to the sign-in page");
    show("You are not signed in", h("p", { class: "notice bad", role: "alert" }, reason), back);
  };

  /** @type {(tenant: string, decline?: boolean) => Promise<void>} */
  const choose = async (tenant, decline = false) => {
    try {
      const progress = await request("/console/oidc/choose", { body: { state: query.state, tenant, decline } });
      if (decline) show("Declined", h("p", { class: "muted" }, "Nobody was signed in. Tell an admin of the link."));
      else proceed(progress);
    } catch (error) {
      refuse(error);
    }
  };

  /** @param {Progress} progress */
  const proceed = ({ route = "", code, choices }) => {
    const [first] = choices;
    if (!first && !code) {
      history.replaceState(null, "", `/${route}`);
      location.reload();
    } else if (!first) {
      show("Confirmed", h("p", { class: "muted" }, "Go back to your terminal. You can close this page."));
    } else if (code) {
      const warning = h(
        "span",
        {},
        "Confirm only if you have just run ",
        h("code", {}, "daybook login"),
        ` yourself, and it shows this code. If someone sent you this link, they would act as ${first.email}.`,
      );
      show(
        "Sign in a terminal?",
        h("p", { class: "login-code" }, code),
        h("p", { class: "notice warn" }, warning),
        choices.map(({ tenant }) => button(`Confirm for ${tenant}`, () => choose(tenant), { class: "primary" })),
        button("I did not ask for this", () => choose(first.tenant, true)),
      );
    } else {
      const buttons = choices.map(({ tenant }) => button(tenant, () => choose(tenant)));
      show("Choose a tenant", h("p", { class: "muted" }, first.email), buttons);
    }
  };

  show("Signing in…");
  try {
    if (location.pathname === LOGIN_PAGE) {
      location.replace(await providerUrl({ code: query.code ?? "" }));
    } else {
      // The provider's code works once, so it has no place in the history.
      history.replaceState(null, "", "/");
      proceed(await request("/console/oidc/finish", { body: query }));
    }
  } catch (error) {
    refuse(error);
  }
}

/**
 * @param {string} title
 * @param {Child[]} content
 */
export function signInCard(title, ...content) {
  setPageTitle(title);
  const logo = h("img", { src: "/console/icon.svg", alt: "", width: 44, height: 44 });
  return h("main", { class: "sign-in" }, logo, h("h1", {}, title), ...content);
}
