//! The catalog: which runs the file has, and where. It is one frame, and each edition has its own.
//!
//! ```text
//! catalog = next_id:varint  next_collection:varint  count:varint  retired*  layers
//! retired = first_edition:varint  end_edition:varint  extents
//! place   = salt:16  first_edition:varint  extents                 of each run, within `layers`
//! extents = count:varint  (first_page:varint  pages:varint)*
//! ```
//!
//! Retired runs are listed so that the next writer knows what readers of older editions still need.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::area::{Area, Listed, Retired, Storage};
use super::extents::{Extent, FIRST_BYTE, PAGE_BYTES, len_of};
use super::header::Place;
use super::locks::Edition;
use crate::codec::{Reader, put_varint};
use crate::error::Result;
use crate::records::{StoredLayer, decode_layers, encode_layers};
use crate::run::Salt;

/// What the next owner or index, and the next collection, will be numbered.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counters {
    pub next_id: u32,
    pub next_collection: u32,
}

#[derive(Default)]
pub(crate) struct Catalog {
    pub counters: Counters,
    pub retired: Vec<Retired>,
    pub layers: Vec<StoredLayer>,
}

/// The room that a catalog of this length is given, so that the next few fit there too.
pub(crate) fn room_for_catalog(len: u64) -> u64 {
    if len == 0 { 0 } else { (len + len / 4).next_multiple_of(PAGE_BYTES) }
}

fn encode_extents(extents: &[Extent], out: &mut Vec<u8>) {
    put_varint(out, extents.len() as u64);
    extents
        .iter()
        .flat_map(|extent| [extent.start, len_of(extent)])
        .for_each(|bytes| put_varint(out, bytes / PAGE_BYTES));
}

fn decode_extents(reader: &mut Reader<'_>) -> Result<Vec<Extent>> {
    let extent = |reader: &mut Reader<'_>| {
        let (start, len) = (reader.varint::<u64>()?, reader.varint::<u32>()?);
        let is_possible = (FIRST_BYTE / PAGE_BYTES..1 << 48).contains(&start) && len > 0;
        is_possible
            .then(|| start * PAGE_BYTES..(start + u64::from(len)) * PAGE_BYTES)
            .ok_or_else(|| reader.damaged("has an extent out of range"))
    };
    (0..reader.varint::<u16>()?).map(|_| extent(reader)).collect()
}

impl Catalog {
    /// As a frame. Runs that no edition has listed yet begin with `edition`.
    pub(crate) fn encode(&self, storage: &Storage, salt: &Salt, edition: Edition) -> Result<Vec<u8>> {
        let Counters { next_id, next_collection } = self.counters;
        let (mut out, cipher) = (Vec::new(), storage.cipher(salt));
        [next_id, next_collection, self.retired.len() as u32]
            .into_iter()
            .for_each(|number| put_varint(&mut out, number.into()));
        for Retired { extents, editions, .. } in &self.retired {
            [editions.start, editions.end].into_iter().for_each(|edition| put_varint(&mut out, edition));
            encode_extents(extents, &mut out);
        }
        encode_layers(&self.layers, &mut out, |run, out| {
            let area = Area::of(run);
            out.extend_from_slice(&area.salt);
            put_varint(out, Some(area.first_edition.load(Relaxed)).filter(|&first| first > 0).unwrap_or(edition));
            encode_extents(&area.extents, out);
        });
        out.resize(out.len() + cipher.trailer_bytes(), 0);
        cipher.protect_in_place(0, &mut out).map(|()| out)
    }

    /// Runs that `known` has too are shared with it, along with what they have cached.
    pub(crate) fn read(storage: &Arc<Storage>, place: &Place, known: &[StoredLayer]) -> Result<Self> {
        let (file, cipher) = (&storage.file, storage.cipher(&place.salt));
        let file_len = file.len()?;
        if place.len == 0 {
            return Ok(Self::default());
        } else if place.extent().end > file_len || place.len < cipher.trailer_bytes() as u64 {
            return Err(file.damaged(file_len, "it is cut short"));
        }
        let mut frame = vec![0; place.len as usize];
        file.read(place.offset, &mut frame)?;
        let (payload, trailer) = frame.split_at_mut(place.len as usize - cipher.trailer_bytes());
        cipher
            .recover_in_place(0, payload, trailer)
            .map_err(|_| file.damaged(place.offset, "the catalog fails its check"))?;
        Self::decode(payload, storage, file_len, known).map_err(|error| file.locate(place.offset, error))
    }

    pub(crate) fn decode(bytes: &[u8], storage: &Arc<Storage>, file_len: u64, known: &[StoredLayer]) -> Result<Self> {
        let reader = &mut Reader::new(bytes, "the catalog");
        let counters = Counters { next_id: reader.varint()?, next_collection: reader.varint()? };
        let mut retired = Vec::new();
        for _ in 0..reader.varint::<u32>()? {
            retired.push(Retired {
                editions: reader.varint()?..reader.varint()?,
                extents: decode_extents(reader)?,
                run: Weak::new(),
            });
        }
        let known: HashMap<_, _> =
            known.iter().flat_map(StoredLayer::runs).map(|run| (Area::of(run).salt, run)).collect();
        let layers = decode_layers(reader, &storage.budget, |layout, reader| {
            let listed =
                Listed { salt: reader.array()?, first_edition: reader.varint()?, extents: decode_extents(reader)? };
            let room_bytes: u64 = listed.extents.iter().map(len_of).sum();
            if !(1..=PAGE_BYTES).contains(&(room_bytes + 1).saturating_sub(layout.stored_bytes)) {
                return Err(reader.damaged("has a run that does not fill its extents"));
            }
            let (whole, last) = listed.extents.split_at(listed.extents.len().saturating_sub(1));
            let ends = whole
                .iter()
                .map(|extent| extent.end)
                .chain(last.iter().map(|last| last.end - (room_bytes - layout.stored_bytes)));
            if ends.max() > Some(file_len) {
                return Err(reader.damaged("has a run past the end of the file, which is cut short"));
            }
            match known.get(&listed.salt).filter(|run| Area::of(run).extents == listed.extents) {
                Some(&run) => Ok(run.clone()),
                None => storage.open_run(listed, layout),
            }
        })?;
        reader.clone().finish().map(|()| Self { counters, retired, layers })
    }
}
