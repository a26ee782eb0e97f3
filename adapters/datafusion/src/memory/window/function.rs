//! What can be told of one of DataFusion's window functions from outside.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::StandardWindowExpr;
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::expressions::Literal;
use datafusion::physical_plan::windows::WindowUDFExpr;

pub(in crate::memory) type Function = Arc<dyn WindowExpr>;

pub(super) fn values_schema(function: &Function) -> Result<SchemaRef> {
    Ok(Arc::new(Schema::new(vec![Field::new("value", function.field()?.data_type().clone(), true)])))
}

/// A window function that is no aggregate.
pub(super) struct Call<'a>(&'a WindowUDFExpr);

impl<'a> Call<'a> {
    pub fn of(function: &'a Function) -> Option<Self> {
        let standard = function.as_any().downcast_ref::<StandardWindowExpr>()?;
        standard.get_standard_func_expr().as_any().downcast_ref().map(Self)
    }

    pub fn name(&self) -> &str {
        self.0.fun().name()
    }

    /// The size of an argument that is a constant.
    pub fn number(&self, at: usize) -> Option<u64> {
        magnitude(self.0.args().get(at)?.downcast_ref::<Literal>()?.value())
    }
}

fn magnitude(value: &ScalarValue) -> Option<u64> {
    let Ok(ScalarValue::Int64(number)) = value.cast_to(&DataType::Int64) else { return None };
    number.map(i64::unsigned_abs)
}

/// Whether DataFusion's streaming operator, which counts no memory, could hold more than a batch for this function.
pub(in crate::memory) fn may_hold_many_rows(function: &Function) -> bool {
    const FEW_ROWS: u64 = 100;
    let is_far = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::Preceding(rows) | WindowFrameBound::Following(rows) => magnitude(rows) > Some(FEW_ROWS),
        WindowFrameBound::CurrentRow => false,
    };
    let (frame, call) = (function.get_window_frame(), Call::of(function));
    match call.as_ref().map(Call::name) {
        Some("row_number" | "rank" | "dense_rank") => false,
        Some("lead" | "lag") => {
            call.and_then(|call| call.number(1)) > Some(FEW_ROWS)
                || format!("{function:?}").contains("ignore_nulls: true")
        }
        _ => frame.units != WindowFrameUnits::Rows || is_far(&frame.start_bound) || is_far(&frame.end_bound),
    }
}
