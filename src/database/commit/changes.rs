//! What a transaction has staged, sorted out for validating and writing.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use crate::database::committed::Committed;
use crate::database::engine::liveness::stored_definition;
use crate::database::file::records::{LogItems, items_in};
use crate::error::{ErrorKind, Result};
use crate::records::{CommittedLayers, Cut, Deletions, OwnerId, Pages, Presence, Scan, Space, SpaceKind, Values, View};
use crate::registry::directory::decode_owner;
use crate::table::{Definition, Handle, Kind};

pub(super) struct Changes {
    /// The staged records alone.
    pub staged: View,
    pub snapshot: Arc<Committed>,
    /// In order. Some may turn out to be empty, since their writes were rolled back.
    pub spaces: Vec<Written>,
    /// The collections among their owners, as they will be.
    pub collections: Vec<Arc<Definition>>,
    pub redefined: Vec<Redefined>,
    /// All the records, if they are few enough for the log.
    pub items: Option<LogItems>,
}

pub(super) struct Written {
    pub space: Space,
    /// About how many there are.
    pub records: u64,
    /// Whether a range was deleted there, and how many committed keys go without a deletion of their own.
    pub has_cuts: bool,
    hidden_keys: u64,
    role: Role,
    /// Where they are among the items.
    section: Range<usize>,
}

#[derive(Clone, Copy)]
enum Role {
    /// Its puts are blind, so the commit works out how the number of keys changes, which is kept in `count`.
    Keyspace {
        count: Space,
        /// Those that cuts take away.
        gone_keys: u64,
    },
    /// Those of a table or a collection, whose change to `count` is staged with them.
    Rows {
        count: Space,
    },
    /// A key that the transaction took and gave up again is no write, whether or not a spill has dropped it.
    UniqueKeys,
    Other,
}

pub(super) struct Redefined {
    pub owner: OwnerId,
    pub is_dropped: bool,
    /// What the committed definition names.
    pub old_spaces: Vec<Space>,
    /// Whether the staged one leaves any of those out.
    pub has_dead_spaces: bool,
}

/// Decides which of a space's staged records are written, and counts the keys that they add.
pub(super) struct Tally {
    role: Role,
    space: Space,
    /// `None` if the space has no committed keys.
    committed: Option<Presence>,
    added_keys: i64,
    values: i64,
}

/// The rows or keys of one owner, of which a commit writes so many and changes the count by so much.
pub(super) struct Coverage {
    pub space: Space,
    count: Space,
    values: i64,
    change: i64,
}

impl Coverage {
    /// Whether the commit, put on top of `before`, has each key that is left. Then none of the older ones can be seen.
    pub(super) fn hides_all_of(&self, before: &CommittedLayers) -> Result<bool> {
        let count = before.count(self.count, &[])?;
        Ok(count > 0 && count + self.change == self.values)
    }
}

impl Tally {
    #[inline]
    pub(super) fn wants(&mut self, key: &[u8], has_value: bool) -> Result<bool> {
        let mut was_there = || self.committed.as_mut().map_or(Ok(false), |committed| committed.holds(key));
        self.values += i64::from(has_value);
        match self.role {
            Role::Keyspace { .. } => self.added_keys += i64::from(has_value) - i64::from(was_there()?),
            Role::UniqueKeys if !has_value => return was_there(),
            Role::UniqueKeys | Role::Rows { .. } | Role::Other => {}
        }
        Ok(true)
    }

    /// Lets go of its cursors, once it has seen its last key.
    pub(super) fn ended(self) -> Self {
        Self { committed: None, ..self }
    }

    /// Takes in the tally of another range of the same space.
    pub(super) fn add(self, other: Self) -> Self {
        Self { added_keys: self.added_keys + other.added_keys, values: self.values + other.values, ..self }
    }

    /// `None` for a space whose keys are not counted.
    pub(super) fn coverage(&self, staged: &View) -> Result<Option<Coverage>> {
        let (count, change) = match self.role {
            Role::Keyspace { count, gone_keys } => (count, self.added_keys - gone_keys as i64),
            Role::Rows { count } => (count, staged.staged_change(count)?),
            Role::UniqueKeys | Role::Other => return Ok(None),
        };
        Ok(Some(Coverage { space: self.space, count, values: self.values, change }))
    }

