//! The two ways in which a statement names files to read: `FROM 'name'` and `CREATE EXTERNAL TABLE`.

use std::fmt;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use datafusion::catalog::{DynamicFileCatalog, Session, TableProvider, TableProviderFactory, UrlTableFactory};
use datafusion::common::{exec_datafusion_err, internal_datafusion_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::CreateExternalTable;
use datafusion::prelude::SessionContext;

use super::kind::Kind;
use super::location::{Location, Reach};
use super::options::Options;
use super::table::{FileTable, Request};

/// A session of `state` that reads files as we do.
pub(crate) fn with_files(mut state: SessionState) -> SessionContext {
    for (word, kind) in Kind::WORDS {
        state.table_factories_mut().insert(word.to_uppercase(), Arc::new(Declared(kind)));
    }
    let named = Arc::new(Named::default());
    state.register_catalog_list(Arc::new(DynamicFileCatalog::new(state.catalog_list().clone(), named.clone())));
    let session = SessionContext::new_with_state(state);
    let weak = session.state_weak_ref();
    named.state.get_or_init(|| Box::new(move || Some(weak.upgrade()?.read().clone())));
    session
}

#[derive(Debug)]
struct Declared(Kind);

#[async_trait]
impl TableProviderFactory for Declared {
    async fn create(&self, state: &dyn Session, create: &CreateExternalTable) -> Result<Arc<dyn TableProvider>> {
        let mut locations = Vec::new();
        for name in &create.locations {
            locations.push(Location::find(state, name).await?);
        }
        let request = Request {
            kind: self.0,
            locations,
            columns: Some(create.schema.inner().clone()).filter(|schema| !schema.fields().is_empty()),
            partitions: create.table_partition_cols.clone(),
            options: Options::new(create.options.clone())?,
        };
        Ok(Arc::new(FileTable::open(state, request).await?))
    }
}

/// Is asked for each name that no table has.
#[derive(Default)]
struct Named {
    state: OnceLock<Box<dyn Fn() -> Option<SessionState> + Send + Sync>>,
}

impl fmt::Debug for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Named")
    }
}

#[async_trait]
impl UrlTableFactory for Named {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        // A mistyped table must not become the folder of that name.
        if !name.contains(['.', '/']) {
            return Ok(None);
        }
        let state = self.state.get().and_then(|state| state());
        let state = state.ok_or_else(|| internal_datafusion_err!("the connection is closed"))?;
        let location = Location::find(&state, name).await?;
        let files = location.files(&state).await?;
        let near = files.iter().filter(|file| file.reach != Reach::InSubfolder);
        let mut kinds = near.filter_map(|file| Kind::of_file(&file.name));
        let Some(kind) = kinds.next() else { return Ok(None) };
        if let Some(other) = kinds.find(|other| !other.is_like(kind)) {
            let (one, other) = (kind.word(), other.word());
            return plan_err!("{name} has both {one} and {other} files; choose with a pattern such as *.{one}");
        }
        let table = FileTable::open(&state, Request::new(kind, location)).await.map_err(|error| match error {
            DataFusionError::Execution(cause) if cause.contains("OPTIONS (") => {
                exec_datafusion_err!("{cause} (options go in CREATE EXTERNAL TABLE, or COPY ... FROM)")
            }
            other => other,
        });
        Ok(Some(Arc::new(table?)))
    }
}
