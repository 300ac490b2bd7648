//! The user's git settings hold in their sessions, less their credentials.

use daybook_tests::prelude::*;

use super::{MONOREPO, Machine, SANDBOXES, User, changed};

const GITCONFIG: &str = r#"
[user]
    name = Ada
    email = ada@home.test
    signingKey = ~/.ssh/id_ed25519
[include]
    path = dotfiles/more
[includeIf "gitdir:~/work/"]
    path = dotfiles/work
"#;
const MORE: &str = r#"
[core]
    excludesFile = ~/.gitignore
    hooksPath = ~/dotfiles/hooks
    pager = not-installed
[commit]
    gpgSign = true
[filter "shout"]
    clean = ~/dotfiles/shout
[alias]
    last = log -1 --format='%ae %s'
[credential]
    helper = !echo password=hunter2
[http "https://git.test"]
    extraHeader = X-Token: hunter2
[url "https://ada:hunter2@git.test/"]
    insteadOf = https://git.test/
"#;

async fn start() -> User {
    let machine = Machine {
        files: &[
            (".gitconfig", GITCONFIG),
            (".git-credentials", "https://ada:hunter2@git.test"),
            (".config/git/attributes", "*.loud filter=shout"),
            ("dotfiles/more", MORE),
            ("dotfiles/work", "[user]\nemail = ada@work.test"),
            ("dotfiles/ignore", ".env.local"),
            ("dotfiles/shout", "#!/bin/sh\ntr a-z A-Z"),
            (
                "dotfiles/hooks/commit-msg",
                "#!/bin/sh\nsed -i 's/^/WEB-1 /' $1",
            ),
        ],
        script: "ln -s dotfiles/ignore .gitignore && chmod +x dotfiles/shout dotfiles/hooks/*",
        ..Machine::default()
    };
    machine.start().await
}

fn add_repository(user: &User, folder: &str) {
    user.sh(&format!(
        "export GIT_CONFIG_GLOBAL=/dev/null; mkdir -p {folder} && cd {folder} && {MONOREPO}"
    ));
}

async fn commit_all(session: &Session) -> String {
    let script = "echo key > .env.local && echo quiet > a.loud && git add -A \
        && git commit -qm second && git last && git show --format= --name-only \
        && git cat-file -p HEAD:a.loud";
    session.shell(script).await
}

#[tokio::test]
async fn a_commit_is_made_as_the_users_own_git_would_make_it() {
    let user = start().await;
    for (folder, sandbox, address) in [
        ("work/app", SANDBOXES[0], "work"),
        ("toy", SANDBOXES[1], "home"),
    ] {
        add_repository(&user, folder);
        let expected = format!("ada@{address}.test WEB-1 second\na.loud\nQUIET\n");
        let url = format!("file://{}", user.path(folder).display());
        let workspace = user
            .api
            .ok("workspaces:createOrTouch", json!({"git": {"url": url}}))
            .await;
        let in_clone = user
            .api
            .create(json!({"workspaceId": workspace["id"], "sandbox": sandbox}))
            .await;
        assert_eq!(commit_all(&in_clone).await, expected);
        assert_eq!(changed(&in_clone).await, json!(["a.loud"]));

        user.sh(&format!("git -C {folder} config commit.gpgSign true"));
        let session = user.session_in(folder, sandbox).await;
        assert_eq!(commit_all(&session).await, expected);
        assert_eq!(changed(&session).await, json!(["a.loud"]));

        session.shell("git add --force .env.local").await;
        assert_eq!(changed(&session).await, json!([".env.local", "a.loud"]));
    }
}

#[tokio::test]
async fn credentials_stay_outside_and_another_tenant_gets_no_setting() {
    let user = start().await;
    add_repository(&user, "work/app");
    user.sh("git -C work/app config core.attributesFile ~/.git-credentials");
    let session = user.session_in("work/app", "bubblewrap").await;
    let stranger = user.stranger().await.create(json!({})).await;

    let settings = session.shell("git config --list").await;
    assert_mentions!(settings, "alias.last");
    assert!(!settings.contains("hunter2"), "{settings}");
    let private = ".gitconfig .git-credentials dotfiles/more";
    assert_eq!(user.readable(&session, private).await, "");
    assert!(!stranger.shell("git config --list").await.contains("Ada"));
    assert_eq!(user.readable(&stranger, "dotfiles/ignore").await, "");
}
