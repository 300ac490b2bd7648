// Is checked, and never run. A line that is expected to have an error must have one, or tsc reports it.

import { Client, type Outcome, type SessionView, type TurnView } from "daybook";

const client = new Client();
const session = await client.createSession({ permissions: "allow-all", prompt: "Hi" });

(await session.call("prompts:submit", { input: [{ type: "text", text: "Hi" }] })) satisfies TurnView;
client.items("sessions:list") satisfies AsyncIterable<SessionView>;
(await client.call("sessions:countActive", "ws_1")) satisfies number;
await client.call("workspaces:update", ["ws_1", { name: "new" }]);

// @ts-expect-error
await client.call("sessions:make");
// @ts-expect-error
await client.call("prompts:submit", { input: [] });
// @ts-expect-error
await client.call("sessions:create", { title: "Hi", titel: "Hi" });
// @ts-expect-error
await client.call("sessions:create", { permissions: "maybe" });
// @ts-expect-error
client.items("adapters:list");
// @ts-expect-error
await session.call("prompts:submit");
// @ts-expect-error
await session.call("session:stop", { force: true });
// @ts-expect-error
(await session.call("session:read")).titel;

for await (const event of session.events()) {
  if (event.type === "daybook.turn.ended") {
    event.data.outcome satisfies Outcome;
    // @ts-expect-error
    event.data.text;
  }
}
