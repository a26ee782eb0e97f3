//! What a merge would cost, in the probes of a filter that [waste](crate::records::layers) is counted in.

use crate::records::layers::Layer;
use crate::records::spill::{LayerRun, RunKind};

const PROBES_PER_KEY: u64 = 2;
const BYTES_PER_PROBE: u64 = 128;

/// For each of `layers`. A run of rising keys that overlaps no other would be kept as it is, and costs nothing.
pub(in crate::records) fn merge_probes(layers: &[Layer]) -> Vec<u64> {
    let of_layers = layers.iter().enumerate().filter_map(|(position, layer)| Some((position, layer.slot.runs()?)));
    let mut runs: Vec<(usize, &LayerRun)> =
        of_layers.flat_map(|(position, runs)| runs.all().iter().map(move |run| (position, &**run))).collect();
    runs.sort_unstable_by_key(|(_, run)| run.first.bytes());
    let (mut probes, mut reach) = (vec![0; layers.len()], &[][..]);
    for (place, &(position, run)) in runs.iter().enumerate() {
        let is_before_next = runs.get(place + 1).is_none_or(|(_, next)| run.last.bytes() < next.first.bytes());
        if run.kind != RunKind::Rising || run.first.bytes() <= reach || !is_before_next {
            let layout = run.run.layout();
            probes[position] += layout.keys * PROBES_PER_KEY + layout.stored_bytes / BYTES_PER_PROBE;
        }
        reach = reach.max(run.last.bytes());
    }
    probes
}
