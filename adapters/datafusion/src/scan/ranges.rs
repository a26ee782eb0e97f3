//! From filters to the ranges of an index that hold every row which can pass them.

use std::ops::Range;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Between, BinaryExpr, Cast, Expr, Operator};
use datafusion::scalar::ScalarValue;

use super::source::{IndexShape, Source};

pub(super) type KeyRange = Range<Vec<u8>>;

/// No column's key starts with this byte, so `key + PAST` is above all that goes on from `key`.
const PAST: u8 = 0xff;
/// Stands for NULL among row IDs.
pub(crate) const ABOVE_ROW_IDS: [u8; 10] = [PAST; 10];
/// Lists on several columns multiply. Past this, the later columns are left to the filters.
const MOST_COMBINATIONS: usize = 1 << 14;
/// Below this, a double holds every integer.
const EXACT_INTEGERS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

fn past(key: &[u8]) -> Vec<u8> {
    [key, &[PAST]].concat()
}

fn starting_with(key: Vec<u8>) -> KeyRange {
    let end = past(&key);
    key..end
}

/// For a range of one key, the engine skips the layers whose filters lack it.
fn only(key: Vec<u8>) -> KeyRange {
    let next = [&key[..], &[0]].concat();
    key..next
}

pub(super) fn all_keys() -> KeyRange {
    Vec::new()..past(&ABOVE_ROW_IDS)
}

pub(super) fn overlap(one: &KeyRange, other: &KeyRange) -> Option<KeyRange> {
    let (start, end) = ((&one.start).max(&other.start), (&one.end).min(&other.end));
    (start < end).then(|| start.clone()..end.clone())
}

#[derive(Clone, Debug)]
pub(super) struct Ranges {
    /// In order, and apart.
    pub keys: Vec<KeyRange>,
    /// How many leading columns the filters narrow.
    pub narrowed_columns: usize,
    /// How many leading columns they leave a single value.
    pub fixed_columns: usize,
    /// Whether each range is one whole key.
    pub are_whole_keys: bool,
    /// For each column, whether it is known to hold no NULL.
    pub excludes_null: Vec<bool>,
}

impl Ranges {
    pub fn all() -> Self {
        let (keys, excludes_null) = (vec![all_keys()], Vec::new());
        Self { keys, narrowed_columns: 0, fixed_columns: 0, are_whole_keys: false, excludes_null }
    }

    pub fn of(source: &dyn Source, index: &IndexShape, filters: &[Expr]) -> Self {
        let (mut ranges, mut prefixes) = (Self { keys: Vec::new(), ..Self::all() }, vec![Vec::new()]);
        for (position, &column) in index.columns.iter().enumerate() {
            let keys = ColumnKeys::new(source, index, column);
            let allowed = keys.as_ref().and_then(|keys| keys.allowed_by_all(filters));
            let ends_below_null = keys
                .zip(allowed.as_ref())
                .is_some_and(|(keys, allowed)| allowed.last().is_none_or(|highest| highest.end <= keys.null_key));
            ranges.excludes_null.push(ends_below_null || !source.schema().field(column).is_nullable());
            let is_next = ranges.narrowed_columns == position && !prefixes.is_empty();
            let Some(allowed) = allowed.filter(|allowed| {
                is_next && prefixes.len() * allowed.len() <= MOST_COMBINATIONS.max(prefixes.len()).max(allowed.len())
            }) else {
                continue;
            };
            for prefix in std::mem::take(&mut prefixes) {
                for range in &allowed {
                    let start = [&prefix[..], &range.start].concat();
                    match range.end.strip_suffix(&[PAST]) == Some(&range.start) {
                        true => prefixes.push(start),
                        false => ranges.keys.push(start..[&prefix[..], &range.end].concat()),
                    }
                }
            }
            ranges.narrowed_columns += 1;
            ranges.fixed_columns +=
                usize::from(ranges.fixed_columns == position && allowed.len() == 1 && prefixes.len() == 1);
        }
        if ranges.narrowed_columns == 0 {
            return Self { keys: vec![all_keys()], ..ranges };
        }
        ranges.are_whole_keys = ranges.keys.is_empty() && ranges.narrowed_columns == index.columns.len();
        let is_exact = index.has_bare_keys && ranges.narrowed_columns == index.columns.len();
        ranges.keys.extend(prefixes.into_iter().map(if is_exact { only } else { starting_with }));
        ranges.keys.sort_unstable_by(|one, other| one.start.cmp(&other.start));
        ranges
    }
}

/// Finds the keys that an expression allows one column of an index. `None` is all of them.
struct ColumnKeys<'a> {
    source: &'a dyn Source,
    index: &'a IndexShape,
    column: usize,
    null_key: Vec<u8>,
}

impl<'a> ColumnKeys<'a> {
    fn new(source: &'a dyn Source, index: &'a IndexShape, column: usize) -> Option<Self> {
        let null = ScalarValue::try_from(source.schema().field(column).data_type()).ok()?;
        Some(Self { source, index, column, null_key: source.key(index.path, column, &null)? })
    }

