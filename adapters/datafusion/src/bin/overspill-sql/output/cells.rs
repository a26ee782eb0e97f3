//! What the formats share.

use std::io::Write;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::failure::Failure;

pub(super) trait Style {
    fn write(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> Result<(), Failure>;

    fn finish(&mut self, out: &mut dyn Write) -> Result<(), Failure>;
}

/// Calls `visit` with the texts of each row. NULL is `None`.
pub(super) fn for_each_row(
    batch: &RecordBatch,
    mut visit: impl FnMut(&[Option<String>]) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let options = FormatOptions::new().with_null("NULL");
    let columns =
        batch.columns().iter().map(|column| Ok((column.logical_nulls(), ArrayFormatter::try_new(column, &options)?)));
    let columns = columns.collect::<Result<Vec<_>, Failure>>()?;
    for row in 0..batch.num_rows() {
        let cells = columns.iter().map(|(nulls, values)| {
            nulls
                .as_ref()
                .is_none_or(|nulls| nulls.is_valid(row))
                .then(|| values.value(row).try_to_string())
                .transpose()
        });
        visit(&cells.collect::<Result<Vec<_>, _>>()?)?;
    }
    Ok(())
}
