//! Typing the call of a function, and choosing ours where DataFusion's would answer otherwise than PostgreSQL's.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::{DFSchema, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::functions::expr_fn::{encode, to_hex, translate};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion::logical_expr::{Expr, Operator, case, lit, when};
use datafusion::scalar::ScalarValue;

use super::added::Added;
use super::builtin::{Builtin, Computed, Math, Rounding};
use super::comparison::{exactly, part_of_row};
use super::matching::Matching;
use super::operators::{Arithmetic, Convert, call_of, is_datafusions};
use super::planner::Deferred;
use super::typed::Typed;
use super::{Marker, Typer};
use crate::values::{
    Class, Conversion, Digits, LetterCase, NUMERIC, Part, TEXT, TIME, TIMESTAMP, Zone, common_type, comparand,
    instant_type, regex_for_datafusion, widest,
};

impl Typer<'_> {
    pub(super) fn call(&self, ScalarFunction { func, args }: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
        let func = func.inner().downcast_ref().map_or(func.clone(), |Deferred(func)| func.clone());
        let call = |args: Vec<Typed>| {
            Expr::ScalarFunction(ScalarFunction::new_udf(func.clone(), args.into_iter().map(|arg| arg.expr).collect()))
        };
        let mut args = Typed::all(args, schema)?;
        if let Some(Arithmetic { operation, zone: _ }) = func.inner().downcast_ref() {
            let [left, right] = exactly(args)?;
            return self.arithmetic(left, *operation, right);
        } else if let Some(convert) = func.inner().downcast_ref::<Convert>() {
            let [value] = exactly(args)?;
            let own = Digits::of(&value.data_type).filter(|_| convert.may_keep_scale);
            let to = own.map_or(convert.to.clone(), |digits| digits.data_type().into());
            return Ok(self.convert(value, Convert { to, may_keep_scale: false, ..convert.clone() })?.expr);
        } else if matches!(func.inner().downcast_ref(), Some(Marker::Open | Marker::Labelled | Marker::Bracketed)) {
            return Ok(args.swap_remove(0).expr);
        } else if func.inner().downcast_ref() == Some(&Marker::PartOfRow) {
            return part_of_row(exactly(args)?);
        } else if let (Some(Marker::Far), [digits]) = (func.inner().downcast_ref(), &args[..]) {
            return Ok(self.builtin(
                Builtin::Far,
                DataType::Float64,
                vec![self.cast(digits.clone(), &DataType::Float64)?],
            ));
        } else if let Some(added) = func.inner().downcast_ref::<Added>() {
            return self.added(*added, args);
        } else if !is_datafusions(&func) {
            return Ok(call(self.arguments(args, &*func)?));
        } else if let Some(ours) = self.replacement(func.name(), &args)? {
            return Ok(ours);
        }
        Ok(call(match func.name() {
            name @ ("greatest" | "least") if args.iter().any(|arg| arg.class() == Class::Interval) => {
                let op = if name == "greatest" { Operator::GtEq } else { Operator::LtEq };
                let mut args = self.unify(args, common_type)?.into_iter();
                let first = args.next().ok_or_else(|| plan_datafusion_err!("{name} needs an argument"))?;
                let best = args.try_fold(first, |best, other| {
                    let stays = self.compare(best.clone(), op, other.clone())?.or(other.expr.clone().is_null());
                    Typed::new(when(stays, best.expr).otherwise(other.expr)?, schema)
                });
                return Ok(best?.expr);
            }
            "coalesce" | "nvl" | "greatest" | "least" => self.unify(args, common_type)?,
            "nullif" if args.iter().all(|arg| arg.class() != Class::Other) => {
                let [value, other] = exactly(args)?;
                let keeps_type = value.class() == other.class() || value.class() == Class::Float;
                let [value, other] = match keeps_type {
                    true => [value, other],
                    false => exactly(self.unify(vec![value, other], widest)?)?,
                };
                if !value.expr.is_volatile() && value.class() != Class::Null {
                    let null = lit(ScalarValue::try_from(&value.data_type)?);
                    return when(self.compare(value.clone(), Operator::Eq, other)?, null).otherwise(value.expr);
                }
                self.unify(vec![value, other], widest)?
            }
            "concat" | "concat_ws" => args.into_iter().map(|arg| self.as_printed(arg)).collect::<Result<_>>()?,
            // DataFusion computes these as BIGINTs, and would not notice that the result outgrows an INT.
            "gcd" | "lcm" if args.iter().all(|arg| matches!(arg.data_type, DataType::Int16 | DataType::Int32)) => {
                let wide = args.into_iter().map(|arg| self.cast(arg, &DataType::Int64)).collect::<Result<_>>()?;
                return Ok(self.cast(Typed::new(call(wide), schema)?, &DataType::Int32)?.expr);
            }
            // PostgreSQL skips white space, such as the ends of the lines that `encode` makes.
            "decode" if args.len() == 2 && args[0].class() == Class::Text => {
                if !matches!(&args[0].expr, Expr::ScalarFunction(inner) if inner.name() == "translate") {
                    args[0] = Typed::new(translate(args[0].expr.clone(), lit(" \t\r\n"), lit("")), schema)?;
                }
                args
            }
            // DataFusion would refuse this position even for a NULL text.
            "split_part" if args.len() == 3 && args[2].as_constant() == Some(0.into()) => {
                let has_texts = args[0].expr.clone().is_not_null().and(args[1].expr.clone().is_not_null());
                args[2].expr = when(has_texts, lit(0)).end()?;
                self.arguments(args, &*func)?
            }
            "regexp_like" | "regexp_instr" if args.len() >= 2 => {
                args[1] = self.regex(args[1].clone(), LetterCase::Counts)?;
                self.arguments(args, &*func)?
            }
            // DataFusion would compute these of a REAL in 32 bits.
            "atan" | "atan2" | "cbrt" | "sinh" | "cosh" | "tanh" | "asinh" => {
                args.into_iter().map(|arg| self.cast(arg, &DataType::Float64)).collect::<Result<_>>()?
            }
            "lpad" | "rpad" if args.len() >= 2 => {
                let width = self.cast(args[1].clone(), &DataType::Int64)?;
                args[1] = Typed {
                    expr: self.builtin(Builtin::Width, DataType::Int64, vec![width]),
                    data_type: DataType::Int64,
                };
                self.arguments(args, &*func)?
            }
            "arrow_cast" | "arrow_try_cast" | "arrow_typeof" | "struct" | "named_struct" => args,
            _ => {
                // DataFusion's functions read the time of day by the zone in a value's type.
                for arg in &mut args {
                    if let DataType::Timestamp(unit, Some(_)) = arg.data_type {
                        *arg = self.cast(arg.clone(), &self.zone.instant_type(unit))?;
                    }
                }
                self.arguments(args, &*func)?
            }
        }))
    }

    /// As `concat` and `format` print a value, which for a boolean is not as a cast does.
    pub(super) fn as_printed(&self, value: Typed) -> Result<Typed> {
        match value.class() {
            Class::Boolean => {
                let expr = case(value.expr).when(lit(true), lit("t")).when(lit(false), lit("f")).end()?;
                Ok(Typed { expr, data_type: DataType::Utf8 })
            }
            Class::Text | Class::Null | Class::Other => Ok(value),
            _ => self.cast(value, &TEXT),
        }
    }

    /// A regular expression of PostgreSQL's, for DataFusion to match.
    pub(super) fn regex(&self, pattern: Typed, case: LetterCase) -> Result<Typed> {
        if let Some(ScalarValue::Utf8(Some(written))) = pattern.as_constant() {
            return Ok(Typed::constant(regex_for_datafusion(&written, case).into()));
        } else if call_of::<Computed>(&pattern.expr).is_some_and(|(call, _)| call.builtin == Builtin::Regex(case)) {
            return Ok(pattern);
        }
        Ok(Typed { expr: self.builtin(Builtin::Regex(case), TEXT, vec![self.cast(pattern, &TEXT)?]), data_type: TEXT })
    }

    /// Converts by our rules where `function` asks for another class of type.
    pub(super) fn arguments(&self, mut args: Vec<Typed>, function: &impl UDFCoercionExt) -> Result<Vec<Typed>> {
        let wanted = |args: &[Typed]| {
            let fields = args.iter().map(|arg| Arc::new(Field::new("", arg.data_type.clone(), true)));
            fields_with_udf(&Vec::from_iter(fields), function)
        };
        let fields = match wanted(&args) {
            Ok(fields) => fields,
            // A sum or a year is a decimal, and may stand for a count.
            Err(_) => {
                for arg in args.iter_mut().filter(|arg| arg.class() == Class::Decimal) {
                    if Digits::of(&arg.data_type).is_some_and(|digits| digits.fraction == 0) {
                        *arg = self.cast(arg.clone(), &DataType::Int64)?;
                    }
                }
                let Ok(fields) = wanted(&args) else { return Ok(args) };
                fields
            }
        };
        let converted = args.into_iter().zip(fields).map(|(arg, field)| match (arg.class(), field.data_type()) {
            (Class::Integer | Class::Decimal, DataType::Float32) => self.cast(arg, &DataType::Float64),
            (Class::Null | Class::Other, _) => Ok(arg),
            (class, to)
                if class == Class::of(to) || Conversion::Cast.check(&arg.data_type, &to.clone().into()).is_err() =>
            {
                Ok(arg)
            }
            (_, to) => self.cast(arg, to),
        });
        converted.collect()
    }

    fn replacement(&self, name: &str, args: &[Typed]) -> Result<Option<Expr>> {
        let text_of = |arg: &Typed| Some(arg.as_constant()?.try_as_str()??.to_owned());
        let word = args.first().and_then(text_of);
        let part = || word.as_deref().and_then(|word| Part::named(word.trim_matches('\'')));
        let math = match (name, args) {
            ("round", _) => return self.round(Rounding::Nearest, args),
            ("trunc", _) => return self.round(Rounding::TowardZero, args),
            ("floor", _) => return self.round(Rounding::Down, args),
            ("ceil", _) => return self.round(Rounding::Up, args),
            ("date_part" | "date_trunc", [_, _, ..]) if word.is_some() && part().is_none() => {
                return plan_err!("{:?} is no part of a date or a time", word.unwrap_or_default());
            }
            ("date_part", [_, value]) => return part().map(|part| self.extract(part, value.clone())).transpose(),
            ("date_trunc", [_, value]) => return part().map(|part| self.truncate(part, value.clone())).transpose(),
            ("date_trunc", [_, value, zone]) => {
                let Some(part) = part() else { return plan_err!("with a zone, date_trunc takes a constant unit") };
                let args = vec![self.cast(value.clone(), &instant_type())?, self.zone_name(zone.clone())?];
                return Ok(Some(self.builtin(Builtin::Truncate(part), instant_type(), args)));
            }
            ("timezone", [zone, value]) => return self.at_time_zone(zone.clone(), value.clone()).map(Some),
            ("make_date", [_, _, _]) => return Ok(Some(self.made(DataType::Date32, args)?.expr)),
            ("make_time", [_, _, _]) => return Ok(Some(self.made(TIME, args)?.expr)),
            _ if let Some(function) = Matching::named(name, args.len()) => {
                return self.matching(function, args).map(Some);
            }
            ("character_length" | "octet_length", [bytes]) if bytes.class() == Class::Bytes => {
                return Ok(Some(self.builtin(Builtin::ByteLength, DataType::Int32, args.to_vec())));
            }
            ("to_timestamp", [seconds]) if seconds.class().is_number() => {
                let seconds = self.cast(seconds.clone(), &DataType::Float64)?;
                return Ok(Some(self.builtin(Builtin::FromEpoch, instant_type(), vec![seconds])));
            }
            // A format with a `%` is DataFusion's own, and so are those of a `Duration`.
            ("to_char", [value, format])
                if value.class().is_number()
                    || (value.class() != Class::Interval
                        && text_of(format).is_none_or(|format| !format.contains('%'))) =>
            {
                return self.to_char(value.clone(), format.clone()).map(Some);
            }
            ("to_char", [span, format])
                if span.class() == Class::Interval
                    && !matches!(text_of(format).as_deref(), Some("pretty" | "ISO8601")) =>
            {
                return plan_err!("to_char takes no interval; use extract");
            }
            ("to_date" | "to_timestamp", [text, format])
                if text_of(format).is_some_and(|format| !format.contains('%')) =>
            {
                let expr =
                    self.builtin(Builtin::Parse, TIMESTAMP, vec![self.cast(text.clone(), &TEXT)?, format.clone()]);
                let to = if name == "to_date" { DataType::Date32 } else { instant_type() };
                return Ok(Some(self.cast(Typed { expr, data_type: TIMESTAMP }, &to)?.expr));
            }
            ("encode", [bytes, format]) if text_of(format).as_deref() == Some("base64") => {
                let line = Typed { expr: encode(bytes.expr.clone(), lit("base64pad")), data_type: DataType::Utf8 };
                return Ok(Some(self.builtin(Builtin::Base64Lines, DataType::Utf8, vec![line])));
            }
            ("to_hex", [number]) if number.data_type == DataType::Int32 => {
                let wide = self.cast(number.clone(), &DataType::Int64)?.expr;
                return Ok(Some(to_hex(wide & lit(i64::from(u32::MAX)))));
            }
            ("sqrt", [value]) if value.class() == Class::Decimal => {
                return Ok(Some(self.builtin(Builtin::ExactRoot, NUMERIC, args.to_vec())));
            }
            ("power", [base, exponent]) if has_exact_power(base, exponent) => {
                let decimal = Digits::of(&base.data_type).map_or(NUMERIC, Digits::data_type);
                let args = vec![self.cast(base.clone(), &decimal)?, self.cast(exponent.clone(), &DataType::Int32)?];
                return Ok(Some(self.builtin(Builtin::ExactPower, NUMERIC, args)));
            }
            ("sqrt", [_]) => Math::Sqrt,
            ("exp", [_]) => Math::Exp,
            ("ln", [_]) => Math::Ln,
            ("log", [_] | [_, _]) | ("log10", [_]) => Math::Log,
            ("log2", [_]) => Math::Log2,
            ("power", [_, _]) => Math::Power,
            ("sin", [_]) => Math::Sin,
            ("cos", [_]) => Math::Cos,
            ("tan", [_]) => Math::Tan,
            ("cot", [_]) => Math::Cot,
            ("acosh", [_]) => Math::Acosh,
            ("atanh", [_]) => Math::Atanh,
            ("asin", [_]) => Math::Asin,
            ("acos", [_]) => Math::Acos,
            ("degrees", [_]) => Math::Degrees,
            ("radians", [_]) => Math::Radians,
            _ => return Ok(None),
        };
        let doubles = args.iter().map(|arg| self.cast(arg.clone(), &DataType::Float64)).collect::<Result<_>>()?;
        Ok(Some(self.builtin(Builtin::Math(math), DataType::Float64, doubles)))
    }

    fn round(&self, rounding: Rounding, args: &[Typed]) -> Result<Option<Expr>> {
        let Some((value, places)) = args.split_first().filter(|(_, places)| places.len() <= 1) else { return Ok(None) };
        let (builtin, places) =
            (Builtin::Round(rounding), places.first().map(|n| self.cast(n.clone(), &DataType::Int32)));
        let Some(digits) = Digits::of(&value.data_type) else {
            // PostgreSQL rounds a float to no decimal places but zero.
            let rounded = |double| self.builtin(builtin, DataType::Float64, vec![double]);
            return places.is_none().then(|| self.cast(value.clone(), &DataType::Float64).map(rounded)).transpose();
        };
        let places = places.transpose()?;
        let fraction = match places.as_ref().map(Typed::as_constant) {
            None => 0,
            Some(Some(ScalarValue::Int32(Some(places)))) => i64::from(places).clamp(0, digits.fraction.max(36)),
            Some(_) => digits.fraction,
        };
        let args = [self.cast(value.clone(), &digits.data_type())?].into_iter().chain(places).collect();
        Ok(Some(self.builtin(builtin, Digits { whole: digits.whole + 1, fraction }.data_type(), args)))
    }

    fn extract(&self, part: Part, value: Typed) -> Result<Expr> {
        let value = if value.class() <= Class::Text { self.cast(value, &TIMESTAMP)? } else { value };
        let has_nanos = matches!(
            value.data_type,
            DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond)
        );
        let digits = match (part, value.class()) {
            (Part::Epoch, Class::Date) => Digits { whole: 18, fraction: 0 },
            _ => part.digits(if has_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond }),
        };
        Ok(self.builtin(Builtin::Extract(part), digits.data_type(), vec![value]))
    }

    fn truncate(&self, part: Part, value: Typed) -> Result<Expr> {
        let value = match value.class() {
            Class::Date => self.cast(value, &instant_type())?,
            Class::Null | Class::Text => self.cast(value, &TIMESTAMP)?,
            _ => value,
        };
        Ok(self.builtin(Builtin::Truncate(part), value.data_type.clone(), vec![value]))
    }

    /// A constant that names no zone is refused at once.
    fn zone_name(&self, zone: Typed) -> Result<Typed> {
        if !matches!(zone.class(), Class::Text | Class::Null) {
            return plan_err!("a time zone is named by a text, such as 'America/New_York'");
        }
        zone.as_constant().as_ref().and_then(|name| name.try_as_str()?).map(Zone::in_value).transpose()?;
        self.cast(zone, &TEXT)
    }

    fn to_char(&self, value: Typed, format: Typed) -> Result<Expr> {
        let from = match value.class() {
            Class::Integer | Class::Decimal if let Some(digits) = Digits::of(&value.data_type) => digits.data_type(),
            Class::Float => return plan_err!("to_char takes an exact number; cast the float to NUMERIC"),
            Class::Timestamp | Class::Instant | Class::Time | Class::Interval => value.data_type.clone(),
            // Only its offset depends on the session, and an index must not.
            _ if format.as_constant().is_none_or(|format| format.to_string().to_uppercase().contains("OF")) => {
                instant_type()
            }
            _ => TIMESTAMP,
        };
        Ok(self.builtin(Builtin::Format, DataType::Utf8, vec![self.cast(value, &from)?, self.cast(format, &TEXT)?]))
    }

    fn at_time_zone(&self, zone: Typed, value: Typed) -> Result<Expr> {
        let value = if value.class() == Class::Timestamp { value } else { self.cast(value, &instant_type())? };
        let result = match value.data_type {
            DataType::Timestamp(unit, None) => Zone::default().instant_type(unit),
            _ => TIMESTAMP,
        };
        Ok(self.builtin(Builtin::AtTimeZone, result, vec![value, self.zone_name(zone)?]))
    }
}

/// As in PostgreSQL, a power of two integers is a double. So is one whose exponent may have a fraction.
fn has_exact_power(base: &Typed, exponent: &Typed) -> bool {
    let is_whole_constant = |constant| matches!(comparand(&constant, &DataType::Int32, &Zone::default()), Ok(Some(_)));
    let (Some(_), Some(digits)) = (Digits::of(&base.data_type), Digits::of(&exponent.data_type)) else { return false };
    [base, exponent].iter().any(|number| number.class() == Class::Decimal)
        && (digits.fraction == 0 || exponent.as_constant().is_some_and(is_whole_constant))
}
