//! `sessions:search`: the list of sessions, filtered by their text, with a snippet of each.

use daybook_api::{Code, Page, SearchHit, SessionFilter, action::SearchSessions};
use daybook_domain::search::Query;

use super::{
    call::{Call, Handle},
    checks::check_size,
    sessions::filtered_page,
};
use crate::failure::Result;

const QUERY_BYTES: usize = 1024;

impl Handle for SearchSessions {
    async fn handle(call: &Call, filter: SessionFilter) -> Result<Page<SearchHit>> {
        let query = parse_query(filter.query.as_deref())?;
        let query = query.ok_or_else(|| Code::Invalid.at("query", "is required"))?;
        let page = filtered_page(call, &filter, Some(&query)).await?;
        let keys: Vec<_> = page.items.iter().map(|row| row.log.key).collect();
        let excerpts = call.store().excerpts(call.tenant(), &keys, &query).await?;
        Ok(page.map(|row| {
            // It has none if it was purged between the two reads.
            let excerpt = excerpts.get(&row.log.key);
            SearchHit {
                session_id: row.name.id,
                title: row.session.title,
                turn_id: excerpt.and_then(|excerpt| excerpt.turn_id),
                snippet: query.snippet(excerpt.map_or("", |excerpt| &excerpt.text)),
                updated_at: row.session.updated_at,
            }
        }))
    }
}

pub(super) fn parse_query(text: Option<&str>) -> Result<Option<Query>> {
    let Some(text) = text else {
        return Ok(None);
    };
    check_size("query", &text, QUERY_BYTES)?;
    match Query::parse(text) {
        Some(query) => Ok(Some(query)),
        None => Err(Code::Invalid.at("query", "has no letter or digit").into()),
    }
}
