//! Stops a query that is about to pass the memory limit, as long as it can still be run again in another way.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::resources_err;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SpillFile, TaskContext, TempFileFactory};
use datafusion::physical_plan::aggregates::AggregateExec;
use parking_lot::Mutex;

use super::batches::own_bytes;
use super::operator::{Operator, Plan};
use super::spool::Sizes;

#[derive(Debug)]
pub(crate) struct Gauge(Mutex<State>);

#[derive(Clone, Copy, Debug)]
enum State {
    Watching,
    Tripped(Remedy),
    Off,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Remedy {
    /// The rows are so wide that this many fill a batch.
    BatchRows(usize),
    /// See [`super::Frugal`].
    Frugality,
}

impl Gauge {
    pub fn new() -> Self {
        Self(Mutex::new(State::Watching))
    }

    /// Says what the query needs, if it has stopped it.
    pub fn switch_off(&self) -> Option<Remedy> {
        match std::mem::replace(&mut *self.0.lock(), State::Off) {
            State::Tripped(remedy) => Some(remedy),
            State::Watching | State::Off => None,
        }
    }

    fn check(&self, rows: &RecordBatch, context: &TaskContext) -> Result<()> {
        /// A batch may be this many times its usual size.
        const SLACK: usize = 4;
        let mut state = self.0.lock();
        if !matches!(*state, State::Watching) {
            return Ok(());
        }
        let (bytes, usual) = (own_bytes(rows), Sizes::of(context).batch_bytes());
        // A few wide rows do no harm.
        if bytes < usual / 2 {
            return Ok(());
        }
        let fitting = (rows.num_rows() * usual / bytes.max(1)).max(1);
        if fitting * SLACK >= context.session_config().batch_size() {
            return Ok(());
        }
        *state = State::Tripped(Remedy::BatchRows(fitting));
        resources_err!("the rows are too wide for their batches")
    }

    /// DataFusion spills a group's values as one list, and reads all its lists back with no regard for the limit. So
    /// in a plan that gathers values, the first spill stops the query.
    pub fn watch_spills(self: &Arc<Self>, plan: &Plan, task: TaskContext) -> Result<TaskContext> {
        if !gathers_values(plan)? {
            return Ok(task);
        }
        let mut runtime = RuntimeEnv::clone(&task.runtime_env());
        let files = GaugedFiles { gauge: self.clone(), files: runtime.disk_manager.clone() };
        let manager = DiskManager::builder().with_max_spill_merge_fan_in(files.files.max_spill_merge_fan_in());
        runtime.disk_manager = Arc::new(manager.with_temp_file_factory(Arc::new(files)).build()?);
        Ok(task.with_runtime(Arc::new(runtime)))
    }

    pub(super) fn over(self: &Arc<Self>, plan: Plan) -> Plan {
        let gauge = self.clone();
        Operator::watching("OverspillGauge", plan, move |rows, context| gauge.check(rows, context))
    }
}

struct GaugedFiles {
    gauge: Arc<Gauge>,
    files: Arc<DiskManager>,
}

impl TempFileFactory for GaugedFiles {
    fn create_temp_file(&self, purpose: &str) -> Result<Arc<dyn SpillFile>> {
        match &mut *self.gauge.0.lock() {
            State::Off => {}
            state => {
                *state = State::Tripped(Remedy::Frugality);
                return resources_err!("the values of the groups do not fit");
            }
        }
        self.files.create_tmp_file(purpose)
    }
}

/// Whether some aggregate, such as `median`, keeps a list of its group's values.
fn gathers_values(plan: &Plan) -> Result<bool> {
    plan.exists(|node| {
        let calls = node.downcast_ref::<AggregateExec>().map_or(&[][..], AggregateExec::aggr_expr);
        let states = calls.iter().map(|call| call.state_fields()).collect::<Result<Vec<_>>>()?;
        Ok(states.iter().flatten().any(|state| state.data_type().is_nested()))
    })
}
