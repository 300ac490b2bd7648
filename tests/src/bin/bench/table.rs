//! The figures, as a Markdown table.

use std::time::{Duration, Instant};

/// Delays, from which a percentile is read.
#[derive(Clone, Default)]
pub struct Delays {
    samples: Vec<Duration>,
}

/// `others` are the hosts that are measured beside Daybook. Each has a column and a ratio.
pub fn begin(others: &[&str]) {
    let mut names = String::from("| Measure | Daybook |");
    let mut alignments = String::from("|---|--:|");
    for other in others {
        names += &format!(" {other} | Daybook / {other} |");
        alignments += "--:|--:|";
    }
    println!("{names}\n{alignments}");
}

/// `figures` are in the order of the columns. Those of the last hosts may be left out.
pub fn row(measure: &str, figures: &[f64]) {
    let (daybook, others) = figures.split_first().expect("Daybook is always measured");
    let mut line = format!("| {measure} | {} |", number(*daybook));
    for other in others {
        line += &format!(" {} | {} |", number(*other), number(daybook / other));
    }
    println!("{line}");
}

pub fn percentiles(measure: &str, delays: &mut [Delays]) {
    for percent in [50, 99] {
        let figures: Vec<_> = delays
            .iter_mut()
            .map(|delays| delays.millis_at(percent))
            .collect();
        row(&format!("{measure}, p{percent} ms"), &figures);
    }
}

/// With about three significant digits.
pub fn number(value: f64) -> String {
    match value {
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}

impl Delays {
    pub fn push_nanos(&mut self, nanos: u64) {
        self.samples.push(Duration::from_nanos(nanos));
    }

    pub fn extend(&mut self, other: Self) {
        self.samples.extend(other.samples);
    }

    pub fn millis_at(&mut self, percent: usize) -> f64 {
        self.samples.sort();
        let index = (self.samples.len() - 1) * percent / 100;
        self.samples[index].as_secs_f64() * 1e3
    }

    pub async fn time<T>(&mut self, work: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let done = work.await;
        self.samples.push(began.elapsed());
        done
    }
}
