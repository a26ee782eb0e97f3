//! The time of the transaction, and of the moment.

use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use chrono::{DateTime, Utc};
use datafusion::arrow::array::TimestampMicrosecondArray;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility, lit};
use datafusion::scalar::ScalarValue;

use crate::values::instant_type;

/// DataFusion's has nanoseconds, so it would not equal what a column kept of it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Now;

impl ScalarUDFImpl for Now {
    fn name(&self) -> &str {
        "now"
    }

    fn aliases(&self) -> &[String] {
        static ALIASES: LazyLock<[String; 2]> =
            LazyLock::new(|| ["current_timestamp", "transaction_timestamp"].map(String::from));
        &*ALIASES
    }

    fn signature(&self) -> &Signature {
        static NO_ARGUMENTS: LazyLock<Signature> = LazyLock::new(|| Signature::nullary(Volatility::Stable));
        &NO_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(instant_type())
    }

    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let Some(start) = context.query_execution_start_time() else { return Ok(ExprSimplifyResult::Original(args)) };
        let start = ScalarValue::Int64(Some(start.timestamp_micros())).cast_to(&instant_type())?;
        Ok(ExprSimplifyResult::Simplified(lit(start)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("now() was not simplified")
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Clock;

impl ScalarUDFImpl for Clock {
    fn name(&self) -> &str {
        "clock_timestamp"
    }

    fn signature(&self) -> &Signature {
        static NO_ARGUMENTS: LazyLock<Signature> = LazyLock::new(|| Signature::nullary(Volatility::Volatile));
        &NO_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(instant_type())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let times = (0..call.number_rows).map(|_| DateTime::<Utc>::from(SystemTime::now()).timestamp_micros());
        Ok(ColumnarValue::Array(Arc::new(
            TimestampMicrosecondArray::from_iter_values(times).with_data_type(instant_type()),
        )))
    }
}
