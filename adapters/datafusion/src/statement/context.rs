//! What every statement plans with.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use datafusion::catalog::SchemaProvider;
use datafusion::common::{DFSchema, ParamValues, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::{IdentNormalizer, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, VisitMut};
use overspill::{Database, ErrorKind};

use super::small::Bindings;
use super::syntax::visit;
use crate::blocking;
use crate::collection::ColumnCache;
use crate::dialect::Dialect;
use crate::error::refusal;
use crate::memory::batch_bytes;
use crate::session::{
    Access, ParsedRelations, Relations, SequenceUse, Snapshots, Stored, StoredSql, Tables, TransactionSlot, Turn,
    overlay, register_sequence_functions,
};
use crate::subquery::make_runnable;
use crate::table::{Store, StoredTable};
use crate::typing::{Origin, Typer};

/// What lasts from one statement of a connection to the next.
#[derive(Clone)]
pub(crate) struct Host {
    pub database: Database,
    pub session: SessionContext,
    pub slot: TransactionSlot,
    pub columns: Arc<ColumnCache>,
    pub parsed: Arc<ParsedRelations>,
    pub sequences: Arc<SequenceUse>,
    /// Views are planned with a context, and a context finds views. This ties that knot.
    pub stored_sql: fn(Host, Moment) -> Arc<dyn StoredSql>,
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("database", &self.database).finish_non_exhaustive()
    }
}

/// What a statement knows of its transaction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    began: SystemTime,
    access: Access,
}

impl Host {
    /// Folds `ident` to lower case, unless it is quoted or the session says not to.
    pub(super) fn name(&self, ident: &Ident) -> String {
        IdentNormalizer::new(self.normalizes()).normalize(ident.clone())
    }

    fn normalizes(&self) -> bool {
        self.session.enable_ident_normalization()
    }
}

pub(crate) struct Context<'h> {
    pub(super) host: &'h Host,
    pub state: SessionState,
    pub(super) tables: Arc<Tables>,
    parameters: ParamValues,
    moment: Moment,
    /// Set if what is compiled is to serve later statements too.
    pub(super) bindings: Option<Arc<Bindings>>,
}

impl<'h> Context<'h> {
    pub async fn start(host: &'h Host, parameters: ParamValues) -> Result<(Self, Turn)> {
        let (turn, snapshots) = Turn::take(&host.slot, &host.database).await?;
        let context = Self::of(host, snapshots, Moment { began: turn.began, access: turn.access })?;
        Ok((Self { parameters, ..context }, turn))
    }

    fn of(host: &'h Host, snapshots: Snapshots, moment: Moment) -> Result<Self> {
        let (relations, planner) =
            (Relations::new(snapshots, host.parsed.clone()), (host.stored_sql)(host.clone(), moment));
        let batch_bytes = batch_bytes(host.database.budget());
        Self::over(host, Arc::new(Tables::new(Arc::new(relations), planner, host.columns.clone(), batch_bytes)), moment)
    }

    pub(super) fn over(host: &'h Host, tables: Arc<Tables>, moment: Moment) -> Result<Self> {
        let mut state = host.session.state();
        // As in PostgreSQL, `now()` is when the transaction began.
        state.execution_props_mut().query_execution_start_time = Some(moment.began.into());
        overlay(&mut state, tables.clone());
        register_sequence_functions(&mut state, &tables.relations, &host.sequences, moment.access)?;
        Ok(Self { host, state, tables, parameters: ParamValues::List(Vec::new()), moment, bindings: None })
    }

    /// Another over the same tables, with no parameters.
    pub(super) fn sibling(&self) -> Result<Self> {
        Self::over(self.host, self.tables.clone(), self.moment)
    }

    /// One that sees what the statement has written so far.
    pub(super) async fn refreshed(&self, turn: &Turn) -> Result<Self> {
        Self::of(self.host, turn.with_line(|line| line.snapshots()).await?, self.moment)
    }

    /// The bare name of a table or an index.
    pub(super) fn object_name(&self, name: &ObjectName) -> Result<String> {
        let reference = object_name_to_table_reference(name.clone(), self.host.normalizes())?;
        let options = &self.state.config_options().catalog;
        let resolved = reference.resolve(&options.default_catalog, &options.default_schema);
        if *resolved.catalog != options.default_catalog || *resolved.schema != options.default_schema {
            return not_impl_err!(
                "{name} is outside the schema {}, which has all stored tables",
                options.default_schema
            );
        }
        Ok(resolved.table.to_string())
    }

    /// The files and other tables that only this connection has.
    pub(super) fn externals(&self) -> Result<Arc<dyn SchemaProvider>> {
        self.host.session.state_ref().read().schema_for_ref("")
    }

