//! The handle to an open database.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::commit::Committer;
use super::options::TransactionOptions;
use super::redb::history::CommitToken;
use super::shared::Shared;
use super::transaction::Transaction;
use crate::budget::Budget;
use crate::error::Result;

/// One file of named keyspaces, tables and collections. Clones share it, and it closes with the last handle to it,
/// transactions, snapshots and scans included.
///
/// The file is not encrypted. One process can have it open for writing, and any number for reading beside that one.
/// Once it is deleted, moved or replaced, commits and upkeep fail with [`NeedsReopen`](crate::ErrorKind::NeedsReopen).
///
/// A read verifies the checksum of each value that it returns. Damage to the pages that lead to a value can hide it,
/// or bring back an older one, and only [`Database::check`] is sure to find that.
///
/// ```
/// use overspill::{Budget, Database};
///
/// # let dir = tempfile::tempdir()?;
/// let database = Database::open(dir.path().join("shop.db"), &Budget::default())?;
/// let mut transaction = database.begin()?;
/// let stock = transaction.create_keyspace("stock")?;
/// transaction.put(stock, "apples", "3")?;
/// transaction.commit()?;
/// assert_eq!(database.begin()?.get(stock, "apples")?, Some(b"3".to_vec()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Database {
    pub(super) committer: Arc<Committer>,
    pub(super) shared: Arc<Shared>,
}

impl Database {
    /// Starts a transaction on what is committed now. It waits for no other, and any number can run at once.
    pub fn begin(&self) -> Result<Transaction> {
        self.begin_with(TransactionOptions::new())
    }

    /// As [`Database::begin`], at another level of isolation or on another budget.
    pub fn begin_with(&self, options: TransactionOptions) -> Result<Transaction> {
        Transaction::begin(&self.shared, &self.committer, options)
    }

    /// Whether the commit that failed with this token is in the database.
    ///
    /// Ask a handle that was opened after the one that failed, with all its transactions, was dropped.
    pub fn was_committed(&self, token: CommitToken) -> Result<bool> {
        let engine = &self.shared.engine;
        engine.guard(|| token.settle(&engine.begin_read()?))
    }

    /// Removes the file if this opening created it and nothing was committed to it, and says whether it did.
    ///
    /// A program calls it after its work has failed, so that a mistyped path leaves no empty database behind. It never
    /// removes a commit, this process's or another's. After a removal, commits fail with
    /// [`NeedsReopen`](crate::ErrorKind::NeedsReopen).
    pub fn remove_if_unused(&self) -> Result<bool> {
        let engine = &self.shared.engine;
        if !engine.is_new {
            return Ok(false);
        }
        engine.guard(|| {
            let writing = engine.begin_write()?;
            engine.check_is_in_place()?;
            let is_unused = super::redb::history::last_commit(&writing)? == 0;
            if is_unused {
                std::fs::remove_file(&engine.absolute_path)
                    .map_err(|error| crate::Error::io(format_args!("remove {}", engine.path.display()), error))?;
            }
            Ok(is_unused)
        })
    }

    /// The path that the database was opened with.
    pub fn path(&self) -> &Path {
        &self.shared.engine.path
    }

    /// The budget of its caches, and of the transactions that are not given another.
    pub fn budget(&self) -> &Budget {
        &self.shared.budget
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("path", &self.path()).finish_non_exhaustive()
    }
}
