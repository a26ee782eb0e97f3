//! A change that is ready to run.

use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;

use super::returning::Afterwards;
use super::state::writing_state;
use crate::session::{Turn, run};
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::write::{Sink, Written, drain};

pub(crate) struct Change {
    pub query: LogicalPlan,
    pub sink: Sink,
    pub afterwards: Option<Afterwards>,
}

impl Change {
    pub async fn run(self, context: &Context<'_>, turn: &Turn) -> Result<Output> {
        let batches = run(&writing_state(context), &self.query).await?;
        self.take(context, turn, batches).await
    }

    /// Runs with `batches` in place of its query's.
    pub async fn take(self, context: &Context<'_>, turn: &Turn, batches: SendableRecordBatchStream) -> Result<Output> {
        match (drain(turn, batches, self.sink).await?, self.afterwards) {
            (Written { rows: _, returned: Some(rows) }, Some(afterwards)) => {
                afterwards.run(context, rows).await.map(Output::Rows)
            }
            (written, _) => Ok(written.into()),
        }
    }
}
