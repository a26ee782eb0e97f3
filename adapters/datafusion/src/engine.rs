//! A database, ready for SQL.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnv;
use overspill::Database;

use crate::collection::ColumnCache;
use crate::connection::Connection;
use crate::dialect::Scopes;
use crate::files::with_files;
use crate::memory::{runtime_env, session_config};
use crate::optimizer::logical_rules;
use crate::scan::physical_rules;
use crate::session::{Counters, ExtremesByIndex, SequenceUse, keys_of};
use crate::statement::{Host, stored_sql_planner};
use crate::subquery::{BareCorrelations, Planner};
use crate::typing;
use crate::union_order::with_union_order;

/// SQL over one [`Database`]. All of its connections, and DataFusion's operators in them, share the database's budget.
#[derive(Clone, Debug)]
pub struct Engine {
    database: Database,
    runtime: Arc<RuntimeEnv>,
    columns: Arc<ColumnCache>,
    counters: Arc<Counters>,
}

impl Engine {
    /// Writes nothing, so the database may be read-only.
    pub fn new(database: Database) -> Result<Self> {
        let counters = Arc::new(Counters::new(database.clone()));
        Ok(Self { runtime: runtime_env(database.budget())?, database, columns: Arc::default(), counters })
    }

    /// A connection with its own transaction, settings and external tables.
    pub fn connect(&self) -> Connection {
        let mut config = session_config(self.database.budget()).with_information_schema(true);
        config.options_mut().sql_parser.parse_float_as_decimal = true;
        // Queries count on the order of a sorted subquery, as under `string_agg`.
        config.options_mut().sql_parser.enable_subquery_sort_elimination = false;
        // This shortcut for DISTINCT or GROUP BY under a LIMIT misplaces NaN.
        config.options_mut().optimizer.enable_topk_aggregation = false;
        // DataFusion may know that a CASE is never NULL, forget it when it picks operators, and then refuse its own plan.
        config.options_mut().execution.skip_physical_aggregate_schema_check = true;
        let state = SessionStateBuilder::new().with_config(config).with_runtime_env(self.runtime.clone());
        let state = typing::install(state.with_default_features())
            .with_analyzer_rule(Arc::new(BareCorrelations))
            .with_relation_planners(vec![Arc::new(Scopes { keys_of })])
            .with_optimizer_rules(logical_rules())
            .with_optimizer_rule(Arc::new(ExtremesByIndex))
            .with_physical_optimizer_rules(with_union_order(physical_rules()))
            .with_query_planner(Arc::new(Planner));
        let session = with_files(state.build());
        let (database, columns) = (self.database.clone(), self.columns.clone());
        let sequences = Arc::new(SequenceUse::new(self.counters.clone()));
        Connection::new(Host {
            database,
            session,
            slot: Arc::default(),
            columns,
            parsed: Arc::default(),
            sequences,
            stored_sql: stored_sql_planner,
        })
    }

    /// For checks, backups and the budget's meters.
    pub fn database(&self) -> &Database {
        &self.database
    }
}
