//! `nextval`, `setval`, `currval`, `lastval` and `pg_get_serial_sequence`.
//!
//! When a call is simplified, its sequence's name is looked up, and the call is bound to what was found. So a plan that
//! is kept for later statements holds no snapshot.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Int64Array};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{TableReference, exec_datafusion_err, exec_err, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility, create_udf,
};
use datafusion::scalar::ScalarValue;
use parking_lot::Mutex;

use super::counters::Counters;
use super::relations::{Relations, Stored};
use super::transaction::{Access, read_only};
use crate::blocking;
use crate::format::{CounterId, Owner, Position, Sequence};
use crate::table::Store;

/// One connection's use of the sequences.
#[derive(Debug)]
pub(crate) struct SequenceUse {
    pub counters: Arc<Counters>,
    latest: Mutex<Latest>,
}

#[derive(Debug, Default)]
struct Latest {
    by_counter: HashMap<CounterId, i64>,
    of_any: Option<i64>,
}

impl SequenceUse {
    pub fn new(counters: Arc<Counters>) -> Self {
        Self { counters, latest: Mutex::default() }
    }
}

pub(crate) fn register_sequence_functions(
    state: &mut SessionState,
    relations: &Arc<Relations>,
    usage: &Arc<SequenceUse>,
    access: Access,
) -> Result<()> {
    // A plan that is kept runs only inside a write, which a transaction that is READ ONLY refuses by itself.
    use DataType::{Boolean, Int64, Utf8};
    let set_forms = vec![TypeSignature::Exact(vec![Utf8, Int64]), TypeSignature::Exact(vec![Utf8, Int64, Boolean])];
    for (operation, forms) in [
        (Operation::Next, TypeSignature::Exact(vec![Utf8])),
        (Operation::Current, TypeSignature::Exact(vec![Utf8])),
        (Operation::Set, TypeSignature::OneOf(set_forms)),
        (Operation::Last, TypeSignature::Nullary),
    ] {
        let (signature, subject) = (Signature::new(forms, Volatility::Volatile), Subject::Named(relations.clone()));
        state.register_udf(Arc::new(Call { operation, signature, subject, usage: usage.clone(), access }.into()))?;
    }
    let relations = relations.clone();
    let owned = Arc::new(move |arguments: &[ColumnarValue]| owned_sequence(&relations, arguments));
    state.register_udf(Arc::new(create_udf(
        "pg_get_serial_sequence",
        vec![Utf8, Utf8],
        Utf8,
        Volatility::Stable,
        owned,
    )))?;
    Ok(())
}

/// The name that `text` spells as SQL would, such as `public."Order_id_seq"`.
pub(crate) fn name_in_text(text: &str) -> String {
    TableReference::parse_str(text).table().to_owned()
}

