//! What DataFusion does not check in CREATE EXTERNAL TABLE.

use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::parser::CreateExternalTable;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{ColumnDef, ColumnOption, ColumnOptionDef};

use super::context::Context;
use crate::error::refuse_clauses;
use crate::files::Kind;

pub(super) async fn check(context: &Context<'_>, create: &CreateExternalTable) -> Result<()> {
    let CreateExternalTable {
        name,
        columns,
        file_type,
        order_exprs,
        unbounded,
        constraints,
        temporary,
        // The table's factory obeys these.
        locations: _,
        table_partition_cols: _,
        options: _,
        // And DataFusion these.
        if_not_exists: _,
        or_replace: _,
    } = create;
    // A host's own factory may have a use for any clause.
    let is_of_files = Kind::of_word(file_type).is_some();
    let clauses = [
        // The optimizer would trust them, and give wrong answers for a file that breaks them.
        ("a constraint such as a key, which nothing would enforce", !constraints.is_empty()),
        ("an order, which nothing would enforce", is_of_files && !order_exprs.is_empty()),
        ("UNBOUNDED", is_of_files && *unbounded),
        ("TEMPORARY; it lasts as long as its connection anyway", *temporary),
    ];
    refuse_clauses("CREATE EXTERNAL TABLE", &clauses)?;
    for ColumnDef { name: _, data_type: _, options } in columns {
        for ColumnOptionDef { name: _, option } in options {
            match option {
                ColumnOption::Null | ColumnOption::NotNull => {}
                ColumnOption::Default(_) if !is_of_files => {}
                ColumnOption::PrimaryKey(_) | ColumnOption::Unique(_) => {
                    return not_impl_err!("CREATE EXTERNAL TABLE with a key, which nothing would enforce");
                }
                other => return not_impl_err!("CREATE EXTERNAL TABLE with {other}, which nothing would enforce"),
            }
        }
    }
    let name = object_name_to_table_reference(name.clone(), context.host.session.enable_ident_normalization())?;
    let check = context.read(move |tables| match tables.find(name.table())? {
        Some(_) => plan_err!("the database already has a table or a collection {:?}", name.table()),
        None => Ok(()),
    });
    check.await
}
