//! A subquery's value is computed for every row, but its failure counts only for a row that reads the value. So
//! `CASE WHEN n > 0 THEN (SELECT 1 / n) END` works.

use std::sync::LazyLock;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

pub(super) const MANY_ROWS: &str = "a subquery that stands for one value gave several rows";

/// `failure` is a message, or NULL.
pub(super) fn checked(value: Expr, failure: Expr) -> Expr {
    ScalarUDF::from(Checked).call(vec![value, failure])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked;

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        "checked"
    }

    fn signature(&self) -> &Signature {
        static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| Signature::any(2, Volatility::Immutable));
        &SIGNATURE
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let failures = call.args[1].to_array(call.number_rows)?;
        match failures.as_string_opt::<i32>().and_then(|failures| failures.iter().flatten().next()) {
            Some(message) => exec_err!("{message}"),
            None => Ok(call.args.swap_remove(0)),
        }
    }
}
