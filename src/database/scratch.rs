//! A database that is thrown away with its last handle: a worker's cache of what is durable elsewhere.

use redb::backends::FileBackend;
use redb::{BackendError, ConcurrencyMode, StorageBackend};

use super::redb::engine::{self, Engine, File};
use super::{Database, DatabaseBuilder};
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
            let backend = Unsynced(FileBackend::new(unlinked_database_file(folder)?));
            let mut builder = engine::builder(cache_bytes);
            builder.set_concurrency_mode(ConcurrencyMode::ExclusiveWriter);
            Engine::new(&folder.join("(unnamed cache)"), || Ok(File::Writable(builder.create_with_backend(backend)?)))
        })
    }
}

/// It takes no locks, since nobody else can open the file.
#[derive(Debug)]
struct Unsynced(FileBackend);

impl StorageBackend for Unsynced {
    fn len(&self) -> Result<u64, BackendError> {
        self.0.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.0.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.0.set_len(len)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.0.write(offset, data)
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
