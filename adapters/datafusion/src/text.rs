//! The text of values that Arrow would print badly.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;

use crate::values::{self, NUMERIC, UUID, Zone, is_array};

/// What `CAST(... AS TEXT)` gives for `values` in UTC, as an array of `Utf8View`. It reads back as the same values.
pub fn as_text(values: &ArrayRef) -> Result<ArrayRef> {
    values::as_text(values, &Zone::default())
}

/// Whether values of this type should be printed by [`as_text`].
///
/// Arrow prints a `UUID` without its hyphens, and a `NUMERIC` or a quotient with all of its 36 decimal places. In its
/// text of a list, `[a, b]` may be one element or two.
pub fn has_own_text(data_type: &DataType) -> bool {
    [UUID, NUMERIC].contains(data_type) || is_array(data_type)
}
