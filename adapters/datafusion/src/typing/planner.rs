//! Hooks in DataFusion's SQL planner, for what it would refuse or lose before the typer could see it.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{DFSchema, internal_err, plan_err};
use datafusion::error::Result;
use datafusion::functions::math::expr_fn::power;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawScalarExpr, TypePlanner};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};

use super::operators::{ANY_ARGUMENTS, Arithmetic, Convert, OnFailure};
use crate::values::{Conversion, Operation, SqlType, Zone, instant_type};

pub(super) fn functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let markers = [Marker::Cast, Marker::TryCast, Marker::Negation, Marker::Inserted].map(ScalarUDF::from);
    markers.into_iter().chain([Now.into()]).map(Arc::new)
}

#[derive(Debug)]
pub(super) struct TypeNames;

impl TypePlanner for TypeNames {
    fn plan_type_field(&self, declared: &ast::DataType) -> Result<Option<FieldRef>> {
        Ok(SqlType::if_known(declared)?.map(|known| Arc::new(known.field("", true))))
    }
}

/// Calls that stand for syntax which DataFusion has no hook for. None is left in a typed plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Marker {
    /// Takes the value, and a NULL of the type.
    Cast,
    TryCast,
    Negation,
    /// A value in an INSERT's VALUES. It passes for NULL, which DataFusion takes for any column.
    Inserted,
}

impl Marker {
    pub fn function_name(self) -> &'static str {
        match self {
            Self::Cast => "overspill_cast",
            Self::TryCast => "overspill_try_cast",
            Self::Negation => "overspill_negation",
            Self::Inserted => "overspill_inserted",
        }
    }
}

impl ScalarUDFImpl for Marker {
    fn name(&self) -> &str {
        self.function_name()
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Null)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        plan_err!("{} is not for queries to call", self.name())
    }
}

#[derive(Debug)]
pub(super) struct Operators;

impl ExprPlanner for Operators {
    fn plan_binary_op(&self, raw: RawBinaryExpr, _: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let operation = match raw.op {
            BinaryOperator::Plus => Operation::Add,
            BinaryOperator::Minus => Operation::Subtract,
            BinaryOperator::Multiply => Operation::Multiply,
            BinaryOperator::Divide => Operation::Divide,
            BinaryOperator::Modulo => Operation::Remainder,
            BinaryOperator::BitwiseXor => return Ok(PlannerResult::Planned(power(raw.left, raw.right))),
            _ => return Ok(PlannerResult::Original(raw)),
        };
        Ok(PlannerResult::Planned(Arithmetic { operation, zone: Zone::default() }.call(raw.left, raw.right)))
    }

    fn plan_scalar(&self, mut raw: RawScalarExpr, _: &DFSchema) -> Result<PlannerResult<RawScalarExpr>> {
        let planned = match (raw.func.inner().downcast_ref::<Marker>(), &mut raw.args[..]) {
            (Some(marker @ (Marker::Cast | Marker::TryCast)), [value, Expr::Cast(null)]) => {
                let on_failure = if *marker == Marker::Cast { OnFailure::Fail } else { OnFailure::GiveNull };
                let cast = Convert::new(Conversion::Cast, SqlType::of(&null.field), Zone::default());
                Convert { on_failure, ..cast }.call(std::mem::take(value))
            }
            (Some(Marker::Negation), [value]) => Expr::Negative(Box::new(std::mem::take(value))),
            _ => return Ok(PlannerResult::Original(raw)),
        };
        Ok(PlannerResult::Planned(planned))
    }
}

/// DataFusion's has nanoseconds, so it would not equal what a column kept of it.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Now;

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
