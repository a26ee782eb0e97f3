//! Names, and the directory of collections.
//!
//! ```text
//! names:      kind:u8  name            ->  owner:u32be
//! directory:  collection_id:u16be      ->  owner:u32be
//! properties: "r"                      ->  shard:u16be  key          a segment's reference, once it is set
//! ```

use std::sync::Arc;

use super::claims::RegistryUse;
use super::ids::CollectionId;
use crate::codec::Reader;
use crate::error::{Error, ErrorKind, Result};
use crate::records::{Change, Deletions, HasView, MAX_KEY_BYTES, OwnerId, Records, Scan, Space, View};
use crate::table::{Definition, Handle, Kind};

const REFERENCE_KEY: &[u8] = b"r";

fn name_key(kind: Kind, name: &str) -> Vec<u8> {
    [&[kind as u8], name.as_bytes()].concat()
}

pub(crate) fn decode_name_key(key: &[u8]) -> Result<(Kind, &str)> {
    let mut reader = Reader::new(key, "a name");
    let kind = reader.choice(&Kind::STORED)?;
    Ok((kind, str::from_utf8(reader.rest()).map_err(|_| Error::corrupt("a name is not UTF-8"))?))
}

pub(crate) fn decode_owner(bytes: &[u8]) -> Result<OwnerId> {
    bytes
        .try_into()
        .map(|bytes| OwnerId(u32::from_be_bytes(bytes)))
        .map_err(|_| Error::corrupt("an owner is not four bytes long"))
}

fn handle_at(view: &View, space: Space, key: &[u8]) -> Result<Option<Handle>> {
    view.value(space, key)?.found().map(|owner| Ok(Handle::of(view, decode_owner(&owner)?))).transpose()
}

pub(crate) fn find(view: &View, kind: Kind, name: &str) -> Result<Option<Handle>> {
    handle_at(view, Space::NAMES, &name_key(kind, name))
}

pub(crate) fn get(view: &View, kind: Kind, name: &str) -> Result<Handle> {
    find(view, kind, name)?
        .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no {} {name:?}", kind.noun())))
}

pub(crate) fn collection(view: &View, id: CollectionId) -> Result<Handle> {
    let unknown = || Error::new(ErrorKind::NotFound, format!("there is no collection with the ID {}", id.get()));
    handle_at(view, Space::DIRECTORY, &id.get().to_be_bytes())?.ok_or_else(unknown)
}

pub(crate) fn names(view: &View, kind: Kind) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for page in view.scan(Space::NAMES, Scan::prefix([kind as u8]), Deletions::Hidden) {
        for record in page?.iter() {
            names.push(decode_name_key(record.key())?.1.to_owned());
        }
    }
    Ok(names)
}

fn check_is_free(view: &View, kind: Kind, name: &str) -> Result<()> {
    Error::check_size("name size", name.len(), MAX_KEY_BYTES)?;
    if name.is_empty() {
        return Err(Error::invalid(format!("a {} needs a name", kind.noun())));
    }
    let taken = |_| Err(Error::new(ErrorKind::AlreadyExists, format!("there is already a {} {name:?}", kind.noun())));
    find(view, kind, name)?.map_or(Ok(()), taken)
}

pub(crate) fn create(records: &mut Records, registry: &RegistryUse, kind: Kind, name: &str) -> Result<Handle> {
    check_is_free(records.view(), kind, name)?;
    let mut definition = Definition::new(records.view(), kind, name)?;
    definition.collection_id = registry.note_created(definition.handle.owner, kind)?.map_or(0, CollectionId::get);
    records.transact(|records| {
        definition.store(records)?;
        list(records, &definition, Some(&definition.handle.owner.0.to_be_bytes()))
    })?;
    Ok(definition.handle)
}

pub(crate) fn remove(records: &mut Records, handle: Handle) -> Result<()> {
    let definition: Arc<Definition> = handle.definition(records.view())?;
    records.transact(|records| {
        list(records, &definition, None)?;
        definition.remove(records)
    })
}

pub(crate) fn rename(records: &mut Records, handle: Handle, name: &str) -> Result<()> {
    let old = handle.definition(records.view())?;
    check_is_free(records.view(), old.kind, name)?;
    let mut new = Definition::clone(&old);
    name.clone_into(&mut new.name);
    records.transact(|records| {
        list(records, &old, None)?;
        new.store(records)?;
        list(records, &new, Some(&handle.owner.0.to_be_bytes()))
    })
}

/// Writes or deletes the records that lead to `definition`.
fn list(records: &mut Records, definition: &Definition, owner: Option<&[u8]>) -> Result<()> {
    if definition.kind == Kind::Collection {
        records.write_one(Space::DIRECTORY, &definition.collection_id.to_be_bytes(), Change::to(owner))?;
    }
    records.write_one(Space::NAMES, &name_key(definition.kind, &definition.name), Change::to(owner))
}

/// Where an engine keeps a collection's segment: a shard and a key. Overspill stores it and gives it no meaning.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SegmentReference {
    shard: u16,
    key: Vec<u8>,
}

impl SegmentReference {
    /// A reference with these two parts. Until one is set, a segment's is `(0, empty)`.
    pub fn new(shard: u16, key: impl AsRef<[u8]>) -> Self {
        Self { shard, key: key.as_ref().to_vec() }
    }

    /// The shard.
    pub fn shard(&self) -> u16 {
        self.shard
    }

    /// The key.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    pub(crate) fn read(view: &View, collection: &Definition) -> Result<Self> {
        let Some(bytes) = view.value(collection.properties(), REFERENCE_KEY)?.found() else {
            return Ok(Self::default());
        };
        let mut reader = Reader::new(&bytes, "a segment reference");
        Ok(Self::new(u16::from_be_bytes(reader.array()?), reader.rest()))
    }

    pub(crate) fn write(&self, records: &mut Records, collection: &Definition) -> Result<()> {
        Error::check_size("key size", self.key.len(), MAX_KEY_BYTES)?;
        records.set(collection.properties(), REFERENCE_KEY, Some(&[&self.shard.to_be_bytes(), &self.key[..]].concat()))
    }
}
