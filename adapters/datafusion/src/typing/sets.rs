//! Rows from several places in one column each: VALUES, set operations and recursive queries.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema, JoinType, NullEquality, exec_datafusion_err, plan_err};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Distinct, Expr, ExprFunctionExt, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder, Projection, RecursiveQuery,
    TableScan, Union, Values, col, lit,
};

use super::operators::Convert;
use super::typed::Typed;
use super::{Marker, Origin, Typer};
use crate::values::{Class, Conversion, NUMERIC, SqlType, TEXT, common_type};

const PLACE: &str = "overspill_place";
const OCCURRENCES: [&str; 2] = ["overspill_occurrence", "overspill_other_occurrence"];

/// DataFusion plans EXCEPT and INTERSECT as such a join, and nothing else.
pub(super) fn is_set_operation(join: &Join) -> bool {
    let is_counted = join.on.last().and_then(|(key, _)| key.try_as_col()).is_some_and(|key| key.name == OCCURRENCES[0]);
    matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNull
        && join.on.len() == join.left.schema().fields().len()
        && join.on.len() == join.right.schema().fields().len()
        && (join.filter.is_none() && !is_counted)
}

impl Typer<'_> {
    /// SQL's own casts are calls by now, so this one is the planner's guess at a common type.
    fn without_guess(&self, expr: Expr) -> Expr {
        match (self.origin, expr) {
            (Origin::Sql(_), Expr::Cast(cast)) if Class::of(cast.field.data_type()) != Class::Other => *cast.expr,
            (Origin::Sql(_), Expr::Alias(mut alias)) => {
                *alias.expr = self.without_guess(*alias.expr);
                Expr::Alias(alias)
            }
            (_, other) => other,
        }
    }

    pub(super) fn values(&mut self, Values { schema, values }: Values) -> Result<LogicalPlan> {
        if matches!(self.origin, Origin::Built) {
            return Ok(LogicalPlan::Values(Values { schema, values }));
        }
        let (no_row, mut rows) = (Arc::new(DFSchema::empty()), vec![Vec::new(); values.len()]);
        let mut given = Vec::from_iter(values.into_iter().map(Vec::into_iter));
        let mut fields = Vec::new();
        for (position, field) in schema.fields().iter().enumerate() {
            let cells = given.iter_mut().filter_map(Iterator::next).map(|cell| match self.without_guess(cell) {
                // The planner has given a bare NULL its guess too.
                Expr::Literal(null, _) if null.is_null() && Class::of(field.data_type()) != Class::Other => {
                    Typed::new(Expr::default(), &no_row)
                }
                Expr::ScalarFunction(mut call) if call.func.inner().downcast_ref() == Some(&Marker::Inserted) => {
                    let value = Typed::new(self.expression(call.args.swap_remove(0), &no_row)?, &no_row)?;
                    self.inserted(value, position, field)
                }
                cell => Typed::new(self.expression(cell, &no_row)?, &no_row),
            });
            let cells = cells.collect::<Result<Vec<_>>>()?;
            let cells = self.unify(cells, common_type)?;
            let known = cells.iter().map(|cell| &cell.data_type).find(|data_type| !data_type.is_null());
            let data_type = known.unwrap_or(field.data_type()).clone();
            let mut is_nullable = false;
            for (row, cell) in rows.iter_mut().zip(cells) {
                is_nullable |= cell.expr.nullable(&no_row)?;
                row.push(self.cast(cell, &data_type)?.expr);
            }
            fields.push(Field::new(field.name(), data_type, is_nullable));
        }
        let needs_operator = |cell: &Expr| {
            cell.exists(|expr| {
                use Expr::*;
                Ok(matches!(
                    expr,
                    ScalarSubquery(_) | Exists(_) | InSubquery(_) | SetComparison(_) | OuterReferenceColumn(..)
                ))
            })
        };
        if rows.iter().flatten().any(|cell| needs_operator(cell).unwrap_or(true)) {
            let selects = rows.into_iter().zip(0_i32..).map(|(row, place)| {
                let named = row.into_iter().zip(&fields).map(|(cell, field)| cell.alias(field.name()));
                LogicalPlanBuilder::empty(true).project(named.chain([lit(place).alias(PLACE)]))?.build().map(Arc::new)
            });
            let all = match &selects.collect::<Result<Vec<_>>>()?[..] {
                [one] => LogicalPlan::clone(one),
                several => LogicalPlan::Union(Union::try_new_with_loose_types(several.to_vec())?),
            };
            let columns = fields.iter().map(|field| Expr::Column(Column::new_unqualified(field.name())));
            return LogicalPlanBuilder::from(all).sort([col(PLACE).sort(true, false)])?.project(columns)?.build();
        }
        Ok(LogicalPlan::Values(Values { schema: Arc::new(Schema::new(fields).try_into()?), values: rows }))
    }

    fn inserted(&self, value: Typed, position: usize, field: &Field) -> Result<Typed> {
        let to = SqlType::of(field);
        let assigned = match value.as_constant() {
            Some(constant) => Conversion::Assignment.of_scalar(&constant, &to, &self.zone).map(Typed::constant),
            None => self.convert(value, Convert::new(Conversion::Assignment, to, self.zone)),
        };
        let column = self.inserted.get(position).map_or(field.name(), |column| column.name());
        assigned
            .map_err(|error| exec_datafusion_err!("a value does not fit the column {column:?}: {}", error.message()))
    }

    /// Gives the inputs' columns their common types.
    fn aligned(&self, inputs: Vec<Arc<LogicalPlan>>) -> Result<Vec<Arc<LogicalPlan>>> {
        let mut lists = vec![Vec::new(); inputs.len()];
        for position in 0..inputs[0].schema().fields().len() {
            let cells = inputs.iter().map(|input| {
                let constant = match &**input {
                    LogicalPlan::Projection(list) => {
                        Some(Typed::new(list.expr[position].clone().unalias(), list.input.schema())?)
                    }
                    _ => None,
                };
                let column =
                    || Typed::new(Expr::Column(input.schema().qualified_field(position).into()), input.schema());
                constant
                    .filter(|cell| (cell.is_open() || cell.is_far()) && cell.as_constant().is_some())
                    .map_or_else(column, Ok)
            });
            let mut cells = self.unify(cells.collect::<Result<_>>()?, common_type)?;
            // Below a text, a CHAR(n) is text too, and its trailing spaces count.
            let is_plain = |input: &Arc<LogicalPlan>| SqlType::of(input.schema().field(position)).modifier.is_none();
            for (cell, _) in cells.iter_mut().zip(&inputs).filter(|(_, input)| is_plain(&inputs[0]) && !is_plain(input))
            {
                *cell = self
                    .convert(cell.clone(), Convert::new(Conversion::Cast, cell.data_type.clone().into(), self.zone))?;
            }
            let known = cells.iter().map(|cell| cell.data_type.clone()).find(|data_type| !data_type.is_null());
            for (list, cell) in lists.iter_mut().zip(cells) {
                list.push(if cell.data_type.is_null() {
                    self.cast(cell, known.as_ref().unwrap_or(&DataType::Null))?
                } else {
                    cell
                });
            }
        }
        inputs.into_iter().zip(lists).map(|(input, list)| projected(input, list)).collect()
    }

    pub(super) fn union(&self, union: Union) -> Result<LogicalPlan> {
        Union::try_new_with_loose_types(self.aligned(union.inputs)?).map(LogicalPlan::Union)
    }

    /// With ALL, the second copy of a row matches only the other side's second copy.
    pub(super) fn set_operation(&self, join: Join) -> Result<LogicalPlan> {
        let is_distinct = matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_)));
        let old_types = Vec::from_iter(join.left.schema().fields().iter().map(|field| field.data_type().clone()));
        let mut sides = self.aligned(vec![join.left, join.right])?;
        let columns = sides[0].schema().columns();
        if !is_distinct {
            for (side, name) in sides.iter_mut().zip(OCCURRENCES) {
                let keys = Typed::all(side.schema().columns().into_iter().map(Expr::Column), side.schema())?;
                let occurrence = row_number().partition_by(keys.into_iter().map(|key| self.sort_key(key)).collect());
                *side = Arc::new(
                    LogicalPlanBuilder::from(side.clone()).window([occurrence.build()?.alias(name)])?.build()?,
                );
            }
        } else if !sides[0].schema().fields().iter().map(|field| field.data_type()).eq(&old_types) {
            // Two integers may have become one float.
            sides[0] = Arc::new(LogicalPlan::Distinct(Distinct::All(sides[0].clone())));
        }
        let keys = |side: &LogicalPlan| {
            let columns = Typed::all(side.schema().columns().into_iter().map(Expr::Column), side.schema())?;
            let key = |key: Typed| if key.class() == Class::Interval { self.sort_key(key) } else { key.expr };
            Ok::<_, datafusion::error::DataFusionError>(columns.into_iter().map(key))
        };
        let on = keys(&sides[0])?.zip(keys(&sides[1])?).collect();
        let join = LogicalPlan::Join(Join { left: sides[0].clone(), right: sides[1].clone(), on, ..join })
            .recompute_schema()?;
        if is_distinct {
            Ok(join)
        } else {
            LogicalPlanBuilder::from(join).project(columns.into_iter().map(Expr::Column))?.build()
        }
    }

    /// The types start as the first term's, and widen until they hold what the second term makes of them.
    pub(super) fn recursive(&mut self, query: RecursiveQuery) -> Result<LogicalPlan> {
        const MOST_ROUNDS: usize = 8;
        let RecursiveQuery { name, static_term, recursive_term, is_distinct, schema: _ } = query;
        let mut recursive_term = Arc::unwrap_or_clone(recursive_term);
        if let LogicalPlan::Projection(list) = &mut recursive_term {
            list.expr = std::mem::take(&mut list.expr).into_iter().map(|item| self.without_guess(item)).collect();
        }
        let types = |plan: &LogicalPlan| Vec::from_iter(plan.schema().fields().iter().map(|f| f.data_type().clone()));
        let mut first = self.shared(static_term)?;
        for _ in 0..MOST_ROUNDS {
            let fields = first.schema().fields().iter().map(|field| Field::clone(field).with_nullable(true));
            self.work_tables.push((name.clone(), Arc::new(Schema::new(Vec::from_iter(fields)))));
            let next = self.plan(recursive_term.clone());
            self.work_tables.pop();
            let terms = self.aligned(vec![first.clone(), Arc::new(next?)])?;
            if types(&terms[0]) == types(&first) {
                let names = first.schema().fields().iter().map(|field| field.name());
                let list =
                    terms[1].schema().columns().into_iter().zip(names).map(|(c, name)| Expr::Column(c).alias(name));
                let next = Arc::new(LogicalPlan::Projection(Projection::try_new(list.collect(), terms[1].clone())?));
                return RecursiveQuery::try_new(name, first, next, is_distinct).map(LogicalPlan::RecursiveQuery);
            }
            // A decimal's digits would grow in every round.
            let columns = Typed::all(first.schema().columns().into_iter().map(Expr::Column), first.schema())?;
            let widened = columns.into_iter().zip(types(&terms[0])).map(|(column, wider)| match Class::of(&wider) {
                Class::Decimal if wider != column.data_type => self.cast(column, &NUMERIC),
                Class::Text => self.cast(column, &TEXT),
                _ => self.cast(column, &wider),
            });
            first = projected(first.clone(), widened.collect::<Result<_>>()?)?;
        }
        plan_err!("the types of the recursive query {name:?} do not settle; cast the columns of its first term")
    }

    pub(super) fn scan(&self, scan: TableScan) -> Result<LogicalPlan> {
        let is_scanned =
            |(name, _): &&(String, _)| scan.table_name.schema().is_none() && scan.table_name.table() == name;
        let Some((name, schema)) =
            self.work_tables.iter().rfind(is_scanned).filter(|(_, typed)| *typed != scan.source.schema())
        else {
            return Ok(LogicalPlan::TableScan(scan));
        };
        let source = provider_as_source(Arc::new(CteWorkTable::new(name, schema.clone())));
        LogicalPlanBuilder::scan(scan.table_name, source, None)?.build()
    }
}

/// `list` has a value for each column of `input`, under whose name it goes.
fn projected(input: Arc<LogicalPlan>, list: Vec<Typed>) -> Result<Arc<LogicalPlan>> {
    if list.iter().zip(input.schema().fields()).all(|(cell, field)| {
        cell.data_type == *field.data_type() && (field.metadata().is_empty() || cell.expr.try_as_col().is_some())
    }) {
        return Ok(input);
    }
    let named =
        list.into_iter().zip(input.schema().columns()).map(|(cell, Column { relation, name, .. })| match cell.expr {
            same @ Expr::Column(_) => same,
            other => other.alias_qualified(relation, name),
        });
    Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(named.collect(), input)?)))
}
