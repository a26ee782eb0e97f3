//! A database, published results and shards, written in rounds. It uses only the first release's API.
//!
//! Each `write` adds one round to a folder, and each `check` compares all that is there with the rounds so far. The
//! stored folder holds round 0, so what that round writes can never change.

pub mod database;
#[cfg(feature = "publish")]
pub mod results;
#[cfg(all(feature = "cluster", unix))]
pub mod shards;

use std::collections::BTreeMap;

use overspill::{Budget, Document, Page, Result};

pub type Contents = BTreeMap<String, String>;

/// The least, so that the later rounds spill.
pub fn budget() -> Budget {
    Budget::builder().memory(4 << 20).build().unwrap()
}

pub fn key(number: u32) -> String {
    format!("{number:06}")
}

/// New, changed and deleted keys, with one large value. The first round is small, since it is kept.
fn changes(round: u32) -> impl Iterator<Item = (u32, Option<String>)> {
    let numbers = (0..if round == 0 { 200 } else { 12_000 }).filter(move |number| !(number + round).is_multiple_of(3));
    numbers.map(move |number| {
        let value = format!("{number} of round {round}.").repeat(if number == 1 + round { 20_000 } else { 1 });
        (number, Some(value).filter(|_| (number + round) % 7 != 6))
    })
}

fn contents_after(last_round: u32) -> Contents {
    let mut contents = Contents::new();
    for (number, value) in (0..=last_round).flat_map(changes) {
        match value {
            Some(value) => contents.insert(key(number), value),
            None => contents.remove(&key(number)),
        };
    }
    contents
}

/// Each round has a field of its own, named by the number that its values end in.
fn document(key: &str, value: &str) -> Document {
    let round = Document::new().with(&value[value.len() - 2..value.len() - 1], true);
    Document::new().with("key", key).with("last", &key[5..]).with("value", value).with("round", round)
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

/// Without deletions.
pub fn contents_of(pages: impl Iterator<Item = Result<Page>>) -> Contents {
    let pages: Vec<_> = pages.map(Result::unwrap).collect();
    pages.iter().flat_map(Page::iter).filter_map(|record| Some((text(record.key()), text(record.value()?)))).collect()
}
