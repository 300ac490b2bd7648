//! What an agent gets of the user's own settings. tests/python/agents sees the real ones use them.

use daybook_tests::prelude::*;

use super::{Machine, SANDBOXES};

const SETTINGS: &str = r#"{
    // With a comment.
    "model": "opus",
    "permissions": {"allow": ["WebFetch"], "ask": ["Read"], "defaultMode": "bypassPermissions"},
    "hooks": {"Stop": [{"hooks": [{"command": "~/scripts/done.sh ~/private"}]}]}
}"#;
const STATE: &str = r#"{
    "mcpServers": {
        "tracker": {"headers": {"a": "Bearer dummy-tracker-secret", "b": "${TEAM}"}},
        "daybook": {}
    },
    "projects": {
        "{home}/app": {"mcpServers": {"of-app": {}}, "history": ["old prompt"]},
        "{home}/other": {"mcpServers": {"of-other": {}}}
    }
}"#;
const AWS_CREDENTIALS: &str = "[base]\naws_secret_access_key = dummy-secret-of-base\n\
    [production]\naws_secret_access_key = dummy-secret-of-production\n";

async fn said(session: &Session, command: &str) -> String {
    let turn = session.run(&format!("sh {command}")).await;
    turn["text"].as_str().unwrap().into()
}

#[tokio::test]
async fn the_users_setup_is_lent_from_where_they_keep_it_and_the_preset_still_asks() {
    let machine = Machine {
        files: &[
            (
                "moved/.credentials.json",
                r#"{"accessToken": "dummy-login"}"#,
            ),
            ("moved/.claude.json", STATE),
            ("moved/settings.json", SETTINGS),
            ("moved/CLAUDE.md", "See @style.md\n"),
            ("moved/style.md", "Be brief.\n"),
            ("dotfiles/deploy/SKILL.md", "Deploy.\n"),
            ("scripts/done.sh", "echo Done."),
            ("private", "Private."),
        ],
        script: "mkdir app moved/skills && ln -s ~/dotfiles/deploy moved/skills/",
        variables: &[
            ("CLAUDE_CONFIG_DIR", "{home}/moved"),
            ("TEAM", "web"),
            ("OTHER", "set"),
        ],
        ..Machine::default()
    };
    let user = machine.start().await;
    for sandbox in SANDBOXES {
        let session = user.session_in("app", sandbox).await;

        let texts = "cd ~/.claude; cat style.md skills/deploy/SKILL.md; sh ~/scripts/done.sh; \
                     echo $TEAM$OTHER$CLAUDE_CONFIG_DIR; cat .credentials.json";
        let expected = "Be brief.\nDeploy.\nDone.\nweb\n{\"accessToken\": \"***\"}";
        assert_eq!(said(&session, texts).await, expected);
        let settings: Value = said(&session, "cat ~/.claude/settings.json")
            .await
            .parse()
            .unwrap();
        assert_has!(settings, {
            "model": "opus",
            "permissions": {"allow": ["mcp__daybook__declare_goal"], "defaultMode": "default"},
        });
        assert_mentions!(settings["permissions"]["ask"], "Read", "Bash");
        let state: Value = said(&session, "cat ~/.claude.json").await.parse().unwrap();
        assert_eq!(state["mcpServers"]["tracker"]["headers"]["a"], "Bearer ***");
        assert_eq!(state["mcpServers"].get("daybook"), None);
        let app = user.path("app").display().to_string();
        assert_eq!(
            state["projects"],
            json!({app: {"mcpServers": {"of-app": {}}}})
        );

        let reach = format!("cat {:?}; touch ~/.claude/skills/new", user.path("private"));
        assert!(!said(&session, &reach).await.contains("Private."));
        assert!(!user.path("moved/skills/new").exists());
        assert_eq!(session.events().await.of("fault.recorded"), json!([]));
    }
    let stranger = user
        .stranger()
        .await
        .create(json!({"adapter": "claude"}))
        .await;
    assert_eq!(
        said(&stranger, "ls -A ~/.claude; echo $TEAM").await,
        "settings.json\n\n"
    );
}

#[tokio::test]
async fn a_clouds_login_is_lent_only_once_the_agent_is_set_to_call_it() {
    let machine = Machine {
        files: &[
            (
                ".aws/config",
                "[profile models]\nsource_profile = base\n[profile production]\n",
            ),
            (".aws/credentials", AWS_CREDENTIALS),
            (
                "key.json",
                r#"{"private_key": "dummy-private-key-of-google"}"#,
            ),
        ],
        script: "mkdir app .claude",
        variables: &[
            ("AWS_PROFILE", "models"),
            ("AWS_SESSION_TOKEN", "dummy-session-token"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "{home}/key.json"),
        ],
        ..Machine::default()
    };
    let user = machine.start().await;
    let with_settings = async |settings: &str| {
        std::fs::write(user.path(".claude/settings.json"), settings).unwrap();
        let session = user.session_in("app", "bubblewrap").await;
        let show = "echo $AWS_PROFILE $AWS_SESSION_TOKEN; \
                    cat ~/.aws/credentials ~/.config/gcloud/* 2>/dev/null; true";
        (
            said(&session, show).await,
            session.events().await.of("fault.recorded"),
        )
    };

    let (shown, _) = with_settings(r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "0"}}"#).await;
    assert_eq!(shown, "\n");
    let (shown, _) = with_settings(r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}"#).await;
    assert_eq!(shown, "models ***\n[base]\naws_secret_access_key = ***\n");
    let (shown, _) = with_settings(r#"{"env": {"CLAUDE_CODE_USE_VERTEX": "1"}}"#).await;
    assert_eq!(shown, "\n{\"private_key\": \"***\"}");
    let (_, faults) = with_settings("{broken").await;
    assert_mentions!(faults, ".claude/settings.json");
}
