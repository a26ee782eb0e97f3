//! Planning a small statement.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, TableReference};
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::expressions::Column;
use datafusion::scalar::ScalarValue;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, FromTable, LimitClause, Query, SelectItem, SetExpr, ValueWithSpan, VisitMut,
    VisitorMut, visit_expressions,
};

use super::bindings::{Bindings, parameter_in, parameter_of};
use crate::dialect::has_subquery;
use crate::session::Stored;
use crate::statement::change::{Insertion, ReturningList, Revising, SingleTable, one_row, plain_table};
use crate::statement::context::Context;
use crate::statement::parse::{Parsed, Syntax};
use crate::statement::stored_sql::{for_each_expr, parse_expr};
use crate::table::{KeyLookup, StoredTable};
use crate::values::Zone;
use crate::write::{Returning, SinkKind, SinkPlan};

#[derive(Debug)]
pub(super) enum Plan {
    Insert {
        /// Each has a value for every column of the table.
        rows: Vec<Vec<Operand>>,
        sink: SinkPlan,
    },
    /// The items are what the sink takes for each row that is found.
    Change {
        search: Search,
        items: Vec<Operand>,
        sink: SinkPlan,
    },
    Select {
        search: Search,
        list: Arc<Returning>,
        limit: Option<Operand>,
    },
}

#[derive(Clone, Debug)]
pub(super) enum Operand {
    /// Of any type.
    Parameter(usize),
    Computed(Arc<dyn PhysicalExpr>),
}

#[derive(Debug)]
pub(super) struct Search {
    /// Takes the values of the first equalities.
    pub lookup: KeyLookup,
    pub equalities: Vec<(usize, Operand)>,
    pub other_conditions: Vec<Arc<dyn PhysicalExpr>>,
    pub zone: Zone,
}

/// What a plan assumes of a parameter.
#[derive(Debug)]
pub(super) enum Assumption {
    Type(DataType),
    Value(ScalarValue),
}

/// Whether the statement has a shape that is worth a try.
pub(crate) fn is_small(parsed: &Parsed) -> bool {
    let Syntax::DataFusion(Statement::Statement(statement)) = &parsed.syntax else { return false };
    let has_shape = match &**statement {
        ast::Statement::Insert(insert) => {
            insert.source.as_ref().is_none_or(|source| matches!(body_alone(source), Some(SetExpr::Values(_))))
        }
        ast::Statement::Update(update) => update.from.is_none() && update.selection.is_some(),
        ast::Statement::Delete(delete) => {
            delete.using.is_none() && delete.selection.is_some() && matches!(delete.from, FromTable::WithFromKeyword(_))
        }
        ast::Statement::Query(query) => plain_select(query).is_some(),
        _ => false,
    };
    let is_nested = |expr: &Expr| if has_subquery(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    has_shape && visit_expressions(&**statement, is_nested).is_continue()
}

fn body_alone(query: &Query) -> Option<&SetExpr> {
    (Query { body: query.body.clone(), ..*one_row().ok()? } == *query).then_some(&query.body)
}

/// A SELECT of one table with a WHERE, and no other clause but a LIMIT, which it gives too.
fn plain_select(query: &Query) -> Option<(ast::Select, Option<Expr>)> {
    let limit = match &query.limit_clause {
        None => None,
        Some(LimitClause::LimitOffset { limit, offset: None, limit_by }) if limit_by.is_empty() => limit.clone(),
        Some(_) => return None,
    };
    let query = Query { limit_clause: None, ..query.clone() };
    let (select, frame) = (body_alone(&query)?.as_select()?, one_row().ok()?);
    let (projection, from, selection) = (select.projection.clone(), select.from.clone(), select.selection.clone());
    let is_named = |item: &SelectItem| !matches!(item, SelectItem::UnnamedExpr(expr) if !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)));
    let has_shape = matches!(&from[..], [only] if only.joins.is_empty())
        && selection.is_some()
        && !projection.is_empty()
        && projection.iter().all(is_named);
    (has_shape && ast::Select { projection, from, selection, ..frame.body.as_select()?.clone() } == *select)
        .then(|| (select.clone(), limit))
}

fn conjuncts(expr: Expr, all: &mut Vec<Expr>) {
    match expr {
        Expr::Nested(inner) => conjuncts(*inner, all),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            [left, right].into_iter().for_each(|side| conjuncts(*side, all))
        }
        other => all.push(other),
    }
}

pub(super) struct Planner<'c, 'h> {
    pub context: &'c mut Context<'h>,
    pub bindings: Arc<Bindings>,
    pub values: &'c [ScalarValue],
    pub assumptions: Vec<(usize, Assumption)>,
}

