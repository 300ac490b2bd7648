//! The figures, as a Markdown table.

use std::time::Duration;

/// Delays, from which a percentile is read.
#[derive(Default)]
pub struct Delays(pub Vec<Duration>);

pub fn begin() {
    println!("| Measure | Daybook | sandbox-agent | Ratio |\n|---|--:|--:|--:|");
}

/// `figures` are Daybook's, and then the peer's if it ran.
pub fn row(measure: &str, figures: &[f64]) {
    let ratio = figures
        .get(1)
        .map(|peer| number(figures[0] / peer))
        .unwrap_or_default();
    let peer = figures.get(1).copied().map(number).unwrap_or_default();
    println!("| {measure} | {} | {peer} | {ratio} |", number(figures[0]));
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

pub fn number(value: f64) -> String {
    format!(
        "{value:.*}",
        if value >= 100.0 {
            0
        } else if value >= 10.0 {
            1
        } else {
            2
        }
    )
}

impl Delays {
    pub fn millis_at(&mut self, percent: usize) -> f64 {
        self.0.sort();
        self.0[(self.0.len() - 1) * percent / 100].as_secs_f64() * 1e3
    }

    pub async fn time<T>(&mut self, work: impl Future<Output = T>) -> T {
        let began = std::time::Instant::now();
        let done = work.await;
        self.0.push(began.elapsed());
        done
    }
}
