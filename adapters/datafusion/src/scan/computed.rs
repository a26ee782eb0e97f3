//! Using an index on expressions, or a partial one.
//!
//! For an index on `lower(email) WHERE NOT closed`, the filters must say `NOT closed`, or something narrower. Then each
//! `lower(email)` in them is read as a column, and the ranges follow as for any other index.

use std::cmp::Ordering;
use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, ident};
use datafusion::scalar::ScalarValue;
use overspill::Scan;

use super::ranges::Ranges;
use super::source::{ComputedIndex, IndexShape, Path, Reader, Source};

fn part_name(position: usize) -> String {
    format!("overspill_key_{position}")
}

impl ComputedIndex {
    /// `None` if the index may lack a row that passes `filters`, or would spare none.
    pub(super) fn ranges(&self, source: &dyn Source, filters: &[Expr]) -> Option<Ranges> {
        let mut conditions = self.predicate.iter().flat_map(split_conjunction);
        if !conditions.all(|condition| filters.iter().any(|filter| implies(filter, condition))) {
            return None;
        }
        let as_key = |expr: Expr| {
            Ok(match self.parts.iter().position(|(part, _)| *part == expr) {
                Some(position) => Transformed::yes(ident(part_name(position))),
                None => Transformed::no(expr),
            })
        };
        let filters = filters.iter().filter_map(|filter| Some(filter.clone().transform_down(as_key).ok()?.data));
        let fields = self.parts.iter().enumerate().map(|(at, (_, field))| field.clone().with_name(part_name(at)));
        let keys = Keys { source, schema: Arc::new(Schema::new(fields.collect::<Fields>())) };
        let shape = IndexShape { columns: (0..self.parts.len()).collect(), ..self.shape.clone() };
        let ranges = Ranges::of(&keys, &shape, &Vec::from_iter(filters));
        (ranges.narrowed_columns > 0 || self.predicate.is_some()).then_some(ranges)
    }
}

/// Whether every row that passes `filter` is sure to meet `condition`.
fn implies(filter: &Expr, condition: &Expr) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    match (comparison(filter), condition) {
        _ if filter == condition => true,
        (_, Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right })) => {
            implies(filter, left) || implies(filter, right)
        }
        (Some((subject, _, _)), Expr::IsNotNull(other)) => *subject == **other,
        (Some((subject, op, value)), _) => comparison(condition).is_some_and(|(other, wanted, bound)| {
            // Floats have more than one order, so they are left to the case of equal expressions.
            let is_comparable = subject == other && !value.data_type().is_floating();
            match value.partial_cmp(bound).filter(|_| is_comparable) {
                Some(Ordering::Greater) => matches!((op, wanted), (Eq | Gt | GtEq, Gt | GtEq | NotEq)),
                Some(Ordering::Less) => matches!((op, wanted), (Eq | Lt | LtEq, Lt | LtEq | NotEq)),
                Some(Ordering::Equal) => matches!((op, wanted), (Eq | Gt, GtEq) | (Eq | Lt, LtEq)),
                None => false,
            }
        }),
        (None, _) => false,
    }
}

fn comparison(expr: &Expr) -> Option<(&Expr, Operator, &ScalarValue)> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq), right }) = expr else {
        return None;
    };
    Some((left, *op, right.as_literal().filter(|value| !value.is_null())?))
}

/// A source whose columns are the parts of one index's keys.
#[derive(Debug)]
struct Keys<'a> {
    source: &'a dyn Source,
    schema: SchemaRef,
}

impl Source for Keys<'_> {
    fn name(&self) -> &str {
        self.source.name()
    }

    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn indexes(&self) -> &[IndexShape] {
        &[]
    }

    fn key(&self, path: Path, column: usize, value: &ScalarValue) -> Option<Vec<u8>> {
        self.source.key(path, column, value)
    }

    fn count(&self) -> Result<u64> {
        self.source.count()
    }

    fn count_in(&self, path: Path, scan: Scan) -> Result<u64> {
        self.source.count_in(path, scan)
    }

    fn estimate_in(&self, path: Path, scan: Scan) -> Result<u64> {
        self.source.estimate_in(path, scan)
    }

    fn row_id_span(&self, scan: Scan) -> Result<Option<RangeInclusive<u64>>> {
        self.source.row_id_span(scan)
    }

    fn reader(&self, columns: &[usize]) -> Result<Box<dyn Reader>> {
        self.source.reader(columns)
    }
}
