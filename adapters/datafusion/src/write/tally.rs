//! What a sink has done with one batch.

/// Rows of one batch that were written or deleted, each with its position there.
pub(super) type Affected = Vec<(u64, Vec<u8>)>;

/// The rows of one batch that were inserted, updated or deleted.
pub(super) struct Tally {
    pub rows: u64,
    /// Kept only for RETURNING.
    pub affected: Option<Affected>,
}

impl Tally {
    pub fn keeps_rows(&self) -> bool {
        self.affected.is_some()
    }

    pub fn add(&mut self, position: u64, row: &[u8]) {
        self.rows += 1;
        self.affected.iter_mut().for_each(|affected| affected.push((position, row.to_vec())));
    }
}
