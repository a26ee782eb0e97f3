//! Choosing between the indexes and reading every row.

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::common::stats::Precision;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::scalar::ScalarValue;
use overspill::{CancelToken, RowId, Scan};

use super::filter::Selection;
use super::ranges::{KeyRange, Ranges, overlap};
use super::source::{IndexShape, Path, Source};

/// Up to here rows are counted, and an index is taken without asking what else would cost. More are sampled.
pub(super) const FEW_ROWS: u64 = 2048;
const SAMPLE_ROWS: u64 = 128;
/// What a row costs against one that is read in place: by a whole key, whose rows are in order, and by any other range.
const WHOLE_KEY_COST: u64 = 2;
const RANGE_COST: u64 = 5;

/// And what it costs to find the start of a range.
pub(super) const SEEK_COST: u64 = 16;

/// An index whose rows that pass `filters` are in the order of one of `columns`. A unique one is preferred.
pub(crate) fn ordering_index<'s>(
    source: &'s dyn Source,
    filters: &[Expr],
    columns: &[usize],
) -> Option<&'s IndexShape> {
    let is_ordered = |index: &&IndexShape| {
        let position = index.columns.iter().position(|column| columns.contains(column));
        position.is_some_and(|position| position == 0 || position <= Ranges::of(source, index, filters).fixed_columns)
    };
    source.indexes().iter().filter(is_ordered).max_by_key(|index| index.is_unique)
}

/// Some ranges of an index, or with no index, every row.
#[derive(Clone, Debug)]
pub(super) struct Access {
    pub index: Option<IndexShape>,
    pub ranges: Ranges,
    /// About how many rows lie in the ranges.
    rows: u64,
}

impl Access {
    pub fn path(&self) -> Path {
        self.index.as_ref().map_or(Path::RowIds, |index| index.path)
    }

    pub fn cost(&self) -> u64 {
        self.rows.saturating_mul(match self.path() {
            Path::RowIds => 1,
            Path::Index(_) if self.ranges.are_whole_keys => WHOLE_KEY_COST,
            Path::Index(_) => RANGE_COST,
        })
    }

    /// Counts one past `most` at most.
    fn count(&self, source: &dyn Source, most: u64) -> Result<u64> {
        let mut rows = 0;
        for range in &self.ranges.keys {
            if rows <= most {
                rows += source.count_in(self.path(), Scan::bounds(range.clone()).limit(most + 1 - rows))?;
            }
        }
        Ok(rows)
    }

    /// A cheaper way than this one, now that the rows must also pass `more_filters`.
    pub fn improved(&self, source: &dyn Source, filters: &[Expr], more_filters: Vec<Expr>) -> Result<Option<Self>> {
        let (filters, mut least_cost, mut best) = ([more_filters, filters.to_vec()].concat(), self.cost(), None);
        for index in source.indexes() {
            let mut access = Self { ranges: Ranges::of(source, index, &filters), index: Some(index.clone()), rows: 0 };
            let seeks = access.ranges.keys.len() as u64;
            let spare_cost = least_cost.checked_sub(seeks * SEEK_COST).filter(|_| access.ranges.narrowed_columns > 0);
            let Some(spare_cost) = spare_cost else { continue };
            let has_one_row_a_key =
                index.is_unique && access.ranges.are_whole_keys && !access.ranges.excludes_null.contains(&false);
            access.rows = if has_one_row_a_key { seeks } else { access.count(source, spare_cost / WHOLE_KEY_COST)? };
            if access.cost() < spare_cost && access.rows <= spare_cost / WHOLE_KEY_COST {
                (least_cost, best) = (seeks * SEEK_COST + access.cost(), Some(access));
            }
        }
        Ok(best)
    }

    /// Divides the ranges among at most `parts` readers, by row ID.
    fn split(&self, source: &dyn Source, parts: u64) -> Result<Vec<Vec<KeyRange>>> {
        let keys = &self.ranges.keys;
        let span = match (keys.first(), keys.last()) {
            (Some(first), Some(last)) if parts > 1 && self.path() == Path::RowIds => {
                source.row_id_span(Scan::range(&first.start, &last.end))?
            }
            _ => None,
        };
        let Some(span) = span else { return Ok(vec![keys.clone()]) };
        let all = super::ranges::all_keys();
        let cuts = (1..parts).map(|part| row_id_at(&span, part, parts).as_ref().to_vec());
        let bounds: Vec<_> = [all.start].into_iter().chain(cuts).chain([all.end]).collect();
        let parts = bounds.windows(2).map(|part| part[0].clone()..part[1].clone());
        Ok(parts.map(|part| keys.iter().filter_map(|range| overlap(range, &part)).collect()).collect())
    }
}

fn row_id_at(span: &std::ops::RangeInclusive<u64>, part: u64, parts: u64) -> RowId {
    let width = u128::from(span.end() - span.start());
    RowId::new(span.start() + (width * u128::from(part) / u128::from(parts)) as u64)
}

#[derive(Debug)]
pub(super) struct Choice {
    pub access: Access,
    pub partitions: Vec<Vec<KeyRange>>,
    /// Ways that are worth taking instead if they spare a sort.
    pub alternatives: Vec<Access>,
    /// How many rows pass the filters.
    pub rows: Precision<usize>,
}

