//! An attachment reaches the agent in a form that it takes, or as a file.

use daybook_tests::prelude::*;

use super::capable;

const HASH_ALL: &str = "sh cd .daybook/attachments && cat */* | sha256sum";

fn last_prompt(stack: &Stack) -> Value {
    stack.agents.params("session/prompt").pop().unwrap()["prompt"].take()
}

#[tokio::test]
async fn twenty_mebibytes_arrive_whole_survive_a_move_and_stay_out_of_git() {
    let mut stack = Stack::start().await;
    let folder = stack.folder("shots", &[("a.txt", "a")]);
    let make = "git init -q; git add .; git commit -qm first; \
                head -c 20971520 /dev/urandom > 'big shot.png'; sha256sum < 'big shot.png'";
    let hash = stack.sh(&folder, make);
    let (file, repo) = (format!("{folder}/big shot.png"), format!("file://{folder}"));

    let run = [
        "run", "--id", "s", "-a", "capable", "--repo", &repo, "--attach", &file, HASH_ALL,
    ];
    assert_eq!(stack.cli(&run).await.ok(), hash);

    assert_has!(last_prompt(&stack), [
        {"type": "text"},
        {"type": "resource_link", "name": "big_shot.png", "mimeType": "image/png"},
        {"type": "text"},
    ]);
    let session = stack.api.session("s");
    assert_has!(session.just("messages:list").await["items"][0], {
        "text": HASH_ALL,
        "attachments": [{"name": "big_shot.png"}],
    });
    stack.replace_runner().await;
    assert_eq!(session.run(HASH_ALL).await["text"], hash);
    assert_eq!(session.shell("git status --short").await, "");
    assert_eq!(session.just("workspace:diff").await["files"], json!([]));
}

#[tokio::test]
async fn an_agent_gets_in_its_prompt_only_what_it_said_that_it_takes() {
    let stack = Stack::start().await;
    let screenshot = "QUJD".repeat(300_000);
    let notes = json!({"uri": "file:///../../notes.md", "text": "é"});
    let prompt = json!({"waitMs": 60_000, "input": [
        {"type": "text", "text": "sh cat .daybook/attachments/*/notes.md 2>/dev/null"},
        {"type": "image", "mimeType": "image/png", "data": screenshot},
        {"type": "resource", "resource": notes},
    ]});

    let session = capable(&stack).await;
    session.ok("prompts:submit", prompt.clone()).await;
    assert_eq!(last_prompt(&stack), prompt["input"]);

    let session = stack.session().await;
    assert_eq!(session.ok("prompts:submit", prompt).await["text"], "é");
    assert_has!(last_prompt(&stack), [
        {"type": "text"},
        {"type": "resource_link", "name": "attachment.png"},
        {"type": "resource_link", "name": "notes.md"},
        {"type": "text"},
    ]);
}

#[tokio::test]
async fn an_attachment_that_is_malformed_or_too_large_is_refused_by_name() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let submit = async |data: String| {
        let image = json!({"type": "image", "mimeType": "image/png", "data": data});
        session
            .call("prompts:submit", json!({"input": [image]}))
            .await
    };

    let as_url = submit("data:image/png;base64,QUJD".into()).await;
    assert_mentions!(as_url.refused(40001), "input[0].data", "base64");
    assert_mentions!(submit("A".repeat(32 << 20)).await.refused(41301), "32 MiB");
    let title = session
        .call("session:setTitle", "a".repeat(1 << 20).into())
        .await;
    assert_mentions!(title.refused(41301), "1 MiB");
    let missing = stack
        .cli(&["send", &session.id, "--attach", "no.png", "hi"])
        .await;
    assert_mentions!(missing.failed(), "cannot attach no.png");
    assert_eq!(session.events().await.count("turn.queued"), 0);
}

#[tokio::test]
async fn an_image_from_the_agent_is_in_its_message() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let says = |data: &str| {
        let image = json!({"type": "image", "mimeType": "image/png", "data": data});
        format!(
            "update {}",
            json!({"sessionUpdate": "agent_message_chunk", "content": image})
        )
    };
    let large = "QUJD".repeat(100_000);

    session
        .run(&format!("say Look\n{}\n{}", says("QUJD"), says(&large)))
        .await;

    let reply = session.just("messages:list").await["items"][1].take();
    assert_has!(reply, {"text": "Look", "attachments": [{"data": "QUJD"}, {}]});
    let kept = session
        .ok("blobs:get", reply["attachments"][1]["blob"].clone())
        .await;
    assert_eq!(kept["content"]["data"], large);
}
