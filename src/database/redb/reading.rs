//! One commit of the file, as a read transaction holds it.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use redb::TableHandle;

use super::failure::{Fallible, call, catch, refused};
use super::format::{TableId, VERSION, VERSION_KEY};
use super::table::{Bytes, ReadTable, Table, Tables, table_named};
use crate::error::{Error, ErrorKind};

const MOST_OPEN_TABLES: usize = 256;

pub(crate) struct Reading {
    open: RwLock<HashMap<TableId, Arc<ReadTable>>>,
    transaction: redb::ReadTransaction,
}

impl Reading {
    pub(super) fn new(transaction: redb::ReadTransaction) -> Self {
        Self { open: RwLock::default(), transaction }
    }

    /// Every table of ours that the file has.
    pub(crate) fn table_ids(&self) -> Fallible<Vec<TableId>> {
        let tables = call(|| self.transaction.list_tables())?;
        Ok(tables.filter_map(|table| TableId::parse(table.name())).collect())
    }

    /// A file with no tables is an empty database: the version is written by the first commit.
    pub(crate) fn check_version(&self, path: &Path) -> Fallible<()> {
        let version = match catch(|| self.transaction.open_table(table_named(&TableId::Version.name())))? {
            Ok(tree) => Table::new(TableId::Version, Some(tree))
                .get(VERSION_KEY, |version| Ok(version.try_into().ok().map(u32::from_be_bytes)))?
                .flatten(),
            Err(redb::TableError::Storage(error)) => return Err(refused(error)),
            Err(_) if self.has_no_tables()? => return Ok(()),
            Err(_) => None,
        };
        let why = match version {
            Some(VERSION) => return Ok(()),
            Some(other) => format!("has format version {other}, and this release reads only version {VERSION}"),
            None => "is a redb file, but not an Overspill database".into(),
        };
        Err(Error::new(ErrorKind::UnsupportedFormat, format!("{} {why}", path.display())).into())
    }

    fn has_no_tables(&self) -> Fallible<bool> {
        Ok(call(|| self.transaction.list_tables())?.next().is_none()
            && call(|| self.transaction.list_multimap_tables())?.next().is_none())
    }
}

impl Tables for Reading {
    type Tree<'a> = redb::ReadOnlyTable<Bytes, Bytes>;

    #[inline]
    fn table(&self, id: TableId) -> Fallible<Arc<ReadTable>> {
        if let Some(table) = self.open.read().get(&id) {
            return Ok(table.clone());
        }
        let name = id.name();
        let tree = match catch(|| self.transaction.open_table(table_named(&name)))? {
            Err(redb::TableError::TableDoesNotExist(_)) => None,
            tree => Some(tree.map_err(refused)?),
        };
        let (table, mut open) = (Arc::new(Table::new(id, tree)), self.open.write());
        if open.len() >= MOST_OPEN_TABLES {
            open.clear();
        }
        open.insert(id, table.clone());
        Ok(table)
    }
}
