"""What the console says of a session's files: what changed, and what was not saved."""

from playwright.sync_api import expect

from .console import Console


def test_changes_give_each_files_status_and_say_what_they_lack(page, stack, tmp_path):
    # Only the tenant `default` may work in a directory.
    console = Console(page, stack.api)
    for name in ["a-link", "b-gone", "c-old", "d-script"]:
        (tmp_path / name).write_text(f"{name}\n")
    script = (
        "ln -sf target a-link; rm b-gone; mv c-old c-new; chmod +x d-script; printf '\\0' > e-binary; "
        "truncate -s 17M f-large; printf 'one\\rdiff --git a/x b/x\\n' > g-text; "
        "echo last > h-text; mkfifo pipe"
    )
    console.start(f"sh {script}", metadata={"cwd": str(tmp_path)}).reply(0)

    console.page.get_by_role("link", name="Changes").click()

    files = console.page.locator(".file")
    expect(files.locator(".path")).to_have_text(
        ["a-link", "b-gone", "c-old → c-new", "d-script", "e-binary", "f-large", "g-text", "h-text"]
    )
    expect(files.locator("summary .muted")).to_have_text(
        [
            "type changed, mode 100644 → 120000",
            "deleted",
            "renamed",
            "mode 100644 → 100755",
            "new, binary",
            *["new"] * 3,
        ]
    )
    expect(files.first.locator(".removed, .added")).to_have_text(["-a-link", "+target"])
    expect(files.nth(5)).to_contain_text("Not shown: it is over 16 MiB")
    expect(files.last.locator(".added")).to_have_text("+last")
    expect(console.page.locator(".notice.warn")).to_contain_text(
        ["Not compared: pipe", "1 file cannot be shown"]
    )


def test_a_skipped_file_is_named_once_and_again_when_a_move_loses_it(console, stack):
    session = console.start("sh mkfifo '<b>pipe'")
    session.reply(0)
    console.send("sh touch other; echo second")
    expect(console.transcript.locator(".turn-end")).to_have_count(2)
    paths = console.transcript.locator(".paths code")
    expect(paths).to_have_text(["<b>pipe"])

    session.call("session:stop")
    stack.replace_runner()
    console.send("say there")

    expect(console.transcript.get_by_text("Restored without these")).to_be_visible()
    expect(paths).to_have_text(["<b>pipe", "<b>pipe"])


def test_an_unsaved_turn_and_memory_that_is_given_up_are_marked(console, stack):
    console.start("sh echo written | tee file", "hang")
    expect(console.messages).to_have_text(["written"])

    stack.kill("runner")

    expect(console.transcript.get_by_text("Not saved: what this turn did")).to_be_visible()
    console.send("say again")
    expect(
        console.transcript.get_by_text("in place of its memory: the checkpoint has no state")
    ).to_be_visible()
