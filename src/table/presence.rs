//! Which rows a table holds, without their contents.

use super::RowId;
use crate::error::Result;
use crate::records::{Lookup, Page, Record};

/// A [`Page`] of row IDs, each with whether the row is present or deleted.
#[derive(Clone, Debug)]
pub struct PresencePage {
    rows: Vec<(RowId, Lookup<()>)>,
    resume: Option<Vec<u8>>,
}

impl PresencePage {
    pub(super) fn decode(page: Page) -> Result<Self> {
        let presence = |record: Record<'_>| {
            Ok((RowId::decode(record.key())?, record.value().map_or(Lookup::Deleted, |_| Lookup::Found(()))))
        };
        Ok(Self { rows: page.iter().map(presence).collect::<Result<_>>()?, resume: page.resume })
    }

    /// The number of rows, deleted ones included.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no rows. More may follow: see [`PresencePage::resume`].
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Each row, as [`Lookup::Found`] or [`Lookup::Deleted`].
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (RowId, Lookup<()>)> + ExactSizeIterator {
        self.rows.iter().copied()
    }

    /// As [`Page::resume`].
    pub fn resume(&self) -> Option<&[u8]> {
        self.resume.as_deref()
    }

    /// [`PresencePage::resume`] as the ID that it is.
    pub fn resume_id(&self) -> Option<RowId> {
        RowId::decode(self.resume()?).ok()
    }
}
