"""Starting, watching and steering a session."""

from playwright.sync_api import expect

from .console import update


def test_a_session_is_started_by_keyboard_and_streams_as_markdown(console, gate):
    page = console.page
    console.visit()
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    page.keyboard.press("n")
    expect(console.dialog.get_by_label("Prompt")).to_be_focused()
    page.keyboard.insert_text(f"think Pondering\nsay One **bo\nwait {gate.name}\nsay ld** word")
    page.keyboard.press("Control+Enter")

    expect(console.messages).to_have_text("One **bo")
    expect(console.status).to_have_text("Running")
    gate.touch()
    expect(console.messages.locator("strong")).to_have_text("bold")
    expect(console.status).to_have_text("Idle")

    reasoning = console.transcript.get_by_text("Pondering", exact=True)
    expect(reasoning).to_be_hidden()
    console.transcript.get_by_text("Reasoning").click()
    expect(reasoning).to_be_visible()


def test_a_session_is_started_in_a_new_workspace(console):
    console.visit()
    console.press("New session")
    console.dialog.get_by_label("Workspace").select_option("Another repository…")
    console.dialog.get_by_label("Git URL").fill("https://example.invalid/shop.git")
    console.press("Start session")
    expect(console.page.get_by_role("region", name="Details")).to_contain_text("shop")


def test_tools_edits_the_plan_and_the_tabs_show_what_the_agent_did(console):
    page = console.page
    edit = {"type": "diff", "path": "a.txt", "oldText": "same\nold\n", "newText": "same\nnew\n"}
    console.start(
        update("plan", entries=[{"content": "Look", "status": "completed"}, {"content": "Mend"}]),
        update("tool_call", toolCallId="e", title="Edit a.txt", kind="edit"),
        update("tool_call_update", toolCallId="e", status="completed", content=[edit]),
        "big-update 300000",
        "sh echo hello > made.txt",
    )
    expect(page.get_by_role("region", name="Plan").get_by_role("listitem")).to_have_text(["Look", "Mend"])
    expect(console.transcript.locator(".removed, .added")).to_have_text(["-old", "+new"])

    console.transcript.locator("summary", has_text="big").click()
    console.press("Show all")
    assert console.transcript.locator(".output").text_content() == "x" * 300_000

    expect(console.status).to_have_text("Idle")
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".file", has_text="made.txt").locator(".added")).to_have_text("+hello")

    page.get_by_role("link", name="Events").click()
    page.get_by_role("searchbox").fill("turn.ended")
    page.locator(".events summary").click()
    expect(page.locator(".events pre")).to_contain_text('"outcome": "done"')


def test_prompts_queue_and_turns_are_cancelled(console):
    console.start("say first", "hang")
    expect(console.messages).to_have_text(["first"])
    console.send("say dropped")
    console.send("say second")
    expect(console.queue).to_contain_text(["say dropped", "say second"])

    console.press("Remove from the queue", console.queue.first)
    expect(console.queue).to_contain_text(["say second"])
    expect(console.queue).to_have_count(1)
    console.press("Cancel turn")
    expect(console.messages).to_have_text(["first", "second"])
    expect(console.transcript.get_by_text("The turn was cancelled")).to_be_visible()
    expect(console.queue).to_have_count(0)


def test_a_prompt_sent_now_interrupts_the_running_turn(console):
    console.start("say first", "hang")
    expect(console.messages).to_have_text(["first"])
    console.prompt.fill("say instead")
    console.press("Send now")
    expect(console.messages).to_have_text(["first", "instead"])
    expect(console.transcript.get_by_text("The turn was cancelled")).to_be_visible()


def test_a_session_is_renamed_stopped_and_archived(console):
    session = console.start("say hello")
    expect(console.messages).to_have_text("hello")

    console.press("Rename")
    console.dialog.get_by_label("Title").fill("Better")
    console.press("Rename", console.dialog)
    expect(console.page).to_have_title("Better · Daybook")

    console.press("Stop")
    expect(console.transcript.get_by_text("The session was stopped")).to_be_visible()
    console.press("Archive")
    expect(console.page.get_by_text("Unarchive it to send a prompt")).to_be_visible()
    assert session.call("session:read")["archived"]

    console.press("Unarchive")
    console.send("say again")
    expect(console.messages).to_have_text(["hello", "again"])
    expect(console.transcript.get_by_text("The session resumed on runner")).to_be_visible()


def test_a_turn_whose_agent_dies_is_marked(console, gate):
    session = console.start("say first")
    console.send(f"sh echo changed | tee file\nwait {gate.name}\nexit 3")
    expect(console.messages).to_have_text(["first", "changed"])
    # This saves a checkpoint that names the turn before, which must not be taken for the running one.
    session.call("workspace:diff")
    gate.touch()
    expect(console.transcript.get_by_text("The turn failed: the agent exited with status 3")).to_be_visible()
    beginnings = console.transcript.locator(".prompt").or_(console.transcript.get_by_text("Turn 1 started"))
    expect(beginnings).to_have_count(2)


def test_a_move_to_another_runner_is_marked(console, stack):
    session = console.start("say here")
    session.reply(0)
    session.call("session:stop")
    stack.replace_runner()
    console.send("say there")
    expect(console.transcript.get_by_text("The session moved to runner")).to_be_visible()
    expect(console.messages).to_have_text(["here", "there"])


def test_a_goal_starts_at_once_and_shows_its_budget(console):
    console.open(console.api.create_session())
    console.press("Set a goal")
    console.dialog.get_by_label("Objective").fill("Migrate")
    console.dialog.get_by_label("Turns").fill("2")
    console.press("Start")

    goal = console.page.get_by_role("region", name="Goal")
    expect(goal).to_contain_text("2 of 2")
    expect(goal).to_contain_text("Blocked")
    console.press("Remove goal")
    expect(goal.get_by_role("button", name="Set a goal")).to_be_visible()


def test_a_refused_prompt_stays_in_the_composer_with_the_reason(console):
    console.open(console.api.create_session())
    text = "x" * (32 << 20)
    # Hidden, since laying out so much text is slow.
    console.prompt.evaluate("(input, text) => { input.hidden = true; input.value = text }", text)
    console.press("Send")
    expect(console.page.get_by_role("alert")).to_contain_text("Send less at once")
    assert console.page.locator(".composer textarea").input_value() == text


def test_a_session_that_is_purged_while_open_leads_back_to_the_list(console):
    session = console.api.create_session()
    console.open(session)
    session.call("session:purge")
    console.page.get_by_role("link", name="Go to the sessions").click()
    expect(console.page.get_by_text("No sessions yet")).to_be_visible()


def test_a_refused_host_is_in_the_transcript_and_the_network_and_cap_among_the_details(console):
    network = {"mode": "listed", "allow": ["*.example.test"]}
    console.start("sh curl -so /dev/null http://unlisted.test/", network=network, maxUsd=5)

    refusal = "A connection was refused: unlisted.test:80 is not in the session's network.allow"
    expect(console.transcript.locator(".marker.warn")).to_contain_text(refusal)
    details = console.page.get_by_role("region", name="Details")
    expect(details.locator("dt:text-is('Network') + dd")).to_have_text("listed · *.example.test")
    expect(details.locator("dt:text-is('Cap') + dd")).to_have_text("$5.00")
