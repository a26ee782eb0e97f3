//! Choosing a merge, from sizes alone. Layers are listed oldest first.

use std::ops::Range;

/// Smaller layers all count as this large, since a file costs about as much.
const LEAST_BYTES: u64 = 4 << 10;
/// What any merge costs, for its file.
const NEW_RUN_PROBES: u64 = 1 << 13;

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::records) struct LayerSize {
    pub bytes: u64,
    pub dead_bytes: u64,
    pub cursor_bytes: usize,
    /// What merging it would cost, and what reads have lost by crossing it, both in probes of a filter.
    pub merge_probes: u64,
    pub wasted_probes: u64,
    /// Written before this store was forked, and so its parent's to merge.
    pub is_inherited: bool,
    /// A snapshot or fork has it too, so merging it frees nothing.
    pub is_shared: bool,
    /// A savepoint lies in it or at its end.
    pub has_savepoint: bool,
}

impl LayerSize {
    fn live_bytes(&self) -> u64 {
        self.bytes - self.dead_bytes
    }
}

#[derive(Clone, Copy, Debug)]
pub(in crate::records) struct Limits {
    /// How many layers of one size merge.
    pub width: usize,
    /// How many of one size are let be, unless reads call for a merge or their cursors outgrow `scan_bytes`.
    pub unread_layers: usize,
    pub scan_bytes: usize,
    /// How many a fork lets be, if it wrote none of them.
    pub inherited_layers: usize,
    /// What the cursors of one merge may take. Two are always allowed.
    pub cursor_bytes: usize,
    /// What is left of the quota.
    pub room_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::records) struct Job {
    pub inputs: Range<usize>,
    /// Newer layers that are read only to learn what they hide.
    pub witnesses: Range<usize>,
}

impl Job {
    fn merging(inputs: Range<usize>) -> Self {
        Self { witnesses: inputs.end..inputs.end, inputs }
    }
}

fn sum(layers: &[LayerSize], size: impl Fn(&LayerSize) -> u64) -> u64 {
    layers.iter().map(size).sum()
}

fn cursors_in(bytes: usize, layers: &[LayerSize]) -> usize {
    bytes / layers.iter().map(|layer| layer.cursor_bytes).max().unwrap_or(0).max(1)
}

/// How many layers one merge can read at once.
fn most_cursors(layers: &[LayerSize], limits: Limits) -> usize {
    cursors_in(limits.cursor_bytes, layers).max(2)
}

/// Keeps the number of layers logarithmic: once a tier of size has too many, `width` of them merge.
///
/// Also says whether the tier has twice that many, and so whether writers should wait for the merge.
pub(in crate::records) fn for_fewer_layers(layers: &[LayerSize], limits: Limits) -> Option<(Job, bool)> {
    let width = limits.width.min(most_cursors(layers, limits));
    let tolerated = limits.unread_layers.min(cursors_in(limits.scan_bytes, layers)).max(width);
    let tier = |layer: &LayerSize| (layer.bytes / LEAST_BYTES).max(1).ilog(width as u64);
    let mut end = layers.len();
    while end > 0 {
        // A small layer that lies before a larger one goes with that, since only neighbours can merge.
        let own_tier = tier(&layers[end - 1]);
        let start = layers[..end].iter().rposition(|layer| tier(layer) > own_tier).map_or(0, |larger| larger + 1);
        let wanted =
            if layers[end - 1].is_inherited { limits.inherited_layers.max(tolerated + width) } else { tolerated };
        if end - start >= wanted {
            let fits = |&len: &usize| sum(&layers[start..start + len], LayerSize::live_bytes) <= limits.room_bytes;
            if let Some(len) = (2..=width).rev().find(fits) {
                return Some((Job::merging(start..start + len), end - start >= 2 * wanted));
            }
        }
        end = start;
    }
    None
}

/// The most layers whose merge costs no more than it would have saved reads so far. However soon the reads end, they
/// and the merge then take at most twice as long as the best choice would have.
///
/// It leaves most of the quota's room to spills, since a snapshot may go on holding the layers that it replaces.
pub(in crate::records) fn for_faster_reads(layers: &[LayerSize], limits: Limits) -> Option<Job> {
    let own = layers.iter().rposition(|layer| layer.is_inherited).map_or(0, |inherited| inherited + 1);
    let cursors = most_cursors(layers, limits);
    let longest_from = |start: usize| {
        let (first, mut longest) = (&layers[start], None);
        let (mut cost, mut saved, mut bytes) = (NEW_RUN_PROBES + first.merge_probes, 0, first.bytes);
        for (layer, last) in layers[start + 1..].iter().take(cursors - 1).zip(start + 1..) {
            (cost, saved, bytes) = (cost + layer.merge_probes, saved + layer.wasted_probes, bytes + layer.bytes);
            if cost <= saved && bytes <= limits.room_bytes / 4 {
                longest = Some(start..last + 1);
            }
        }
        longest
    };
    (own..layers.len()).filter_map(longest_from).max_by_key(Range::len).map(Job::merging)
}

