//! Leaving out, of a scan of one index key's entries, the layers whose filters lack that key.
//!
//! An entry's *stem* is its key without the row ID. A run's filter has each stem once, so asking it costs one cache line,
//! where a seek costs a block.

use crate::error::Result;
use crate::records::cursor::Origin;
use crate::records::range::KeyRange;
use crate::records::space::Space;
use crate::run::{FilterKey, KeyHash};

/// Those of `origins` that may have entries with `stem`. The committed ones have their filters under `committed_key`.
pub(super) fn origins_with_stem(
    origins: Vec<Origin>,
    (space, stem): (Space, &[u8]),
    committed_key: FilterKey,
) -> Result<Vec<Origin>> {
    let [start, end] = space.flat_bounds(&KeyRange::prefix(stem));
    let (spilled_hash, stored_hash) = (KeyHash::of(space.0, stem), KeyHash::under(committed_key, space.0, stem));
    let (mut is_wanted, mut lines) = (vec![false; origins.len()], Vec::with_capacity(origins.len()));
    // All lines begin to load before the first is looked at.
    for (position, origin) in origins.iter().enumerate() {
        let Some(runs) = origin.slot().and_then(|slot| slot.runs()) else {
            is_wanted[position] = true;
            continue;
        };
        let hash = if origin.is_stored() { stored_hash } else { spilled_hash };
        for piece in &runs.all()[runs.overlapping(&start, &end)] {
            lines.push((position, &piece.run, piece.run.filter_line(&start, hash)?, hash));
        }
    }
    for (position, run, line, hash) in lines {
        is_wanted[position] |= run.may_contain(line, hash)?;
    }
    Ok(origins.into_iter().zip(is_wanted).filter_map(|(origin, is_wanted)| is_wanted.then_some(origin)).collect())
}
