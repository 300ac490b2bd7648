"""Steering, the queue, attachments, settings, commands, sharing, and what goes with an answer."""

from playwright.sync_api import expect

from .console import Console, asks_to_run

GIVE_FILE = """(target, [type, name]) => {
    const files = new DataTransfer();
    files.items.add(new File(["words"], name, {type: "text/plain"}));
    const event = new Event(type, {bubbles: true, cancelable: true});
    target.dispatchEvent(Object.assign(event, {clipboardData: files, dataTransfer: files}));
}"""


def test_a_running_turn_is_steered(console):
    session = console.start("say first", "steered", adapter="capable")
    expect(console.messages).to_have_text("first")

    console.prompt.fill("Go left")
    console.press("Steer")

    session.reply(0)
    expect(console.transcript.locator(".prompt").last).to_contain_text("Go left")
    assert len(session.data_of("turn.steered")) == 1


def test_a_queued_prompt_is_edited(console, gate):
    console.start(f"wait {gate.name}").submit("say wrong")

    console.press("Edit this prompt")
    console.dialog.get_by_label("Text").fill("say right")
    console.press("Save")

    expect(console.queue).to_contain_text(["say right"])
    gate.touch()
    expect(console.messages).to_have_text("right")


def test_files_are_pasted_and_dropped(console):
    session = console.api.create_session()
    console.open(session)
    for given in [["paste", "pasted.txt"], ["drop", "dropped.txt"], ["drop", "wrong.txt"]]:
        console.prompt.evaluate(GIVE_FILE, given)
    console.press("Remove wrong.txt")

    console.send("say read")

    expect(console.transcript.locator(".prompt .tag")).to_have_text(["pasted.txt", "dropped.txt"])
    _, *attached = session.data_of("turn.queued")[0]["input"]
    assert [block["resource"]["blob"] for block in attached] == ["d29yZHM="] * 2


def test_the_model_the_mode_and_the_cap_are_chosen_and_the_cost_is_held_against_it(console):
    session = console.start("cost 1.5", adapter="capable")
    session.reply(0)
    options = session.call("session:options")
    model, mode = options["models"][-1]["id"], options["modes"][-1]["id"]

    console.press("Settings")
    console.dialog.get_by_label("Model").select_option(model)
    console.dialog.get_by_role("combobox", name="Mode", exact=True).select_option(mode)
    console.dialog.get_by_label("Cap in dollars").fill("4")
    console.press("Save")

    expect(console.page.get_by_role("region", name="Details")).to_contain_text("$1.50 of $4.00")
    read = session.call("session:read")
    assert (read["model"], read["mode"]) == (model, mode)


def test_the_cost_of_a_running_turn_shows_at_once_and_is_counted_once(console, gate):
    console.start("cost 1.5", f"wait {gate.name}", maxUsd=4)
    details = console.page.get_by_role("region", name="Details")
    expect(details).to_contain_text("$1.50 of $4.00")

    gate.touch()

    expect(console.status).to_have_text("Idle")
    expect(details).to_contain_text("$1.50 of $4.00")


def test_a_slash_command_is_completed(console):
    session = console.start("say hello", adapter="capable")
    session.reply(0)
    name = session.call("session:options")["commands"][0]["name"]

    console.prompt.fill(f"/{name[:2]}")
    expect(console.page.get_by_role("option").first).to_contain_text(f"/{name}")
    console.prompt.press("Tab")

    expect(console.prompt).to_have_value(f"/{name} ")


def test_an_approval_is_remembered_and_a_refusal_has_a_reason(console):
    session = console.start(asks_to_run("npm test"), asks_to_run("npm test"), asks_to_run("rm -r src"))
    console.approval.get_by_label("Remember Bash(npm test)").check()
    console.press("allow once")

    expect(console.approval.locator(".command")).to_have_text("rm -r src")
    console.approval.get_by_label("Reason for a refusal").fill("Keep it")
    console.press("reject once")

    assert session.reply(0) == "[allow-once][allow-once][reject-once]"
    expect(console.transcript.get_by_text("Approved by the rule Bash(npm test)")).to_be_visible()
    assert session.data_of("interaction.resolved")[-1]["reason"] == "Keep it"


def test_a_private_session_is_shared_with_one_person(console):
    session = console.start("say hello", access="private")

    console.press("Share")
    console.dialog.get_by_label("Email").fill("ada@example.com")
    console.press("Add")
    expect(console.dialog.get_by_role("listitem")).to_contain_text("can view")

    assert session.call("session:read")["people"] == {"ada@example.com": "view"}
    console.press("Remove ada@example.com")
    expect(console.dialog.get_by_role("listitem")).to_have_count(0)


def test_one_who_may_only_view_is_offered_no_change(page, tenant_api):
    session = tenant_api.create_session(access="view")

    Console(page, tenant_api.with_token("read", "write")).open(session)
    expect(page.get_by_text("You can watch this session")).to_be_visible()
    expect(page.locator(".session > header").get_by_role("button")).to_have_count(0)
