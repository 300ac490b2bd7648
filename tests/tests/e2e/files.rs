//! Listing, reading and writing a session's files.

use std::{fs, os::unix::ffi::OsStrExt};

use daybook_tests::prelude::*;
use reqwest::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Every value of a byte, in an order that does not repeat with the size of a part.
pub fn noise(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at * 7 + at / 251) as u8).collect()
}

async fn get(session: &Session, path: &str) -> Answer {
    Answer::to(session.file(Method::GET, path)).await.unwrap()
}

/// Sends the path as it is, where an HTTP client would resolve its dots.
async fn send_raw(session: &Session, start: &str, rest: &str) -> tokio::net::TcpStream {
    let address = session.api.url.trim_start_matches("http://");
    let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
    let token = &session.api.token;
    let request = format!(
        "{start} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\
         authorization: Bearer {token}\r\n{rest}"
    );
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

async fn answer_on(mut stream: tokio::net::TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

#[tokio::test]
async fn a_file_is_saved_before_the_answer_and_comes_back_exact_from_another_runner() {
    let mut stack = Stack::with("[projector]\nlease = '4s'").await;
    let session = stack.session().await;
    let content = [b"private-words", &*noise(1_300_000)].concat();

    let written = session.put_file("a/b/data.bin", content.clone()).await;
    assert_has!(written.data(), {"path": "a/b/data.bin", "size": content.len(), "unsaved": null});
    stack.runners[0].kill();
    stack.add_runner();

    assert!(session.get_file("a/b/data.bin").await == content);
    let events = session.events().await;
    assert_has!(events.of("file.written"), [{"path": "a/b/data.bin"}]);
    assert!(!events.lines.concat().contains("private-words"));
    assert_eq!(stack.agents.methods(), [""; 0]);
}

#[tokio::test]
async fn many_readers_share_one_start_and_leave_no_event_on_a_live_run() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session.run("sh printf hello > f; : > empty").await;
    session.just("session:stop").await;

    let read = futures::future::join_all((0..20).map(|_| session.get_file("f"))).await;

    assert_eq!(read, vec![b"hello".to_vec(); 20]);
    let head = session.just("session:read").await["head"].take();
    assert_eq!(session.get_file("empty").await, b"");
    assert_eq!(session.just("session:read").await["head"], head);
}

#[tokio::test]
async fn a_large_file_takes_little_memory_and_one_that_no_checkpoint_holds_says_so() {
    let stack = Stack::with("[runner]\nmax_checkpoint_bytes = 1000000").await;
    let session = stack.session().await;
    session.put_file("small", "x").await.data();
    let peaks = || Vec::from_iter(stack.services().map(Process::peak_megabytes));
    let before = peaks();
    let content = noise(1_000_003).repeat(40);

    let written = session.put_file("large", content.clone()).await.data();

    assert!(written["unsaved"].is_string(), "{written}");
    assert!(session.get_file("large").await == content);
    for (before, after) in before.into_iter().zip(peaks()) {
        assert!(after < before + 25, "from {before} to {after} MB");
    }
    session
        .shell("git init -q app; echo '*.log' > app/.gitignore")
        .await;
    assert_has!(session.put_file("app/a.log", "x").await.data(), {"unsaved": "git ignores it"});
}

#[tokio::test]
async fn odd_names_are_listed_in_pages_and_read() {
    let stack = Stack::start().await;
    let folder = stack.folder("app", &[]);
    let latin1 = std::ffi::OsStr::from_bytes(b"caf\xe9");
    fs::write(std::path::Path::new(&folder).join(latin1), "old").unwrap();
    let session = stack.api.create(json!({"metadata": {"cwd": folder}})).await;
    let names = ["-rf", "100% a?b#c+d", "a\nb\"\\", "files:list", "файл 文"];
    for name in names {
        let put = stack.command(&["files", "put", &session.id, "--", name]);
        Ran::of(put, name).await.ok();
        assert_eq!(
            fs::read_to_string(format!("{folder}/{name}")).unwrap(),
            name
        );
        let got = stack.cli(&["files", "get", &session.id, "--", name]).await;
        assert_eq!(got.ok(), name);
    }
    session
        .shell("mkdir dir; ln -s dir link; mkfifo pipe")
        .await;

    let first = session.ok("files:list", json!({"limit": 4})).await;
    let rest = json!({"cursor": first["cursor"]});

    assert_has!(first["items"], [
        {"name": "-rf", "type": "file", "size": 3},
        {"name": names[1], "encodedName": null},
        {"name": names[2]},
        {"name": "caf\u{fffd}", "encodedName": "caf%E9"},
    ]);
    assert_has!(session.ok("files:list", rest).await, {"has_more": false, "items": [
        {"name": "dir", "type": "directory", "size": null},
        {"name": "files:list"},
        {"name": "link", "type": "link"},
        {"name": "pipe", "type": "other"},
        {"name": names[4]},
    ]});
    assert_eq!(session.get_file("caf%E9").await, b"old");
    assert_mentions!(
        stack.cli(&["files", "ls", &session.id]).await.ok(),
        "файл 文"
    );
    get(&session, "none").await.refused(40413);
    get(&session, "dir").await.refused(40001);
    get(&session, "pipe").await.refused(40001);
    session.put_file("dir", "x").await.refused(40904);
    let list_file = session.call("files:list", json!({"path": "-rf"})).await;
    list_file.refused(40001);
}

#[tokio::test]
async fn no_path_or_link_leads_out_of_the_working_directory() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let links = "echo mine > ~/f; ln -s ../home up; ln -s ~/f absolute; ln -s ../home/new dangling
                 echo old > real; chmod 755 real; ln -s real inside";
    session.shell(links).await;

    for path in ["up/f", "absolute", "dangling"] {
        assert_mentions!(get(&session, path).await.refused(40301), "leads out");
        let put = session.put_file(path, "theirs").await;
        assert_mentions!(put.refused(40904), "leads out");
    }
    session.put_file("up/a/b", "theirs").await.refused(40904);
    let list = async |path| session.call("files:list", json!({"path": path})).await;
    list("up").await.refused(40301);
    list("..").await.refused(40001);
    list("/").await.refused(40001);
    for path in ["../home/f", "%2e%2e%2fhome/f", "%2Fsession/home/f", "a%00"] {
        let start = format!("GET /api/v2/session/{}/files/{path}", session.id);
        let answer = answer_on(send_raw(&session, &start, "\r\n").await).await;
        assert_mentions!(answer, "40001");
    }
    let dots = stack.cli(&["files", "get", &session.id, "../x"]).await;
    assert_mentions!(dots.failed(), "must not contain `..`");
    assert_eq!(session.shell("ls ~; cat ~/f").await, "f\nmine\n");

    session.put_file("inside", "new").await.data();
    let kept = "cat real; stat -c ' %a' real; readlink inside";
    assert_eq!(session.shell(kept).await, "new 755\nreal\n");
}

