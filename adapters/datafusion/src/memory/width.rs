//! Wide rows. DataFusion's batches have a fixed number of rows, so 2,048 rows of 40 KB would be one batch of 80 MB.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt, stream};

use super::batches::own_bytes;
use super::operator::{Operator, Plan};
use super::spool::{Sizes, as_plan};

pub(super) fn can_be_wide(plan: &Plan) -> bool {
    plan.schema().fields().iter().any(|field| field.data_type().primitive_width().is_none())
}

/// Whether it makes text or the like, which may be far longer than what it is made of.
pub(super) fn can_widen(projection: &ProjectionExec) -> bool {
    let schema = projection.schema();
    let mut outputs = projection.expr().iter().zip(schema.fields());
    outputs.any(|(output, field)| {
        !output.expr.is::<Column>()
            && (field.data_type().is_string() || field.data_type().is_binary() || field.data_type().is_nested())
    })
}

/// Gives the projection few rows at first, and then as many as make a batch of the usual size.
pub(super) fn in_slices(plan: &Plan, projection: &ProjectionExec) -> Plan {
    const FIRST_ROWS: usize = 16;
    let outputs = projection.expr().to_vec();
    let operator = Operator::replacing("OverspillProjection", plan, move |inputs, partition, context| {
        let (step, usual) = (Arc::new(AtomicUsize::new(FIRST_ROWS)), Sizes::of(&context).batch_bytes());
        let next_step = step.clone();
        let slices = inputs[0].execute(partition, context.clone())?.map_ok(move |mut rest| {
            let step = next_step.clone();
            stream::iter(std::iter::from_fn(move || {
                let first = rest.slice(0, step.load(Relaxed).min(rest.num_rows()));
                rest = rest.slice(first.num_rows(), rest.num_rows() - first.num_rows());
                (first.num_rows() > 0).then_some(Ok::<_, datafusion::error::DataFusionError>(first))
            }))
        });
        let input = as_plan(EquivalenceProperties::new(inputs[0].schema()), slices.try_flatten().boxed());
        let projected = execute_stream(Arc::new(ProjectionExec::try_new(outputs.clone(), input)?), context)?;
        let measured = projected.inspect_ok(move |rows| {
            let fitting = rows.num_rows().saturating_mul(usual) / own_bytes(rows).max(1);
            step.store(fitting.clamp(1, step.load(Relaxed).saturating_mul(8)), Relaxed);
        });
        Ok(measured.boxed())
    });
    operator.into_plan()
}
