//! The MCP tools that find a session, and read its files.

use daybook_api::{
    Code, FileQuery, SessionFilter,
    action::{ListFiles, SearchSessions},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tools::DEFAULT_LIMIT;
use crate::{
    actions::{self, Call},
    failure::Result,
};

const TEXT_BYTES: usize = 64 * 1024;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Search {
    /// Whole words or paths, all of which a session must have.
    query: String,
    include_archived: Option<bool>,
    cursor: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FilesList {
    session_id: String,
    /// From the working directory. The default is that itself.
    path: Option<String>,
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FileRead {
    session_id: String,
    /// From the working directory.
    path: String,
}

pub async fn search(call: &Call, search: Search) -> Result<Value> {
    let filter = SessionFilter {
        query: Some(search.query),
        include_archived: search.include_archived,
        cursor: search.cursor,
        limit: Some(search.limit.unwrap_or(DEFAULT_LIMIT)),
        ..SessionFilter::default()
    };
    let page = call.perform::<SearchSessions>(filter).await?;
    Ok(json!({"sessions": page.items, "cursor": page.cursor}))
}

pub async fn files_list(call: &Call, list: FilesList) -> Result<Value> {
    let query = FileQuery {
        path: list.path,
        cursor: list.cursor,
        limit: None,
    };
    let call = call.on(&list.session_id);
    let page = call.perform::<ListFiles>(query).await?;
    Ok(json!({"files": page.items, "cursor": page.cursor}))
}

pub async fn file_read(call: &Call, read: FileRead) -> Result<Value> {
    let call = call.on(&read.session_id);
    let mut download = actions::download(&call, read.path.as_bytes()).await?;
    let mut start = download.next_part().await?.unwrap_or_default();
    start.truncate(TEXT_BYTES);
    let is_cut = (start.len() as u64) < download.size;
    let length = match str::from_utf8(&start) {
        Ok(text) => text.len(),
        // The cut fell inside a character.
        Err(error) if is_cut && error.error_len().is_none() => error.valid_up_to(),
        Err(_) => return Err(Code::Invalid.at("path", "is not UTF-8 text").into()),
    };
    let text = String::from_utf8_lossy(&start[..length]);
    Ok(json!({"text": text, "size": download.size, "truncated": is_cut}))
}
