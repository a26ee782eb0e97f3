//! Hooks in DataFusion's SQL planner, for what it would refuse or lose before the typer could see it.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{Column, DFSchema, TableReference, internal_err, plan_err};
use datafusion::error::Result;
use datafusion::functions::math::expr_fn::power;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawScalarExpr, TypePlanner};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, lit,
};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};

use super::added::Added;
use super::clock::{Clock, Now};
use super::operators::{ANY_ARGUMENTS, Arithmetic, Convert, OnFailure, is_datafusions};
use crate::values::{
    Class, Conversion, NUMERIC, Operation, Part, SqlType, TIME, TIMESTAMP, Zone, common_type, instant_type,
};

pub(super) fn functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    use Marker::*;
    let markers = [Cast, TryCast, Negation, Labelled, Bracketed, Open, Inserted, Far, Elements, WithTies, PartOfRow];
    markers.into_iter().map(ScalarUDF::from).chain(Added::all()).chain([Now.into(), Clock.into()]).map(Arc::new)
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
    /// Takes a value, and the name that it goes by.
    Labelled,
    /// Its argument's name is in brackets.
    Bracketed,
    /// Its argument passes for NULL, which DataFusion takes beside any type.
    Open,
    /// The same, for a value in an INSERT's VALUES.
    Inserted,
    /// Takes the text of a number that has too many digits for a decimal.
    Far,
    /// Starts an IN list that was an array. Takes an array, and perhaps a NULL of its elements' type.
    Elements,
    /// Takes the count of a LIMIT.
    WithTies,
    /// Takes EXISTS of a subquery, the position of one of its columns, and how many it must have.
    PartOfRow,
}

impl Marker {
    pub fn function_name(self) -> &'static str {
        match self {
            Self::Cast => "overspill_cast",
            Self::TryCast => "overspill_try_cast",
            Self::Negation => "overspill_negation",
            Self::Labelled => "overspill_labelled",
            Self::Bracketed => "overspill_bracketed",
            Self::WithTies => "overspill_with_ties",
            Self::PartOfRow => "overspill_part_of_row",
            Self::Open => "overspill_open",
            Self::Inserted => "overspill_inserted",
            Self::Far => "overspill_far",
            Self::Elements => "overspill_elements",
        }
    }
}

impl ScalarUDFImpl for Marker {
    fn name(&self) -> &str {
        self.function_name()
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        Ok(match args {
            [value] if *self == Self::Bracketed => format!("({})", value.schema_name()),
            [_, Expr::Literal(label, _)] | [Expr::Literal(label, _)] if args.len() == 2 || *self == Self::Far => {
                label.to_string()
            }
            _ => args.first().map_or(String::new(), |value| value.schema_name().to_string()),
        })
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match (self, types) {
            (Self::Labelled | Self::Bracketed, [own, ..]) => own.clone(),
            (Self::Far, _) => DataType::Float64,
            _ => DataType::Null,
        })
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // DataFusion computes the arguments of a table function before they are typed.
        let value = call.args.pop().filter(|_| *self == Self::Bracketed);
        value.map_or_else(|| plan_err!("{} is not for queries to call", self.name()), Ok)
    }
}

/// One of DataFusion's functions, of which it would refuse some calls that the typer takes.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Deferred(pub Arc<ScalarUDF>);

impl ScalarUDFImpl for Deferred {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let wider = |all: DataType, one: &DataType| {
            common_type(&all, one).unwrap_or(if all.is_string() { one.clone() } else { all })
        };
        Ok(match self.name() {
            "to_char" => DataType::Utf8,
            "make_time" => TIME,
            "timezone" if matches!(types, [_, DataType::Date32 | DataType::Timestamp(_, Some(_))]) => TIMESTAMP,
            "date_trunc" | "timezone" => instant_type(),
            _ => types.iter().fold(DataType::Null, wider),
        })
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("{} was not typed", self.name())
    }
}

#[derive(Debug)]
pub(super) struct Operators;