    /// The change to a count that follows from the records, as its space and its value.
    pub(super) fn count_change(&self) -> Option<(Space, [u8; 8])> {
        let Role::Keyspace { count, gone_keys } = self.role else { return None };
        let change = self.added_keys - gone_keys as i64;
        (change != 0).then(|| (count, change.to_le_bytes()))
    }
}

/// The definition as `view` sees it, unless the owner is gone.
fn definition_in(view: &View, owner: OwnerId) -> Result<Option<Arc<Definition>>> {
    match Handle::of(view, owner).definition(view) {
        Err(error) if error.kind() == ErrorKind::InvalidHandle => Ok(None),
        definition => definition.map(Some),
    }
}

impl Changes {
    /// `view` is a transaction's, over `snapshot`.
    pub(super) fn of(view: &View, snapshot: &Arc<Committed>) -> Result<Self> {
        let staged = view.freeze_without_base()?;
        let (mut written, mut hidden_keys) = (staged.written_spaces()?, BTreeMap::new());
        written.remove(&Space::ADDED_KEYS);
        if written.remove(&Space::CUTS).is_some() {
            for cut in staged.cuts(Scan::all())? {
                let cut = cut?;
                written.entry(cut.space).or_default();
                *hidden_keys.entry(cut.space).or_default() += cut.hidden_keys;
            }
        }
        let (spaces, collections, redefined) = Default::default();
        let mut changes = Self { staged, snapshot: snapshot.clone(), spaces, collections, redefined, items: None };
        if written.contains_key(&Space::DEFINITIONS) {
            changes.find_redefined(view)?;
        }
        changes.keep_named_spaces(view, written, &hidden_keys)?;
        Ok(changes)
    }

    fn find_redefined(&mut self, view: &View) -> Result<()> {
        for page in self.staged.scan(Space::DEFINITIONS, Scan::all(), Deletions::Returned) {
            for record in page?.iter() {
                let owner = decode_owner(record.key())?;
                let old = stored_definition(&self.snapshot.version.layers(), Handle::of(view, owner))?;
                let (old_spaces, new) =
                    (Vec::from_iter(old.iter().flat_map(Definition::spaces)), definition_in(view, owner)?);
                let kept: Vec<_> = new.iter().flat_map(|new| new.spaces()).collect();
                let has_dead_spaces = old_spaces.iter().any(|old| !kept.contains(old));
                self.redefined.push(Redefined { owner, is_dropped: new.is_none(), old_spaces, has_dead_spaces });
            }
        }
        Ok(())
    }

    /// Leaves out what was written and then cleared or dropped.
    fn keep_named_spaces(
        &mut self,
        view: &View,
        written: BTreeMap<Space, u64>,
        hidden_keys: &BTreeMap<Space, u64>,
    ) -> Result<()> {
        let written = Vec::from_iter(written);
        self.spaces.reserve_exact(written.len());
        for of_one_owner in written.chunk_by(|one, next| one.0.owner() == next.0.owner()) {
            let owner = of_one_owner[0].0.owner();
            let definition = if owner == OwnerId::SYSTEM { None } else { definition_in(view, owner)? };
            for &(space, records) in of_one_owner {
                let role = match definition.as_deref() {
                    None if owner == OwnerId::SYSTEM => Role::Other,
                    Some(own) if own.kind == Kind::Keyspace && space == own.rows() => {
                        let gone_keys = self.staged.keys_gone_in_cuts(space, &self.snapshot.version.layers())?;
                        Role::Keyspace { count: own.row_count(), gone_keys }
                    }
                    Some(own) if space == own.rows() => Role::Rows { count: own.row_count() },
                    Some(own)
                        if space.kind() == SpaceKind::Values
                            && own.indexes.iter().any(|index| index.entries() == space) =>
                    {
                        Role::UniqueKeys
                    }
                    Some(own) if own.spaces().any(|named| named == space) => Role::Other,
                    _ => continue,
                };
                let (has_cuts, hidden_keys) = hidden_keys.get(&space).map_or((false, 0), |&keys| (true, keys));
                self.spaces.push(Written { space, records, has_cuts, hidden_keys, role, section: 0..0 });
            }
            self.collections.extend(definition.filter(|definition| definition.kind == Kind::Collection));
        }
        Ok(())
    }

