//! Hooks for tests, fuzz targets and benchmarks. They exist only under a `cfg`, and are no part of the API.
//!
//! A *model* does the same work on the engine and on plain maps, and compares every answer. It takes each step from
//! [`Choices`], which are a seed's in a test and the input's bytes in a fuzz target. In a [`churning_budget`] a few
//! hundred steps spill and merge, and `fail(&budget, Operation::Write, 3..4)` fails the fourth write to a spill file.

mod choices;
mod database_model;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
#[cfg(any(test, fuzzing))]
pub(crate) mod memory_run;
mod records_model;
mod seeks;
#[cfg(any(test, fuzzing))]
mod shapes;
#[cfg(test)]
mod size;
mod table_model;

pub use self::choices::Choices;
#[cfg(any(test, fuzzing))]
pub(crate) use self::choices::splice;
pub use self::database_model::check_database;
#[cfg(test)]
pub(crate) use self::records_model::Listed;
pub use self::records_model::{assert_unused, check_records, read_all};
#[cfg(any(test, fuzzing))]
pub use self::shapes::check_shapes;
#[cfg(test)]
pub(crate) use self::size::size;
pub use self::table_model::check_staged_table;
pub use crate::budget::faults::{Operation, cancel_at, count, fail, fill_disk, heal, throttle_writes};
use crate::budget::{Budget, BudgetBuilder};

/// A commit panics when it comes to write this key.
#[cfg(test)]
pub(crate) const PANICKING_KEY: &[u8] = b"\xffthe key that panics";

/// A budget whose buffers close at `buffer_bytes` and spill at once, and whose merges are `merge_width` wide.
pub fn churning_budget(builder: BudgetBuilder, buffer_bytes: usize, merge_width: usize) -> Budget {
    let built = builder.build_with(|settings| {
        settings.buffer_bytes = buffer_bytes;
        (settings.merge_width, settings.unread_layers) = (merge_width, merge_width);
        settings.own_file_bytes = buffer_bytes as u64 / 16;
        settings.packed_layer_bytes = buffer_bytes as u64 / 4;
        settings.portion_records = buffer_bytes as u64 / 1024 + 2;
        settings.spills_without_pressure = true;
    });
    built.expect("valid settings")
}