impl VisitorMut for Planner<'_, '_> {
    type Break = ();

    /// A parameter that is left in an expression is compiled as its value.
    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<()> {
        if let Some(position) = parameter_in(&value.value) {
            let Some(value) = self.values.get(position) else { return ControlFlow::Break(()) };
            self.assumptions.push((position, Assumption::Value(value.clone())));
        }
        ControlFlow::Continue(())
    }
}

impl Planner<'_, '_> {
    /// A number beside an operator, or anything under a cast, means the same whatever its value. So it can be read late.
    fn bind_late(&mut self, tree: &mut impl VisitMut) -> Result<()> {
        use BinaryOperator::{Divide, Gt, GtEq, Lt, LtEq, Minus, Modulo, Multiply, Plus};
        let mut late = Vec::new();
        for_each_expr(tree, |expr| {
            let (operands, takes_any) = match expr {
                Expr::BinaryOp {
                    left,
                    op: Plus | Minus | Multiply | Divide | Modulo | Lt | LtEq | Gt | GtEq,
                    right,
                } => (vec![left, right], false),
                Expr::Cast { expr, .. } => (vec![expr], true),
                _ => return,
            };
            for operand in operands {
                if let Some(position) = parameter_of(operand)
                    && let Some(data_type) = self.values.get(position).map(ScalarValue::data_type)
                    && (data_type.is_numeric() || (takes_any && data_type.is_string()))
                    && let function = self.bindings.parameter(position, data_type.clone())
                    && let Ok(call) = parse_expr(&format!("{}()", function.name()))
                {
                    **operand = call;
                    self.assumptions.push((position, Assumption::Type(data_type)));
                    late.push(function);
                }
            }
        });
        late.into_iter().try_for_each(|function| self.context.state.register_udf(Arc::new(function)).map(drop))
    }

    /// For a part of the statement that is compiled elsewhere.
    fn bind(&mut self, tree: &mut impl VisitMut) -> Result<()> {
        self.bind_late(tree)?;
        // A parameter with no value fails when it is compiled.
        let _ = tree.visit(self);
        Ok(())
    }

    fn compile(&mut self, mut expr: Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
        self.bind(&mut expr).and_then(|()| self.context.compile(expr, schema))
    }

    fn operand(&mut self, expr: Expr, schema: &DFSchema) -> Result<Operand> {
        parameter_of(&expr).map_or_else(
            || self.compile(expr, schema).map(Operand::Computed),
            |position| Ok(Operand::Parameter(position)),
        )
    }

    pub async fn plan(&mut self, parsed: Parsed) -> Result<Option<Plan>> {
        let Parsed { syntax: Syntax::DataFusion(Statement::Statement(statement)), extras } = parsed else {
            return Ok(None);
        };
        match *statement {
            ast::Statement::Insert(mut insert) => {
                self.bind(&mut insert.on)?;
                self.bind(&mut insert.returning)?;
                if let Some(arbiter) = &extras.arbiter {
                    let _ = (arbiter.parts.clone().visit(self), arbiter.predicate.clone().visit(self));
                }
                let mut insertion = Insertion::new(self.context, insert, extras).await?;
                let rows = match insertion.source.take().map(|source| *source.body) {
                    Some(SetExpr::Values(values)) => values.rows.into_iter().map(|row| row.content).collect(),
                    _ => vec![Vec::new()],
                };
                let rows = rows
                    .into_iter()
                    .map(|row| row.into_iter().map(|cell| self.operand(cell, &DFSchema::empty())).collect());
                let rows: Vec<Vec<_>> = rows.collect::<Result<_>>()?;
                let (sink, _) = insertion.into_sink(self.context).await?;
                let SinkKind::Inserts(rules) = &sink.kind else { return Ok(None) };
                // The sink takes each column from the statement's row, or else computes its default.
                let operand = |given: &[Operand], value: &Arc<dyn PhysicalExpr>| match value.downcast_ref::<Column>() {
                    Some(listed) => given[listed.index()].clone(),
                    None => Operand::Computed(value.clone()),
                };
                let rows =
                    rows.iter().map(|given| rules.maker.values.iter().map(|value| operand(given, value)).collect());
                Ok(Some(Plan::Insert { rows: rows.collect(), sink }))
            }
            ast::Statement::Query(query) => self.plan_select(&query).await,
            mut change => {
                if let ast::Statement::Update(ast::Update { returning, .. })
                | ast::Statement::Delete(ast::Delete { returning, .. }) = &mut change
                {
                    self.bind(returning)?;
                }
                let single = Revising::new(self.context, None, change).await?.into_single_table().await?;
                let Some(SingleTable { table, alias, filter: Some(filter), items, sink }) = single else {
                    return Ok(None);
                };
                let schema = DFSchema::try_from_qualified_schema(TableReference::bare(alias), &table.change_schema)?;
                let Some(search) = self.search(&table, &schema, filter)? else { return Ok(None) };
                let items = items.into_iter().map(|item| self.operand(item, &schema)).collect::<Result<_>>()?;
                Ok(Some(Plan::Change { search, items, sink }))
            }
        }
    }