/// The neighbours that are cheapest to merge, `len` of them.
fn cheapest(layers: &[LayerSize], among: Range<usize>, len: usize, limits: Limits) -> Option<Job> {
    let cost = |start: &usize| sum(&layers[*start..*start + len], LayerSize::live_bytes);
    let start = (among.start..(among.end + 1).checked_sub(len)?).min_by_key(cost)?;
    (cost(&start) <= limits.room_bytes).then(|| Job::merging(start..start + len))
}

/// Frees the descriptions of some runs, as cheaply as it can.
pub(in crate::records) fn for_less_memory(layers: &[LayerSize], limits: Limits) -> Option<Job> {
    let start = layers.iter().rposition(|layer| layer.is_shared).map_or(0, |shared| shared + 1);
    let len = (layers.len() - start).div_ceil(2).clamp(2, most_cursors(layers, limits));
    cheapest(layers, start..layers.len(), len, limits)
}

/// When dead records are worth a merge.
#[derive(Clone, Copy, Debug)]
pub(in crate::records) enum Pressure {
    /// Once they are a quarter of what it reads, and either this many bytes or nearly all.
    Routine { least_bytes: u64 },
    /// The quota is short: once it gives back an eighth of what it reads.
    Urgent,
}

impl Pressure {
    fn is_worth_merging(self, layers: &[LayerSize]) -> bool {
        let (bytes, live_bytes) = (sum(layers, |layer| layer.bytes), sum(layers, LayerSize::live_bytes));
        let dead_bytes = bytes - live_bytes;
        match self {
            Self::Routine { least_bytes } => {
                4 * dead_bytes > bytes && dead_bytes > least_bytes.min(3 * live_bytes + LEAST_BYTES)
            }
            Self::Urgent => {
                8 * sum(layers, |layer| if layer.is_shared { 0 } else { layer.bytes }).saturating_sub(live_bytes)
                    > bytes
            }
        }
    }
}

