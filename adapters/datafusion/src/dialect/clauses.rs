//! The clauses of a query that run. Every pattern names every field, so a parser with a new one fails to compile.

use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Cte, Distinct, Expr, ExprWithAliasAndOrderBy, Fetch, FunctionArg, GroupByExpr, Ident, Join, JoinConstraint,
    JoinOperator, LimitClause, NamedWindowDefinition, NamedWindowExpr, Offset, OrderBy, OrderByExpr, OrderByKind,
    OrderByOptions, OrderBySort, PipeOperator, Query, Select, SelectFlavor, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, SetOperator, Spanned, TableAlias, TableAliasColumnDef, TableFactor,
    TableFunctionArgs, TableWithJoins, Value, Values, WildcardAdditionalOptions, With,
};

use super::calls::window;
use crate::error::refuse_clauses;

pub(super) fn query(query: &Query) -> Result<()> {
    let Query { with, body, order_by, limit_clause, fetch, locks, for_clause, settings, format_clause, pipe_operators } =
        query;
    let (has_limit, has_limit_by) = match limit_clause {
        Some(LimitClause::LimitOffset { limit, offset: None | Some(Offset { value: _, rows: _ }), limit_by }) => {
            (limit.is_some(), !limit_by.is_empty())
        }
        Some(LimitClause::OffsetCommaLimit { offset: _, limit: _ }) => (true, false),
        None => (false, false),
    };
    let (has_ties, is_share) =
        fetch.as_ref().map_or((false, false), |Fetch { with_ties, percent, quantity: _ }| (*with_ties, *percent));
    let clauses = [
        ("FOR UPDATE or FOR SHARE, since nothing locks; use SERIALIZABLE", !locks.is_empty()),
        ("FOR XML, FOR JSON or FOR BROWSE", for_clause.is_some()),
        ("SETTINGS or FORMAT", settings.is_some() || format_clause.is_some()),
        ("LIMIT BY", has_limit_by),
        ("both LIMIT and FETCH", has_limit && fetch.is_some()),
        ("FETCH ... PERCENT; filter by cume_dist()", is_share),
        ("WITH TIES and no ORDER BY", has_ties && order_by.is_none()),
    ];
    refuse_clauses("a query", &clauses)?;
    if let Some(With { with_token: _, recursive, cte_tables }) = with {
        cte_tables.iter().try_for_each(|cte| common_table(cte, *recursive))?;
    }
    pipe_operators.iter().try_for_each(pipe)?;
    // A long chain of UNIONs is deep.
    let mut bodies = vec![&**body];
    while let Some(body) = bodies.pop() {
        match body {
            SetExpr::SetOperation { left, op, set_quantifier: _, right } => match op {
                SetOperator::Union | SetOperator::Except | SetOperator::Intersect => bodies.extend([&**left, &**right]),
                SetOperator::Minus => return not_impl_err!("MINUS; use EXCEPT"),
            },
            SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Table(_) => {}
            SetExpr::Values(Values { explicit_row: _, value_keyword: _, rows: _ }) => {}
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                return not_impl_err!("INSERT, UPDATE, DELETE or MERGE inside a query");
            }
        }
    }
    Ok(())
}

fn common_table(cte: &Cte, is_recursive: bool) -> Result<()> {
    let Cte { alias: name, query, from, materialized: _, closing_paren_token: _ } = cte;
    let has_more = query.with.is_some()
        || query.order_by.is_some()
        || query.limit_clause.is_some()
        || query.fetch.is_some()
        || !query.pipe_operators.is_empty();
    let is_union =
        matches!(*query.body, SetExpr::SetOperation { op: SetOperator::Union, left: _, set_quantifier: _, right: _ });
    let clauses = [
        ("FROM after it", from.is_some()),
        ("WITH, ORDER BY or LIMIT on a recursive UNION", is_recursive && is_union && has_more),
    ];
    refuse_clauses("a WITH query", &clauses)?;
    alias(name)
}

fn pipe(operator: &PipeOperator) -> Result<()> {
    use PipeOperator::*;
    match operator {
        Limit { expr: _, offset: _ } | Where { expr: _ } | OrderBy { exprs: _ } | As { alias: _ } => Ok(()),
        Union { set_quantifier: _, queries: _ }
        | Intersect { set_quantifier: _, queries: _ }
        | Except { set_quantifier: _, queries: _ } => Ok(()),
        Select { exprs } | Extend { exprs } => exprs.iter().try_for_each(item),
        Aggregate { full_table_exprs, group_by_expr } => {
            let is_ordered = |ExprWithAliasAndOrderBy { expr: _, order_by }: &_| *order_by != OrderByOptions::default();
            refuse_clauses("AGGREGATE", &[("an order", full_table_exprs.iter().chain(group_by_expr).any(is_ordered))])
        }
        Join(joined) => join(joined),
        other => not_impl_err!("|> {other}"),
    }
}

