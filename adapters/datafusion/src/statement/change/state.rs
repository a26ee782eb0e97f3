//! The settings of a query whose rows are written.

use datafusion::execution::SessionState;

use crate::statement::context::Context;

/// One thread writes, so dealing a query's rows out to several gains nothing, and would shuffle their order.
pub(crate) fn writing_state(context: &Context<'_>) -> SessionState {
    let mut state = context.state.clone();
    let optimizer = &mut state.config_mut().options_mut().optimizer;
    optimizer.enable_round_robin_repartition = false;
    optimizer.repartition_file_scans = false;
    state
}
