//! What a real Gitea cannot be made to do through its API.

use daybook_domain::ForgeKind;
use serde_json::json;

use crate::mock::Mock;

#[tokio::test]
async fn a_resolved_thread_is_left_out_with_its_replies() {
    let mock = Mock::start().await;
    let shop = "GET /api/v1/repos/acme/shop";
    let at = "2026-01-01T10:00:00+01:00";
    let ada = json!({"login": "ada"});
    mock.on(format!("{shop}/issues/7/comments"), json!([]));
    let review = json!({
        "id": 1, "user": ada, "body": "", "state": "COMMENT", "dismissed": false,
        "comments_count": 3, "submitted_at": at,
    });
    mock.on(format!("{shop}/pulls/7/reviews"), json!([review]));
    let on_line = |id, new_line, old_line, is_resolved: bool| {
        json!({
            "id": id, "user": ada, "body": "Why?", "created_at": at, "path": "cart.rs",
            "position": new_line, "original_position": old_line,
            "resolver": is_resolved.then_some(&ada),
        })
    };
    let on_lines = [
        on_line(1, 3, 0, true),
        on_line(2, 3, 0, false),
        on_line(3, 0, 3, false),
    ];
    let path = format!("{shop}/pulls/7/reviews/1/comments");
    mock.on(path, json!(on_lines));

    let comments = mock.forge(ForgeKind::Gitea).comments(7).await.unwrap();

    let listed: Vec<_> = comments.iter().map(|one| (&*one.id, one.line)).collect();
    assert_eq!(listed, [("comment-3", Some(3))]);
}
