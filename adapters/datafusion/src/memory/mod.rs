//! One limit for DataFusion and Overspill: the budget's.
//!
//! Take 256 MiB. A transaction has filled 200 MiB with rows when a sort asks DataFusion's pool for 60 MiB. The pool
//! charges that to the budget, which spills rows to make room. Before 128 MiB, half of the limit, the pool refuses, so that
//! the transaction can always go on. The sort then spills too, into files that are encrypted and inside the quota.
//!
//! ```text
//! pool, spill           DataFusion's memory and files, from the budget
//! sort, window, join    operators of ours, which keep to the pool and never fail for lack of it
//! width                 keeps batches of wide rows small
//! gauge                 stops a query that must be planned otherwise
//! plan                  puts those into a plan
//! ```

mod batches;
mod gauge;
mod groups;
mod join;
mod operator;
mod plan;
mod pool;
mod rows_read;
mod sort;
mod spill;
mod spool;
mod width;
mod window;

use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::memory_pool::TrackConsumersPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionConfig;
use overspill::Budget;

pub(crate) use self::batches::{Batches, batch, with_schema};
pub(crate) use self::gauge::{Gauge, Remedy};
pub(crate) use self::groups::for_each_group;
pub(crate) use self::operator::{Operator, Plan, properties_above};
pub(crate) use self::plan::{Frugal, be_frugal, within_limit};
pub use self::rows_read::RowsRead;

const MIB: usize = 1 << 20;
const MOST_MERGED_RUNS: usize = 16;
const CONSUMERS_NAMED_IN_ERRORS: NonZeroUsize = NonZeroUsize::new(3).unwrap();

/// A runtime whose operators take their memory from `budget`, up to half of it, and spill into its encrypted files.
///
/// It needs no database, so any `SessionContext` can use it.
///
/// ```
/// use datafusion_overspill::datafusion::prelude::{SessionConfig, SessionContext};
///
/// let budget = overspill::Budget::builder().memory(256 << 20).temp_limit(10 << 30).build()?;
/// let runtime = datafusion_overspill::runtime_env(&budget)?;
/// let context = SessionContext::new_with_config_rt(SessionConfig::new(), runtime);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn runtime_env(budget: &Budget) -> Result<Arc<RuntimeEnv>> {
    let pool = pool::BudgetPool::new(budget, operator_bytes(budget));
    let files = spill::SpillFiles { budget: budget.clone() };
    RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(TrackConsumersPool::new(pool, CONSUMERS_NAMED_IN_ERRORS)))
        .with_disk_manager_builder(DiskManagerBuilder::default().with_temp_file_factory(Arc::new(files)))
        .with_max_spill_merge_fan_in(MOST_MERGED_RUNS)
        .with_metadata_cache_limit(operator_bytes(budget) / 32)
        .with_file_statistics_cache_limit(operator_bytes(budget) / 32)
        // It would hide the files that were written since.
        .with_object_list_cache_limit(0)
        .build_arc()
}

fn operator_bytes(budget: &Budget) -> usize {
    usize::try_from(budget.memory_limit_bytes() / 2).unwrap_or(usize::MAX)
}

/// About the most that a scan puts into one batch.
pub(crate) fn batch_bytes(budget: &Budget) -> usize {
    spool::Sizes { limit_bytes: operator_bytes(budget) }.batch_bytes()
}

/// DataFusion's settings, scaled down where its defaults assume more memory than `budget` has.
pub(crate) fn session_config(budget: &Budget) -> SessionConfig {
    let (bytes, config) = (operator_bytes(budget), SessionConfig::new());
    let partitions = config.target_partitions().min(bytes / (4 * MIB)).max(1);
    let partition_bytes = bytes / partitions;
    let batch_rows = config.batch_size().min(partition_bytes / (32 << 10)).max(128);
    let mut config = config.with_target_partitions(partitions).with_batch_size(batch_rows);
    let execution = &mut config.options_mut().execution;
    execution.sort_spill_reservation_bytes = execution.sort_spill_reservation_bytes.min(partition_bytes / 16);
    execution.sort_in_place_threshold_bytes = execution.sort_in_place_threshold_bytes.min(partition_bytes / 64);
    execution.sort_pushdown_buffer_capacity = batch_bytes(budget);
    execution.parquet.max_row_group_size = execution.parquet.max_row_group_size.min(bytes / 1024);
    execution.parquet.max_row_group_bytes = (bytes / 8).to_string().parse().ok();
    // In nanoseconds, the years of Spark's and Impala's timestamps wrap around outside 1677 to 2262.
    execution.parquet.coerce_int96 = "us".parse().ok();
    // A folder's files then have a query's rows in their order.
    execution.minimum_parallel_output_files = "1".parse().unwrap_or(execution.minimum_parallel_output_files);
    // The parallel writer holds several whole row groups.
    execution.parquet.allow_single_file_parallelism = false;
    execution.objectstore_writer_buffer_size = 5 * MIB;
    // With one table for all partitions, a join that does not fit fails before its first row, and can be planned again.
    let optimizer = &mut config.options_mut().optimizer;
    optimizer.hash_join_single_partition_threshold = usize::MAX;
    optimizer.hash_join_single_partition_threshold_rows = usize::MAX;
    config
}
