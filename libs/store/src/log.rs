//! A log's own row: its name, its key and how far it has come.

use daybook_domain::{LogName, Millis, ReportNo, RunId, Seq};
use serde::Serialize;
use tokio_postgres::Row;

use crate::{Error, Result, Store, columns::unsigned};

/// What other tables call a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
pub struct LogKey(pub i64);

#[derive(Clone, Debug, PartialEq)]
pub struct Log {
    pub key: LogKey,
    pub name: LogName,
    pub head: Seq,
    pub last_event_at: Millis,
    pub last_report: Option<ReportMark>,
    /// It decides the subject of its events, a tombstone's too, so it never changes.
    pub is_private: bool,
}

/// The last report that was applied to a session.
#[derive(Clone, Debug, PartialEq)]
pub struct ReportMark {
    pub run: RunId,
    pub number: ReportNo,
}

/// A place in a list that is ordered by last update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListPosition {
    pub updated_at: Millis,
    pub log: LogKey,
}

impl ListPosition {
    /// Every row was updated before this.
    pub(crate) const NEWEST: Self = Self {
        updated_at: Millis(i64::MAX),
        log: LogKey(0),
    };
}

impl Log {
    pub fn new(key: LogKey, name: LogName) -> Self {
        Self {
            key,
            name,
            head: Seq(0),
            last_event_at: Millis(0),
            last_report: None,
            is_private: false,
        }
    }

    /// How many of this run's reports have been applied.
    pub fn reports_applied(&self, run: &RunId) -> ReportNo {
        match &self.last_report {
            Some(mark) if mark.run == *run => mark.number,
            Some(_) | None => ReportNo(0),
        }
    }

    pub(crate) fn from_row(row: &Row) -> Result<Self> {
        let Some(name) = LogName::from_parts(row.get("tenant"), row.get("kind"), row.get("id"))
        else {
            return Err(Error::Unreadable("a log has a bad name".into()));
        };
        let run = row
            .get::<_, Option<&str>>("run")
            .and_then(|run| run.parse().ok());
        Ok(Self {
            key: LogKey(row.get("key")),
            name,
            head: Seq(unsigned(row, "head")),
            last_event_at: Millis(row.get("last_event_at")),
            is_private: row.get("is_private"),
            last_report: run.map(|run| ReportMark {
                run,
                number: ReportNo(unsigned(row, "report")),
            }),
        })
    }
}

impl Store {
    /// `None` if it has not begun.
    pub async fn log(&self, name: &LogName) -> Result<Option<Log>> {
        let sql = "select * from logs where tenant = $1 and kind = $2 and id = $3";
        let row = self
            .query_opt(sql, &[&name.tenant().as_str(), &name.kind(), &name.id()])
            .await?;
        row.as_ref().map(Log::from_row).transpose()
    }

    /// In the same order. Zero for a log that has not begun.
    pub async fn heads(&self, names: &[&LogName]) -> Result<Vec<Seq>> {
        let tenants: Vec<_> = names.iter().map(|name| name.tenant().as_str()).collect();
        let kinds: Vec<_> = names.iter().map(|name| name.kind()).collect();
        let ids: Vec<_> = names.iter().map(|name| name.id()).collect();
        let sql = "
            select coalesce((
                select head from logs
                where (tenant, kind, id) = (wanted.tenant, wanted.kind, wanted.id)), 0) as head
            from unnest($1::text[], $2::text[], $3::text[])
                with ordinality as wanted (tenant, kind, id, place)
            order by place";
        let rows = self.query(sql, &[&tenants, &kinds, &ids]).await?;
        Ok(rows.iter().map(|row| Seq(unsigned(row, "head"))).collect())
    }
}