    fn is_column(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Column(column) if column.name == *self.source.schema().field(self.column).name())
    }

    /// What a `REAL` or an integer column becomes beside a number such as 1.5.
    fn is_column_as_double(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Cast(Cast { expr, field }) if *field.data_type() == DataType::Float64 && self.is_column(expr))
    }

    fn allowed_by_all<'e>(&self, filters: impl IntoIterator<Item = &'e Expr>) -> Option<Vec<KeyRange>> {
        filters.into_iter().filter_map(|filter| self.allowed_by(filter)).reduce(|one, other| intersection(&one, &other))
    }

    fn allowed_by(&self, filter: &Expr) -> Option<Vec<KeyRange>> {
        use datafusion::logical_expr::utils::{split_binary, split_conjunction};
        match filter {
            Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => self.allowed_by_all(split_conjunction(filter)),
            Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => {
                union(split_binary(filter, Operator::Or).into_iter().map(|either| self.allowed_by(either)))
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if self.is_column(left) => self.compared(*op, right),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if self.is_column(right) => {
                self.compared(op.swap()?, left)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if self.is_column_as_double(left) => {
                self.compared_as_double(*op, right)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if self.is_column_as_double(right) => {
                self.compared_as_double(op.swap()?, left)
            }
            Expr::InList(InList { expr, list, negated: false }) if self.is_column_as_double(expr) => {
                union(list.iter().map(|value| self.compared_as_double(Operator::Eq, value)))
            }
            Expr::InList(InList { expr, list, negated: false }) if self.is_column(expr) => {
                union(list.iter().map(|value| self.compared(Operator::Eq, value)))
            }
            Expr::Between(Between { expr, negated: false, low, high }) if self.is_column(expr) => {
                Some(intersection(&self.compared(Operator::GtEq, low)?, &self.compared(Operator::LtEq, high)?))
            }
            Expr::IsNull(expr) if self.is_column(expr) => Some(vec![starting_with(self.null_key.clone())]),
            Expr::IsNotNull(expr) if self.is_column(expr) => Some(vec![Vec::new()..self.null_key.clone()]),
            Expr::Not(expr) if self.is_column(expr) => self.compared(Operator::Eq, &Expr::Literal(false.into(), None)),
            _ if self.is_column(filter) => self.compared(Operator::Eq, &Expr::Literal(true.into(), None)),
            _ => None,
        }
    }

    /// Rounding the bound to the column's type passes over none of its values, so it is enough to include the bound.
    fn compared_as_double(&self, op: Operator, value: &Expr) -> Option<Vec<KeyRange>> {
        let value @ ScalarValue::Float64(Some(number)) = value.as_literal()? else { return None };
        let data_type = self.source.schema().field(self.column).data_type();
        let is_exact = *data_type == DataType::Float32 || (data_type.is_integer() && number.abs() < EXACT_INTEGERS);
        let op = match op {
            _ if !is_exact => return None,
            Operator::Lt => Operator::LtEq,
            Operator::Gt => Operator::GtEq,
            other => other,
        };
        self.compared(op, &Expr::Literal(value.cast_to(data_type).ok()?, None))
    }

    fn compared(&self, op: Operator, value: &Expr) -> Option<Vec<KeyRange>> {
        let value = value.as_literal()?;
        if value.data_type() != *self.source.schema().field(self.column).data_type() {
            return None;
        }
        let key = self.source.key(self.index.path, self.column, value)?;
        let range = match op {
            Operator::IsNotDistinctFrom => return Some(vec![starting_with(key)]),
            Operator::Eq => starting_with(key),
            Operator::Lt => Vec::new()..key,
            Operator::LtEq => Vec::new()..past(&key),
            Operator::Gt => past(&key)..self.null_key.clone(),
            Operator::GtEq => key..self.null_key.clone(),
            _ => return None,
        };
        Some(if value.is_null() { Vec::new() } else { vec![range] })
    }
}

fn union(sets: impl Iterator<Item = Option<Vec<KeyRange>>>) -> Option<Vec<KeyRange>> {
    let mut ranges = sets.collect::<Option<Vec<_>>>()?.concat();
    ranges.sort_unstable_by(|one, other| one.start.cmp(&other.start));
    ranges.dedup_by(|later, kept| {
        let overlaps = later.start < kept.end;
        if overlaps && later.end > kept.end {
            kept.end = std::mem::take(&mut later.end);
        }
        overlaps
    });
    Some(ranges)
}

fn intersection(mut one: &[KeyRange], mut other: &[KeyRange]) -> Vec<KeyRange> {
    let mut ranges = Vec::new();
    while let ([a, after_a @ ..], [b, after_b @ ..]) = (one, other) {
        ranges.extend(overlap(a, b));
        if a.end < b.end { one = after_a } else { other = after_b }
    }
    ranges
}
