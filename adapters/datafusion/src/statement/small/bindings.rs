//! What changes from one run of a kept plan to the next: the parameters and the clock.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::SystemTime;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{internal_err, not_impl_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{self, Value};
use parking_lot::Mutex;

/// Those of `$1`, `$2` and so on, in one run.
pub(crate) type Values = Arc<Vec<ScalarValue>>;

/// The position of `$1`, `$2` and so on, from 0.
pub(crate) fn parameter_in(value: &Value) -> Option<usize> {
    let Value::Placeholder(name) = value else { return None };
    name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}

pub(crate) fn parameter_of(expr: &ast::Expr) -> Option<usize> {
    if let ast::Expr::Value(value) = expr { parameter_in(&value.value) } else { None }
}

/// A plan belongs to one connection, so one run at a time sets these.
#[derive(Debug, Default)]
pub(crate) struct Bindings(Mutex<Option<Run>>);

#[derive(Debug)]
struct Run {
    values: Values,
    began: SystemTime,
}

impl Bindings {
    pub(super) fn during<T>(&self, values: Values, began: SystemTime, work: impl FnOnce() -> T) -> T {
        *self.0.lock() = Some(Run { values, began });
        let outcome = work();
        *self.0.lock() = None;
        outcome
    }

    fn function(self: &Arc<Self>, name: String, data_type: DataType, source: Source) -> ScalarUDF {
        Bound { name, signature: Signature::nullary(Volatility::Volatile), data_type, source, bindings: self.clone() }
            .into()
    }

    pub(super) fn parameter(self: &Arc<Self>, position: usize, data_type: DataType) -> ScalarUDF {
        self.function(format!("overspill_parameter_{position}"), data_type, Source::Parameter(position))
    }

    /// Keeps `now()` and its like from becoming constants.
    pub fn defer_clock(self: &Arc<Self>, expr: Expr, state: &SessionState) -> Result<Expr> {
        let deferred = expr.transform_up(|expr| match &expr {
            Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Stable => {
                Ok(Transformed::no(expr))
            }
            Expr::ScalarFunction(call) if call.args.is_empty() => {
                let (options, function) = (state.config_options().clone(), call.func.clone());
                let data_type = clock(&function, &options, SystemTime::now())?.data_type();
                let name = format!("overspill_{}", function.name());
                Ok(Transformed::yes(self.function(name, data_type, Source::Clock(function, options)).call(Vec::new())))
            }
            Expr::ScalarFunction(call) => not_impl_err!("keeping a plan that calls {}", call.name()),
            _ => Ok(Transformed::no(expr)),
        });
        Ok(deferred?.data)
    }
}

fn clock(function: &ScalarUDF, options: &Arc<ConfigOptions>, time: SystemTime) -> Result<ScalarValue> {
    let context = SimplifyContext::builder()
        .with_config_options(options.clone())
        .with_query_execution_start_time(Some(time.into()));
    match function.simplify(Vec::new(), &context.build())? {
        ExprSimplifyResult::Simplified(Expr::Literal(value, _)) => Ok(value),
        _ => not_impl_err!("keeping a plan that calls {}", function.name()),
    }
}

#[derive(Debug)]
enum Source {
    Parameter(usize),
    Clock(Arc<ScalarUDF>, Arc<ConfigOptions>),
}

#[derive(Debug)]
struct Bound {
    name: String,
    signature: Signature,
    data_type: DataType,
    source: Source,
    bindings: Arc<Bindings>,
}

impl PartialEq for Bound {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Bound {}

impl Hash for Bound {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Bound {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.data_type.clone())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let Some(run) = &*self.bindings.0.lock() else { return internal_err!("{} has no value now", self.name) };
        match &self.source {
            Source::Parameter(position) => Ok(run.values[*position].clone().into()),
            Source::Clock(function, options) => clock(function, options, run.began).map(Into::into),
        }
    }
}
