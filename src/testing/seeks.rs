//! A scan that jumps ahead and back, against a sorted list.

use std::ops::RangeBounds;

use super::Choices;
use crate::{Pages, Scan};

/// Opens a scan over part of `sorted`, in either direction, and compares the pages that follow each seek.
pub(super) fn check_seeks<P, T: PartialEq>(
    choices: &mut Choices<'_>,
    mut key: impl FnMut(&mut Choices<'_>) -> Vec<u8>,
    (mut sorted, key_of): (Vec<T>, impl Fn(&T) -> Vec<u8>),
    (open, list): (impl FnOnce(Scan) -> Pages<P>, impl Fn(P) -> Vec<T>),
) {
    let (bounds, is_reverse) = (choices.bounds(|choices| key(choices)), choices.one_in(2));
    sorted.retain(|item| bounds.contains(&key_of(item)));
    let mut scan = Scan::bounds(bounds);
    if is_reverse {
        sorted.reverse();
        scan = scan.reverse();
    }
    let (mut pages, mut position) = (open(scan), 0);
    for _ in 0..5 {
        for _ in 0..choices.pick(&[0, 1, 1, 2]) {
            let is_known = !sorted.is_empty() && choices.one_in(2);
            let target = if is_known { key_of(&sorted[choices.below(sorted.len())]) } else { key(choices) };
            position =
                sorted.partition_point(|item| if is_reverse { key_of(item) > target } else { key_of(item) < target });
            pages.seek(target);
        }
        // A page of hidden deletions is empty.
        let Some(found) = pages.by_ref().map(|page| list(page.unwrap())).find(|found| !found.is_empty()) else {
            assert_eq!(position, sorted.len(), "the scan ended early");
            pages.seek(sorted.first().map(&key_of).unwrap_or_default());
            return assert!(pages.next().is_none(), "a seek revived a scan that had ended");
        };
        assert!(sorted[position..].starts_with(&found), "a page differs from the model's at {position}");
        position += found.len();
    }
}
