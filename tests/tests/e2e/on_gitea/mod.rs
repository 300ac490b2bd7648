//! Pull requests, on a real Gitea.

mod forge;
mod pull_requests;
