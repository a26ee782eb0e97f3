//! Creating, finding, renaming and dropping by name.

use super::collection::Collection;
use super::committed::Committed;
use super::keyspace::Keyspace;
use super::transaction::{Transaction, TransactionSnapshot, for_transactions_and_snapshots};
use crate::error::Result;
use crate::records::{HasRecords, HasView};
use crate::registry::{CollectionId, directory};
use crate::table::{Handle, Kind, Table};

/// Names. Keyspaces, tables and collections each have their own; a name is any text from 1 byte to 16 KiB.
///
/// Creating what exists is [`AlreadyExists`](crate::ErrorKind::AlreadyExists), and asking for what does not is
/// [`NotFound`](crate::ErrorKind::NotFound). Creating, finding, renaming and dropping each cost a few lookups, whatever
/// the contents; listing scans the names. Like a clear or a new index, a rename or a drop conflicts with every other
/// transaction that writes to the same thing.
impl Transaction {
    /// Creates an empty keyspace.
    pub fn create_keyspace(&mut self, name: &str) -> Result<Keyspace> {
        self.create(Kind::Keyspace, name).map(Keyspace)
    }

    /// Gives a keyspace another name, in constant time. The handle stays.
    pub fn rename_keyspace(&mut self, keyspace: Keyspace, name: &str) -> Result<()> {
        directory::rename(self.records()?, keyspace.0, name)
    }

    /// Removes a keyspace with its contents.
    pub fn drop_keyspace(&mut self, keyspace: Keyspace) -> Result<()> {
        directory::remove(self.records()?, keyspace.0)
    }

    /// Creates an empty table.
    pub fn create_table(&mut self, name: &str) -> Result<Table> {
        self.create(Kind::Table, name).map(Table)
    }

    /// Gives a table another name, in constant time. The handle stays.
    pub fn rename_table(&mut self, table: Table, name: &str) -> Result<()> {
        directory::rename(self.records()?, table.0, name)
    }

    /// Removes a table with its rows and indexes.
    pub fn drop_table(&mut self, table: Table) -> Result<()> {
        directory::remove(self.records()?, table.0)
    }

    /// Creates an empty collection, with the next [`CollectionId`].
    pub fn create_collection(&mut self, name: &str) -> Result<Collection> {
        self.create(Kind::Collection, name).map(Collection)
    }

    /// Finds a collection, or creates it if there is none.
    pub fn get_or_create_collection(&mut self, name: &str) -> Result<Collection> {
        directory::find(self.view(), Kind::Collection, name)?
            .map_or_else(|| self.create(Kind::Collection, name), Ok)
            .map(Collection)
    }

    /// Gives a collection another name, in constant time. The handle stays.
    pub fn rename_collection(&mut self, collection: Collection, name: &str) -> Result<()> {
        directory::rename(self.records()?, collection.0, name)
    }

    /// Removes a collection with its documents, indexes and segment.
    pub fn drop_collection(&mut self, collection: Collection) -> Result<()> {
        directory::remove(self.records()?, collection.0)
    }

    fn create(&mut self, kind: Kind, name: &str) -> Result<Handle> {
        let committed = Committed::under(self.view())?.begun.clone();
        directory::create(self.records()?, &committed.registry, kind, name)
    }
}

for_transactions_and_snapshots! {
    /// Finds a keyspace.
    pub fn keyspace(&self, name: &str) -> Result<Keyspace> {
        directory::get(self.view(), Kind::Keyspace, name).map(Keyspace)
    }

    /// The keyspaces' names, in order.
    pub fn keyspace_names(&self) -> Result<Vec<String>> {
        directory::names(self.view(), Kind::Keyspace)
    }

    /// Finds a table.
    pub fn table(&self, name: &str) -> Result<Table> {
        directory::get(self.view(), Kind::Table, name).map(Table)
    }

    /// The tables' names, in order.
    pub fn table_names(&self) -> Result<Vec<String>> {
        directory::names(self.view(), Kind::Table)
    }

    /// Finds a collection.
    pub fn collection(&self, name: &str) -> Result<Collection> {
        directory::get(self.view(), Kind::Collection, name).map(Collection)
    }

    /// Finds a collection by its ID.
    pub fn collection_by_id(&self, id: CollectionId) -> Result<Collection> {
        directory::collection(self.view(), id).map(Collection)
    }

    /// The collections' names, in order.
    pub fn collection_names(&self) -> Result<Vec<String>> {
        directory::names(self.view(), Kind::Collection)
    }
}
