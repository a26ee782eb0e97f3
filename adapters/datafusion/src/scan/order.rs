//! Whether an index gives rows in the order that a query asks for.

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;

use super::access::Access;
use super::source::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    Reverse,
}

/// The direction in which `access` is sorted by `order`, whose columns are the source's.
pub(super) fn direction_for(source: &dyn Source, access: &Access, order: &[(usize, SortOptions)]) -> Option<Direction> {
    let (index, ranges) = (access.index.as_ref()?, &access.ranges);
    let (fixed, mut position, mut descending) = (&index.columns[..ranges.fixed_columns], ranges.fixed_columns, None);
    for (column, options) in order.iter().filter(|(column, _)| !fixed.contains(column)) {
        if position == index.columns.len() {
            let has_no_ties = index.is_unique && !ranges.excludes_null.contains(&false);
            if has_no_ties { break } else { return None }
        }
        let data_type: &DataType = source.schema().field(*column).data_type();
        let is_keyed = source.key(index.path, *column, &ScalarValue::try_from(data_type).ok()?).is_some();
        // NULL is the highest key.
        let places_nulls = options.nulls_first == options.descending || ranges.excludes_null[position];
        let keeps_direction = *descending.get_or_insert(options.descending) == options.descending;
        if !(index.columns[position] == *column && is_keyed && places_nulls && keeps_direction) {
            return None;
        }
        position += 1;
    }
    // DataFusion sorts -0.0 before 0.0, which are one key, so a later column would break their tie differently.
    let (_, leading) = order.split_last()?;
    if leading.iter().any(|(column, _)| source.schema().field(*column).data_type().is_floating()) {
        return None;
    }
    Some(if descending == Some(true) { Direction::Reverse } else { Direction::Forward })
}
