//! Numbers one run's unconfirmed reports, and joins chunks of text that have not been sent yet.

use std::collections::VecDeque;

use daybook_domain::{Delta, Json, Report, ReportNo, limit};

#[derive(Default)]
pub struct ReportBuffer {
    committed: ReportNo,
    /// Numbered on from `committed`. Their bytes never change, so a resend is the same.
    sealed: VecDeque<Json>,
    /// Text that has not been sent, which the next chunk can still join.
    open: Option<Report>,
    bytes: usize,
}

/// The reports that a run has in one batch.
pub struct Share {
    pub first: ReportNo,
    pub reports: Vec<Json>,
    pub bytes: usize,
}

impl ReportBuffer {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn committed(&self) -> ReportNo {
        self.committed
    }

    /// The number of the newest report.
    pub fn last(&self) -> ReportNo {
        let unconfirmed = self.sealed.len() + usize::from(self.open.is_some());
        ReportNo(self.committed.0 + unconfirmed as u64)
    }

    pub fn add(&mut self, report: Report) {
        match (&mut self.open, &report) {
            (Some(Report::Text(open)), Report::Text(more))
            | (Some(Report::Reasoning(open)), Report::Reasoning(more))
                if can_join(open, more) =>
            {
                open.text.push_str(&more.text);
                self.bytes += more.text.len();
            }
            (_, Report::Text(delta) | Report::Reasoning(delta)) => {
                self.seal_open();
                self.bytes += delta.text.len();
                self.open = Some(report);
            }
            _ => {
                self.seal_open();
                self.seal(&report);
            }
        }
    }

    /// The oldest reports that fit. The first is always taken, however large it is.
    pub fn oldest(&mut self, max_reports: usize, max_bytes: usize) -> Share {
        self.seal_open();
        let mut share = Share {
            first: self.committed.next(),
            reports: Vec::new(),
            bytes: 0,
        };
        for report in self.sealed.iter().take(max_reports) {
            let size = report.text().len();
            if share.bytes > 0 && share.bytes + size > max_bytes {
                break;
            }
            share.bytes += size;
            share.reports.push(report.clone());
        }
        share
    }

    /// Lets go of the reports up to `committed`.
    pub fn confirm(&mut self, committed: ReportNo) {
        while self.committed < committed
            && let Some(report) = self.sealed.pop_front()
        {
            self.bytes -= report.text().len();
            self.committed = self.committed.next();
        }
    }

    fn seal_open(&mut self) {
        let Some(report) = self.open.take() else {
            return;
        };
        // Its text has been counted, and from now on its JSON counts instead.
        if let Report::Text(delta) | Report::Reasoning(delta) = &report {
            self.bytes -= delta.text.len();
        }
        self.seal(&report);
    }

    fn seal(&mut self, report: &Report) {
        let json = Json::of(report);
        self.bytes += json.text().len();
        self.sealed.push_back(json);
    }
}

fn can_join(open: &Delta, more: &Delta) -> bool {
    !more.new_message
        && open.turn_id == more.turn_id
        && open.text.len() + more.text.len() <= limit::DELTA_BYTES
}
