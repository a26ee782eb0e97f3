//! An expression together with its type.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use datafusion::scalar::ScalarValue;

use super::operators::{Convert, call_of};
use crate::values::{Class, Conversion, Zone};

#[derive(Clone)]
pub(super) struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
}

impl Typed {
    pub fn new(expr: Expr, schema: &DFSchema) -> Result<Self> {
        Ok(Self { data_type: expr.get_type(schema)?, expr })
    }

    pub fn all(exprs: impl IntoIterator<Item = Expr>, schema: &DFSchema) -> Result<Vec<Self>> {
        exprs.into_iter().map(|expr| Self::new(expr, schema)).collect()
    }

    /// A bare `BIGINT` would pass for one of the SQL planner's if it were typed again, as a view's plan is.
    pub fn constant(value: ScalarValue) -> Self {
        let data_type = value.data_type();
        let expr = match value {
            ScalarValue::Int64(Some(number)) if let Ok(small) = i32::try_from(number) => {
                Convert::new(Conversion::Cast, DataType::Int64.into(), Zone::default()).call(lit(small))
            }
            other => lit(other),
        };
        Self { expr, data_type }
    }

    pub fn as_constant(&self) -> Option<ScalarValue> {
        match (&self.expr, call_of::<Convert>(&self.expr)) {
            (Expr::Literal(value, _), _) => Some(value.clone()),
            (_, Some((_, [Expr::Literal(ScalarValue::Int32(number), _)]))) if self.data_type == DataType::Int64 => {
                Some(ScalarValue::Int64(number.map(i64::from)))
            }
            _ => None,
        }
    }

    pub fn class(&self) -> Class {
        Class::of(&self.data_type)
    }

    /// NULL and a quoted constant take their type from what they meet.
    pub fn is_open(&self) -> bool {
        matches!(self.expr, Expr::Literal(ScalarValue::Utf8(_), _)) || self.data_type == DataType::Null
    }
}
