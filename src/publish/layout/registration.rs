//! The stored record of where an execution's results are.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::prefix::{Layout, Prefix};
use crate::error::{Error, ErrorKind, Result};
use crate::publish::names::{Execution, Project, parse_decimal};
use crate::publish::objects::versioned;

/// Where one execution's results are, for ever.
///
/// It prints and parses as the JSON that is stored, so it can travel with a task and spare the worker a lookup: see
/// [`ResultStore::holding`](crate::publish::ResultStore::holding).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    pub(crate) execution: Execution,
    pub(crate) prefix: Prefix,
    /// A cell's store. `None` is the store that holds the record, wherever that is moved.
    pub(crate) store: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Json {
    tenant: String,
    project: String,
    execution: i64,
    prefix: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    store: Option<String>,
}

impl Registration {
    /// The execution that was registered.
    pub fn execution(&self) -> &Execution {
        &self.execution
    }

    /// The layout that it was given. A child has its parent's.
    pub fn layout(&self) -> Layout {
        self.prefix.layout
    }

    /// What the keys of its results start with, up to and including a slash. A child has its parent's.
    pub fn prefix(&self) -> String {
        format!("{}/", self.prefix.folder)
    }

    pub(crate) fn flat(execution: &Execution) -> Self {
        Self { execution: execution.clone(), prefix: Prefix::flat(execution), store: None }
    }

    pub(crate) fn folder(project: &Project) -> String {
        format!("{}/{}/executions", project.tenant(), project.name())
    }

    pub(crate) fn key(execution: &Execution) -> String {
        format!("{}/{}.json", Self::folder(execution.project()), execution.id())
    }

    /// The execution whose record belongs at `key`.
    pub(crate) fn execution_at(project: &Project, key: &str) -> Option<Execution> {
        let id = key.strip_prefix(&Self::folder(project))?.strip_prefix('/')?.strip_suffix(".json")?;
        Some(project.execution(parse_decimal(id)?))
    }

    /// Reads the record that was stored for `execution` at `url`.
    pub(crate) fn decode(bytes: &[u8], execution: &Execution, url: &str) -> Result<Self> {
        match String::from_utf8_lossy(bytes).parse::<Self>() {
            Ok(record) if record.execution == *execution => Ok(record),
            Ok(_) => Err(Error::corrupt(format_args!("{url} is the registration of another execution"))),
            Err(error) if error.kind() == ErrorKind::UnsupportedFormat => {
                Err(Error::new(error.kind(), format!("{url}: {error}")))
            }
            Err(error) => Err(Error::corrupt(format_args!("{url}: {error}"))),
        }
    }
}

impl fmt::Display for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let project = self.execution.project();
        let json = Json {
            tenant: project.tenant().to_owned(),
            project: project.name().to_owned(),
            execution: self.execution.id(),
            prefix: self.prefix(),
            store: self.store.clone(),
        };
        f.write_str(&versioned::encode(&json))
    }
}

impl FromStr for Registration {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let json: Json =
            versioned::decode(text.as_bytes(), "the registration").map_err(|error| match error.kind() {
                ErrorKind::Corrupt => Error::invalid(format!("invalid registration: {error}")),
                _ => error,
            })?;
        let project = Project::new(&json.tenant, &json.project)?;
        let prefix = json.prefix.strip_suffix('/').and_then(|folder| Prefix::parse(&project, folder));
        let foreign = || Error::invalid(format!("invalid registration: {:?} is no prefix of its project", json.prefix));
        Ok(Self {
            execution: project.execution(json.execution),
            prefix: prefix.ok_or_else(foreign)?,
            store: json.store,
        })
    }
}