impl ExprPlanner for Operators {
    fn plan_binary_op(&self, mut raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let operation = match raw.op {
            BinaryOperator::Plus => Operation::Add,
            BinaryOperator::Minus => Operation::Subtract,
            BinaryOperator::Multiply => Operation::Multiply,
            BinaryOperator::Divide => Operation::Divide,
            BinaryOperator::Modulo => Operation::Remainder,
            BinaryOperator::BitwiseXor => return Ok(PlannerResult::Planned(power(raw.left, raw.right))),
            BinaryOperator::Arrow | BinaryOperator::LongArrow => {
                let added = if raw.op == BinaryOperator::Arrow { Added::JsonPart } else { Added::JsonText };
                return Ok(PlannerResult::Planned(ScalarUDF::from(added).call(vec![raw.left, raw.right])));
            }
            // DataFusion would refuse a UUID here.
            BinaryOperator::StringConcat => {
                for side in [&mut raw.left, &mut raw.right] {
                    if side.get_type(schema).is_ok_and(|found| Class::of(&found) == Class::Uuid) {
                        *side = Convert::new(Conversion::Cast, DataType::Utf8.into(), Zone::default())
                            .call(std::mem::take(side));
                    }
                }
                return Ok(PlannerResult::Original(raw));
            }
            BinaryOperator::Eq
            | BinaryOperator::NotEq
            | BinaryOperator::Lt
            | BinaryOperator::LtEq
            | BinaryOperator::Gt
            | BinaryOperator::GtEq => {
                open_constants(&mut [&mut raw.left, &mut raw.right], schema);
                // It would also refuse two decimals that have over 76 digits between them, as `round(a / b, 1) < 0.55`.
                if [&raw.left, &raw.right]
                    .iter()
                    .any(|side| matches!(side.get_type(schema), Ok(DataType::Decimal256(..))))
                {
                    raw.right = ScalarUDF::from(Marker::Open).call(vec![raw.right]);
                }
                return Ok(PlannerResult::Original(raw));
            }
            _ => return Ok(PlannerResult::Original(raw)),
        };
        Ok(PlannerResult::Planned(Arithmetic { operation, zone: Zone::default() }.call(raw.left, raw.right)))
    }

    /// In a subquery with a column `t`, DataFusion would take the outer table's `t.id` for a field of that column.
    fn plan_compound_identifier(
        &self,
        column: &Field,
        _: Option<&TableReference>,
        rest: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(match rest {
            [name] if Class::of(column.data_type()) != Class::Other => {
                let outer = Column::new(Some(TableReference::bare(column.name().as_str())), name);
                PlannerResult::Planned(Expr::OuterReferenceColumn(
                    Arc::new(Field::new(name, DataType::Null, true)),
                    outer,
                ))
            }
            _ => PlannerResult::Original(Vec::new()),
        })
    }

    /// A quoted constant in the place of the start is a pattern.
    fn plan_substring(&self, args: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(match &args[..] {
            [_, Expr::Literal(ScalarValue::Utf8(_), _)] => {
                PlannerResult::Planned(ScalarUDF::from(Added::Substring).call(args))
            }
            _ => PlannerResult::Original(args),
        })
    }

    fn plan_scalar(&self, mut raw: RawScalarExpr, _: &DFSchema) -> Result<PlannerResult<RawScalarExpr>> {
        let is_deferred = match raw.func.name() {
            "coalesce" | "nvl" | "nullif" | "greatest" | "least" => true,
            "to_char" | "make_time" | "timezone" => is_datafusions(&raw.func),
            "date_trunc" => raw.args.len() == 3 && is_datafusions(&raw.func),
            _ => false,
        };
        if is_deferred {
            return Ok(PlannerResult::Planned(ScalarUDF::from(Deferred(raw.func)).call(raw.args)));
        }
        // Unlike `extract`, it gives seconds as a double.
        if let ("date_part", [Expr::Literal(ScalarValue::Utf8(Some(unit)), _), _]) = (raw.func.name(), &raw.args[..])
            && Part::named(unit).is_some_and(|part| part.digits(TimeUnit::Microsecond).fraction > 0)
            && is_datafusions(&raw.func)
        {
            let exact = raw.func.call(raw.args);
            let label = lit(exact.schema_name().to_string());
            let double = Convert::new(Conversion::Cast, DataType::Float64.into(), Zone::default()).call(exact);
            return Ok(PlannerResult::Planned(ScalarUDF::from(Marker::Labelled).call(vec![double, label])));
        }
        let planned = match (raw.func.inner().downcast_ref::<Marker>(), &mut raw.args[..]) {
            (Some(marker @ (Marker::Cast | Marker::TryCast)), [value, Expr::Cast(null)]) => {
                let on_failure = if *marker == Marker::Cast { OnFailure::Fail } else { OnFailure::GiveNull };
                let cast = Convert::new(Conversion::Cast, SqlType::of(&null.field), Zone::default());
                Convert { on_failure, may_keep_scale: cast.to.data_type == NUMERIC, ..cast }.call(std::mem::take(value))
            }
            (Some(Marker::Negation), [value]) => Expr::Negative(Box::new(std::mem::take(value))),
            _ => return Ok(PlannerResult::Original(raw)),
        };
        Ok(PlannerResult::Planned(planned))
    }
}

/// DataFusion would refuse a quoted constant beside a UUID, a date or a boolean.
fn open_constants(values: &mut [&mut Expr], schema: &DFSchema) {
    let is_quoted = |value: &Expr| matches!(value, Expr::Literal(ScalarValue::Utf8(_), _));
    let is_no_text =
        |value: &&mut Expr| value.get_type(schema).is_ok_and(|found| !found.is_string() && !found.is_null());
    if values.iter().any(|value| is_quoted(value)) && values.iter().any(is_no_text) {
        for value in values.iter_mut().filter(|value| is_quoted(value)) {
            **value = ScalarUDF::from(Marker::Open).call(vec![std::mem::take(value)]);
        }
    }
}
