//! What a table is: the spaces that hold it, and its indexes. It is a record too, so it rolls back with the rest.
//!
//! ```text
//! key        = owner:u32be
//! definition = kind:u8  name:text  collection_id:varint  rows_serial:varint  next_serial:varint  count:varint  index*
//!              [late_keys_serial:varint  count:varint  ordinal:varint*]
//! index      = ordinal:varint  serial:varint  uniqueness:u8  name:text  count:varint  field_path:text*
//! ```
//!
//! The last part is there only while some indexes have [late keys](super::late_keys), and names those. Text is a varint
//! length and UTF-8. Clearing a table gives it new serials, and so new, empty spaces.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Handle, Index, IndexInfo, Uniqueness};
use crate::codec::{Reader, put_bytes, put_varint};
use crate::document::FieldPath;
use crate::error::{Error, ErrorKind, Result};
use crate::records::{Change, HasView, MAX_KEY_BYTES, Memo, OwnerId, Parts, Records, Space, SpaceKind, View};

const MOST_INDEXES: usize = 256;
/// The ordinal of no index.
const DROPPED: u32 = 0;
/// The serials below this are an owner's for life: its properties, and a collection's two mappings.
const FIRST_SERIAL: u32 = 3;

/// A keyspace is a table without indexes whose keys and values are the caller's; a collection is one of documents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Keyspace,
    Table,
    Collection,
}

impl Kind {
    /// Each is stored `as u8`, which is its place here.
    pub(crate) const STORED: [Self; 3] = [Self::Keyspace, Self::Table, Self::Collection];

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Keyspace => "keyspace",
            Self::Table => "table",
            Self::Collection => "collection",
        }
    }
}

impl Handle {
    pub(crate) fn of(view: &View, owner: OwnerId) -> Self {
        Self { family: view.family().id, owner }
    }

