// The dialog that shares a session. Each change in it holds at once.

import { list, write } from "../api/client.js";
import { button, field, form, select } from "../ui/controls.js";
import { showDialog } from "../ui/dialog.js";
import { h, patch } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { showFailure } from "../ui/notices.js";

/** @import { Session } from "../api/types.js" */

const SHARES = [
  ["view", "Can view"],
  ["edit", "Can edit"],
];
export const ACCESS = [...SHARES, ["private", "Cannot see it"]];

/** @param {Session} session */
export async function showSharing(session) {
  const known = (await list("people:list", { count: 1000 })).items.filter((person) => !person.disabled);
  const people = h("ul", { class: "stack people", "aria-label": "Shared with" });
  const team = select({}, SHARES, session.access);
  /** @param {object} change */
  const share = async (change) => draw((session = await write(`session/${session.id}/session:share`, change)));
  /** @param {Session} now */
  function draw({ access, people: shares = {} }) {
    team.value = access;
    const rows = Object.entries(shares).map(([email, level]) =>
      h(
        "li",
        { class: "line", "data-key": email },
        h("span", { class: "clip" }, email),
        h("span", { class: "tag" }, `can ${level}`),
        button(icon("cross"), () => share({ people: { [email]: null } }), {
          class: "quiet small",
          title: `Remove ${email}`,
        }),
      ),
    );
    patch(people, rows);
  }
  team.onchange = () =>
    share({ access: team.value }).catch((error) => {
      draw(session);
      showFailure(error);
    });

  const email = h("input", { name: "email", type: "email", required: true, list: "known-people" });
  const add = form(
    async (values) => {
      await share({ people: { [email.value]: values.level } });
      email.value = "";
    },
    h("div", { class: "columns" }, field("Email", email), field("Access", select({ name: "level" }, SHARES))),
    h(
      "datalist",
      { id: "known-people" },
      known.map((person) => h("option", { value: person.email }, person.name)),
    ),
    h("div", { class: "actions end" }, h("button", { class: "primary" }, "Add")),
  );
  draw(session);
  const others =
    session.access === "private"
      ? h("p", {}, "This session is private. Only the people below can see it.")
      : field("Others in the team", team);
  showDialog("Share the session", h("div", { class: "stack" }, others, people, add));
}
