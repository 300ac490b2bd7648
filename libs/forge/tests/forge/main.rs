//! The crate against mocks, and against GitHub's published description. The tests with a real Gitea
//! are among the end-to-end tests.

mod gitea;
mod github;
mod gitlab;
mod http;
mod logs;
mod mock;
mod openapi;
mod prism;
