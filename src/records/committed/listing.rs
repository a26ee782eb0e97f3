//! The stored layers as a database's catalog lists them.
//!
//! ```text
//! layers = count:varint  run*  count:varint  layer*                 oldest layer first
//! run    = layout  place                                            the database encodes the place
//! layer  = is_draining:u8  count:varint  piece*
//! piece  = run:varint  first:bytes  last:bytes  spaces:u64le  (0 | 1 start:varint end:varint)
//! ```

use std::collections::BTreeMap;
use std::sync::Arc;

use super::stored::StoredLayer;
use crate::budget::Budget;
use crate::codec::{Reader, put_bytes, put_varint};
use crate::error::Result;
use crate::records::space::Space;
use crate::records::spill::{Fence, LayerRun, SpaceSet};
use crate::run::{Run, RunLayout};

pub(crate) fn encode_layers(layers: &[StoredLayer], out: &mut Vec<u8>, encode_place: impl Fn(&Run, &mut Vec<u8>)) {
    let runs: BTreeMap<_, _> = layers.iter().flat_map(StoredLayer::runs).map(|run| (run.id(), run)).collect();
    put_varint(out, runs.len() as u64);
    for run in runs.values() {
        run.layout().encode(out);
        encode_place(run, out);
    }
    let ids = Vec::from_iter(runs.keys().copied());
    put_varint(out, layers.len() as u64);
    for layer in layers {
        out.push(layer.is_draining.into());
        put_varint(out, layer.pieces().len() as u64);
        for piece in layer.pieces() {
            put_varint(out, ids.partition_point(|&id| id < piece.run.id()) as u64);
            [&piece.first, &piece.last].into_iter().for_each(|fence| put_bytes(out, fence.bytes()));
            out.extend_from_slice(&piece.spaces.0.to_le_bytes());
            out.push(piece.clip.is_some().into());
            piece.clip.iter().flat_map(|clip| [clip.start, clip.end]).for_each(|offset| put_varint(out, offset));
        }
    }
}

/// `open` reads a run's place.
pub(crate) fn decode_layers(
    reader: &mut Reader<'_>,
    budget: &Budget,
    mut open: impl FnMut(RunLayout, &mut Reader<'_>) -> Result<Arc<Run>>,
) -> Result<Vec<StoredLayer>> {
    let (mut runs, mut layers) = (Vec::new(), Vec::new());
    for _ in 0..reader.varint::<u32>()? {
        runs.push(open(RunLayout::decode(reader)?, reader)?);
    }
    for position in 0..reader.varint::<u32>()? {
        let (is_draining, mut pieces) = (reader.flags((position > 0).into())? == 1, Vec::<Arc<LayerRun>>::new());
        for _ in 0..reader.varint::<u32>()? {
            let run = runs.get(reader.varint::<usize>()?).ok_or_else(|| reader.damaged("names a run that it lacks"))?;
            let (first, last, spaces) =
                (reader.bytes()?, reader.bytes()?, SpaceSet(u64::from_le_bytes(reader.array()?)));
            let clip = if reader.flags(1)? == 1 { Some(reader.varint()?..reader.varint()?) } else { None };
            let is_in_order = first <= last && pieces.last().is_none_or(|lower| lower.last.bytes() < first);
            let is_inside = clip.as_ref().is_none_or(|clip| clip.end <= run.layout().stored_bytes);
            if !is_in_order || !is_inside || first.len().min(last.len()) < Space::BYTES {
                return Err(reader.damaged("has runs out of order"));
            }
            let piece = LayerRun::reopened(run.clone(), [first, last].map(Fence::whole), spaces, budget);
            pieces.push(Arc::new(LayerRun { clip, ..piece }));
        }
        layers.push(StoredLayer::new(pieces, is_draining, budget).ok_or_else(|| reader.damaged("has an empty layer"))?);
    }
    Ok(layers)
}
