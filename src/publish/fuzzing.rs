//! What the fuzz target of the file reader runs.

use bytes::Bytes;

use super::contents::CollectionReader;
use super::file::{FileReader, sealed_blocks};
use crate::{Budget, Scan};

/// Reads `input` as a file, and as the blocks of a file whose checksums are right, so that they hide nothing.
pub fn result_file(input: &[u8]) {
    let budget = Budget::builder().memory(4 << 20).background_threads(0).build().unwrap();
    read(input.to_vec(), &budget);
    read(sealed_blocks(input, &budget), &budget);
    assert_eq!(budget.usage().memory_bytes(), 0);
}

fn read(bytes: Vec<u8>, budget: &Budget) {
    let (size_bytes, bytes) = (bytes.len() as u64, Bytes::from(bytes));
    let fetch = move |range: std::ops::Range<u64>| Ok(bytes.slice(range.start as usize..range.end as usize));
    let Ok(file) = FileReader::over("input".to_owned(), size_bytes, fetch, budget) else { return };
    for scan in [Scan::all(), Scan::all().reverse(), Scan::range([1], [3]), Scan::prefix([1]).reverse()] {
        for page in file.scan(scan).take(8).flatten() {
            page.iter().take(4).for_each(|record| drop(file.get(record.key())));
        }
    }
    if let Ok(collection) = CollectionReader::open(&file) {
        collection.scan(Scan::all()).take(8).for_each(drop);
        drop(collection.get("a"));
    }
}
