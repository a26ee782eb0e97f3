//! Choosing an index, and what to ask it.

use std::cmp::Reverse;
use std::ops::Bound;

use overspill::{FieldPath, Index, IndexInfo, Value};

use super::condition::Condition;
use super::operand::Kind;
use super::operator::Operator;

/// Each field can double the keys to probe, so an index's further fields are checked in the documents.
const MOST_PROBED_FIELDS: usize = 8;

type Range = (Bound<Value>, Bound<Value>);

pub struct Probes {
    pub index: Index,
    /// Every way to fill the index's first fields.
    pub tuples: Vec<Vec<Value>>,
    /// For the field after those.
    pub range: Option<Range>,
    /// Every document that they find meets every condition.
    pub exact: bool,
}

impl Probes {
    /// Takes the index that serves the most equalities. Of those it takes one that serves a range, and the shortest.
    pub fn choose(indexes: &[IndexInfo], conditions: &[Condition]) -> Option<Self> {
        let equality_on = |field: &FieldPath| {
            conditions.iter().find(|condition| condition.field == *field && condition.operator == Operator::Equal)
        };
        let options = indexes.iter().map(|index| {
            let equalities: Vec<_> = index.fields().iter().take(MOST_PROBED_FIELDS).map_while(equality_on).collect();
            let range = index.fields().get(equalities.len()).and_then(|field| range_on(field, conditions));
            (index, equalities, range)
        });
        let (index, equalities, range) =
            options.filter(|(_, equalities, range)| !equalities.is_empty() || range.is_some()).max_by_key(
                |(index, equalities, range)| (equalities.len(), range.is_some(), Reverse(index.fields().len())),
            )?;

        let tuples = equalities.iter().fold(vec![Vec::new()], |tuples, condition| {
            let longer = |tuple: Vec<Value>| {
                condition.values().map(move |value| [&tuple[..], std::slice::from_ref(value)].concat())
            };
            tuples.into_iter().flat_map(longer).collect()
        });
        let bounds = range.iter().flat_map(|(lower, upper)| [lower, upper]).filter(|bound| **bound != Bound::Unbounded);
        let exact = equalities.len() + bounds.count() == conditions.len();
        Some(Self { index: index.index(), tuples, range, exact })
    }
}

/// The first lower and the first upper bound on `field` that are of one type.
fn range_on(field: &FieldPath, conditions: &[Condition]) -> Option<Range> {
    let ranges = conditions.iter().filter(|condition| condition.field == *field && condition.operator.is_range());
    let bounds: Vec<_> = ranges.filter_map(|range| Some((range.operator, range.values().next()?))).collect();
    let kind = Kind::of(bounds.first()?.1);
    let side = |excluding, including| {
        let mut bounds = bounds.iter().filter(|(_, value)| Kind::of(value) == kind);
        match bounds.find(|(operator, _)| *operator == excluding || *operator == including) {
            Some(&(operator, value)) if operator == including => Bound::Included(value.clone()),
            Some(&(_, value)) => Bound::Excluded(value.clone()),
            None => Bound::Unbounded,
        }
    };
    Some((side(Operator::Above, Operator::AtLeast), side(Operator::Below, Operator::AtMost)))
}
