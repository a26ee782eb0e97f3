//! The storage, with a spill after every row and every other write.

use gluesql_core::ast::{ColumnDef, IndexOperator, OrderByExpr};
use gluesql_core::data::{CustomFunction as Function, Key, Schema, Value};
use gluesql_core::plan::StatementPlan;
use gluesql_core::prelude::{Glue, Result};
use gluesql_core::store::*;
use gluesql_overspill_storage::OverspillStorage;

pub struct Spilling(pub OverspillStorage);

impl Spilling {
    fn then_spill(&mut self, write: impl FnOnce(&mut OverspillStorage) -> Result<()>) -> Result<()> {
        let result = write(&mut self.0);
        self.0.spill().unwrap();
        result
    }
}

macro_rules! reads {
    ($trait:ident: $($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        impl $trait for Spilling {$(
            fn $name(&self, $($argument: $type),*) -> Result<$result> {
                self.0.$name($($argument),*)
            }
        )*}
    };
}

macro_rules! writes {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        fn $name(&mut self, $($argument: $type),*) -> Result<()> {
            self.then_spill(|storage| storage.$name($($argument),*))
        }
    )*};
}

macro_rules! writes_by_row {
    ($($name:ident($row:ty);)*) => {$(
        fn $name(&mut self, table: &str, rows: Vec<$row>) -> Result<()> {
            rows.into_iter().try_for_each(|row| self.then_spill(|storage| storage.$name(table, vec![row])))
        }
    )*};
}

reads! { Store:
    fetch_schema(table: &str) -> Option<Schema>;
    fetch_all_schemas() -> Vec<Schema>;
    fetch_data(table: &str, key: &Key) -> Option<Vec<Value>>;
    scan_data(table: &str) -> RowIter<'_>;
}
reads! { Index:
    scan_indexed_data(table: &str, index: &str, asc: Option<bool>, by: Option<(&IndexOperator, Value)>) -> RowIter<'_>;
}
reads! { CustomFunction:
    fetch_function(name: &str) -> Option<&Function>;
    fetch_all_functions() -> Vec<&Function>;
}
reads! { Metadata: scan_table_meta() -> MetaIter; }
reads! { Planner: plan(statement: StatementPlan) -> StatementPlan; }

impl StoreMut for Spilling {
    writes! {
        insert_schema(schema: &Schema);
        delete_schema(table: &str);
    }
    writes_by_row! {
        append_data(Vec<Value>);
        insert_data((Key, Vec<Value>));
        delete_data(Key);
    }
}

impl AlterTable for Spilling {
    writes! {
        rename_schema(old: &str, new: &str);
        rename_column(table: &str, old: &str, new: &str);
        add_column(table: &str, column: &ColumnDef);
        drop_column(table: &str, column: &str, if_exists: bool);
    }
}

impl IndexMut for Spilling {
    writes! {
        create_index(table: &str, index: &str, column: &OrderByExpr);
        drop_index(table: &str, index: &str);
    }
}

impl CustomFunctionMut for Spilling {
    writes! {
        insert_function(function: Function);
        delete_function(name: &str);
    }
}

impl Transaction for Spilling {
    fn begin(&mut self, autocommit: bool) -> Result<bool> {
        self.0.begin(autocommit)
    }

    writes! {
        rollback();
        commit();
    }
}

#[test]
fn every_row_spills() {
    let dir = tempfile::tempdir().unwrap();
    let mut glue = Glue::new(Spilling(crate::open(&dir)));
    glue.execute("CREATE TABLE t (n INT)").unwrap();
    glue.execute("INSERT INTO t VALUES (1), (2), (3)").unwrap();
    assert_eq!(glue.storage.0.database().budget().usage().spills(), 4);
}
