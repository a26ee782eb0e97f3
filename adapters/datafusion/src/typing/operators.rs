//! Arithmetic and conversions, as functions in a plan.

use std::any::{Any, TypeId};
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::functions::all_default_functions;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};
use datafusion::scalar::ScalarValue;

use crate::values::{Class, Conversion, Operation, SqlType, Zone, is_lossless};

/// The typer has checked them.
pub(super) static ANY_ARGUMENTS: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));

/// The function of ours that `expr` calls, and its arguments.
pub(super) fn call_of<F: ScalarUDFImpl>(expr: &Expr) -> Option<(&F, &[Expr])> {
    let Expr::ScalarFunction(call) = expr else { return None };
    Some((call.func.inner().downcast_ref()?, &call.args))
}

/// A function that a program registers under one of these names is left alone.
pub(super) fn is_datafusions(function: &ScalarUDF) -> bool {
    fn kind(function: &ScalarUDF) -> TypeId {
        (function.inner().as_ref() as &dyn Any).type_id()
    }
    static KINDS: LazyLock<HashSet<TypeId>> =
        LazyLock::new(|| all_default_functions().iter().map(|f| kind(f)).collect());
    KINDS.contains(&kind(function))
}

/// Gives a scalar if all the arguments are, and then computes one row only.
pub(super) fn invoke(
    call: &ScalarFunctionArgs,
    compute: impl FnOnce(usize) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    match call.number_rows > 0 && call.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_))) {
        true => ScalarValue::try_from_array(&compute(1)?, 0).map(ColumnarValue::Scalar),
        false => compute(call.number_rows).map(ColumnarValue::Array),
    }
}

/// The result of a function that gives NULL only for NULL.
pub(super) fn strict_field(name: &str, data_type: DataType, call: &ReturnFieldArgs<'_>) -> FieldRef {
    Arc::new(Field::new(name, data_type, call.arg_fields.iter().any(|field| field.is_nullable())))
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Arithmetic {
    pub operation: Operation,
    pub zone: Zone,
}

impl Arithmetic {
    pub fn call(self, left: Expr, right: Expr) -> Expr {
        ScalarUDF::from(self).call(vec![left, right])
    }
}

impl ScalarUDFImpl for Arithmetic {
    fn name(&self) -> &str {
        self.operation.symbol()
    }

    /// Brackets come from the dialect's markers. They cannot depend on what an operand is, since the optimizer puts a
    /// column of the same name in the place of one that repeats.
    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        let [left, right] = args else { return internal_err!("{} takes two operands", self.name()) };
        Ok(format!("{} {} {}", left.schema_name(), self.operation, right.schema_name()))
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    /// Before typing, an operand may still be NULL, a parameter or a quoted constant.
    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let [left, right] = types else { return internal_err!("{} takes two operands", self.name()) };
        let known = |own: &DataType, other| match Class::of(own) {
            Class::Null | Class::Text => self.operation.partner(other),
            _ => own.clone(),
        };
        self.operation.result_type(&known(left, right), &known(right, left))
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let types = Vec::from_iter(call.arg_fields.iter().map(|field| field.data_type().clone()));
        Ok(strict_field(self.name(), self.return_type(&types)?, &call))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        invoke(&call, |rows| self.operation.apply(&call.args, rows, &self.zone))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Convert {
    pub conversion: Conversion,
    pub to: SqlType,
    pub zone: Zone,
    pub on_failure: OnFailure,
    /// Until it is typed, for `price::NUMERIC`, which keeps the scale that `price` has.
    pub may_keep_scale: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum OnFailure {
    Fail,
    GiveNull,
}

impl Convert {
    pub fn new(conversion: Conversion, to: SqlType, zone: Zone) -> Self {
        Self { conversion, to, zone, on_failure: OnFailure::Fail, may_keep_scale: false }
    }

    pub fn call(self, value: Expr) -> Expr {
        ScalarUDF::from(self).call(vec![value])
    }

    pub fn apply(&self, values: &ArrayRef) -> Result<ArrayRef> {
        match self.conversion.of_array(values, &self.to, &self.zone) {
            Err(_) if self.on_failure == OnFailure::GiveNull && values.len() <= 1 => {
                Ok(new_null_array(&self.to.data_type, values.len()))
            }
            Err(_) if self.on_failure == OnFailure::GiveNull => {
                let rows =
                    (0..values.len()).map(|row| self.apply(&values.slice(row, 1))).collect::<Result<Vec<_>>>()?;
                Ok(concat(&Vec::from_iter(rows.iter().map(AsRef::as_ref)))?)
            }
            outcome => outcome,
        }
    }
}

impl ScalarUDFImpl for Convert {
    fn name(&self) -> &str {
        match self.on_failure {
            OnFailure::Fail => "CAST",
            OnFailure::GiveNull => "TRY_CAST",
        }
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        Ok(format!("{}({} AS {})", self.name(), args[0].schema_name(), self.to))
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.to.data_type.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(match self.on_failure {
            OnFailure::Fail => strict_field(self.name(), self.to.data_type.clone(), &call),
            OnFailure::GiveNull => Arc::new(Field::new(self.name(), self.to.data_type.clone(), true)),
        })
    }

    fn is_strict(&self) -> bool {
        true
    }

    /// The optimizer and our scans see through DataFusion's own cast.
    fn simplify(&self, mut args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let (from, to) = (context.get_data_type(&args[0])?, &self.to.data_type);
        let is_widened = from.is_integer() && *to == DataType::Float64;
        Ok(match self.to.modifier.is_none() && (is_widened || is_lossless(&from, to)) {
            true if from == *to => ExprSimplifyResult::Simplified(args.swap_remove(0)),
            true => ExprSimplifyResult::Simplified(cast(args.swap_remove(0), to.clone())),
            false => ExprSimplifyResult::Original(args),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        invoke(&call, |rows| self.apply(&call.args[0].to_array(rows)?))
    }
}
