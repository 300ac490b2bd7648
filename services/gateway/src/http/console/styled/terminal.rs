//! Plays a program's output on a terminal, and reads what that then shows.

use std::time::Instant;

use avt::{Color, Pen, Terminal};

use super::{Span, push};

const COLUMNS: usize = 200;
const ROWS: usize = 50;
const KEPT_ROWS: usize = 10_000;

/// Output that went to a pipe has no carriage return before each line feed.
const LINE_FEED_RETURNS: &str = "\x1b[20h";

/// A few bytes can ask for the screen to be filled many times over, so what is left at `deadline`
/// stays as it was written.
pub fn play(output: &str, deadline: Instant) -> Vec<Span> {
    let mut terminal =
        Terminal::with_scrollback(COLUMNS, ROWS, Some(KEPT_ROWS)).expect("it has a size");
    terminal.feed(LINE_FEED_RETURNS);

    let mut rest = output;
    while !rest.is_empty() && Instant::now() < deadline {
        let (piece, later) = rest.split_at(rest.floor_char_boundary(256));
        terminal.feed(piece);
        rest = later;
    }

    let mut spans = Vec::new();
    let mut blank_lines = 0;
    for row in terminal.screen().all_rows() {
        let mut cells = row.cells();
        if !row.wraps_to_next() {
            let used = cells.iter().rposition(|cell| cell.char() != ' ');
            cells = &cells[..used.map_or(0, |last| last + 1)];
        }
        if !cells.is_empty() {
            push(
                &mut spans,
                "",
                &"\n".repeat(std::mem::take(&mut blank_lines)),
            );
        }
        for run in cells.chunk_by(|one, other| one.pen() == other.pen()) {
            let characters = run.iter().filter(|cell| cell.width() > 0);
            let text: String = characters.map(avt::Cell::char).collect();
            push(&mut spans, &style_of(run[0].pen()), &text);
        }
        blank_lines += usize::from(!row.wraps_to_next());
    }
    push(&mut spans, "", &rest.replace('\x1b', "␛"));
    spans
}

/// Only the colours that read well in both themes, so that no text can be hidden.
fn style_of(pen: &Pen) -> String {
    let mut classes = Vec::new();
    if let Some(Color::Indexed(number @ (1..=6 | 9..=14))) = pen.foreground() {
        classes.push(format!("ansi-{}", number % 8));
    } else if pen.is_faint() {
        classes.push("ansi-faint".into());
    }
    if pen.is_bold() {
        classes.push("ansi-bold".into());
    }
    classes.join(" ")
}
