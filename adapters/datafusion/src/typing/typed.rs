//! An expression together with its type.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, ScalarUDF, lit};
use datafusion::scalar::ScalarValue;

use super::Typer;
use super::builtin::{Builtin, Computed};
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

    /// A program's text is open, as a quoted constant is, and its NaN has no sign.
    pub fn parameter(value: ScalarValue) -> Self {
        Self::constant(match value {
            ScalarValue::Utf8View(text) | ScalarValue::LargeUtf8(text) => ScalarValue::Utf8(text),
            ScalarValue::Float32(Some(number)) if number.is_nan() => f32::NAN.into(),
            ScalarValue::Float64(Some(number)) if number.is_nan() => f64::NAN.into(),
            other => other,
        })
    }

    pub fn as_constant(&self) -> Option<ScalarValue> {
        match (&self.expr, call_of::<Convert>(&self.expr)) {
            (Expr::Literal(value, _), _) => Some(value.clone()),
            (_, Some((_, [Expr::Literal(ScalarValue::Int32(number), _)]))) if self.data_type == DataType::Int64 => {
                Some(ScalarValue::Int64(number.map(i64::from)))
            }
            _ => self.far_value(),
        }
    }

    /// A constant such as `1e-45` has too many digits for a decimal, and so is a double. Yet beside a `REAL` it yields
    /// as a decimal does.
    pub fn is_far(&self) -> bool {
        self.far_value().is_some()
    }

    fn far_value(&self) -> Option<ScalarValue> {
        match call_of::<Computed>(&self.expr)? {
            (call, [Expr::Literal(value, _)]) if call.builtin == Builtin::Far => Some(value.clone()),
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

impl Typer<'_> {
    pub(super) fn builtin(&self, builtin: Builtin, result: DataType, args: Vec<Typed>) -> Expr {
        let names_zone = matches!((builtin, args.len()), (Builtin::AtTimeZone | Builtin::Truncate(_), 2));
        let zone = self.zone_for(args.iter().filter(|_| !names_zone).map(|arg| &arg.data_type));
        let name = format!("{builtin:?}");
        ScalarUDF::from(Computed { builtin, name, result, zone }).call(args.into_iter().map(|arg| arg.expr).collect())
    }
}