impl Choice {
    /// A partition gets at least `partition_rows`.
    pub fn new(source: &dyn Source, selection: &Selection, most_partitions: u64, partition_rows: u64) -> Result<Self> {
        let access_by = |index: &IndexShape| Access {
            ranges: Ranges::of(source, index, &selection.filters),
            index: Some(index.clone()),
            rows: 0,
        };
        let (mut narrowed, whole): (Vec<_>, Vec<_>) =
            source.indexes().iter().map(access_by).partition(|access| access.ranges.narrowed_columns > 0);
        for computed in source.computed_indexes() {
            let ranges = computed.ranges(source, &selection.filters);
            narrowed.extend(ranges.map(|ranges| Access { index: Some(computed.shape.clone()), ranges, rows: 0 }));
        }
        // A serializable transaction conflicts over all that it counts, so nothing is counted that need not be.
        let is_lookup = |access: &Access| {
            let (is_unique, ranges) = (access.index.as_ref().is_some_and(|index| index.is_unique), &access.ranges);
            is_unique && ranges.are_whole_keys && ranges.keys.len() == 1 && !ranges.excludes_null.contains(&false)
        };
        if let Some(lookup) = narrowed.iter().find(|access| is_lookup(access)) {
            return Ok(Self::of_few(Access { rows: 1, ..lookup.clone() }, Vec::new()));
        }
        for access in &mut narrowed {
            access.rows = access.count(source, FEW_ROWS)?;
        }
        let few = narrowed.iter().filter(|access| access.rows <= FEW_ROWS);
        if let Some(best) = few.min_by_key(|access| (access.cost(), !access.ranges.narrowed_columns)).cloned() {
            narrowed.retain(|access| access.rows == best.rows);
            return Ok(Self::of_few(best, narrowed));
        }

        let total = source.count()?;
        let mut passing_rows = total;
        if total > FEW_ROWS && !selection.filters.is_empty() {
            let sample = Sample::take(source, selection)?;
            // A filter that fails on a sampled row may never meet it in the query.
            let passing = selection.apply(sample.columns.clone(), sample.rows).map_or(sample.rows, |b| b.num_rows());
            for access in &mut narrowed {
                // The sample has no values of expressions, so the rows that pass stand in for those in their ranges.
                let is_plain = access.index.as_ref().is_some_and(|index| source.indexes().contains(index));
                let rows = if is_plain { sample.rows_in(source, access) } else { passing };
                access.rows = sample.scaled(rows, total).max(access.rows);
            }
            passing_rows = sample.scaled(passing, total);
        }
        let every_row = Access { index: None, ranges: Ranges::all(), rows: total };
        let access =
            narrowed.iter().chain([&every_row]).min_by_key(|access| access.cost()).unwrap_or(&every_row).clone();
        // Sorting a row costs about as much as looking it up.
        let sorted_cost = access.cost().saturating_add(passing_rows.saturating_mul(RANGE_COST));
        let whole = whole.into_iter().map(|access| Access { rows: total, ..access });
        let alternatives = narrowed.into_iter().chain(whole).filter(|other| other.cost() / 2 <= sorted_cost);
        Ok(Self {
            partitions: access.split(source, most_partitions.min(access.rows / partition_rows))?,
            alternatives: alternatives.collect(),
            rows: match selection.filters.is_empty() {
                true => Precision::Exact(total as usize),
                false => Precision::Inexact(passing_rows.min(access.rows) as usize),
            },
            access,
        })
    }

    fn of_few(access: Access, alternatives: Vec<Access>) -> Self {
        let (partitions, rows) = (vec![access.ranges.keys.clone()], Precision::Inexact(access.rows as usize));
        Self { access, partitions, alternatives, rows }
    }
}

/// Rows at evenly spread IDs.
struct Sample<'a> {
    read_columns: &'a [usize],
    columns: Vec<ArrayRef>,
    rows: usize,
}

impl<'a> Sample<'a> {
    fn take(source: &dyn Source, selection: &'a Selection) -> Result<Self> {
        let (mut reader, mut rows) = (source.reader(&selection.read_columns)?, 0);
        if let Some(span) = source.row_id_span(Scan::all())? {
            for part in 0..SAMPLE_ROWS {
                // The offset within each part varies, so that no period in the data is met at one phase.
                let id = row_id_at(&span, part * SAMPLE_ROWS + part * part % SAMPLE_ROWS, SAMPLE_ROWS * SAMPLE_ROWS);
                reader.open(Path::RowIds, Scan::bounds(id..).limit(1), CancelToken::new());
                while let Some(page) = reader.read_page()? {
                    rows += page.rows;
                }
            }
        }
        Ok(Self { read_columns: &selection.read_columns, columns: reader.finish(), rows })
    }

    fn rows_in(&self, source: &dyn Source, access: &Access) -> usize {
        let columns = access.index.iter().flat_map(|index| &index.columns[..access.ranges.narrowed_columns]);
        let key_of = |row: usize| {
            let parts = columns.clone().map(|column| {
                let array: &dyn Array = &self.columns[self.read_columns.binary_search(column).ok()?];
                source.key(access.path(), *column, &ScalarValue::try_from_array(array, row).ok()?)
            });
            Some(parts.collect::<Option<Vec<_>>>()?.concat())
        };
        (0..self.rows).filter_map(key_of).filter(|key| access.ranges.contains(key)).count()
    }

    /// How many of `total` rows are like `rows` of these. What was never seen may still be there.
    fn scaled(&self, rows: usize, total: u64) -> u64 {
        (total as f64 * (rows as f64).max(0.5) / self.rows.max(1) as f64) as u64
    }
}
