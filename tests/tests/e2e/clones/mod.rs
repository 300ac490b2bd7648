//! Git in a clone does what the user's own would, and a push is whole or says what it lacks.

mod fast_starts;
mod on_gitea;
mod pushes;
mod submodules;

use daybook_tests::prelude::*;

const SANDBOXES: [&str; 2] = ["bubblewrap", "landlock"];

async fn register(stack: &Stack, workspace: Value) -> Value {
    stack.api.ok("workspaces:createOrTouch", workspace).await["id"].take()
}

async fn session_in(stack: &Stack, workspace: &Value) -> Session {
    stack.api.create(json!({"workspaceId": workspace})).await
}

/// A bare repository with these files on `main`, and a checkout of it named `source`.
fn upstream(stack: &Stack, files: &[(&str, &str)]) -> String {
    let script = "git init -qb main; git add .; git commit -qm first; \
                  git clone -q --bare . ../upstream.git; git remote add origin ../upstream.git";
    stack.sh(stack.folder("source", files), script);
    format!("file://{}", stack.folder("upstream.git", &[]))
}

fn in_source(stack: &Stack, script: &str) -> String {
    stack.sh(stack.folder("source", &[]), script)
}

fn in_upstream(stack: &Stack, script: &str) -> String {
    stack.sh(stack.folder("upstream.git", &[]), script)
}
