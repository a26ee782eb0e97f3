//! How a transaction begins.

use crate::budget::Budget;

/// Which concurrent commits make a transaction fail with [`Conflict`](crate::ErrorKind::Conflict).
///
/// At either level a transaction reads one snapshot, waits for no other, and cannot fail if it writes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isolation {
    /// Those that wrote a key which it writes. Keys that it only read are not checked, so write skew is possible.
    #[default]
    Snapshot,
    /// Also those that changed what it read, so it commits only if it could have run alone at that moment.
    ///
    /// It remembers every key that it looks up, every count, and the keys that each page of a scan covers, also
    /// through its snapshots and in statements that are rolled back. That takes memory and temp disk as writes do.
    /// If there is no room for that, it counts as having read the whole of each table and index that it used.
    ///
    /// A rule that spans rows holds only if every transaction that could break it has this level.
    Serializable,
}

/// Whether a commit waits for the disk. Either way it is atomic, and the handle that made it sees it at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Durability {
    /// It has reached the disk when it returns, and so have all commits before it.
    #[default]
    Immediate,
    /// It reaches the disk at [`Database::sync`](crate::Database::sync), at a later immediate commit, or when the
    /// database closes, if not before. Handles that only read, here or in other processes, see it only then.
    ///
    /// It outlives a process that is killed. A power loss keeps the commits up to some point, each of them whole.
    Deferred,
}

/// The options of [`Database::begin_with`](crate::Database::begin_with).
///
/// ```
/// use overspill::{Budget, Database, ErrorKind, Isolation, TransactionOptions};
///
/// # let dir = tempfile::tempdir()?;
/// let database = Database::open(dir.path().join("rota.db"), &Budget::default())?;
/// let mut setup = database.begin()?;
/// let on_call = setup.create_keyspace("on call")?;
/// setup.batch(on_call, [("Ada", Some("")), ("Bob", Some(""))])?;
/// setup.commit()?;
///
/// // Each leaves only because the other is there.
/// let begin = || database.begin_with(TransactionOptions::new().isolation(Isolation::Serializable));
/// let (mut ada, mut bob) = (begin()?, begin()?);
/// assert!(ada.get(on_call, "Bob")?.is_some() && bob.get(on_call, "Ada")?.is_some());
/// ada.delete(on_call, "Ada")?;
/// bob.delete(on_call, "Bob")?;
/// ada.commit()?;
/// assert_eq!(bob.commit().unwrap_err().kind(), ErrorKind::Conflict);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TransactionOptions {
    pub(super) isolation: Isolation,
    pub(super) durability: Durability,
    pub(super) budget: Option<Budget>,
}

impl TransactionOptions {
    /// Snapshot isolation and an immediate commit, on the database's budget.
    pub fn new() -> Self {
        Self::default()
    }

    /// What the transaction may conflict over.
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    /// Whether its commit waits for the disk.
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// The budget of the transaction's writes, scans and remembered reads.
    ///
    /// The block cache, field dictionaries and what has been committed stay on the database's budget.
    pub fn budget(self, budget: &Budget) -> Self {
        Self { budget: Some(budget.clone()), ..self }
    }
}