    #[inline]
    fn check_family(self, view: &View) -> Result<()> {
        if self.family != view.family().id {
            return Err(Error::new(ErrorKind::InvalidHandle, "the handle belongs to another store or database"));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn definition(self, view: &View) -> Result<Arc<Definition>> {
        const GONE: &str = "what the handle names was dropped, rolled back, or created after this view";
        self.check_family(view)?;
        view.memo(self.owner, || {
            let bytes = view.value(Space::DEFINITIONS, &self.owner.0.to_be_bytes())?.found();
            Definition::decode(self, &bytes.ok_or_else(|| Error::new(ErrorKind::InvalidHandle, GONE))?)
        })
    }

    /// Runs a write that leaves the definition as it is.
    #[inline]
    pub(crate) fn write<T>(
        self,
        records: &mut Records,
        write: impl FnOnce(&mut Records, &Definition) -> Result<T>,
    ) -> Result<T> {
        self.check_family(records.view())?;
        records.with_memo(self.owner, |view| self.definition(view), write)
    }

    /// Changes the definition, and retires the spaces that it no longer names. All or nothing.
    pub(crate) fn redefine<T>(
        self,
        records: &mut Records,
        change: impl FnOnce(&mut Definition) -> Result<T>,
    ) -> Result<T> {
        let old = self.definition(records.view())?;
        let mut new = Definition::clone(&old);
        let result = change(&mut new)?;
        let kept: BTreeSet<_> = new.spaces().collect();
        records.transact(|records| {
            new.store(records)?;
            old.spaces().filter(|space| !kept.contains(space)).try_for_each(|space| records.retire(space))
        })?;
        Ok(result)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Definition {
    pub handle: Handle,
    pub kind: Kind,
    /// Empty for a staged table.
    pub name: String,
    /// 0 unless this is a collection.
    pub collection_id: u16,
    rows_serial: u32,
    next_serial: u32,
    late_keys_serial: Option<u32>,
    /// The indexes that may have late keys. [`DROPPED`] stands for any that are gone.
    pub(super) late_ordinals: Vec<u32>,
    pub indexes: Vec<IndexDefinition>,
}

#[derive(Clone, Debug)]
pub(crate) struct IndexDefinition {
    pub info: IndexInfo,
    serial: u32,
}

impl IndexDefinition {
    /// A unique key is looked up, so only a unique index has filters.
    #[inline]
    pub(crate) fn entries(&self) -> Space {
        let kind = if self.info.uniqueness == Uniqueness::Plain { SpaceKind::Entries } else { SpaceKind::Values };
        Space::new(self.info.index.table.owner, self.serial, kind)
    }

    #[inline]
    pub(crate) fn counts(&self) -> Space {
        Space::new(self.info.index.table.owner, self.serial, SpaceKind::Counts)
    }
}

impl Memo for Definition {
    fn memory_bytes(&self) -> usize {
        let path_bytes = |path: &FieldPath| size_of::<FieldPath>() + 2 * path.as_str().len();
        let index_bytes = |IndexDefinition { info, .. }: &IndexDefinition| {
            32 + info.name.len() + info.fields.iter().map(path_bytes).sum::<usize>()
        };
        let own_bytes = size_of::<Self>() + self.name.len() + self.indexes.capacity() * size_of::<IndexDefinition>();
        own_bytes + size_of_val(&self.late_ordinals[..]) + self.indexes.iter().map(index_bytes).sum::<usize>()
    }
}

impl Definition {
    /// A new, empty owner, not yet stored.
    pub(crate) fn new(view: &View, kind: Kind, name: &str) -> Result<Self> {
        let handle = Handle::of(view, OwnerId(view.family().take_id()?));
        let (name, indexes) = (name.to_owned(), Vec::new());
        Ok(Self {
            handle,
            kind,
            name,
            collection_id: 0,
            rows_serial: FIRST_SERIAL,
            next_serial: FIRST_SERIAL + 1,
            late_keys_serial: None,
            late_ordinals: Vec::new(),
            indexes,
        })
    }

    #[inline]
    pub(crate) fn space(&self, serial: u32, kind: SpaceKind) -> Space {
        Space::new(self.handle.owner, serial, kind)
    }

    /// Small facts about the owner, under keys of one letter or that begin with one.
    pub(crate) fn properties(&self) -> Space {
        self.space(0, SpaceKind::Values)
    }

    #[inline]
    pub(crate) fn rows(&self) -> Space {
        self.space(self.rows_serial, SpaceKind::Values)
    }

    /// Holds one count, under the empty key.
    #[inline]
    pub(crate) fn row_count(&self) -> Space {
        self.space(self.rows_serial, SpaceKind::Counts)
    }

    /// Holds the keys that rows do not carry themselves, if there may be any.
    #[inline]
    pub(crate) fn late_keys(&self) -> Option<Space> {
        self.late_keys_serial.map(|serial| self.space(serial, SpaceKind::Values))
    }

    /// Lets `index` have late keys, and returns their space.
    pub(super) fn make_late(&mut self, index: Index) -> Result<Space> {
        let serial = self.late_keys_serial.map_or_else(|| self.take_serial(), Ok)?;
        self.late_keys_serial = Some(serial);
        self.late_ordinals.push(index.ordinal);
        Ok(self.space(serial, SpaceKind::Values))
    }

    /// Every space that the owner may have records in.
    pub(crate) fn spaces(&self) -> impl Iterator<Item = Space> {
        let fixed = (0..FIRST_SERIAL).chain([self.rows_serial]);
        let fixed =
            fixed.flat_map(|serial| [SpaceKind::Values, SpaceKind::Counts].map(|kind| self.space(serial, kind)));
        fixed.chain(self.indexes.iter().flat_map(|index| [index.entries(), index.counts()])).chain(self.late_keys())
    }

    pub(crate) fn was_cleared(&self) -> bool {
        self.rows_serial != FIRST_SERIAL
    }

    #[inline]
    pub(crate) fn index(&self, index: Index) -> Result<&IndexDefinition> {
        self.index_numbered(index.ordinal).filter(|known| known.info.index == index).ok_or_else(|| {
            Error::new(ErrorKind::InvalidHandle, "the index was dropped or rolled back, or belongs to another table")
        })
    }

    /// Ordinals rise with time, and so in the list.
    #[inline]
    pub(super) fn index_numbered(&self, ordinal: u32) -> Option<&IndexDefinition> {
        self.indexes.binary_search_by_key(&ordinal, |known| known.info.index.ordinal).ok().map(|at| &self.indexes[at])
    }

    pub(crate) fn index_named(&self, name: &str) -> Result<Index> {
        let found = self.indexes.iter().find(|index| index.info.name == name);
        found
            .map(|index| index.info.index)
            .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no index {name:?}")))
    }

    fn take_serial(&mut self) -> Result<u32> {
        if self.next_serial > Space::MOST_SERIAL {
            return Err(Error::new(
                ErrorKind::TooLarge,
                "the limit of 2^30 clears and indexes for one table is reached",
            ));
        }
        self.next_serial += 1;
        Ok(self.next_serial - 1)
    }

    pub(crate) fn clear(&mut self) -> Result<()> {
        self.rows_serial = self.take_serial()?;
        for position in 0..self.indexes.len() {
            self.indexes[position].serial = self.take_serial()?;
        }
        (self.late_keys_serial, self.late_ordinals) = (None, Vec::new());
        Ok(())
    }

    pub(crate) fn add_index(
        &mut self,
        ordinal: u32,
        name: &str,
        uniqueness: Uniqueness,
        fields: &[FieldPath],
    ) -> Result<Index> {
        self.check_new_index_name(name)?;
        if self.indexes.len() == MOST_INDEXES {
            return Err(Error::new(ErrorKind::TooLarge, format!("the limit of {MOST_INDEXES} indexes is reached")));
        }
        let index = Index { table: self.handle, ordinal };
        let info = IndexInfo { index, name: name.to_owned(), uniqueness, fields: fields.to_vec() };
        let serial = self.take_serial()?;
        self.indexes.push(IndexDefinition { info, serial });
        Ok(index)
    }

    fn check_new_index_name(&self, name: &str) -> Result<()> {
        Error::check_size("name size", name.len(), MAX_KEY_BYTES)?;
        if self.index_named(name).is_ok() {
            return Err(Error::new(ErrorKind::AlreadyExists, format!("there is already an index {name:?}")));
        }
        Ok(())
    }

    pub(crate) fn rename_index(&mut self, index: Index, name: &str) -> Result<()> {
        if self.index(index)?.info.name != name {
            self.check_new_index_name(name)?;
        }
        for known in self.indexes.iter_mut().filter(|known| known.info.index == index) {
            name.clone_into(&mut known.info.name);
        }
        Ok(())
    }

    pub(crate) fn drop_index(&mut self, index: Index) -> Result<()> {
        self.index(index)?;
        self.indexes.retain(|known| known.info.index != index);
        if self.late_ordinals.contains(&index.ordinal) {
            self.late_ordinals.retain(|ordinal| ![index.ordinal, DROPPED].contains(ordinal));
            match self.late_ordinals.is_empty() {
                true => self.late_keys_serial = None,
                false => self.late_ordinals.push(DROPPED),
            }
        }
        Ok(())
    }

    pub(crate) fn store(&self, records: &mut Records) -> Result<()> {
        records.set(Space::DEFINITIONS, &self.handle.owner.0.to_be_bytes(), Some(&self.encode()))?;
        records.forget_memos();
        Ok(())
    }

    /// Stores a new staged table, which leaves no trace once it is removed.
    pub(super) fn stage(&self, records: &mut Records) -> Result<()> {
        let (key, bytes) = (self.handle.owner.0.to_be_bytes(), self.encode());
        records.write_one(Space::DEFINITIONS, &key, Change::Insert(Parts(&[], &bytes))).map(|()| records.forget_memos())
    }

    /// Removes the definition and retires all its spaces. All or nothing.
    pub(crate) fn remove(&self, records: &mut Records) -> Result<()> {
        records.transact(|records| {
            records.set(Space::DEFINITIONS, &self.handle.owner.0.to_be_bytes(), None)?;
            records.forget_memos();
            self.spaces().try_for_each(|space| records.retire(space))
        })
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = vec![self.kind as u8];
        put_bytes(&mut out, self.name.as_bytes());
        for number in [self.collection_id.into(), self.rows_serial, self.next_serial, self.indexes.len() as u32] {
            put_varint(&mut out, number.into());
        }
        for IndexDefinition { info, serial } in &self.indexes {
            put_varint(&mut out, info.index.ordinal.into());
            put_varint(&mut out, (*serial).into());
            out.push(info.uniqueness as u8);
            put_bytes(&mut out, info.name.as_bytes());
            put_varint(&mut out, info.fields.len() as u64);
            info.fields.iter().for_each(|path| put_bytes(&mut out, path.as_str().as_bytes()));
        }
        if let Some(serial) = self.late_keys_serial {
            let numbers =
                [serial, self.late_ordinals.len() as u32].into_iter().chain(self.late_ordinals.iter().copied());
            numbers.for_each(|number| put_varint(&mut out, number.into()));
        }
        out
    }

    pub(crate) fn decode(handle: Handle, bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes, "a definition");
        let reader = &mut reader;
        let serial = |reader: &mut Reader<'_>| match reader.varint()? {
            serial @ FIRST_SERIAL..=Space::MOST_SERIAL => Ok(serial),
            _ => Err(reader.damaged("has a serial out of range")),
        };
        let kind = reader.choice(&Kind::STORED)?;
        let (name, collection_id) = (reader.text()?.to_owned(), reader.varint()?);
        let (rows_serial, next_serial) = (serial(reader)?, reader.varint()?);
        let mut indexes = Vec::new();
        for _ in 0..reader.varint::<u16>()? {
            let (index, serial) = (Index { table: handle, ordinal: reader.varint()? }, serial(reader)?);
            let uniqueness = reader.choice(&Uniqueness::STORED)?;
            let (name, mut fields) = (reader.text()?.to_owned(), Vec::new());
            for _ in 0..reader.varint::<u32>()? {
                fields.push(FieldPath::parse(reader.text()?).map_err(|_| reader.damaged("has an invalid field path"))?);
            }
            indexes.push(IndexDefinition { info: IndexInfo { index, name, uniqueness, fields }, serial });
        }
        let late_keys_serial = (!reader.rest().is_empty()).then(|| serial(reader)).transpose()?;
        let late_count = late_keys_serial.map_or(Ok(0), |_| reader.varint::<u16>())?;
        let late_ordinals = (0..late_count).map(|_| reader.varint()).collect::<Result<_>>()?;
        reader.clone().finish()?;
        Ok(Self {
            handle,
            kind,
            name,
            collection_id,
            rows_serial,
            next_serial,
            late_keys_serial,
            late_ordinals,
            indexes,
        })
    }
}