    async fn plan_select(&mut self, query: &Query) -> Result<Option<Plan>> {
        let Some((ast::Select { mut projection, mut from, selection: Some(filter), .. }, limit)) = plain_select(query)
        else {
            return Ok(None);
        };
        let Some((name, alias)) = plain_table(&mut from[0].relation) else { return Ok(None) };
        let Some(Stored::Table(table)) = self.context.find(&self.context.object_name(name)?).await? else {
            return Ok(None);
        };
        let alias = alias.as_ref().map_or_else(|| table.name.clone(), |alias| self.context.host.name(&alias.name));
        let schema = DFSchema::try_from_qualified_schema(TableReference::bare(&*alias), &table.unchecked_schema)?;
        let Some(search) = self.search(&table, &schema, filter)? else { return Ok(None) };
        self.bind(&mut projection)?;
        let (list, _) =
            ReturningList::new(self.context, &table, &alias, &DFSchema::empty(), projection)?.plan(self.context, 0)?;
        // The planner renames a column that comes twice.
        let names = BTreeSet::from_iter(list.output.fields().iter().map(|field| field.name()));
        let is_volatile = list.values.iter().any(datafusion::physical_expr_common::physical_expr::is_volatile);
        let limit = limit.map(|limit| self.operand(limit, &DFSchema::empty())).transpose()?;
        Ok((names.len() == list.values.len() && !is_volatile).then(|| Plan::Select {
            search,
            list: list.clone(),
            limit,
        }))
    }

    fn search(&mut self, table: &Arc<StoredTable>, schema: &DFSchema, filter: Expr) -> Result<Option<Search>> {
        let (mut conditions, mut equalities, mut others) = (Vec::new(), Vec::new(), Vec::new());
        conjuncts(filter, &mut conditions);
        for condition in conditions {
            match self.equality(table, schema, &condition) {
                Some(equality) => equalities.push(equality),
                None => others.push(condition),
            }
        }
        let covered = |columns: &[usize]| {
            columns.iter().take_while(|column| equalities.iter().any(|(equal, _)| equal == *column)).count()
        };
        let best = table.plain_indexes.iter().max_by_key(|index| {
            (index.is_unique && covered(&index.columns) == index.columns.len(), covered(&index.columns))
        });
        let Some((index, len)) = best.map(|index| (index, covered(&index.columns))).filter(|(_, len)| *len > 0) else {
            return Ok(None);
        };
        for (position, column) in index.columns[..len].iter().enumerate() {
            let found = equalities.iter().position(|(equal, _)| equal == column);
            equalities.swap(position, found.unwrap_or(position));
        }
        let Some(lookup) = KeyLookup::new(table, index, index.columns[..len].to_vec()) else { return Ok(None) };
        let equalities =
            equalities.into_iter().map(|(column, value)| Ok((column, self.operand(value, &DFSchema::empty())?)));
        let equalities = equalities.collect::<Result<_>>()?;
        let other_conditions =
            others.into_iter().map(|condition| self.compile(condition, schema)).collect::<Result<Vec<_>>>()?;
        let are_conditions = other_conditions
            .iter()
            .all(|condition| matches!(condition.data_type(schema.as_arrow()), Ok(DataType::Boolean)));
        let zone = Zone::of(self.context.state.config_options())?;
        Ok(are_conditions.then_some(Search { lookup, equalities, other_conditions, zone }))
    }

    /// The column and the constant in `column = constant`.
    fn equality(&self, table: &StoredTable, schema: &DFSchema, condition: &Expr) -> Option<(usize, Expr)> {
        let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = condition else { return None };
        let ((constant @ Expr::Value(_), name) | (name, constant @ Expr::Value(_))) = (&**left, &**right) else {
            return None;
        };
        if !matches!(name, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) {
            return None;
        }
        let column = table.definition.position(&self.context.analyze(name.clone(), schema).ok()?.try_as_col()?.name)?;
        Some((column, constant.clone()))
    }
}