pub(super) fn select(select: &Select) -> Result<()> {
    let Select {
        select_token: _,
        // These are comments.
        optimizer_hints: _,
        distinct: None | Some(Distinct::All | Distinct::Distinct | Distinct::On(_)),
        select_modifiers,
        top,
        top_before_distinct: _,
        projection,
        exclude,
        into,
        from,
        lateral_views,
        prewhere,
        selection: _,
        connect_by,
        group_by: _,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor: SelectFlavor::Standard | SelectFlavor::FromFirst | SelectFlavor::FromFirstNoSelect,
    } = select;
    let clauses = [
        ("MySQL's modifiers", select_modifiers.is_some()),
        ("TOP; use LIMIT", top.is_some()),
        ("EXCLUDE after its list", exclude.is_some()),
        ("INTO; use CREATE TABLE ... AS", into.is_some()),
        ("LATERAL VIEW", !lateral_views.is_empty()),
        ("PREWHERE; use WHERE", prewhere.is_some()),
        ("CONNECT BY or START WITH; use WITH RECURSIVE", !connect_by.is_empty()),
        (
            "CLUSTER BY, DISTRIBUTE BY or SORT BY",
            !(cluster_by.is_empty() && distribute_by.is_empty() && sort_by.is_empty()),
        ),
        ("AS STRUCT or AS VALUE", value_table_mode.is_some()),
    ];
    refuse_clauses("SELECT", &clauses)?;
    projection.iter().try_for_each(item)?;
    from.iter().try_for_each(joins)?;
    named_window.iter().try_for_each(|NamedWindowDefinition(_, definition)| match definition {
        NamedWindowExpr::NamedWindow(_) => Ok(()),
        NamedWindowExpr::WindowSpec(specification) => window(specification),
    })
}

fn item(item: &SelectItem) -> Result<()> {
    let options = match item {
        SelectItem::UnnamedExpr(_) => return Ok(()),
        SelectItem::ExprWithAlias { expr, alias } => return item_alias(expr, alias),
        SelectItem::Wildcard(options) => options,
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(_), options) => options,
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::Expr(_), _)
        | SelectItem::ExprWithAliases { expr: _, aliases: _ } => return not_impl_err!("{item} in a select list"),
    };
    let WildcardAdditionalOptions {
        wildcard_token: _,
        opt_ilike,
        opt_exclude: _,
        opt_except: _,
        opt_replace: _,
        opt_rename,
        opt_alias,
    } = options;
    refuse_clauses(
        "*",
        &[("ILIKE", opt_ilike.is_some()), ("RENAME or AS", opt_rename.is_some() || opt_alias.is_some())],
    )
}

/// The parser takes what it does not know after an expression for its alias.
fn item_alias(expr: &Expr, alias: &Ident) -> Result<()> {
    let is_word = |word: &str| alias.quote_style.is_none() && alias.value.eq_ignore_ascii_case(word);
    let is_digits =
        alias.value.starts_with('_') && alias.value.bytes().all(|byte| byte == b'_' || byte.is_ascii_digit());
    let clauses = [
        (
            "ISNULL or NOTNULL; write IS NULL or IS NOT NULL, or quote the alias",
            is_word("isnull") || is_word("notnull"),
        ),
        ("an underscore in a number", is_digits && alias.span.start == expr.span().end),
        (
            "a text after a text; join them with ||",
            alias.quote_style == Some('\'')
                && matches!(expr, Expr::Value(text) if matches!(text.value, Value::SingleQuotedString(_)))
                && alias.span.start.line > expr.span().end.line,
        ),
    ];
    refuse_clauses("SELECT", &clauses)
}

fn joins(TableWithJoins { relation: _, joins }: &TableWithJoins) -> Result<()> {
    joins.iter().try_for_each(join)
}

