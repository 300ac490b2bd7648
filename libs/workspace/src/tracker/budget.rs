//! Chooses what to leave out when a session's changes are over the limit.
//!
//! In each directory the lightest entries go in first. So one huge file, or a tree of dependencies
//! that nobody ignored, never costs the source edits beside it.

use std::{collections::BTreeMap, ffi::OsStr};

use daybook_checkpoint::RelativePath;

/// A directory with more than this left out is named in their place.
const NAMED_IN_DIRECTORY: usize = 5;

pub struct Item<'a> {
    pub path: &'a RelativePath,
    pub bytes: u64,
}

#[derive(Debug, Default, PartialEq)]
pub struct Choice {
    /// Places among the items, in order.
    pub taken: Vec<usize>,
    pub left_out: Vec<LeftOut>,
}

impl Choice {
    /// The others of what the items stand for.
    pub fn not_taken<'a, T>(&self, all: &'a [T]) -> impl Iterator<Item = &'a T> {
        let places = (0..all.len()).filter(|place| self.taken.binary_search(place).is_err());
        places.map(|place| &all[place])
    }
}

/// One item, or a directory with several.
#[derive(Debug, PartialEq)]
pub struct LeftOut {
    pub path: RelativePath,
    pub items: usize,
}

pub fn fit(items: &[Item], mut room: u64) -> Choice {
    let all: Vec<_> = (0..items.len()).collect();
    if bytes_of(items, &all) <= room {
        return Choice {
            taken: all,
            left_out: Vec::new(),
        };
    }
    let mut choice = Choice::default();
    choice.left_out = fit_directory(
        items,
        all,
        &RelativePath::default(),
        &mut room,
        &mut choice.taken,
    );
    choice.taken.sort_unstable();
    choice
}

/// `places` are of the directory itself and all below it.
fn fit_directory(
    items: &[Item],
    places: Vec<usize>,
    directory: &RelativePath,
    room: &mut u64,
    taken: &mut Vec<usize>,
) -> Vec<LeftOut> {
    let depth = directory.as_path().iter().count();
    let mut by_name: BTreeMap<Option<&OsStr>, Vec<usize>> = BTreeMap::new();
    for place in places {
        let name = items[place].path.as_path().iter().nth(depth);
        by_name.entry(name).or_default().push(place);
    }
    let mut groups: Vec<_> = by_name.into_iter().collect();
    groups.sort_by_cached_key(|(name, group)| (name.is_some(), bytes_of(items, group)));

    let mut left_out = Vec::new();
    for (name, group) in groups {
        let bytes = bytes_of(items, &group);
        if bytes <= *room {
            *room -= bytes;
            taken.extend(group);
        } else if let Some(name) = name {
            left_out.extend(fit_directory(
                items,
                group,
                &directory.join(name),
                room,
                taken,
            ));
        } else {
            left_out.push(LeftOut {
                path: directory.clone(),
                items: 1,
            });
        }
    }
    if left_out.len() > NAMED_IN_DIRECTORY && depth > 0 {
        let items = left_out.iter().map(|part| part.items).sum();
        return vec![LeftOut {
            path: directory.clone(),
            items,
        }];
    }
    left_out
}

fn bytes_of(items: &[Item], places: &[usize]) -> u64 {
    places
        .iter()
        .fold(0, |sum, place| sum.saturating_add(items[*place].bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_huge_file_nor_many_tiny_ones_cost_an_edit() {
        let mut sizes = vec![
            ("work/src/huge".to_owned(), 5_000),
            ("work/src/edit".into(), 90),
        ];
        sizes.extend((0..1_000).map(|n| (format!("work/deps/{}/{n}", n % 50), 10)));
        let paths: Vec<_> = sizes
            .iter()
            .map(|(path, _)| RelativePath::new(path))
            .collect();
        let items = paths.iter().zip(&sizes).map(|(path, (_, bytes))| Item {
            path,
            bytes: *bytes,
        });

        let choice = fit(&items.collect::<Vec<_>>(), 1_090);

        assert_eq!(choice.taken[0], 1);
        assert_eq!(choice.taken.len(), 101);
        let left_out = |path, items| LeftOut {
            path: RelativePath::new(path),
            items,
        };
        assert_eq!(
            choice.left_out,
            [left_out("work/src/huge", 1), left_out("work/deps", 900)]
        );
    }
}
