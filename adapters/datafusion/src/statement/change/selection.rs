//! Building the query of an UPDATE, a DELETE or a MERGE, together with its sink.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{self, LogicalPlan, LogicalPlanBuilder, Projection, lit, when};
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::expressions::Column;
use datafusion::sql::sqlparser::ast::{
    Assignment, Expr, ObjectName, SelectItem, Statement, TableAlias, TableFactor, TableWithJoins, With,
};

use super::planned::Change;
use super::returning::{Afterwards, ReturningList};
use super::values::{
    assigned, fit_columns, item_name, listed_columns, number, qualified, quoted, refuse_generated, select, value_for,
};
use crate::session::TARGET;
use crate::statement::context::Context;
use crate::statement::rules::{Reach, rules};
use crate::table::{ROW_ID_COLUMN, StoredTable, View};
use crate::write::{ACTION_POSITION, Action, ChangeRules, Repeats, RowMaker, SinkKind, SinkPlan};

const ACTION_COLUMN: &str = "overspill_action";

pub(super) struct Selection<'c> {
    context: &'c Context<'c>,
    pub table: Arc<StoredTable>,
    pub alias: String,
    /// The select list. An item with an action's number is computed only for the rows that take that action.
    items: Vec<(Expr, Option<usize>)>,
    actions: Vec<Action>,
    returning: Option<ReturningList>,
}

pub(super) struct Clauses {
    pub with: Option<With>,
    pub from: Vec<TableWithJoins>,
    pub filter: Option<Expr>,
    /// Gives the number of the action to take, or NULL for none. Without it, every row takes the first.
    pub chooser: Option<Expr>,
    pub repeats: Repeats,
}

pub(super) fn alias(name: &str) -> TableAlias {
    TableAlias { explicit: true, name: quoted(name), columns: Vec::new(), at: None }
}

/// The name and the alias of a table that has no other clause.
pub(crate) fn plain_table(factor: &mut TableFactor) -> Option<(&mut ObjectName, &mut Option<TableAlias>)> {
    let TableFactor::Table {
        name,
        alias,
        args: None,
        with_hints,
        version: None,
        with_ordinality: false,
        partitions,
        json_path: None,
        sample: None,
        index_hints,
    } = factor
    else {
        return None;
    };
    let is_bare = |TableAlias { explicit: _, name: _, columns, at }: &TableAlias| columns.is_empty() && at.is_none();
    let is_plain = with_hints.is_empty() && partitions.is_empty() && index_hints.is_empty();
    (is_plain && alias.as_ref().is_none_or(is_bare)).then_some((name, alias))
}

impl<'c> Selection<'c> {
    /// Turns `target` into a scan that has the rows' IDs.
    pub async fn new(context: &'c Context<'c>, target: &mut TableFactor) -> Result<Self> {
        let Some((name, given_alias)) = plain_table(target) else {
            return not_impl_err!("changing {target}, which is not a plain table");
        };
        let table = context.target(name).await?;
        let known_as = given_alias.as_ref().map_or_else(|| table.name.clone(), |alias| context.host.name(&alias.name));
        (*name, *given_alias) = (ObjectName::from(vec![quoted(TARGET)]), Some(alias(&known_as)));
        let items = vec![(qualified(&known_as, ROW_ID_COLUMN), None), (number(0), None)];
        Ok(Self { context, table, alias: known_as, items, actions: Vec::new(), returning: None })
    }

    /// `others` are the tables that are joined to this one.
    pub async fn set_returning(
        &mut self,
        list: Option<Vec<SelectItem>>,
        with: &Option<With>,
        others: &[TableWithJoins],
    ) -> Result<()> {
        let Some(list) = list else { return Ok(()) };
        let mut columns = Arc::new(DFSchema::empty());
        if !others.is_empty() {
            let mut query = select(Vec::new(), |select| {
                (select.projection, select.from) = (vec![SelectItem::Wildcard(Default::default())], others.to_vec());
            })?;
            query.with = with.clone();
            columns = self.context.plan_sql(Statement::Query(query)).await?.schema().clone();
        }
        self.returning = Some(ReturningList::new(self.context, &self.table, &self.alias, &columns, list)?);
        Ok(())
    }

    /// NULL where an outer join found no row of the table.
    pub fn row_id(&self) -> Expr {
        qualified(&self.alias, ROW_ID_COLUMN)
    }

    pub fn push(&mut self, action: Action) {
        self.actions.push(action);
    }

    pub fn push_update(&mut self, assignments: Vec<Assignment>) -> Result<()> {
        let (table, action) = (self.table.clone(), self.actions.len());
        let values = assigned(self.context, &table, &self.alias, assignments)?.into_iter().zip(&table.fields);
        let values = values.map(|(value, field)| match value {
            Some(value) => self.select(value, Some(action)),
            None => self.select(qualified(&self.alias, field.name()), None),
        });
        let maker = RowMaker { values: values.collect() };
        self.push(Action::Update(maker));
        Ok(())
    }

