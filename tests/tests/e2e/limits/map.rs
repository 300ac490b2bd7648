//! Keeps `tests/limits.tsv` in step with the manual and with the tests.

use std::{collections::HashSet, fs, path::Path};

use walkdir::WalkDir;

const MANUAL: &str = include_str!("../../../../docs/limits.md");
const MAP: &str = include_str!("../../../limits.tsv");

/// The first column of each row that is no heading.
fn rows_of_manual() -> Vec<&'static str> {
    let rows = MANUAL.lines().filter_map(|line| line.strip_prefix("| "));
    let names = rows.filter_map(|row| row.split(" |").next()).skip(1);
    names.filter(|name| !name.starts_with("**")).collect()
}

/// Of Rust and of Python.
fn names_of_tests() -> HashSet<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let is_own = |name: &str| !name.starts_with('.') && name != "node_modules";
    let mut names = HashSet::new();
    for folder in ["libs", "services", "tests"] {
        let entries = WalkDir::new(root.join(folder)).into_iter();
        for entry in entries.filter_entry(|entry| is_own(&entry.file_name().to_string_lossy())) {
            let path = entry.unwrap().into_path();
            if path
                .extension()
                .is_some_and(|kind| kind == "rs" || kind == "py")
            {
                names.extend(tests_in(&fs::read_to_string(path).unwrap()));
            }
        }
    }
    names
}

fn tests_in(source: &str) -> Vec<String> {
    let mut names = Vec::new();
    let mut is_marked = false;
    for line in source.lines().map(str::trim) {
        is_marked |= line == "#[test]" || line.starts_with("#[tokio::test");
        let heading = line.trim_start_matches("async ").split('(').next();
        match heading.and_then(|heading| heading.split_once(' ')) {
            Some(("fn", name)) if is_marked => {
                names.push(name.to_owned());
                is_marked = false;
            }
            Some(("def", name)) if name.starts_with("test_") => names.push(name.to_owned()),
            Some(_) | None => {}
        }
    }
    names
}

#[test]
fn each_row_of_the_manual_has_tests_that_exist_or_a_reason() {
    let known = names_of_tests();
    let mut rows = Vec::new();
    for line in MAP.lines().filter(|line| !line.starts_with('#')) {
        let mut columns = line.split('\t');
        let row = columns.next().unwrap_or_default();
        let tests = columns.next().unwrap_or_default();
        let uncovered = columns.next().unwrap_or_default();
        assert!(
            !tests.is_empty() || !uncovered.is_empty(),
            "{row:?} has no test and no reason"
        );
        for test in tests.split_whitespace() {
            assert!(
                known.contains(test),
                "{row:?} names {test}, which is no test"
            );
        }
        rows.push(row);
    }

    let in_manual = rows_of_manual();
    for row in &in_manual {
        assert!(rows.contains(row), "tests/limits.tsv lacks {row:?}");
    }
    for row in &rows {
        assert!(in_manual.contains(row), "docs/limits.md lacks {row:?}");
    }
    assert_eq!(rows.len(), in_manual.len(), "a row is there twice");
}