    /// Sets `items`, unless they would take more than `most_bytes`.
    pub(super) fn encode_if_small(&mut self, most_bytes: usize) -> Result<()> {
        // A buffer takes up to a few times the size of its records.
        if self.staged.size_bytes() > 4 * most_bytes as u64 || self.hides_keys() {
            return Ok(());
        }
        let mut items = LogItems::default();
        for position in 0..self.spaces.len() {
            let (space, start, mut tally) =
                (self.spaces[position].space, items.begin_section(), self.tally(&self.spaces[position]));
            let overflow = self.staged.for_each_staged(space, |key, value| {
                if tally.wants(key, value.is_some())? {
                    items.push(space, key, value);
                }
                Ok(if items.bytes.len() > most_bytes { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
            if overflow.is_some() {
                return Ok(());
            }
            let count_change = tally.count_change();
            self.spaces[position].section = start..items.bytes.len();
            count_change.inspect(|(count, change)| items.push(*count, &[], Some(change)));
        }
        self.items = Some(items);
        Ok(())
    }

    pub(super) fn tally(&self, written: &Written) -> Tally {
        let committed = match written.role {
            Role::Rows { .. } | Role::Other => None,
            Role::Keyspace { .. } | Role::UniqueKeys => {
                let layers = Some(self.snapshot.version.layers()).filter(|layers| layers.may_hold(written.space));
                layers.map(|layers| Presence::new(layers, written.space, written.records, self.staged.budget()))
            }
        };
        Tally { role: written.role, space: written.space, committed, added_keys: 0, values: 0 }
    }

    pub(super) fn has_cuts(&self) -> bool {
        self.spaces.iter().any(|written| written.has_cuts)
    }

    /// Whether it deletes a range with too many keys for a deletion each, and so has to clip the stored layers.
    pub(super) fn hides_keys(&self) -> bool {
        self.spaces.iter().any(|written| written.hidden_keys > 0)
    }

    pub(super) fn for_each_cut(&self, mut visit: impl FnMut(Cut) -> Result<()>) -> Result<()> {
        let mut spaces = self.spaces.iter().filter(|written| written.has_cuts);
        spaces.try_for_each(|written| self.staged.cuts_in(written.space)?.try_for_each(|cut| visit(cut?)))
    }

    /// About how many there are.
    pub(super) fn records(&self) -> u64 {
        self.spaces.iter().map(|written| written.records).sum()
    }

    /// The first key to be written in a space for which `is_wanted` holds.
    pub(super) fn find_key(
        &self,
        written: &Written,
        mut is_wanted: impl FnMut(&[u8]) -> Result<bool>,
    ) -> Result<Option<Vec<u8>>> {
        if let Some(items) = &self.items {
            for item in items_in(&items.bytes[written.section.clone()]) {
                let (_, key, _) = item?;
                if is_wanted(key)? {
                    return Ok(Some(key.to_vec()));
                }
            }
            return Ok(None);
        }
        // Changes to a count that cancel out are no change.
        let deletions = if written.space.kind() == SpaceKind::Counts { Deletions::Hidden } else { Deletions::Returned };
        for page in Pages::new(self.staged.pager(written.space, Scan::all(), deletions, Values::Skipped), Ok) {
            for key in page?.iter().map(|record| record.key()) {
                if is_wanted(key)? && self.writes(written, key)? {
                    return Ok(Some(key.to_vec()));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn writes(&self, written: &Written, key: &[u8]) -> Result<bool> {
        let staged = self.staged.get(written.space, key, None)?;
        let is_given_up = matches!(written.role, Role::UniqueKeys) && !staged.is_found();
        Ok(staged.is_held() && (!is_given_up || self.snapshot.version.layers().holds(written.space, key)?))
    }

    pub(super) fn has_records_in(&self, spaces: &[Written]) -> Result<bool> {
        spaces.iter().try_fold(false, |found, written| {
            Ok(found || written.has_cuts || self.find_key(written, |_| Ok(true))?.is_some())
        })
    }

    pub(super) fn has_dead_spaces(&self) -> bool {
        self.redefined.iter().any(|redefined| redefined.has_dead_spaces)
    }
}
