//! One commit of the database, as the base under a transaction's records.
//!
//! Whatever the records do not answer comes here, so this is where a serializable transaction notes its [reads]:
//!
//! ```text
//! get plums         the records have nothing    read from the file, and noted
//! put plums, get    the records answer          not noted: the commit compares written keys anyway
//! scan, limit 2     the page ends at figs       noted up to figs, however far the cursor read ahead
//! ```

mod finger;
pub(super) mod reads;

use std::any::Any;
use std::sync::Arc;

use self::finger::Fingers;
use self::reads::{Read, Reads};
use super::redb::chunks;
use super::redb::failure::Fallible;
use super::redb::format::{Payload, Stored, TableId, WHOLE_VALUE_BYTES};
use super::redb::reading::Reading;
use super::redb::table::{Tables, out_of_order};
use super::shared::Shared;
use crate::error::{Error, ErrorKind, Result};
use crate::records::{Base, Batch, KeyRange, Space, View};
use crate::registry::RegistryUse;
use crate::run::{Direction, ValueKind};

/// An index key in which every byte is escaped, with a row ID.
const MOST_STORED_KEY_BYTES: usize = 2 * crate::MAX_KEY_BYTES + 10;

/// Whether the commit validates what is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Noting {
    Nothing,
    Reads,
}

pub(super) struct Committed {
    begun: Arc<Begun>,
    noting: Noting,
}

impl std::ops::Deref for Committed {
    type Target = Begun;

    fn deref(&self) -> &Begun {
        &self.begun
    }
}

pub(super) struct Begun {
    fingers: Fingers,
    /// What is read through this directly is not noted.
    pub reading: Reading,
    pub reads: Reads,
    pub registry: RegistryUse,
    /// Last, since dropping redb's database closes its read transactions.
    pub database: Arc<Shared>,
}

impl Committed {
    pub(super) fn begin(database: &Arc<Shared>, reads: Reads, noting: Noting) -> Result<Arc<Self>> {
        let reading = database.engine.guard(|| database.engine.begin_read())?;
        let registry = RegistryUse::new(database.registry.clone());
        let begun = Begun { fingers: Fingers::default(), reading, reads, registry, database: database.clone() };
        Ok(Arc::new(Self { begun: Arc::new(begun), noting }))
    }

    pub(super) fn noting_reads(&self) -> Arc<Self> {
        Arc::new(Self { begun: self.begun.clone(), noting: Noting::Reads })
    }

    /// The database under `view`.
    #[inline]
    pub(super) fn under(view: &View) -> Result<&Self> {
        let committed = view.base().and_then(|base| (base as &dyn Any).downcast_ref());
        committed.ok_or_else(|| Error::new(ErrorKind::InvalidHandle, "the handle belongs to a database"))
    }

    /// The number of keys in a space.
    pub(super) fn len(&self, space: Space) -> Result<u64> {
        self.note(space, Read::Length);
        self.database.engine.guard(|| self.reading.table(TableId::Records(space))?.len())
    }

    #[inline]
    fn note(&self, space: Space, read: Read<'_>) {
        if self.notes_scans() {
            self.reads.note(space, read);
        }
    }
}

impl Base for Committed {
    fn get(&self, space: Space, key: &[u8], out: Option<&mut Vec<u8>>) -> Result<bool> {
        self.note(space, Read::Key(key));
        self.database.engine.guard(|| {
            let append =
                |stored: Stored<'_>| out.map_or(Ok(()), |out| chunks::append(&self.reading, space, stored, out));
            Ok(self.fingers.lookup((&self.reading, &self.database.budget), space, key, append)?.is_some())
        })
    }

    fn fill(&self, space: Space, range: &KeyRange, direction: Direction, batch: &mut Batch) -> Result<()> {
        self.database.engine.guard(|| fill(&self.reading, space, range, direction, batch))
    }

    fn notes_scans(&self) -> bool {
        self.noting == Noting::Reads && self.database.engine.is_writable
    }

    fn note_scanned(&self, space: Space, covered: &KeyRange) {
        self.note(space, Read::Range(covered));
    }
}

fn fill(reading: &Reading, space: Space, range: &KeyRange, direction: Direction, batch: &mut Batch) -> Fallible<()> {
    let table = reading.table(TableId::Records(space))?;
    let (mut walk, mut is_first) = (table.walk(range, direction)?, true);
    while !batch.is_full()
        && let Some((key, bytes)) = walk.step()?
    {
        if std::mem::take(&mut is_first) && !range.contains(key) || key.len() > MOST_STORED_KEY_BYTES {
            return Err(out_of_order().into());
        }
        match Stored::decode(space, key, bytes)?.payload {
            Payload::Whole(value) if value.len() <= WHOLE_VALUE_BYTES => batch.push(key, ValueKind::Inline, value),
            _ => batch.push(key, ValueKind::Large, &[]),
        }
    }
    Ok(())
}
