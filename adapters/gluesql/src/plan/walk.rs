//! Visiting the tables and expressions of a plan, wherever GlueSQL's planner may choose an index.

use gluesql_core::plan::*;

pub(crate) trait Visitor {
    fn table(&mut self, table: &mut TableSourcePlan);

    /// Called after the expression's parts have been visited.
    fn expr(&mut self, expr: &mut ExprPlan);
}

pub(crate) trait Walk {
    fn walk(&mut self, visitor: &mut dyn Visitor);
}

macro_rules! walk_fields {
    ($($type:ty: $($field:ident),*;)*) => {$(
        impl Walk for $type {
            fn walk(&mut self, _visitor: &mut dyn Visitor) {
                $(self.$field.walk(_visitor);)*
            }
        }
    )*};
}

macro_rules! walk_variants {
    ($($type:ty: $($variant:ident),*;)*) => {$(
        impl Walk for $type {
            fn walk(&mut self, visitor: &mut dyn Visitor) {
                match self {
                    $(Self::$variant(inner) => inner.walk(visitor),)*
                }
            }
        }
    )*};
}

walk_fields! {
    AggregationPlan: input;
    DerivedSourcePlan: query;
    DictionarySourcePlan: ;
    DistinctPlan: input;
    FilterPlan: input, expr;
    HashJoinPlan: input, right, right_filter;
    HavingPlan: input, expr;
    InnerJoinPlan: input;
    JoinConditionPlan: input, expr;
    LeftOuterJoinPlan: input;
    LimitPlan: input;
    NestedLoopJoinPlan: input, right;
    OffsetPlan: input;
    ProjectPlan: input;
    SelectOrderByPlan: input;
    SeriesSourcePlan: ;
    ValuesOrderByPlan: ;
    ValuesPlan: ;
}

walk_variants! {
    AggregationInputPlan: Source, InnerJoin, LeftOuterJoin, Filter;
    DistinctInputPlan: Project, SelectOrderBy;
    FilterInputPlan: Source, InnerJoin, LeftOuterJoin;
    HashJoinInputPlan: Source, InnerJoin, LeftOuterJoin;
    InnerJoinInputPlan: NestedLoop, Hash, Condition;
    JoinConditionInputPlan: NestedLoop, Hash;
    LeftOuterJoinInputPlan: NestedLoop, Hash, Condition;
    LimitInputPlan: Project, Values, SelectOrderBy, ValuesOrderBy, Distinct, Offset;
    NestedLoopJoinInputPlan: Source, InnerJoin, LeftOuterJoin;
    OffsetInputPlan: Project, Values, SelectOrderBy, ValuesOrderBy, Distinct;
    ProjectInputPlan: Source, InnerJoin, LeftOuterJoin, Filter, Aggregation, Having;
    QueryPlan: Project, Values, SelectOrderBy, ValuesOrderBy, Distinct, Offset, Limit;
    SourcePlan: Table, Derived, Series, Dictionary;
}

impl<T: Walk> Walk for Option<T> {
    fn walk(&mut self, visitor: &mut dyn Visitor) {
        self.iter_mut().for_each(|inner| inner.walk(visitor));
    }
}

impl Walk for TableSourcePlan {
    fn walk(&mut self, visitor: &mut dyn Visitor) {
        visitor.table(self);
    }
}

impl Walk for StatementPlan {
    fn walk(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::Query(query) | Self::Insert { source: query, .. } => query.walk(visitor),
            Self::CreateTable { source: Some(query), .. } => query.walk(visitor),
            Self::Update { selection, .. } | Self::Delete { selection, .. } => selection.walk(visitor),
            _ => {}
        }
    }
}

impl Walk for ExprPlan {
    fn walk(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::Subquery(query) | Self::Exists { subquery: query, .. } | Self::InSubquery { subquery: query, .. } => {
                query.walk(visitor)
            }
            _ => {}
        }
        parts(self).into_iter().for_each(|part| part.walk(visitor));
        visitor.expr(self);
    }
}

fn parts(expr: &mut ExprPlan) -> Vec<&mut ExprPlan> {
    use ExprPlan::*;
    match expr {
        IsNull(expr) | IsNotNull(expr) | Nested(expr) => vec![expr],
        UnaryOp { expr, .. } | Interval { expr, .. } | InSubquery { expr, .. } => vec![expr],
        BinaryOp { left, right, .. } => vec![left, right],
        Like { expr, pattern, .. } | ILike { expr, pattern, .. } | Regex { expr, pattern, .. } => vec![expr, pattern],
        Between { expr, low, high, .. } => vec![expr, low, high],
        InList { expr, list, .. } | ArrayIndex { obj: expr, indexes: list } => {
            list.iter_mut().chain([&mut **expr]).collect()
        }
        Array { elem } => elem.iter_mut().collect(),
        Case { operand, when_then, else_result } => {
            let branches = when_then.iter_mut().flat_map(|(when, then)| [when, then]);
            branches.chain(operand.as_deref_mut()).chain(else_result.as_deref_mut()).collect()
        }
        Function(function) => match &mut **function {
            FunctionExprPlan::Cast { expr, .. } | FunctionExprPlan::Extract { expr, .. } => vec![expr],
            _ => Vec::new(),
        },
        Identifier(_) | CompoundIdentifier { .. } | Literal(_) | Value(_) | TypedString { .. } => Vec::new(),
        Aggregate(_) | Subquery(_) | Exists { .. } => Vec::new(),
    }
}
