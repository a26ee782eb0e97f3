//! The ON CONFLICT clause.

use datafusion::common::{DFSchema, TableReference, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::sql::sqlparser::ast::{self, ConflictTarget, DoUpdate, Expr, OnConflictAction};

use super::values::{assigned, qualified, quoted};
use crate::dialect::has_subquery;
use crate::format::{IndexDefinition, KeyPart};
use crate::statement::context::Context;
use crate::statement::parse::Arbiter;
use crate::statement::stored_sql::{for_each_expr, parse_expr};
use crate::table::StoredTable;
use crate::write::{OnConflict, Revision, RowMaker};

const EXCLUDED: &str = "excluded";

/// The table goes by `alias`.
pub(super) fn plan(
    context: &Context<'_>,
    table: &StoredTable,
    alias: &str,
    ast::OnConflict { conflict_target, action }: ast::OnConflict,
    arbiter: Option<Arbiter>,
) -> Result<OnConflict> {
    let declared = &table.definition.indexes;
    let mut indexes =
        Vec::from_iter((0..declared.len()).filter(|&at| declared[at].is_unique() && declared[at].role.is_declared()));
    let (arbiter, mut target) = match conflict_target {
        None => (arbiter, None),
        Some(ConflictTarget::Columns(names)) => {
            (Some(Arbiter { parts: names.into_iter().map(Expr::Identifier).collect(), predicate: None }), None)
        }
        Some(ConflictTarget::OnConstraint(written)) => {
            let name = context.object_name(&written)?;
            indexes.retain(|&at| declared[at].name == name);
            (None, Some(format!(" ON CONSTRAINT {written}")))
        }
    };
    if let Some(arbiter) = arbiter {
        target = Some(format!("({})", Vec::from_iter(arbiter.parts.iter().map(ToString::to_string)).join(", ")));
        let matches =
            indexes.iter().map(|&at| Ok(is_named_by(context, table, alias, &declared[at], &arbiter)?.then_some(at)));
        indexes = matches.filter_map(Result::transpose).collect::<Result<_>>()?;
    }
    if let Some(target) = target.filter(|_| indexes.is_empty()) {
        return plan_err!("ON CONFLICT{target} names no primary key or unique index of {:?}", table.name);
    }
    let revision = match action {
        OnConflictAction::DoNothing => None,
        OnConflictAction::DoUpdate(update) => Some(plan_revision(context, table, alias, update)?),
    };
    Ok(OnConflict { indexes, revision })
}

/// The parts must be the same, in any order, and the arbiter must have each condition of a partial index.
fn is_named_by(
    context: &Context<'_>,
    table: &StoredTable,
    alias: &str,
    index: &IndexDefinition,
    arbiter: &Arbiter,
) -> Result<bool> {
    let schema = DFSchema::try_from_qualified_schema(TableReference::bare(alias), &table.unchecked_schema)?;
    let meaning = |expr: Expr| match expr {
        Expr::Identifier(name) => table.column(&context.host.name(&name)).map(|at| schema.qualified_field(at).into()),
        other => context.simplify(context.analyze(other, &schema)?, &schema),
    };
    let stored = index.parts.iter().map(|part| match part {
        KeyPart::Column(at) => meaning(Expr::Identifier(quoted(table.fields[*at].name()))),
        KeyPart::Expression { sql, data_type: _ } => meaning(parse_expr(sql)?),
    });
    let (stored, given) =
        (stored.collect::<Result<Vec<_>>>()?, arbiter.parts.iter().cloned().map(meaning).collect::<Result<Vec<_>>>()?);
    let conditions = |predicate: Option<Expr>| {
        Result::<_>::Ok(predicate.map(meaning).transpose()?.map_or(Vec::new(), split_conjunction_owned))
    };
    let (needed, stated) =
        (conditions(index.predicate.as_deref().map(parse_expr).transpose()?)?, conditions(arbiter.predicate.clone())?);
    let covers = |all: &[_], some: &[_]| some.iter().all(|one| all.contains(one));
    Ok(covers(&stored, &given) && covers(&given, &stored) && covers(&stated, &needed))
}

fn plan_revision(context: &Context<'_>, table: &StoredTable, alias: &str, update: DoUpdate) -> Result<Revision> {
    let DoUpdate { assignments, selection } = update;
    let row_named =
        |name: &str| DFSchema::try_from_qualified_schema(TableReference::bare(name), &table.unchecked_schema);
    let schema = row_named(alias)?.join(&row_named(EXCLUDED)?)?;
    let compile = |mut expr: Expr| {
        if has_subquery(&expr) {
            return not_impl_err!("a subquery in DO UPDATE; put it in the INSERT's own query, or use MERGE");
        }
        // A bare name means the stored row.
        for_each_expr(&mut expr, |expr| {
            if let Expr::Identifier(ident) = expr
                && let Some((_, field)) = table.fields.find(&context.host.name(ident))
            {
                *expr = qualified(alias, field.name());
            }
        });
        context.compile(expr, &schema)
    };
    let values = assigned(context, table, alias, assignments)?;
    // A derived cell or a generated column may follow from any other.
    let may_change = |cell: usize| {
        values.get(cell).is_none_or(Option::is_some) || table.definition.columns[cell].generated.is_some()
    };
    let unique_indexes = table.indexes.iter().filter(|index| index.shape.is_unique);
    let sets_unique_keys = unique_indexes
        .flat_map(|index| index.shape.columns.iter().chain(&index.predicate))
        .any(|&cell| may_change(cell));
    let values = values.into_iter().zip(&table.fields);
    let values = values.map(|(value, field)| compile(value.unwrap_or_else(|| qualified(alias, field.name()))));
    Ok(Revision {
        maker: RowMaker { values: values.collect::<Result<_>>()? },
        condition: selection.map(compile).transpose()?,
        schema: schema.inner().clone(),
        sets_unique_keys,
    })
}
