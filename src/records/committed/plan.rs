//! Which stored layers to merge, from their sizes alone.

use std::ops::Range;

use super::stored::StoredLayer;
use crate::budget::Budget;
use crate::records::cursor::Origin;

/// A reader passes one layer in about the time that a merge takes for so many bytes.
const BYTES_FOR_A_PASSED_LAYER: u64 = 128;

/// The layers whose merge is due or under way, newest merge first.
pub(crate) fn layers_due(stored: &[StoredLayer], budget: &Budget) -> Option<Range<usize>> {
    let shapes: Vec<_> = stored.iter().map(|layer| (layer.bytes(), layer.is_draining)).collect();
    let due = due(&shapes)?;
    // The newest of them, if a workspace has no room for a cursor on each.
    let (mut bytes, room) = (0, budget.settings().merge_cursor_bytes());
    let cursors = stored[due.clone()].iter().rev().map(StoredLayer::origin);
    let fitting = cursors.take_while(|origin: &Origin| (bytes += origin.cursor_bytes(), bytes <= room).1).count();
    Some(due.end - fitting.max(2)..due.end)
}

/// Three or more layers merge when the newer ones together have half the size of the oldest. So sizes about triple
/// from one layer to the next, and a byte is written a few times for each such step.
fn due(layers: &[(u64, bool)]) -> Option<Range<usize>> {
    let draining_end = layers.iter().rposition(|&(_, is_draining)| is_draining).map(|position| position + 1);
    let (mut newer_bytes, mut start) = (0, None);
    for position in (draining_end.unwrap_or(0)..layers.len()).rev() {
        if position + 3 <= layers.len() && 2 * newer_bytes >= layers[position].0 {
            start = Some(position);
        }
        newer_bytes += layers[position].0;
    }
    // A layer that dwarfs both its sides takes in the older ones alone, so that small new ones do not rewrite it.
    let sum = |range: Range<usize>| layers[range].iter().map(|(bytes, _)| bytes).sum::<u64>();
    let dwarfs = |start, middle: usize| layers[middle].0 > sum(start..middle).max(2 * sum(middle + 1..layers.len()));
    let end_for =
        |start| (start + 1..layers.len()).find(|&middle| dwarfs(start, middle)).map_or(layers.len(), |last| last + 1);
    start.map(|start| start..end_for(start)).or_else(|| {
        let end = draining_end?;
        Some(layers[..end].iter().rposition(|&(_, is_draining)| !is_draining)?..end)
    })
}

/// The oldest layer into which those above it are worth merging, now that readers have passed so many in vain.
pub(crate) fn layers_worth_merging_for_reads(stored: &[StoredLayer], passed_layers: u64) -> Option<usize> {
    let saved_bytes =
        |merged: usize| passed_layers / (stored.len() - 1) as u64 * merged as u64 * BYTES_FOR_A_PASSED_LAYER;
    let cost_bytes = |oldest: usize| stored[oldest..].iter().map(StoredLayer::bytes).sum::<u64>();
    (0..stored.len().saturating_sub(1)).find(|&oldest| saved_bytes(stored.len() - 1 - oldest) >= cost_bytes(oldest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_stay_few_and_bytes_are_written_a_logarithmic_number_of_times() {
        let (mut layers, mut written) = (Vec::new(), 0);
        for added in 1..=20_000_u64 {
            layers.push((1, false));
            while let Some(due) = due(&layers) {
                let bytes = layers.drain(due).map(|(bytes, _)| bytes).sum();
                layers.push((bytes, false));
                written += bytes;
            }
            assert!(layers.len() as u32 <= added.ilog(3) + 3, "{layers:?}");
            assert!(written <= added * u64::from(3 * added.ilog(3) + 1), "{written} for {added}");
        }
    }

    #[test]
    fn a_small_oldest_layer_does_not_get_a_large_one_merged_with_small_new_ones() {
        assert_eq!(due(&[(1, false), (900, false), (5, false)]), Some(0..2));
    }

    #[test]
    fn a_merge_under_way_goes_on_unless_newer_layers_need_one() {
        let draining = [(900, false), (90, false), (5, true), (1, true)];
        assert_eq!(due(&draining), Some(1..4));
        assert_eq!(due(&[&draining[..], &[(1, false); 2]].concat()), Some(1..4));
        assert_eq!(due(&[&draining[..], &[(1, false); 3]].concat()), Some(4..7));
    }
}
