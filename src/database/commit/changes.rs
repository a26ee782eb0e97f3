//! What a transaction has staged, sorted out for validating and writing.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::database::committed::Committed;
use crate::database::redb::failure::Fallible;
use crate::database::redb::format::{CommitNumber, TableId};
use crate::database::redb::table::Tables;
use crate::database::redb::{chunks, history};
use crate::error::{ErrorKind, Result};
use crate::records::{Deletions, OwnerId, Page, Scan, Space, SpaceKind, View};
use crate::registry::directory::decode_owner;
use crate::table::{Definition, Handle, Kind};

/// A transaction is *small* if it has fewer records than fill a page, of at most this size together.
const SMALL_BYTES: usize = 32 << 10;

pub(super) struct Changes {
    /// The staged records alone.
    pub staged: View,
    pub snapshot: Arc<Committed>,
    /// The last commit that the snapshot includes.
    pub seen: CommitNumber,
    /// In order. Some may turn out to be empty, since their writes were rolled back.
    pub spaces: Vec<Written>,
    /// The collections among their owners, as they will be.
    pub collections: Vec<Arc<Definition>>,
    pub redefined: Vec<Redefined>,
}

pub(super) struct Written {
    pub space: Space,
    /// About how many there are.
    pub records: u64,
    /// All the records of a small transaction are read before it waits, so that a group's leader has less to do.
    page: Option<Page>,
}

pub(super) struct Redefined {
    pub owner: OwnerId,
    pub is_dropped: bool,
    /// What the committed definition names, and the staged one does not.
    pub dead_spaces: Vec<Space>,
}

/// The definition as `view` sees it, unless the owner is gone.
fn definition_in(view: &View, owner: OwnerId) -> Result<Option<Arc<Definition>>> {
    match Handle::of(view, owner).definition(view) {
        Err(error) if error.kind() == ErrorKind::InvalidHandle => Ok(None),
        definition => definition.map(Some),
    }
}

/// The definition that `tables` have.
pub(super) fn stored_definition(tables: &impl Tables, handle: Handle) -> Fallible<Option<Definition>> {
    let bytes = chunks::value(tables, Space::DEFINITIONS, &handle.owner.0.to_be_bytes())?;
    Ok(bytes.map(|bytes| Definition::decode(handle, &bytes)).transpose()?)
}

impl Changes {
    /// `view` is a transaction's, over `snapshot`.
    pub(super) fn of(view: &View, snapshot: &Arc<Committed>) -> Result<Self> {
        let seen = snapshot.database.engine.guard(|| history::last_commit(&snapshot.reading))?;
        let staged = view.freeze_without_base()?;
        let written = staged.written_spaces()?;
        let (spaces, collections, redefined) = Default::default();
        let mut changes = Self { staged, snapshot: snapshot.clone(), seen, spaces, collections, redefined };
        if written.contains_key(&Space::DEFINITIONS) {
            changes.find_redefined(view)?;
        }
        changes.keep_named_spaces(view, written)?;
        changes.read_if_small()?;
        Ok(changes)
    }

    fn find_redefined(&mut self, view: &View) -> Result<()> {
        for page in self.staged.scan(Space::DEFINITIONS, Scan::all(), Deletions::Returned) {
            for record in page?.iter() {
                let owner = decode_owner(record.key())?;
                let stored = || stored_definition(&self.snapshot.reading, Handle::of(view, owner));
                let (old, new) = (self.snapshot.database.engine.guard(stored)?, definition_in(view, owner)?);
                let kept: Vec<_> = new.iter().flat_map(|new| new.spaces()).collect();
                let dead_spaces = old.iter().flat_map(Definition::spaces).filter(|old| !kept.contains(old)).collect();
                self.redefined.push(Redefined { owner, is_dropped: new.is_none(), dead_spaces });
            }
        }
        Ok(())
    }

    /// Leaves out what was written and then cleared or dropped.
    fn keep_named_spaces(&mut self, view: &View, written: BTreeMap<Space, u64>) -> Result<()> {
        let written = Vec::from_iter(written);
        for of_one_owner in written.chunk_by(|one, next| one.0.owner() == next.0.owner()) {
            let owner = of_one_owner[0].0.owner();
            let definition = if owner == OwnerId::SYSTEM { None } else { definition_in(view, owner)? };
            let named: Vec<_> = definition.iter().flat_map(|definition| definition.spaces()).collect();
            let kept = of_one_owner.iter().filter(|(space, _)| owner == OwnerId::SYSTEM || named.contains(space));
            self.spaces.extend(kept.map(|&(space, records)| Written { space, records, page: None }));
            self.collections.extend(definition.filter(|definition| definition.kind == Kind::Collection));
        }
        Ok(())
    }

    fn read_if_small(&mut self) -> Result<()> {
        if self.records() >= Page::MAX_RECORDS as u64 {
            return Ok(());
        }
        let (mut pages, mut bytes) = (Vec::new(), 0);
        for &Written { space, records, .. } in &self.spaces {
            let page =
                self.staged.scan(space, Scan::all().limit(records + 1), deletions_in(space)).next().transpose()?;
            let page = page.unwrap_or_default();
            bytes += page_bytes(&page);
            if bytes > SMALL_BYTES || page.resume().is_some() {
                return Ok(());
            }
            pages.push(page);
        }
        self.spaces.iter_mut().zip(pages).for_each(|(written, page)| written.page = Some(page));
        Ok(())
    }

    pub(super) fn is_small(&self) -> bool {
        self.spaces.iter().all(|written| written.page.is_some())
    }

    /// About how many there are.
    pub(super) fn records(&self) -> u64 {
        self.spaces.iter().map(|written| written.records).sum()
    }

    /// A space's records, in order.
    pub(super) fn pages(&self, written: &Written) -> impl Iterator<Item = Result<Page>> + Send + use<> {
        let scan = || self.staged.scan(written.space, Scan::all(), deletions_in(written.space));
        written.page.clone().map(Ok).into_iter().chain(written.page.is_none().then(scan).into_iter().flatten())
    }

    pub(super) fn has_records_in(&self, written: &Written) -> Result<bool> {
        for page in self.pages(written) {
            if !page?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn has_records(&self) -> Result<bool> {
        self.spaces.iter().try_fold(false, |found, written| Ok(found || self.has_records_in(written)?))
    }

    /// The number of the commit that wrote a key, as the transaction saw it.
    pub(super) fn stamp_seen(&self, space: Space, key: &[u8]) -> Fallible<Option<CommitNumber>> {
        self.snapshot.reading.table(TableId::Records(space))?.stamp(key)
    }
}

/// Changes to a count that cancel out are no change.
fn deletions_in(space: Space) -> Deletions {
    if space.kind() == SpaceKind::Counts { Deletions::Hidden } else { Deletions::Returned }
}

pub(super) fn page_bytes(page: &Page) -> usize {
    page.iter().map(|record| record.key().len() + record.value().map_or(0, <[u8]>::len)).sum()
}