/// A step toward dropping dead records. What hides them is newer, so the merge reaches to the newest layer.
pub(in crate::records) fn for_less_disk(layers: &[LayerSize], limits: Limits, pressure: Pressure) -> Option<Job> {
    let (len, cursors) = (layers.len(), most_cursors(layers, limits));
    let start = (0..len).find(|&start| layers[start].dead_bytes > 0 && pressure.is_worth_merging(&layers[start..]));
    let whole = start.and_then(|start| match len - start {
        reach if reach > cursors => cheapest(layers, start..len, (reach - cursors + 1).min(cursors), limits),
        reach => cheapest(layers, start..len, reach, limits),
    });
    whole.or_else(|| {
        // Without room for all that is alive, one layer at a time gives up what the newer ones hide.
        let fits = |&position: &usize| layers[position].live_bytes() <= limits.room_bytes;
        let wasteful = (0..len).filter(|&position| Pressure::Urgent.is_worth_merging(&layers[position..=position]));
        let position = wasteful.filter(fits).max_by_key(|&position| layers[position].dead_bytes)?;
        let end =
            layers[position..].iter().position(|layer| layer.has_savepoint).map_or(len, |at| position + at.max(1));
        let witnesses = (position + 1).max(end.saturating_sub(cursors - 1))..end;
        (start.is_some() || matches!(pressure, Pressure::Urgent))
            .then_some(Job { inputs: position..position + 1, witnesses })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;
    const LIMITS: Limits = Limits {
        width: 4,
        unread_layers: 0,
        scan_bytes: 0,
        inherited_layers: 8,
        cursor_bytes: 4000,
        room_bytes: u64::MAX,
    };

    /// Each with its size and its dead part, in MiB.
    fn layers(sizes: &[(u64, u64)]) -> Vec<LayerSize> {
        let layer = |&(bytes, dead)| LayerSize {
            bytes: bytes * MIB,
            dead_bytes: dead * MIB,
            cursor_bytes: 1000,
            ..Default::default()
        };
        sizes.iter().map(layer).collect()
    }

    #[test]
    fn any_series_of_spills_leaves_few_layers_and_writes_each_byte_few_times() {
        for (seed, width) in (0..12).zip([2, 4, 64].into_iter().cycle()) {
            let (mut rng, limits) =
                (fastrand::Rng::with_seed(seed), Limits { width, cursor_bytes: usize::MAX, ..LIMITS });
            let (mut stack, mut spilled, mut merged) = (Vec::new(), 0, 0);
            for _ in 0..3000 {
                let bytes = if seed < 6 { MIB } else { 1 << rng.u32(8..24) };
                stack.push(LayerSize { bytes, ..Default::default() });
                spilled += bytes;
                while let Some((Job { inputs, .. }, _)) = for_fewer_layers(&stack, limits) {
                    let bytes = sum(&stack[inputs.clone()], |layer| layer.bytes);
                    stack.splice(inputs, [LayerSize { bytes, ..Default::default() }]);
                    merged += bytes;
                }
                let tiers = (spilled / LEAST_BYTES).max(1).ilog(width as u64) as usize + 1;
                assert!(stack.len() < width * tiers, "{} layers for seed {seed}", stack.len());
            }
            assert!(
                merged / spilled <= 3 * u64::from(3000_u64.ilog(width as u64) + 1),
                "seed {seed}: {}",
                merged / spilled
            );
        }
    }

    #[test]
    fn layers_that_nobody_reads_are_let_be_while_a_scan_has_room_for_their_cursors() {
        let plan = |len, scan_bytes| {
            for_fewer_layers(&layers(&vec![(1, 0); len]), Limits { unread_layers: 20, scan_bytes, ..LIMITS })
        };
        assert_eq!([plan(19, usize::MAX), plan(9, 10_000)], [None, None]);
        assert_eq!([plan(20, usize::MAX), plan(10, 10_000)], [0; 2].map(|_| Some((Job::merging(0..4), false))));
    }

    #[test]
    fn reads_call_for_the_merges_that_their_waste_has_paid_for() {
        let plan = |wasted_probes, room_mib: u64| {
            let mut stack = layers(&[(100, 0), (1, 0), (1, 0), (1, 0)]);
            stack.iter_mut().for_each(|layer| (layer.merge_probes, layer.wasted_probes) = (layer.bytes, wasted_probes));
            for_faster_reads(&stack, Limits { room_bytes: room_mib * MIB, ..LIMITS }).map(|job| job.inputs)
        };
        assert_eq!([0, MIB, 2 * MIB, 36 * MIB].map(|waste| plan(waste, 1000)), [None, None, Some(1..4), Some(0..4)]);
        assert_eq!([100, 4].map(|room_mib| plan(36 * MIB, room_mib)), [Some(1..4), None]);
    }

    #[test]
    fn a_fork_leaves_its_parents_layers_alone_until_it_has_written_as_much() {
        let mut stack = layers(&[(1, 0); 4]);
        stack.iter_mut().for_each(|layer| layer.is_inherited = true);
        assert_eq!(for_fewer_layers(&stack, LIMITS), None);
        stack.extend(layers(&[(0, 0)]));
        assert_eq!(for_fewer_layers(&stack, LIMITS), None);
        stack.extend(layers(&[(1, 0)]));
        assert_eq!(for_fewer_layers(&stack, LIMITS), Some((Job::merging(0..4), false)));
    }

    #[test]
    fn dead_records_merge_away_within_the_cursors_and_the_room() {
        let plan = |sizes, room_mib: u64| {
            for_less_disk(
                &layers(sizes),
                Limits { room_bytes: room_mib * MIB, ..LIMITS },
                Pressure::Routine { least_bytes: MIB },
            )
        };
        assert_eq!(plan(&[(100, 5), (10, 0)], 1000), None);
        assert_eq!(plan(&[(100, 1), (10, 10), (10, 0)], 1000), Some(Job::merging(1..3)));
        assert_eq!(plan(&[(90, 60), (9, 0), (1, 0), (1, 0), (9, 0)], 1000), Some(Job::merging(2..4)));
        assert_eq!(plan(&[(50, 45), (40, 10), (9, 0)], 10), Some(Job { inputs: 0..1, witnesses: 1..3 }));
        assert_eq!(plan(&[(50, 30), (40, 10)], 10), None);
    }

    #[test]
    fn what_a_snapshot_shares_is_not_merged_for_room() {
        let mut stack = layers(&[(50, 40), (40, 0), (1, 0)]);
        assert_eq!(for_less_disk(&stack, LIMITS, Pressure::Urgent), Some(Job::merging(0..3)));
        stack[0].is_shared = true;
        assert_eq!(for_less_disk(&stack, LIMITS, Pressure::Urgent), None);
        assert_eq!(for_less_memory(&stack, LIMITS), Some(Job::merging(1..3)));
        stack[1].is_shared = true;
        assert_eq!(for_less_memory(&stack, LIMITS), None);
    }
}
