"""The console reads events and schemas as the domain does: the Rust tests run these same cases."""

import json
from pathlib import Path

import pytest

CASES = Path(__file__).parents[3] / "libs/domain/cases"

# The simplest surface that there could be.
ENTRIES = """async (events) => {
  const { Steps } = await import("/console/session/steps.js");
  const steps = new Steps();
  const entries = [];
  const showPrompt = (turn, prompt) =>
    entries.push({ kind: "prompt", turn, text: prompt?.input[0].text ?? null });
  for (const event of events) {
    const step = steps.add(event);
    if (step.kind === "started") {
      showPrompt(step.turnId, step.prompt);
    } else if (step.kind === "text" || step.kind === "reasoning") {
      if (entries.at(-1)?.kind === step.kind) entries.at(-1).text += step.text;
      else entries.push({ kind: step.kind, text: step.text });
    } else if (step.kind === "toolCall") {
      if (step.isNew) entries.push({ kind: "tool", id: step.id, status: null });
      const call = entries.findLast(({ id }) => id === step.id);
      call.title = step.title ?? null;
      call.status = step.fields.status ?? call.status;
    } else if (step.kind === "ended" && (step.hasRun || step.outcome !== "cancelled")) {
      if (!step.hasRun) showPrompt(step.turnId, step.unstarted);
      entries.push({ kind: "ended", turn: step.turnId, outcome: step.outcome });
    }
  }
  return entries;
}"""

DRAWN = """async (events) => {
  const { Transcript } = await import("/console/session/transcript.js");
  const transcript = new Transcript({ id: "any", promptOf: () => Promise.reject() });
  for (const event of events) transcript.add(event);
  await transcript.rendered();
  const texts = (selector) =>
    [...transcript.element.querySelectorAll(selector)].map((element) => element.textContent.trim());
  return { count: transcript.element.children.length, messages: texts(".message"), calls: texts(".clip") };
}"""

FIELDS = """async (schema) => {
  const { formFields } = await import("/console/session/form.js");
  return formFields(schema);
}"""


def cases(file):
    return [pytest.param(case, id=case["name"]) for case in json.loads((CASES / file).read_text())]


@pytest.mark.parametrize("case", cases("conversation.json"))
def test_events_are_read_and_drawn_as_their_entries(console, case):
    events = [
        {
            "type": f"daybook.{event['type']}",
            "sequence": f"{event['sequence']:020}",
            "time": "2027-01-02T03:04:05Z",
            "data": event["data"],
        }
        for event in case["events"]
    ]
    entries = case["entries"]
    console.visit()

    assert console.page.evaluate(ENTRIES, events) == entries
    assert console.page.evaluate(DRAWN, events) == {
        "count": len(entries),
        "messages": [entry["text"].strip() for entry in entries if entry["kind"] == "text"],
        "calls": [label_of(entry) for entry in entries if entry["kind"] == "tool"],
    }


@pytest.mark.parametrize("case", cases("form.json"))
def test_a_schema_is_read_as_its_fields(console, case):
    console.visit()

    assert console.page.evaluate(FIELDS, case["schema"]) == case["fields"]


def label_of(call):
    has_own_id = not call["id"].startswith("daybook-call-")
    return call["title"] or (call["id"] if has_own_id else "Tool call")
