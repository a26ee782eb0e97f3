//! The plans that a connection keeps.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::common::ParamValues;
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use overspill::{CancelToken, Database};
use tokio::sync::OwnedMutexGuard;

use super::bindings::{Bindings, Values};
use super::plan::{Assumption, Plan, Planner};
use crate::blocking::{self, CancelOnDrop};
use crate::session::{Access, Hold, Line, Premises};
use crate::statement::context::{Context, Host};
use crate::statement::output::Output;
use crate::statement::template::Prepared;

/// A connection forgets its plans when they are for this many statements.
const MOST_STATEMENTS: usize = 256;
/// For one statement, whose parameters come in several types.
const MOST_VARIANTS: usize = 16;

/// By the address of each statement, which is kept alive beside its plans.
#[derive(Default)]
pub(crate) struct Plans(HashMap<usize, (Prepared, Vec<Arc<Variant>>)>);

struct Variant {
    /// `None` records that the statement needs the planner.
    plan: Option<Plan>,
    assumptions: Vec<(usize, Assumption)>,
    premises: Premises,
    /// The connection's epoch in which the premises were last seen to hold.
    checked_in: AtomicU64,
    bindings: Arc<Bindings>,
}

enum Outcome {
    Ran(Output),
    Declined,
    /// A definition has changed.
    Stale,
}

impl Plans {
    /// `None` if nothing was done, and the planner must run the statement.
    pub async fn run(&mut self, host: &Host, statement: &Prepared, values: Values) -> Result<Option<Output>> {
        let address = Arc::as_ptr(&statement.0).addr();
        if self.0.len() == MOST_STATEMENTS && !self.0.contains_key(&address) {
            self.0.clear();
        }
        let (_, variants) = self.0.entry(address).or_insert_with(|| (statement.clone(), Vec::new()));
        if let Some(variant) = variants.iter().find(|variant| variant.suits(&values)) {
            match variant.clone().start(host, values.clone()).await? {
                Outcome::Ran(output) => return Ok(Some(output)),
                Outcome::Declined => return Ok(None),
                Outcome::Stale => variants.clear(),
            }
        }
        let Some(variant) = Box::pin(Variant::plan(host, statement, &values)).await?.map(Arc::new) else {
            return Ok(None);
        };
        variants.truncate(MOST_VARIANTS - 1);
        variants.insert(0, variant.clone());
        Ok(if let Outcome::Ran(output) = variant.start(host, values).await? { Some(output) } else { None })
    }
}

impl Variant {
    async fn plan(host: &Host, statement: &Prepared, values: &[ScalarValue]) -> Result<Option<Self>> {
        let (mut context, turn) = Context::start(host, ParamValues::from(values.to_vec())).await?;
        let bindings = Arc::<Bindings>::default();
        context.bindings = Some(bindings.clone());
        let mut planner =
            Planner { context: &mut context, bindings: bindings.clone(), values, assumptions: Vec::new() };
        let plan = planner.plan(statement.0.parsed.clone()).await.unwrap_or_default();
        let (assumptions, premises) = (planner.assumptions, context.tables.relations.take_premises());
        // A sequence's call remembers whether it may write, and only the planner tells a hidden table's name from its own.
        let is_keepable = (turn.access == Access::ReadWrite
            || !matches!(plan, Some(Plan::Insert { .. } | Plan::Change { .. })))
            && !(premises.has_temporary() && statement.0.names_a_schema);
        drop(context);
        turn.finish(Ok(is_keepable.then_some(Self {
            plan,
            assumptions,
            premises,
            checked_in: AtomicU64::new(0),
            bindings,
        })))
        .await
    }

    fn suits(&self, values: &[ScalarValue]) -> bool {
        self.assumptions.iter().all(|(position, assumption)| match (values.get(*position), assumption) {
            (Some(value), Assumption::Type(data_type)) => value.data_type() == *data_type,
            (Some(value), Assumption::Value(assumed)) => value == assumed,
            (None, _) => false,
        })
    }

    async fn start(self: Arc<Self>, host: &Host, values: Values) -> Result<Outcome> {
        let (line, cancel) = (host.slot.clone().lock_owned().await, CancelOnDrop::default());
        let (database, token) = (host.database.clone(), cancel.token());
        let is_brief = match &self.plan {
            None | Some(Plan::Select { .. }) => true,
            Some(plan) => line.is_open() && plan.is_brief(),
        };
        let work = move || self.run(line, database, token, values);
        if is_brief { blocking::briefly(work).await } else { blocking::spawn(work).await }
    }

    fn run(
        &self,
        line: OwnedMutexGuard<Line>,
        database: Database,
        cancel: CancelToken,
        values: Values,
    ) -> Result<Outcome> {
        let mut hold = Hold::take(line, database, cancel)?;
        if self.checked_in.load(Relaxed) != hold.line.epoch() {
            if !self.premises.hold_in(&hold.line.snapshots()?)? {
                return Ok(Outcome::Stale);
            }
            self.checked_in.store(hold.line.epoch(), Relaxed);
        }
        let Some(plan) = &self.plan else { return Ok(Outcome::Declined) };
        match (self.bindings.during(values.clone(), hold.began, || plan.run(&mut hold, &values))?, plan) {
            (None, _) => Ok(Outcome::Declined),
            (Some(output), Plan::Select { .. }) => Ok(Outcome::Ran(output)),
            (Some(output), _) => hold.keep().map(|()| Outcome::Ran(output)),
        }
    }
}
