//! MERGE.

use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, Join, JoinConstraint, JoinOperator, Merge, MergeAction, MergeClause,
    MergeClauseKind, MergeInsertExpr, MergeInsertKind, MergeUpdateExpr, MergeUpdateKind, OutputClause, SelectItem,
    TableFactor, TableWithJoins, Values, With,
};

use super::planned::Change;
use super::selection::{Clauses, Selection, alias};
use super::values::{number, quoted, select};
use crate::statement::context::Context;
use crate::write::{Action, Repeats};

/// A column that is NULL where an outer join found no row of the source.
const SOURCE_MARK: &str = "overspill_in_source";

pub(super) async fn plan(context: &Context<'_>, with: Option<With>, merge: Merge) -> Result<Change> {
    use MergeClauseKind::{Matched, NotMatched, NotMatchedBySource, NotMatchedByTarget};
    let Merge { merge_token: _, optimizer_hints: _, into: _, mut table, source, on, clauses, output } = merge;
    let returning = match output {
        None => None,
        Some(OutputClause::Returning { returning_token: _, select_items }) => Some(select_items),
        Some(other) => return not_impl_err!("MERGE with {other}; use RETURNING"),
    };
    if clauses.is_empty() {
        return plan_err!("MERGE needs a WHEN clause");
    }
    let keeps_source = clauses.iter().any(|clause| matches!(clause.clause_kind, NotMatched | NotMatchedByTarget));
    let keeps_target = clauses.iter().any(|clause| clause.clause_kind == NotMatchedBySource);

    let (mut selection, mut conditions) = (Selection::new(context, &mut table).await?, Vec::new());
    selection
        .set_returning(returning, &with, &[TableWithJoins { relation: source.clone(), joins: Vec::new() }])
        .await?;
    for (position, MergeClause { when_token: _, clause_kind, predicate, action }) in clauses.into_iter().enumerate() {
        let (row_id, mark) = (Box::new(selection.row_id()), Box::new(Expr::Identifier(quoted(SOURCE_MARK))));
        let applies = match clause_kind {
            Matched if keeps_target => and(Expr::IsNotNull(row_id), Expr::IsNotNull(mark)),
            Matched => Expr::IsNotNull(row_id),
            NotMatched | NotMatchedByTarget => Expr::IsNull(row_id),
            NotMatchedBySource => Expr::IsNull(mark),
        };
        let condition = predicate.into_iter().fold(applies, and);
        conditions.push(CaseWhen { condition, result: number(position) });
        push_action(&mut selection, action)?;
    }

    let join = match (keeps_target, keeps_source) {
        (false, false) => JoinOperator::Inner,
        (false, true) => JoinOperator::RightOuter,
        (true, false) => JoinOperator::LeftOuter,
        (true, true) => JoinOperator::FullOuter,
    };
    let relation = if keeps_target { marked(context, source)? } else { source };
    let joins = vec![Join { relation, global: false, join_operator: join(JoinConstraint::On(*on)) }];
    let (case_token, end_token) = (AttachedToken::empty(), AttachedToken::empty());
    let chooser = Some(Expr::Case { case_token, end_token, operand: None, conditions, else_result: None });
    let from = vec![TableWithJoins { relation: table, joins }];
    selection.plan(Clauses { with, from, filter: None, chooser, repeats: Repeats::Refused }).await
}

fn and(left: Expr, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op: BinaryOperator::And, right: Box::new(right) }
}

/// The parser has checked that the action suits its kind of clause.
fn push_action(selection: &mut Selection<'_>, action: MergeAction) -> Result<()> {
    match action {
        MergeAction::Insert(MergeInsertExpr {
            insert_token: _,
            columns,
            kind_token: _,
            kind: MergeInsertKind::Values(Values { explicit_row: _, value_keyword: _, mut rows }),
            insert_predicate: None,
        }) if rows.len() == 1 => return selection.push_insert(&columns, rows.remove(0).content),
        MergeAction::Update(MergeUpdateExpr {
            update_token: _,
            kind: MergeUpdateKind::Set(assignments),
            update_predicate: None,
            delete_predicate: None,
        }) => return selection.push_update(assignments),
        MergeAction::Delete { delete_token: _ } => selection.push(Action::Delete),
        MergeAction::DoNothing { do_token: _, nothing_token: _ } => selection.push(Action::Nothing),
        other => return not_impl_err!("MERGE with THEN {other}"),
    }
    Ok(())
}

/// `source` under its own name, with one more column.
fn marked(context: &Context<'_>, source: TableFactor) -> Result<TableFactor> {
    let name = match &source {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(&alias.name)
        }
        TableFactor::Table { name, .. } => name.0.last().and_then(|part| part.as_ident()),
        _ => None,
    };
    let Some(name) = name.map(|name| context.host.name(name)) else {
        return plan_err!("for NOT MATCHED BY SOURCE, the source must be a table, or a query with an alias");
    };
    let subquery = select(Vec::new(), |select| {
        let mark = SelectItem::ExprWithAlias { expr: number(1), alias: quoted(SOURCE_MARK) };
        select.projection = vec![SelectItem::Wildcard(Default::default()), mark];
        select.from = vec![TableWithJoins { relation: source, joins: Vec::new() }];
    })?;
    Ok(TableFactor::Derived { lateral: false, subquery, alias: Some(alias(&name)), sample: None })
}
