// Uses the installed TypeScript client as its arguments say, and prints each result as a line of JSON. driver.py does
// the same in Python.

import { readFileSync, writeFileSync } from "node:fs";

import { ApiError, Client, DaybookError } from "daybook";

function show(value: unknown): void {
  console.log(JSON.stringify(value));
}

function milliseconds(variable: string): number {
  return Number(process.env[variable] ?? 120) * 1000;
}

async function main(command = "", sessionId = "", text = ""): Promise<void> {
  const client = new Client({
    timeoutMs: milliseconds("TIMEOUT"),
    retryTimeoutMs: milliseconds("RETRY_TIMEOUT"),
    silenceTimeoutMs: milliseconds("SILENCE_TIMEOUT"),
    probeTimeoutMs: milliseconds("PROBE_TIMEOUT"),
    onBehalfOf: process.env.PERSON,
  });
  const session = client.session(sessionId);
  if (command === "ask") {
    show((await session.ask(text, { idempotencyKey: process.env.KEY })).text);
  } else if (command === "shell") {
    show((await session.call("shell:run", { command: text })).stdout);
  } else if (command === "list") {
    for await (const entry of session.items("files:list", { path: text, limit: 2 })) show(entry.name);
  } else if (command === "follow") {
    for await (const event of session.events({ after: Number(text) })) {
      show(event);
      if (event.type === "daybook.turn.ended" && event.data.finalText.endsWith("last")) break;
    }
  } else if (command === "put") {
    show((await session.putFile(text, readFileSync("upload"))).size);
  } else if (command === "get") {
    writeFileSync("download", await session.getFile(text));
  }
}

try {
  await main(...process.argv.slice(2));
} catch (error) {
  if (error instanceof ApiError) {
    show({ error: error.name, code: error.code, message: error.message, details: error.details });
  } else if (error instanceof DaybookError) {
    show({ error: error.name, message: error.message });
  } else if (error instanceof TypeError) {
    show({ error: "bad input", message: error.message });
  } else {
    throw error;
  }
}
