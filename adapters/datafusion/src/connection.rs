//! One line of statements.

use std::fmt;

use datafusion::common::{ParamValues, TableReference, plan_err};
use datafusion::error::Result;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::parser::Statement;
use parking_lot::Mutex;

use crate::blocking;
use crate::files::FileSettings;
use crate::statement::{
    self, Bulk, Context, Extras, Host, Output, Parsed, Prepared, SchemaScript, Statements, check_length,
    in_session_zone,
};

/// Runs statements one after another, on a Tokio runtime. Outside `BEGIN`, each commits by itself.
///
/// A statement that fails, or whose future is dropped, changes nothing, and an open transaction goes on. Only a
/// statement that is dropped while it commits may have taken effect. Dropping the connection rolls back.
pub struct Connection(Host, Mutex<Statements>);

impl Connection {
    pub(crate) fn new(host: Host) -> Self {
        Self(host, Mutex::default())
    }

    /// Runs one statement.
    pub async fn execute(&mut self, sql: &str) -> Result<Output> {
        self.execute_with(sql, no_parameters()).await
    }

    /// Runs one statement, with values for its `$1`, `$2` and so on, such as a `Vec<ScalarValue>`.
    pub async fn execute_with(&mut self, sql: &str, parameters: impl Into<ParamValues>) -> Result<Output> {
        if let Some(bulk) = Bulk::of(sql)? {
            return in_session_zone(&self.0, Box::pin(bulk.run(&self.0, parameters.into(), None)).await?);
        }
        check_length(&self.0, sql)?;
        in_session_zone(&self.0, self.1.get_mut().execute(&self.0, sql, parameters.into()).await?)
    }

    /// Runs a `COPY ... FROM STDIN`, whose rows `input` gives on a blocking thread.
    pub async fn copy_from(&mut self, sql: &str, input: impl std::io::Read + Send + 'static) -> Result<Output> {
        match Bulk::of(sql)?.filter(Bulk::reads_input) {
            Some(copy) => copy.run(&self.0, no_parameters(), Some(Box::new(input))).await,
            None => plan_err!("copy_from runs only COPY ... FROM STDIN"),
        }
    }

    /// Parses a statement for [`execute_prepared`](Self::execute_prepared). Its tables are looked up when it runs.
    pub fn prepare(&self, sql: &str) -> Result<Prepared> {
        check_length(&self.0, sql)?;
        Prepared::parse(&self.0, sql)
    }

    /// Runs a prepared statement, with values for its `$1`, `$2` and so on.
    pub async fn execute_prepared(
        &mut self,
        statement: &Prepared,
        parameters: impl Into<ParamValues>,
    ) -> Result<Output> {
        in_session_zone(&self.0, self.1.get_mut().execute_prepared(&self.0, statement, parameters.into()).await?)
    }

    /// The database's definitions as this connection sees them now, in SQL that PostgreSQL takes too.
    pub async fn schema_script(&mut self) -> Result<SchemaScript> {
        let (context, turn) = Context::start(&self.0, no_parameters()).await?;
        turn.finish(statement::schema_script(&context).await).await
    }

    /// Runs a statement that is parsed already.
    pub async fn execute_statement(
        &mut self,
        statement: Statement,
        parameters: impl Into<ParamValues>,
    ) -> Result<Output> {
        let parsed = Parsed::from_tree(statement, Extras::default())?;
        in_session_zone(&self.0, self.1.get_mut().execute_parsed(&self.0, parsed, parameters.into()).await?)
    }

    /// A table as this connection sees it now, for DataFusion's `DataFrame` calls. It never changes, and takes no writes.
    pub async fn table(&mut self, name: impl Into<TableReference>) -> Result<DataFrame> {
        let (context, turn) = Context::start(&self.0, no_parameters()).await?;
        let table = SessionContext::new_with_state(context.state).table(name).await;
        turn.finish(table).await
    }

    /// The place to register functions, object stores and other tables. Its own `sql` does not see the database.
    pub fn context(&self) -> &SessionContext {
        self.1.lock().forget_plans();
        &self.0.session
    }

    /// Says who hears of what is noticed in a file, and whether `COPY` guards against formulas.
    pub fn set_file_settings(&mut self, settings: FileSettings) {
        self.context().state_ref().write().config_mut().set_extension(std::sync::Arc::new(settings));
    }

    /// Whether a `BEGIN` is still open. It waits for a dropped statement to stop.
    pub async fn is_in_transaction(&self) -> bool {
        self.0.slot.lock().await.is_open()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Ok(mut line) = self.0.slot.try_lock() {
            blocking::drop_aside(std::mem::take(&mut *line));
        }
    }
}

fn no_parameters() -> ParamValues {
    ParamValues::List(Vec::new())
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("database", &self.0.database).finish_non_exhaustive()
    }
}
