//! Publishing a keyspace, and restoring one.

use crate::publish::file::ResultKind;
use crate::publish::names::Coordinates;
use crate::publish::results::{Location, ResultReader, ResultStore, copy};
use crate::{Keyspace, Readable, Result, Scan, Transaction};

impl ResultStore {
    /// Seals a keyspace, with the promises of [`publish_records`](Self::publish_records).
    pub fn publish_keyspace(&self, name: &Coordinates, source: &impl Readable, keyspace: Keyspace) -> Result<Location> {
        self.seal(name, ResultKind::Keyspace, |file| copy(&[], keyspace.scan(source.view(), Scan::all()), file))
    }
}

impl ResultReader {
    /// Creates the keyspace `name` from private records or a keyspace, in one pass. Deletions are left out.
    ///
    /// After an error the transaction is as it was. It is the caller who commits.
    pub fn restore_keyspace(&self, transaction: &mut Transaction, name: &str) -> Result<Keyspace> {
        transaction.transact(|transaction| {
            let keyspace = transaction.create_keyspace(name)?;
            for page in self.scan(Scan::all()) {
                for record in page?.iter() {
                    record.value().map_or(Ok(()), |value| transaction.put(keyspace, record.key(), value))?;
                }
            }
            Ok(keyspace)
        })
    }
}
