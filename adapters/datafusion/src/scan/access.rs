//! Choosing between the indexes and reading every row.

use datafusion::common::stats::Precision;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use overspill::{CancelToken, RowId, Scan};

use super::filter::Selection;
use super::ranges::{KeyRange, Ranges, overlap};
use super::source::{IndexShape, Path, Source};

/// Up to here rows are counted, and an index is taken without asking what else would cost. More are estimated.
pub(super) const FEW_ROWS: u64 = 2048;
const ESTIMATED_RANGES: usize = 16;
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

    /// Of many ranges, a few that are evenly spread stand for all.
    fn estimate(&self, source: &dyn Source) -> Result<u64> {
        let keys = &self.ranges.keys;
        let chosen = keys.iter().step_by(keys.len().div_ceil(ESTIMATED_RANGES).max(1));
        let rows = chosen.clone().map(|range| source.estimate_in(self.path(), Scan::bounds(range.clone())));
        Ok(rows.sum::<Result<u64>>()?.saturating_mul(keys.len() as u64) / chosen.len().max(1) as u64)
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
        for access in &mut narrowed {
            access.rows = access.estimate(source)?.min(total).max(access.rows);
        }
        let passing_rows = match narrowed.iter().map(|access| access.rows).min() {
            Some(rows) => rows,
            None if total > FEW_ROWS && !selection.filters.is_empty() => rows_passing(source, selection, total)?,
            None => total,
        };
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

/// About how many of `total` rows pass filters that no index knows of, judged by rows at evenly spread IDs.
///
/// The engine estimates only ranges of keys. A fixed guess would hide that `email = 'a@x'` makes a join's side small.
fn rows_passing(source: &dyn Source, selection: &Selection, total: u64) -> Result<u64> {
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
    // A filter that fails on a sampled row may never meet it in the query.
    let passing = selection.apply(reader.finish()?, rows).map_or(rows, |batch| batch.num_rows());
    // What was never seen may still be there.
    Ok((total as f64 * (passing as f64).max(0.5) / rows.max(1) as f64) as u64)
}
