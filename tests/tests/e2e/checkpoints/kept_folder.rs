//! A restore over the folder that a runner has kept destroys nothing that only the folder has.

use daybook_tests::prelude::*;

use super::{SMALL_LIMIT, in_new_clone, last_prompt, missing, paths, rewind, skipped, write_turns};

/// Only `p` fits. `a.txt` is the base's, and `grew` has an older version.
async fn with_files_left_out(stack: &Stack) -> Session {
    let session = in_new_clone(stack).await;
    session.run("sh echo small > grew").await;
    let script = "sh truncate -s 200000 p; truncate -s 201000 q a.txt grew\n\
                  sh for n in $(seq 25); do mkdir -p d$n; truncate -s 201000 d$n/f; done";
    session.run(script).await;
    assert_ne!(skipped(&session).await, [""; 0]);
    session
}

async fn assert_has_all_left_out(session: &Session) {
    let turn = session.run("sh find . -size 201000c | wc -l").await;
    assert_eq!(turn["text"].as_str().unwrap().trim(), "28");
    assert_eq!(paths(&missing(session).await), [""; 0]);
}

#[tokio::test]
async fn what_was_left_out_outlives_a_reboot_and_the_loss_of_home() {
    let stack = Stack::with(SMALL_LIMIT).await;
    let session = with_files_left_out(&stack).await;
    let harms = [
        r#"sed -i 's/"boot":"./"boot":"x/; s/"in_use":false/"in_use":true/' label.json"#,
        "rm -r inside/home",
    ];
    for harm in harms {
        session.just("session:stop").await;
        until("the run's end", async || {
            let label = stack.sh(stack.runner_dir(0), "cat sessions/*/label.json");
            label.contains(r#""in_use":false"#)
        })
        .await;
        let script = format!("cd sessions/*; {harm}; rm inside/work/p; echo 1 > inside/work/newer");
        stack.sh(stack.runner_dir(0), &script);

        assert_has_all_left_out(&session).await;
        assert_eq!(session.shell("ls p; rm newer").await, "p\n");
    }
}

#[tokio::test]
async fn a_rewind_spares_what_its_turn_left_out_even_if_that_would_fit_by_now() {
    let stack = Stack::with(SMALL_LIMIT).await;
    let session = with_files_left_out(&stack).await;
    session.run("sh rm p; touch later").await;

    rewind(&session, 1).await;

    assert_has_all_left_out(&session).await;
    assert_eq!(session.shell("echo p* late*").await, "p late*\n");
}

#[tokio::test]
async fn what_the_turn_left_out_is_named_if_it_is_gone_or_has_changed() {
    let stack = Stack::with(SMALL_LIMIT).await;
    let session = stack.session().await;
    session.run("sh truncate -s 400000 changed gone same").await;
    session.run("sh rm gone; echo more >> changed").await;

    rewind(&session, 0).await;

    assert_eq!(session.run("sh echo *").await["text"], "changed same\n");
    assert_eq!(paths(&missing(&session).await), ["changed", "gone"]);
    assert_mentions!(last_prompt(&stack), "was restored", "gone");
}

#[tokio::test]
async fn a_rewind_spares_and_names_what_a_later_turn_could_not_save() {
    let stack = Stack::with(SMALL_LIMIT).await;
    let session = stack.session().await;
    write_turns(&session, &["grew"]).await;
    let script = "sh truncate -s 200000 p; truncate -s 201000 q grew; touch locked; chmod 0 locked";
    session.run(script).await;

    rewind(&session, 0).await;

    let turn = session.run("sh echo *; wc -c < grew").await;
    assert_eq!(turn["text"], "grew locked q\n201000\n");
    assert_eq!(paths(&missing(&session).await), ["grew", "locked", "q"]);
}

#[tokio::test]
async fn what_only_a_later_turn_ignored_stays_and_is_named_and_is_not_pushed() {
    let stack = Stack::start().await;
    let session = in_new_clone(&stack).await;
    session.run("sh rm *; echo old > conf; touch red").await;
    let script = "sh mkdir out deps; touch out/green 'out/a [b]' deps/1 deps/2 saved\n\
                  sh printf 'green\\na*' > out/.gitignore; echo new > conf; echo key > .env\n\
                  sh printf '.env\\nconf\\ndeps' >> .gitignore";
    session.run(script).await;

    rewind(&session, 0).await;

    let turn = session.run("sh echo *; cat .env conf").await;
    assert_eq!(turn["text"], "conf deps out red\nkey\nnew\n");
    let named = [".env", "conf", "deps", "out/a [b]", "out/green"];
    assert_eq!(paths(&missing(&session).await), named);
    assert_mentions!(last_prompt(&stack), ".env", "left in place");
    let work = json!(["a.txt", "b.txt", "conf", "red", "run.sh"]);
    assert_eq!(session.just("workspace:diff").await["files"], work);
    session.ok("workspace:push", json!({"branch": "fix"})).await;
    let pushed = stack.sh(stack.path("code/origin.git"), "git ls-tree --name-only fix");
    assert_eq!(pushed, ".gitignore\nconf\nred\n");

    rewind(&session, 1).await;
    assert_eq!(session.shell("cat .env saved deps/1").await, "key\n");
}
