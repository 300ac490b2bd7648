//! The passages that search looks through, each with the hashes of its terms.
//!
//! A search is a list with one more filter. If one of its terms is rare, the GIN index names the
//! few logs to look at. Otherwise the list is read in its own order, and soon has a page of
//! matches.

use std::collections::{BTreeSet, HashMap, HashSet};

use daybook_domain::{
    LogName, Seq, TenantId, TurnId,
    search::{Passage, Query, terms},
};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio_postgres::{Row, types::ToSql};

use crate::{
    Epoch, Error, Log, LogKey, Result, Store,
    columns::{bigint, unsigned},
};

/// A term is rare if no more passages than this have it. About here, the two ways cost the same.
const RARE: usize = 4_000;
/// Finding that a term is not rare takes time in proportion to its passages.
const TERMS_TRIED: usize = 4;

/// The part of a session that shows best why it was found.
pub struct Excerpt {
    pub turn_id: Option<TurnId>,
    pub text: String,
}

/// A query, as a filter on one kind of log.
pub(crate) struct TextFilter {
    /// Only these can match, if a term is rare.
    candidates: Option<Vec<i64>>,
    other_terms: Vec<i64>,
}

/// Terms are hashed with whose they are, so that what is rare depends on no other tenant.
pub(crate) struct Corpus<'a> {
    pub tenant: &'a TenantId,
    pub kind: &'a str,
}

impl Store {
    /// Apart from the title's.
    pub async fn last_passage(&self, log: LogKey) -> Result<Option<Passage>> {
        let sql = "select number, turn, place_in_turn, through, text from passages
                   where log = $1 and number > 0 order by number desc limit 1";
        let row = self.query_opt(sql, &[&log.0]).await?;
        Ok(row.map(|row| Passage {
            number: unsigned(&row, "number"),
            turn_id: turn_of(&row),
            place_in_turn: unsigned(&row, "place_in_turn") as u32,
            text: row.get("text"),
            through: Seq(unsigned(&row, "through")),
        }))
    }

    /// With `is_start`, they take the place of all that the log had. It stores nothing of a log
    /// that is purged.
    pub async fn put_passages(
        &self,
        epoch: Epoch,
        log: &Log,
        is_start: bool,
        passages: &[Passage],
    ) -> Result<()> {
        let corpus = Corpus::of(&log.name);
        let mut rows = Vec::new();
        for passage in passages {
            let found = terms(&passage.text).into_iter();
            let distinct: BTreeSet<_> = found.map(|term| term.folded).collect();
            let hashes: Vec<_> = distinct.iter().map(|term| corpus.hash(term)).collect();
            rows.push(json!({
                "log": log.key,
                "number": passage.number,
                "turn": passage.turn_id,
                "place_in_turn": passage.place_in_turn,
                "through": passage.through,
                "terms": hashes,
                "text": passage.text,
            }));
        }
        if rows.is_empty() {
            return Ok(());
        }
        let rows = daybook_domain::to_json(&rows);
        let sql = "select where put_passages($1, $2, $3, $4)";
        if self
            .returns_row(sql, &[&epoch.0, &log.key.0, &is_start, &rows])
            .await?
        {
            Ok(())
        } else {
            Err(Error::Deposed)
        }
    }

    /// Of every tenant.
    pub async fn running_sessions(&self) -> Result<HashSet<LogKey>> {
        let sql = "select log from sessions where active and status = 'running'";
        let rows = self.query(sql, &[]).await?;
        Ok(rows.iter().map(|row| LogKey(row.get(0))).collect())
    }

    /// For each session, its last passage with all the terms, or else with any.
    pub async fn excerpts(
        &self,
        tenant: &TenantId,
        sessions: &[LogKey],
        query: &Query,
    ) -> Result<HashMap<LogKey, Excerpt>> {
        // `is true` keeps the planner from the GIN index, where a common term costs more than a
        // log.
        let sql = "
            select key, turn, text from unnest($1::bigint[]) as key, lateral (
                (select turn, text from passages where log = key and (terms @> $2) is true
                 order by number desc limit 1)
                union all
                (select turn, text from passages where log = key and (terms && $2) is true
                 order by number desc limit 1)
                limit 1) best";
        let keys: Vec<_> = sessions.iter().map(|key| key.0).collect();
        let terms = Corpus::sessions(tenant).hashes(query);
        let mut excerpts = HashMap::new();
        for row in self.query(sql, &[&keys, &terms]).await? {
            let excerpt = Excerpt {
                turn_id: turn_of(&row),
                text: row.get("text"),
            };
            excerpts.insert(LogKey(row.get("key")), excerpt);
        }
        Ok(excerpts)
    }

    /// With no query, it lets every log through.
    pub(crate) async fn text_filter(
        &self,
        corpus: Corpus<'_>,
        query: Option<&Query>,
    ) -> Result<TextFilter> {
        let mut filter = TextFilter {
            candidates: None,
            other_terms: query.map(|query| corpus.hashes(query)).unwrap_or_default(),
        };
        for place in 0..filter.other_terms.len().min(TERMS_TRIED) {
            let term = filter.other_terms[place];
            let row = self
                .query_one("select logs_with_term($1, $2)", &[&term, &bigint(RARE + 1)])
                .await?;
            let logs: Vec<i64> = row.get(0);
            if logs.len() <= RARE {
                filter.candidates = Some(logs);
                filter.other_terms.remove(place);
                break;
            }
        }
        Ok(filter)
    }
}

impl TextFilter {
    /// Adds its parameters, and returns what to add to a `where` that has `logs` in it.
    pub fn clauses<'a>(&'a self, params: &mut Vec<&'a (dyn ToSql + Sync)>) -> String {
        let mut clauses = String::new();
        if let Some(candidates) = &self.candidates {
            params.push(candidates);
            // In a subquery, the planner takes them for few, and looks each up.
            clauses += &format!(
                " and log = any (array(select unnest(${}::bigint[])))",
                params.len()
            );
        }
        if !self.other_terms.is_empty() {
            params.push(&self.other_terms);
            clauses += &format!(
                " and not exists (select from unnest(${}::bigint[]) as term where not exists (
                     select from passages where passages.log = logs.key and term = any (terms)
                     offset 0) offset 0)",
                params.len()
            );
        }
        clauses
    }
}

impl<'a> Corpus<'a> {
    pub fn sessions(tenant: &'a TenantId) -> Self {
        let kind = "session";
        Self { tenant, kind }
    }

    pub fn tasks(tenant: &'a TenantId) -> Self {
        let kind = "task";
        Self { tenant, kind }
    }

    fn of(log: &'a LogName) -> Self {
        Self {
            tenant: log.tenant(),
            kind: log.kind(),
        }
    }

    fn hashes(&self, query: &Query) -> Vec<i64> {
        query.terms().iter().map(|term| self.hash(term)).collect()
    }

    fn hash(&self, term: &str) -> i64 {
        let digest = Sha256::digest(format!("{} {} {term}", self.tenant, self.kind));
        i64::from_be_bytes(*digest.first_chunk().expect("it has 32 bytes"))
    }
}

fn turn_of(row: &Row) -> Option<TurnId> {
    let turn: Option<i64> = row.get("turn");
    turn.map(|turn| TurnId(turn.cast_unsigned()))
}
