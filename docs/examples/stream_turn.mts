// Runs one turn in a new session, and prints the agent's words as they come. Approvals are refused.
//
// DAYBOOK_URL=... DAYBOOK_TOKEN=... node stream_turn.mts PROMPT     (before Node 22.18, compile it with tsc)

import { Client } from "daybook";

const session = await new Client().createSession({ permissions: "reject" });
const turn = await session.submit(process.argv[2] ?? "Hi");

for await (const event of session.events({ after: turn.sequence })) {
  if (event.type === "daybook.text.delta") {
    process.stdout.write(event.data.text);
  } else if (event.type === "daybook.turn.ended") {
    console.log(`\n[${event.data.outcome}]`);
    break;
  }
}