#[tokio::test]
async fn a_write_is_whole_or_not_at_all_and_happens_once() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    let api = stack.api.with_header("idempotency-key", "once");
    let once = api.session(&session.id);
    once.put_file("f", "first").await.data();
    session.put_file("f", "second").await.data();

    once.put_file("f", "first").await.data();
    once.put_file("f", "other").await.refused(40931);
    let start = format!("PUT /api/v2/session/{}/files/f", session.id);
    let half = format!("content-length: 2000000\r\n\r\n{}", "x".repeat(1_000_000));
    let mut cut = send_raw(&session, &start, &half).await;
    cut.shutdown().await.unwrap();
    answer_on(cut).await;
    let huge = "content-length: 2000000000\r\n\r\n";
    let mut huge = send_raw(&session, &start, huge).await;
    let mut status = [0; 12];
    huge.read_exact(&mut status).await.unwrap();

    assert_eq!(&status, b"HTTP/1.1 413");
    assert_eq!(session.shell("ls -A; cat f").await, "f\nsecond");
    assert_has!(session.events().await.of("file.written"), [{"size": 5}, {"size": 6}]);
}

#[tokio::test]
async fn a_file_that_is_rewritten_while_it_is_read_is_cut_off() {
    let stack = Stack::start().await;
    let session = stack.session().await;
    session
        .shell("echo f > .gitignore; git init -q; truncate -s 64M f")
        .await;
    let response = session.file(Method::GET, "f").send().await.unwrap();

    session.shell("printf new | dd of=f conv=notrunc").await;

    assert_eq!(response.content_length(), Some(64 << 20));
    assert!(response.bytes().await.is_err());
}

