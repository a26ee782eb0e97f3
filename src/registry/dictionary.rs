//! A collection's fields in memory: the stored ones, and the provisional ones with the claims on them.

use std::collections::BTreeMap;

use crate::document::{FieldId, FieldPath, Fields};
use crate::error::{Error, Result};

/// A provisional field's place in the dictionary's map, and in that of one transaction.
const PROVISIONAL_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Dictionary {
    pub fields: Fields,
    /// How many transactions have a claim on each field that is not stored.
    provisional: BTreeMap<FieldId, u32>,
    /// How many provisional fields there have ever been.
    additions: u64,
}

/// Why a transaction has a claim on a field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    /// It is in a document, which may since have been rolled back or replaced.
    Encoded,
    /// The caller was given its ID, and may have put that anywhere.
    Registered,
}

/// One transaction's claims in one dictionary.
#[derive(Default)]
pub(super) struct Claims {
    pub fields: BTreeMap<FieldId, Reason>,
    /// While the dictionary has had this many additions, every provisional field is among these.
    complete_at: Option<u64>,
}

impl Dictionary {
    pub(super) fn memory_bytes(&self) -> usize {
        self.fields.memory_bytes() + self.provisional.len() * PROVISIONAL_BYTES
    }

    pub(super) fn is_provisional(&self, id: FieldId) -> bool {
        self.provisional.contains_key(&id)
    }

    /// Whether a transaction with these claims can rely on every field.
    #[inline]
    pub(super) fn is_covered_by(&self, claims: Option<&Claims>) -> bool {
        self.provisional.is_empty() || claims.is_some_and(|claims| claims.complete_at == Some(self.additions))
    }

    /// Whether a transaction with these claims can rely on the field's keeping its ID.
    pub(super) fn is_safe(&self, id: FieldId, claims: Option<&Claims>) -> bool {
        !self.is_provisional(id) || claims.is_some_and(|claims| claims.fields.contains_key(&id))
    }

    /// The lowest ID that is not known to be stored.
    pub(super) fn first_unstored_id(&self) -> usize {
        let first_provisional = self.provisional.keys().next().map_or(usize::MAX, |id| id.get().into());
        self.fields.first_free_id().min(first_provisional)
    }

    /// The ID of `path`, which gets one if it has none, and keeps it until the claims are released.
    pub(super) fn claim(&mut self, path: &str, reason: Reason, claims: &mut Claims) -> Result<FieldId> {
        let id = match self.fields.get(path) {
            Some(id) => id,
            None => {
                let id = self.fields.get_or_create(path)?;
                claims.complete_at = self.is_covered_by(Some(claims)).then_some(self.additions + 1);
                self.additions += 1;
                self.provisional.insert(id, 0);
                id
            }
        };
        if let Some(claimants) = self.provisional.get_mut(&id) {
            *claimants += u32::from(!claims.fields.contains_key(&id));
            claims.fields.entry(id).and_modify(|known| *known = reason.max(*known)).or_insert(reason);
        }
        Ok(id)
    }

    /// Frees the ID of each provisional field on which these were the last claims.
    pub(super) fn release(&mut self, claims: &Claims) {
        // From the highest down, so that the dictionary shrinks instead of getting holes.
        for &id in claims.fields.keys().rev() {
            let Some(claimants) = self.provisional.get_mut(&id) else { continue };
            *claimants -= 1;
            if *claimants == 0 {
                self.provisional.remove(&id);
                self.fields.vacate(id);
            }
        }
    }

    pub(super) fn mark_stored(&mut self, id: FieldId) {
        self.provisional.remove(&id);
    }

    /// Takes in a field that the file has.
    pub(super) fn add_stored(&mut self, id: FieldId, path: &str) -> Result<()> {
        match (self.fields.get(path), self.fields.path(id)) {
            (Some(known), _) if known == id => self.mark_stored(id),
            (None, None) => self.fields.create_at(id, &FieldPath::parse(path).map_err(|_| invalid_entry())?),
            _ => return Err(invalid_entry()),
        }
        Ok(())
    }
}

pub(super) fn invalid_entry() -> Error {
    Error::corrupt("a field dictionary has an invalid entry")
}