    /// Runs `work`, which reads the snapshot, on a blocking thread.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tables) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let tables = self.tables.clone();
        blocking::spawn(move || work(&tables)).await
    }

    pub(super) async fn find(&self, name: &str) -> Result<Option<Stored>> {
        let name = name.to_owned();
        self.read(move |tables| tables.find(&name)).await
    }

    /// A table that another definition names.
    pub(super) async fn table_in(&self, store: Store, name: &str) -> Result<Arc<StoredTable>> {
        let name = name.to_owned();
        let find = move |tables: &Tables| match tables.relations.find_in(store, &name)? {
            Some(Stored::Table(table)) => Ok(table),
            _ => Err(refusal(ErrorKind::Corrupt, format!("a definition names the table {name:?}, which is gone"))),
        };
        self.read(find).await
    }

    /// The bare name for something new in `store`, unless a collection or an external table has it.
    pub(super) async fn new_name(&self, name: &ObjectName, store: Store) -> Result<String> {
        let name = self.object_name(name)?;
        match self.find(&name).await? {
            Some(Stored::Collection(_)) if store == Store::Temporary => Ok(name),
            Some(Stored::Collection(_)) | None => self.target_if_any(&name).await.map(|_| name),
            Some(_) => Ok(name),
        }
    }

    /// The table that a statement is to change, if nothing else has its name.
    pub(super) async fn target_if_any(&self, name: &str) -> Result<Option<Arc<StoredTable>>> {
        let (name, externals) = (name.to_owned(), self.externals()?);
        let read_only = |message| Err(refusal(ErrorKind::ReadOnly, message));
        self.read(move |tables| match tables.find(&name)? {
            Some(Stored::Table(table)) => Ok(Some(table)),
            Some(other @ (Stored::View(..) | Stored::Sequence(..))) => {
                plan_err!("{name:?} is a {}, and no table", other.noun())
            }
            Some(Stored::Collection(_)) => {
                read_only(format!("{name:?} is a collection, and so read-only; CREATE TABLE ... AS SELECT copies it"))
            }
            None if externals.table_exist(&name) => {
                read_only(format!("{name:?} is an external table, and so read-only; COPY ... TO writes files"))
            }
            None => Ok(None),
        })
        .await
    }

    pub(super) async fn target(&self, name: &ObjectName) -> Result<Arc<StoredTable>> {
        let name = self.object_name(name)?;
        self.target_if_any(&name).await?.map_or_else(|| plan_err!("there is no table {name:?}"), Ok)
    }

    /// The plan is typed, has its parameters' values, and may be made part of another.
    pub(super) async fn plan(&self, mut statement: Statement) -> Result<LogicalPlan> {
        visit(&mut statement, &mut Dialect::new(&self.state)).break_value().map_or(Ok(()), Err)?;
        let plan = self.state.statement_to_plan(statement).await?;
        make_runnable(self.typer()?.plan(plan)?)
    }

    fn typer(&self) -> Result<Typer<'_>> {
        Typer::new(Origin::Sql(&self.parameters), self.state.config_options())
    }

    pub(super) async fn plan_sql(&self, statement: ast::Statement) -> Result<LogicalPlan> {
        self.plan(Statement::Statement(Box::new(statement))).await
    }

    /// For an expression that a sink computes, outside any plan.
    pub(super) fn compile(&self, expr: ast::Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
        let expr = self.analyze(expr, schema)?;
        let expr = if let Some(bindings) = &self.bindings { bindings.defer_clock(expr, &self.state)? } else { expr };
        self.state.create_physical_expr(self.simplify(expr, schema)?, schema)
    }

    /// Checks and types `expr`, and gives it its parameters' values.
    pub(super) fn analyze(&self, mut expr: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        expr.visit(&mut Dialect::new(&self.state)).break_value().map_or(Ok(()), Err)?;
        let expr = self.state.create_logical_expr_from_sql_expr(ast::ExprWithAlias { expr, alias: None }, schema)?;
        self.typer()?.alone(expr, schema)
    }

    /// The form in which an analyzed expression reaches a scan. Some functions, such as `now`, run only after this.
    pub(super) fn simplify(&self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let context = SimplifyContext::builder()
            .with_schema(Arc::new(schema.clone()))
            .with_config_options(self.state.config_options().clone())
            .with_query_execution_start_time(self.state.execution_props().query_execution_start_time);
        let simplifier = ExprSimplifier::new(context.build());
        simplifier.simplify(simplifier.coerce(expr, schema)?)
    }
}
