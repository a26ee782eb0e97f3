//! Custom functions, in a keyspace by name. They commit and roll back with everything else.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use gluesql_core::data::CustomFunction as Function;
use gluesql_core::error::Result as SqlResult;
use gluesql_core::store::{CustomFunction, CustomFunctionMut};
use overspill::{Scan, Transaction};

use crate::OverspillStorage;
use crate::error::{Result, optional};
use crate::format::codec;

const KEYSPACE: &str = "gluesql functions";

type Functions = BTreeMap<String, Function>;

/// GlueSQL borrows functions from the storage, so they are loaded when a transaction first asks for one.
pub(crate) type Cache = OnceCell<Functions>;

/// Names are not case-sensitive.
fn key(name: &str) -> String {
    name.to_uppercase()
}

fn load(transaction: &Transaction) -> Result<Functions> {
    let mut functions = Functions::new();
    let Some(keyspace) = optional(transaction.keyspace(KEYSPACE))? else { return Ok(functions) };
    for page in transaction.scan(keyspace, Scan::all()) {
        for stored in page?.iter().filter_map(|record| record.value()) {
            let function: Function = codec::decode(stored, "a function")?;
            functions.insert(key(&function.func_name), function);
        }
    }
    Ok(functions)
}

impl OverspillStorage {
    fn functions(&self) -> SqlResult<&Functions> {
        match self.functions.get() {
            Some(functions) => Ok(functions),
            None => self.read(load).map(|functions| self.functions.get_or_init(|| functions)),
        }
    }
}

impl CustomFunction for OverspillStorage {
    fn fetch_function(&self, name: &str) -> SqlResult<Option<&Function>> {
        Ok(self.functions()?.get(&key(name)))
    }

    fn fetch_all_functions(&self) -> SqlResult<Vec<&Function>> {
        Ok(self.functions()?.values().collect())
    }
}

impl CustomFunctionMut for OverspillStorage {
    fn insert_function(&mut self, function: Function) -> SqlResult<()> {
        self.redefine(|transaction| {
            let keyspace = optional(transaction.keyspace(KEYSPACE))?;
            let keyspace = keyspace.map_or_else(|| transaction.create_keyspace(KEYSPACE), Ok)?;
            Ok(transaction.put(keyspace, key(&function.func_name), codec::encode(&function)?)?)
        })
    }

    fn delete_function(&mut self, name: &str) -> SqlResult<()> {
        self.redefine(|transaction| {
            let keyspace = optional(transaction.keyspace(KEYSPACE))?;
            Ok(keyspace.map_or(Ok(()), |keyspace| transaction.delete(keyspace, key(name)))?)
        })
    }
}