    pub fn push_insert(&mut self, names: &[ObjectName], values: Vec<Expr>) -> Result<()> {
        let (table, action) = (self.table.clone(), self.actions.len());
        let mut columns = listed_columns(self.context, &table, names)?;
        fit_columns(&table, &mut columns, !names.is_empty(), values.len())?;
        let mut given = vec![None; table.fields.len()];
        for (column, value) in columns.into_iter().zip(values) {
            refuse_generated(&table.definition.columns[column], Some(&value), None)?;
            given[column] = Some(value);
        }
        let values = table.definition.columns.iter().zip(given);
        let values = values.map(|(column, value)| Ok(self.select(value_for(column, value)?, Some(action))));
        let maker = RowMaker { values: values.collect::<Result<_>>()? };
        self.push(Action::Insert(maker));
        Ok(())
    }

    fn select(&mut self, value: Expr, action: Option<usize>) -> Arc<dyn PhysicalExpr> {
        let item = (value, action);
        let shared = self.items.iter().position(|known| action.is_none() && *known == item);
        let position = shared.unwrap_or_else(|| {
            self.items.push(item);
            self.items.len() - 1
        });
        Arc::new(Column::new(&item_name(position), position))
    }

    /// Gives the select list too.
    pub async fn into_sink(
        mut self,
        repeats: Repeats,
    ) -> Result<(Vec<(Expr, Option<usize>)>, SinkPlan, Option<Afterwards>)> {
        let first_joined = self.items.len();
        self.items.extend(self.returning.iter().flat_map(ReturningList::joined_columns).map(|column| (column, None)));
        let (returning, afterwards) =
            self.returning.map(|list| list.plan(self.context, first_joined)).transpose()?.unzip();
        let kind = SinkKind::Changes(Arc::new(ChangeRules { actions: self.actions, repeats }));
        let rules = rules(self.context, self.table, Reach::Changes).await?;
        Ok((self.items, SinkPlan { kind, rules, returning }, afterwards.flatten()))
    }

    pub async fn plan(mut self, clauses: Clauses) -> Result<Change> {
        let (Clauses { with, from, filter, chooser, repeats }, context) = (clauses, self.context);
        context.tables.set_target(context.tables.table(self.table.clone(), View::Change)?);
        let has_choice = chooser.map(|chooser| self.items[ACTION_POSITION].0 = chooser).is_some();
        let (items, sink, afterwards) = self.into_sink(repeats).await?;
        let (values, owners): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        let mut query = select(values, |select| (select.from, select.selection) = (from, filter))?;
        query.with = with;

        // A materialised WITH lies above the select list.
        let is_select_list = |list: &Projection| list.schema.field(0).name() == &item_name(0);
        let query = context.plan_sql(Statement::Query(query)).await?.transform_down(|node| match node {
            LogicalPlan::Projection(list) if is_select_list(&list) => {
                let mut below = &*list.input;
                while let LogicalPlan::Projection(between) = below {
                    below = &between.input;
                }
                if matches!(below, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Unnest(_)) {
                    return plan_err!("a new value can have an aggregate, a window or unnest only in a subquery");
                }
                sink.check_types(list.schema.as_arrow())?;
                let node = if has_choice { guarded(list, &owners)? } else { LogicalPlan::Projection(list) };
                Ok(Transformed::new(node, true, TreeNodeRecursion::Stop))
            }
            other => Ok(Transformed::no(other)),
        })?;
        Ok(Change { query: query.data, sink: sink.sink(), afterwards })
    }
}

/// Chooses each row's action once, and then computes the values of that action alone, since another's might fail.
fn guarded(list: Projection, owners: &[Option<usize>]) -> Result<LogicalPlan> {
    let action = || logical_expr::col(ACTION_COLUMN);
    let chooser = list.expr[ACTION_POSITION].clone().unalias().alias(ACTION_COLUMN);
    let below = list.input.schema().columns().into_iter().map(logical_expr::Expr::Column).chain([chooser]);
    let above = list.expr.into_iter().zip(owners).enumerate().map(|(position, (value, owner))| {
        let value = match *owner {
            _ if position == ACTION_POSITION => action(),
            Some(owner) => when(action().eq(lit(owner as i64)), value.unalias()).end()?,
            None => value.unalias(),
        };
        Ok(value.alias(item_name(position)))
    });
    LogicalPlanBuilder::from(list.input).project(below)?.project(above.collect::<Result<Vec<_>>>()?)?.build()
}
