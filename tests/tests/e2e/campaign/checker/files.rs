//! Each turn finds the files and the memory that the turns before it left, through moves, forks and
//! rewinds: P8 and P11. Only a turn that was not done can be lost, and only if `run.ready` says so.

use std::collections::{BTreeSet, HashMap, HashSet};

use daybook_tests::prelude::*;

use super::{
    Record,
    log::{entries, list, tags_of_turns, texts_of_turns, turn_of},
};
use crate::campaign::script::{Found, Said, is_deleted_by_next_turn, lines_written, writer_of};

/// What the next turn must find, and all that it may. After a turn that is done, the two are equal.
#[derive(Clone, Default)]
struct Bounds {
    must: BTreeSet<String>,
    may: BTreeSet<String>,
}

#[derive(Clone, Default)]
struct Expected {
    files: Bounds,
    memory: Bounds,
}

struct Checker<'a> {
    record: &'a Record,
    found: &'a mut Vec<String>,
    /// For each session that has been followed, what each of its turns left.
    turn_ends: HashMap<&'a str, HashMap<u64, Expected>>,
    tags_of_done_turns: HashSet<&'a str>,
}

pub fn check(record: &Record, found: &mut Vec<String>) {
    let mut checker = Checker {
        record,
        found,
        turn_ends: HashMap::new(),
        tags_of_done_turns: HashSet::new(),
    };
    for id in record.told.sessions.keys() {
        checker.follow(id);
    }
}

impl<'a> Checker<'a> {
    fn follow(&mut self, id: &'a str) {
        if self.turn_ends.contains_key(id) {
            return;
        }
        let log = &self.record.logs[id];
        let tags = tags_of_turns(log);
        let texts = texts_of_turns(log);
        let mut ends = HashMap::new();
        let mut expected = Expected::default();
        if let Some(forked) = list(log, "session.forked").first() {
            let parent = forked["forkedFrom"]["sessionId"].as_str().unwrap();
            let turn = turn_of(&forked["forkedFrom"]);
            self.follow(parent);
            expected = self.turn_ends[parent][&turn].clone();
            ends.insert(turn, expected.clone());
        }
        for (kind, data) in entries(log) {
            match kind {
                "session.rewound" => expected = ends[&turn_of(data)].clone(),
                "run.ready" => {
                    for lost in data["lostTurns"].as_array().unwrap() {
                        let tag = tags[&lost.as_u64().unwrap()];
                        if self.tags_of_done_turns.contains(tag) {
                            let violation = format!("P11: {id} lost turn {lost}, which was done");
                            self.found.push(violation);
                        }
                        expected.lose(tag);
                    }
                    if data["restored"] == "transcript" {
                        expected.memory.must.clear();
                    }
                }
                "turn.ended" => {
                    let turn = turn_of(data);
                    if let Some(text) = texts.get(&turn) {
                        self.follow_turn(id, tags[&turn], text, data, &mut expected);
                        ends.insert(turn, expected.clone());
                    }
                }
                _ => {}
            }
        }
        self.turn_ends.insert(id, ends);
    }

    fn follow_turn(
        &mut self,
        id: &str,
        tag: &'a str,
        text: &str,
        ended: &Value,
        expected: &mut Expected,
    ) {
        let name = format!("turn {} of {id}", turn_of(ended));
        let is_done = ended["outcome"] == "done";
        let is_saved = ended["saved"] == true;
        let shown = Said::read(text).found;
        if is_done {
            self.tags_of_done_turns.insert(tag);
            let found = &mut self.found;
            check!(found, is_saved, "P11: {name} is done, and is not saved");
            check!(
                found,
                shown.is_some(),
                "P11: {name} is done, and showed no files"
            );
        }
        match shown {
            Some(shown) => {
                self.compare(&name, &shown, expected);
                expected.add_whole_turn(tag, &shown, is_saved);
            }
            None => expected.add_cut_turn(tag),
        }
    }

    fn compare(&mut self, name: &str, shown: &Found, expected: &Expected) {
        let found = &mut self.found;
        let (of_done, of_others): (Vec<_>, Vec<_>) = expected
            .files
            .lacking_in(&shown.files)
            .into_iter()
            .partition(|line| self.tags_of_done_turns.contains(writer_of(line)));
        let extra = expected.files.extra_in(&shown.files);
        check!(found, of_done.is_empty(), "P11: {name} lacks {of_done:?}");
        check!(
            found,
            of_others.is_empty(),
            "P8: {name} lacks {of_others:?}"
        );
        check!(
            found,
            extra.is_empty(),
            "P11: {name} should not have {extra:?}"
        );

        let forgotten = expected.memory.lacking_in(&shown.memory);
        let extra = expected.memory.extra_in(&shown.memory);
        check!(
            found,
            forgotten.is_empty(),
            "P8: {name} forgot {forgotten:?}"
        );
        check!(
            found,
            extra.is_empty(),
            "P11: {name} should not remember {extra:?}"
        );
    }
}

impl Expected {
    /// For a turn that showed what it found, which it does after its writes.
    fn add_whole_turn(&mut self, tag: &str, shown: &Found, is_saved: bool) {
        let mut files = BTreeSet::from(lines_written(tag));
        for line in &shown.files {
            if !is_deleted_by_next_turn(line) {
                files.insert(line.to_string());
            }
        }
        let memory = shown.memory.iter().copied().chain([tag]).map(String::from);
        self.files.set(files, is_saved);
        self.memory.set(memory.collect(), is_saved);
    }

    /// For a turn that may have made any of its writes.
    fn add_cut_turn(&mut self, tag: &str) {
        let files = &mut self.files;
        files.must.retain(|line| !is_deleted_by_next_turn(line));
        files.may.extend(lines_written(tag));
        self.memory.may.insert(tag.into());
    }

    fn lose(&mut self, tag: &str) {
        self.files.must.retain(|line| writer_of(line) != tag);
        self.memory.must.remove(tag);
    }
}

impl Bounds {
    /// Until it is saved, what was there before can come back.
    fn set(&mut self, lines: BTreeSet<String>, is_saved: bool) {
        if is_saved {
            self.may.clear();
        }
        self.may.extend(lines.iter().cloned());
        self.must = lines;
    }

    fn lacking_in(&self, shown: &[&str]) -> Vec<&str> {
        let must = self.must.iter().map(String::as_str);
        must.filter(|line| !shown.contains(line)).collect()
    }

    fn extra_in<'a>(&self, shown: &[&'a str]) -> Vec<&'a str> {
        let shown = shown.iter().copied();
        shown.filter(|line| !self.may.contains(*line)).collect()
    }
}
