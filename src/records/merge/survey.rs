//! Estimating how much of each layer is dead, by asking of records at evenly spread bytes whether anyone can see them.
//!
//! It needs no memory for each run or space, and finds every kind of dead record alike: overwritten, deleted, rolled
//! back, cleared, or kept for a savepoint that has ended.

use crate::budget::Stop;
use crate::error::Result;
use crate::records::layers::Layer;
use crate::records::lookup::Probe;
use crate::records::space::{Moment, Space};
use crate::records::spill::LayerRun;
use crate::run::Block;

/// The dead share of a store is then known to about a twentieth.
const SAMPLES: u64 = 96;
const LEAST_BYTES_PER_SAMPLE: u64 = 2 << 10;

/// For each of `layers`, oldest first, about how many of its bytes on disk a merge of them all would drop.
pub(in crate::records) fn dead_bytes(
    layers: &[Layer],
    savepoints: &[Moment],
    is_dead: &dyn Fn(Space) -> Result<bool>,
    stop: Stop<'_>,
) -> Result<Vec<u64>> {
    let total_bytes: u64 = layers.iter().filter_map(|layer| layer.slot.runs()).map(|runs| runs.stored_bytes).sum();
    let spacing = (total_bytes / SAMPLES).max(LEAST_BYTES_PER_SAMPLE);
    let survey_layer = |position: usize| {
        let Some(runs) = layers[position].slot.runs() else { return Ok(0) };
        let (samples, mut dead_samples) = (runs.stored_bytes.div_ceil(spacing), 0);
        let (mut runs_left, mut run_start) = (runs.all(), 0);
        for sample in 0..samples {
            stop()?;
            // Each takes another place in its stretch, so that a pattern in the keys cannot hide from them all.
            let jitter = ((sample + total_bytes + position as u64) as f64 * 0.618_033_988_749_895).fract();
            let place = ((sample as f64 + jitter) / samples as f64 * runs.stored_bytes as f64) as u64;
            while runs_left.len() > 1 && place >= run_start + runs_left[0].run.layout().stored_bytes {
                (run_start, runs_left) = (run_start + runs_left[0].run.layout().stored_bytes, &runs_left[1..]);
            }
            let fraction = (place - run_start) as f64 / runs_left[0].run.layout().stored_bytes as f64;
            dead_samples += u64::from(is_dead_at(&runs_left[0], fraction, &layers[position..], savepoints, is_dead)?);
        }
        Ok(runs.stored_bytes * dead_samples / samples.max(1))
    };
    (0..layers.len()).map(survey_layer).collect()
}

/// `layers` begin with that of `run`.
fn is_dead_at(
    run: &LayerRun,
    fraction: f64,
    layers: &[Layer],
    savepoints: &[Moment],
    is_dead: &dyn Fn(Space) -> Result<bool>,
) -> Result<bool> {
    let (mut block, mut flat_key) = (Block::default(), Vec::new());
    let entry = run.run.sample(fraction, &mut block)?;
    block.read_key(&entry, &mut flat_key);
    let (space, key) = (Space::of(&flat_key), flat_key.get(Space::BYTES..).unwrap_or_default());
    // If the first reader after it does not see it, none does.
    let moment = run.newest.saturating_sub(entry.lifetime.to);
    let reader =
        savepoints.get(savepoints.partition_point(|&savepoint| savepoint < moment)).map_or(Moment::MAX, |&at| at);
    let is_hidden = moment > layers[0].bound || entry.lifetime.from > run.age_at(layers[0].bound.min(reader));
    // Only a merge that takes in the oldest layer can drop the record that retires a space.
    let owner = if space == Space::RETIRED && layers[0].slot.start == 0 { Space::of(key) } else { space };
    if is_hidden || is_dead(owner)? {
        return Ok(true);
    }
    let probe = Probe::new(space, key);
    for newer in
        layers[1..].iter().take_while(|layer| layer.slot.start < reader).filter(|layer| layer.slot.runs().is_some())
    {
        if newer.get(&probe, reader, None)?.is_held() {
            return Ok(true);
        }
    }
    Ok(false)
}
