//! A database that is thrown away with its last handle: a worker's cache of what is durable elsewhere.

use super::handle::Database;
use super::open::DatabaseBuilder;
use super::redb::engine::Engine;
use crate::budget::Budget;
use crate::error::Result;
use crate::io::unlinked_database_file;

impl DatabaseBuilder {
    /// Opens an empty database on a nameless file in the budget's temp folder, which it never syncs.
    ///
    /// The file is not encrypted or counted in the temp quota, and cannot be checked, backed up or compacted.
    pub(crate) fn open_scratch(&self, budget: &Budget) -> Result<Database> {
        let folder = &budget.settings().temp_dir;
        self.open_engine(budget, |cache_bytes| {
            Engine::scratch(&folder.join("(unnamed cache)"), unlinked_database_file(folder)?, cache_bytes)
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::{Budget, Database};

    #[test]
    fn a_scratch_database_commits_and_has_no_name() {
        let folder = tempfile::tempdir().unwrap();
        let budget = Budget::builder().temp_dir(folder.path()).build().unwrap();
        let database = Database::builder().cache(16 << 10).open_scratch(&budget).unwrap();
        let mut transaction = database.begin().unwrap();
        let keyspace = transaction.create_keyspace("k").unwrap();
        transaction.put(keyspace, "a", vec![7; 100_000]).unwrap();
        transaction.commit().unwrap();
        assert_eq!(database.begin().unwrap().get(keyspace, "a").unwrap(), Some(vec![7; 100_000]));
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