fn owned_sequence(relations: &Relations, arguments: &[ColumnarValue]) -> Result<ColumnarValue> {
    let [ColumnarValue::Scalar(ScalarValue::Utf8(Some(table))), ColumnarValue::Scalar(ScalarValue::Utf8(Some(column)))] =
        arguments
    else {
        return not_impl_err!("pg_get_serial_sequence of names that are not constants");
    };
    let owner = Owner { table: name_in_text(table), column: column.clone() };
    let candidates = blocking::in_place(|| match relations.find(&owner.table)? {
        Some(Stored::Table(table)) => table.column(column).and_then(|_| relations.all_in(table.store)),
        _ => plan_err!("there is no table {:?}", owner.table),
    })?;
    let is_owned =
        |stored: &Stored| matches!(stored, Stored::Sequence(_, found) if found.owner.as_ref() == Some(&owner));
    let name = candidates.into_iter().find(|(_, stored)| is_owned(stored)).map(|(name, _)| name);
    Ok(ScalarValue::Utf8(name.map(|name| TableReference::partial("public", name).to_quoted_string())).into())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Operation {
    Next,
    Current,
    Set,
    Last,
}

#[derive(Clone, Debug)]
enum Subject {
    /// By the first argument.
    Named(Arc<Relations>),
    Bound {
        name: String,
        store: Store,
        sequence: Arc<Sequence>,
    },
}

#[derive(Clone, Debug)]
struct Call {
    operation: Operation,
    signature: Signature,
    subject: Subject,
    usage: Arc<SequenceUse>,
    access: Access,
}

impl Call {
    fn identity(&self) -> (Operation, Option<CounterId>) {
        match &self.subject {
            Subject::Named(_) => (self.operation, None),
            Subject::Bound { sequence, .. } => (self.operation, Some(sequence.counter)),
        }
    }

    fn set(&self, name: &str, store: Store, sequence: &Sequence, call: &ScalarFunctionArgs) -> Result<Int64Array> {
        let values = call.args[1].to_array(call.number_rows)?.as_primitive::<Int64Type>().clone();
        let are_used =
            call.args.get(2).cloned().unwrap_or(ScalarValue::from(true).into()).into_array(call.number_rows)?;
        let results = values.iter().zip(are_used.as_boolean()).map(|(value, is_used)| {
            let Some((value, is_used)) = value.zip(is_used) else { return Ok(None) };
            if !(sequence.min..=sequence.max).contains(&value) {
                return exec_err!(
                    "{value} is outside the sequence {name:?}, from {} to {}",
                    sequence.min,
                    sequence.max
                );
            }
            let position = if is_used { Position::After(value) } else { Position::Before(value) };
            blocking::in_place(|| self.usage.counters.set(store, sequence, position))?;
            self.usage.latest.lock().by_counter.extend(is_used.then_some((sequence.counter, value)));
            Ok(Some(value))
        });
        results.collect()
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl ScalarUDFImpl for Call {
    fn name(&self) -> &str {
        match self.operation {
            Operation::Next => "nextval",
            Operation::Current => "currval",
            Operation::Set => "setval",
            Operation::Last => "lastval",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int64)
    }

    fn simplify(&self, arguments: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let text = arguments.first().and_then(|name| name.as_literal()?.try_as_str()?);
        let (Subject::Named(relations), Some(text)) = (&self.subject, text) else {
            return Ok(ExprSimplifyResult::Original(arguments));
        };
        let subject = bind(relations, text)?;
        Ok(ExprSimplifyResult::Simplified(ScalarUDF::from(Self { subject, ..self.clone() }).call(arguments)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let unused = |what: &str| exec_datafusion_err!("this connection has not yet taken a value of {what}");
        let (name, store, sequence) = match (&self.subject, call.args.first()) {
            (Subject::Bound { name, store, sequence }, _) => (name, *store, sequence),
            (Subject::Named(_), None) => {
                return Ok(
                    ScalarValue::from(self.usage.latest.lock().of_any.ok_or_else(|| unused("a sequence"))?).into()
                );
            }
            (Subject::Named(relations), Some(ColumnarValue::Scalar(ScalarValue::Utf8(Some(text))))) => {
                return Self { subject: bind(relations, text)?, ..self.clone() }.invoke_with_args(call);
            }
            (Subject::Named(_), Some(_)) => return not_impl_err!("{} of a name that is not a constant", self.name()),
        };
        let values = match self.operation {
            Operation::Current | Operation::Last => {
                let latest = self.usage.latest.lock().by_counter.get(&sequence.counter).copied();
                Int64Array::from_value(latest.ok_or_else(|| unused(&format!("{name:?}")))?, call.number_rows)
            }
            _ if self.access == Access::ReadOnly && store == Store::Durable => return Err(read_only()),
            Operation::Set => self.set(name, store, sequence, &call)?,
            Operation::Next => {
                let values = self.usage.counters.next_values(store, name, sequence, call.number_rows)?;
                if let (Some(&last), mut latest) = (values.last(), self.usage.latest.lock()) {
                    latest.by_counter.insert(sequence.counter, last);
                    latest.of_any = Some(last);
                }
                values.into()
            }
        };
        Ok(ColumnarValue::Array(Arc::new(values)))
    }
}

fn bind(relations: &Relations, text: &str) -> Result<Subject> {
    let name = name_in_text(text);
    match relations.find(&name)?.ok_or_else(|| plan_datafusion_err!("there is no sequence {name:?}"))? {
        Stored::Sequence(store, sequence) => Ok(Subject::Bound { name, store, sequence }),
        other => plan_err!("{name:?} is a {}, and no sequence", other.noun()),
    }
}