#[tokio::test]
async fn a_reader_gets_no_secret_and_a_browser_runs_nothing() {
    let stack = Stack::start().await;
    let secret = json!({"name": "MODEL_KEY", "value": "sk-of-the-tenant"});
    stack.api.ok("secrets:put", secret).await;
    let session = stack.session().await;
    let leak = "sh (head -c 900000 /dev/zero; echo $MODEL_KEY) > key; touch $MODEL_KEY; \
                echo '<script>' > a.html";
    session.run(leak).await;
    session.just("session:stop").await;
    let member = async |tenant, scopes| stack.api.as_member(tenant, scopes).await;
    let reader = member("default", &["read", "write"])
        .await
        .session(&session.id);
    let stranger = member("other", &["read", "exec"])
        .await
        .session(&session.id);
    let blind = member("default", &["write"]).await.session(&session.id);

    assert_mentions!(get(&reader, "key").await.refused(40301), "secret", "exec");
    assert_has!(reader.just("files:list").await["items"], [{"name": "a.html"}, {"name": "key"}]);
    assert!(
        session
            .get_file("key")
            .await
            .ends_with(b"sk-of-the-tenant\n")
    );
    reader.put_file("f", noise(3_000_000)).await.refused(40301);
    get(&blind, "a.html").await.refused(40301);
    get(&stranger, "a.html").await.refused(40401);
    stranger.put_file("f", "x").await.refused(40401);

    let page = reader.file(Method::GET, "a.html").send().await.unwrap();
    let headers = page.headers();
    assert_eq!(headers["content-type"], "application/octet-stream");
    assert_eq!(
        headers["content-disposition"],
        "attachment; filename*=UTF-8''a.html"
    );
    assert_eq!(headers["x-content-type-options"], "nosniff");
    assert_eq!(
        headers["content-security-policy"],
        "sandbox; default-src 'none'"
    );

    let read = |path| json!({"sessionId": session.id, "path": path});
    let text = reader.api.tool("file_read", read("a.html")).await;
    assert_eq!(
        text,
        json!({"text": "<script>\n", "size": 9, "truncated": false})
    );
    let refused = reader.api.tool("file_read", read("key")).await;
    assert_eq!(refused["error"], "insufficient_mcp_scope");
    let listed = reader.api.tool("files_list", read(".")).await;
    assert_has!(listed["files"], [{"name": "a.html"}, {"name": "key"}]);
}

#[tokio::test]
async fn what_git_ignores_is_read_only_by_who_could_run_a_command() {
    let stack = Stack::start().await;
    let files = [
        (".gitignore", ".env\nbuild/\n"),
        ("app/.env", "KEY=1\n"),
        ("app/build/key", "KEY=2\n"),
        ("app/main.rs", "fn main() {}\n"),
    ];
    let checkout = stack.folder("checkout", &files);
    stack.sh(
        &checkout,
        "git init -q; git init -q app/build; git init -q app/lib; ln -s .env app/link",
    );
    let workspace = stack
        .api
        .ok("workspaces:createOrTouch", json!(checkout))
        .await;
    let new = json!({"workspaceId": workspace["id"], "access": "view"});
    let session = stack.api.create(new).await;

    for scopes in [&["read"][..], &["read", "exec"]] {
        let viewer = stack
            .api
            .as_member("default", scopes)
            .await
            .session(&session.id);
        for path in ["app/.env", "app/link", "app/build/key", ".git/config"] {
            assert_mentions!(get(&viewer, path).await.refused(40301), "ignores", "exec");
        }
        assert_eq!(viewer.get_file("app/main.rs").await, b"fn main() {}\n"[..]);
    }
    assert_eq!(session.get_file("app/.env").await, b"KEY=1\n"[..]);
}