fn join(Join { relation: _, global, join_operator }: &Join) -> Result<()> {
    use JoinOperator::*;
    let has_condition = |constraint: &JoinConstraint| match constraint {
        JoinConstraint::On(_) | JoinConstraint::Using(_) | JoinConstraint::Natural => true,
        JoinConstraint::None => false,
    };
    let refused = match join_operator {
        Join(_) | Inner(_) | AsOf { match_condition: _, constraint: _ } => ("", false),
        CrossJoin(on) => ("CROSS and a condition", has_condition(on)),
        Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => ("no ON or USING", !has_condition(on)),
        LeftSemi(on) | RightSemi(on) | LeftAnti(on) | RightAnti(on) => ("no ON or USING", !has_condition(on)),
        Semi(_) | Anti(_) => ("SEMI or ANTI but no side; use EXISTS", true),
        CrossApply | OuterApply => ("APPLY; use LATERAL", true),
        StraightJoin(_) | ArrayJoin | LeftArrayJoin | InnerArrayJoin => ("STRAIGHT or ARRAY", true),
    };
    refuse_clauses("a join", &[refused, ("GLOBAL", *global)])
}

pub(super) fn table(table: &TableFactor) -> Result<()> {
    const SAMPLE: &str = "TABLESAMPLE; filter by random()";
    const ORDINALITY: &str = "WITH ORDINALITY; use row_number()";
    let are_named = |args: &[FunctionArg]| args.iter().any(|arg| !matches!(arg, FunctionArg::Unnamed(_)));
    let (name, clauses) = match table {
        TableFactor::Table {
            name,
            alias,
            args,
            with_hints,
            version,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_hints,
        } => {
            let is_plain =
                |TableFunctionArgs { args, settings }: &_| settings.is_none() && !are_named(args) && name.0.len() == 1;
            let clauses = vec![
                ("a schema, settings or named arguments", !args.as_ref().is_none_or(is_plain)),
                ("hints", !with_hints.is_empty() || !index_hints.is_empty()),
                ("a version or AS OF", version.is_some()),
                (ORDINALITY, *with_ordinality),
                ("PARTITION", !partitions.is_empty()),
                ("a JSON path", json_path.is_some()),
                (SAMPLE, sample.is_some()),
            ];
            (alias, clauses)
        }
        TableFactor::Derived { lateral: _, subquery: _, alias, sample } => (alias, vec![(SAMPLE, sample.is_some())]),
        TableFactor::Function { lateral: _, name: _, args, with_ordinality, alias } => {
            (alias, vec![(ORDINALITY, *with_ordinality), ("named arguments", are_named(args))])
        }
        TableFactor::UNNEST { alias, array_exprs: _, with_offset, with_offset_alias, with_ordinality } => {
            (alias, vec![(ORDINALITY, *with_ordinality), ("WITH OFFSET", *with_offset || with_offset_alias.is_some())])
        }
        TableFactor::NestedJoin { table_with_joins, alias } => (alias, joins(table_with_joins).map(|()| Vec::new())?),
        other => return not_impl_err!("FROM {other}"),
    };
    refuse_clauses("a table", &clauses)?;
    name.iter().try_for_each(alias)
}

fn alias(TableAlias { explicit: _, name: _, columns, at }: &TableAlias) -> Result<()> {
    let has_types = columns.iter().any(|TableAliasColumnDef { name: _, data_type }| data_type.is_some());
    refuse_clauses("an alias", &[("types for its columns; use CAST", has_types), ("AT", at.is_some())])
}

pub(super) fn group_by(groups: &GroupByExpr) -> Result<()> {
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = groups;
    modifiers
        .first()
        .map_or(Ok(()), |modifier| not_impl_err!("GROUP BY ... {modifier}; use ROLLUP (...) or CUBE (...)"))
}

pub(super) fn order_by(OrderBy { kind, interpolate }: &OrderBy) -> Result<()> {
    refuse_clauses("ORDER BY", &[("INTERPOLATE", interpolate.is_some())])?;
    match kind {
        OrderByKind::All(options) => direction(options),
        OrderByKind::Expressions(_) => Ok(()),
    }
}

pub(super) fn sort_key(OrderByExpr { expr: _, options, with_fill }: &OrderByExpr) -> Result<()> {
    refuse_clauses("ORDER BY", &[("WITH FILL", with_fill.is_some())])?;
    direction(options)
}

fn direction(OrderByOptions { sort, nulls_first: _ }: &OrderByOptions) -> Result<()> {
    match sort {
        None | Some(OrderBySort::Asc | OrderBySort::Desc) => Ok(()),
        Some(OrderBySort::Using(_)) => not_impl_err!("ORDER BY with USING"),
    }
}
