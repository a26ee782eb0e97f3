//! The ON CONFLICT clause.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::{DFSchema, TableReference, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{self, ConflictTarget, DoUpdate, Expr, OnConflictAction, visit_expressions_mut};

use super::values::{assigned, has_subquery, qualified};
use crate::scan::IndexShape;
use crate::statement::context::Context;
use crate::table::StoredTable;
use crate::write::{OnConflict, Revision, RowMaker};

const EXCLUDED: &str = "excluded";

/// The table goes by `alias`.
pub(super) fn plan(
    context: &Context<'_>,
    table: &StoredTable,
    alias: &str,
    clause: ast::OnConflict,
) -> Result<OnConflict> {
    let mut indexes: Vec<IndexShape> = table.indexes.iter().filter(|index| index.is_unique).cloned().collect();
    match &clause.conflict_target {
        None => {}
        Some(ConflictTarget::Columns(names)) => {
            let columns = names.iter().map(|name| table.column(&context.host.name(name)));
            let columns = columns.collect::<Result<BTreeSet<_>>>()?;
            indexes.retain(|index| BTreeSet::from_iter(index.columns.iter().copied()) == columns);
        }
        Some(ConflictTarget::OnConstraint(name)) => {
            let name = context.object_name(name)?;
            indexes.retain(|index| index.name == name);
        }
    }
    if let Some(target) = clause.conflict_target.filter(|_| indexes.is_empty()) {
        return plan_err!("ON CONFLICT{target} names no primary key or unique index of {:?}", table.name);
    }
    let revision = match clause.action {
        OnConflictAction::DoNothing => None,
        OnConflictAction::DoUpdate(update) => Some(plan_revision(context, table, alias, update)?),
    };
    Ok(OnConflict { indexes, revision })
}

fn plan_revision(context: &Context<'_>, table: &StoredTable, alias: &str, update: DoUpdate) -> Result<Revision> {
    let row = Schema::new(table.fields.iter().map(|field| Field::clone(field)).collect::<Vec<_>>());
    let row_named = |name: &str| DFSchema::try_from_qualified_schema(TableReference::bare(name), &row);
    let schema = row_named(alias)?.join(&row_named(EXCLUDED)?)?;
    let compile = |mut expr: Expr| {
        if has_subquery(&expr) {
            return not_impl_err!("a subquery in DO UPDATE; put it in the INSERT's own query, or use MERGE");
        }
        // A bare name means the stored row.
        let _: ControlFlow<()> = visit_expressions_mut(&mut expr, |expr| {
            if let Expr::Identifier(ident) = expr
                && let Some((_, field)) = table.fields.find(&context.host.name(ident))
            {
                *expr = qualified(alias, field.name());
            }
            ControlFlow::Continue(())
        });
        context.compile(expr, &schema)
    };
    let values = assigned(context, table, alias, update.assignments)?;
    let mut unique_columns = table.indexes.iter().filter(|index| index.is_unique).flat_map(|index| &index.columns);
    let sets_unique_keys = unique_columns.any(|&column| values[column].is_some());
    let values = values.into_iter().zip(&table.fields);
    let values = values.map(|(value, field)| compile(value.unwrap_or_else(|| qualified(alias, field.name()))));
    Ok(Revision {
        maker: RowMaker(values.collect::<Result<_>>()?),
        condition: update.selection.map(compile).transpose()?,
        schema: schema.inner().clone(),
        sets_unique_keys,
    })
}
