//! A view's definition. This is a stored format.
//!
//! The query is kept as it was written. What its names meant then is kept beside it, so that a table or a column can be
//! renamed, or a column added, without changing what the view gives.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ViewDefinition {
    pub query: String,
    pub columns: Vec<String>,
    pub sources: Vec<ViewSource>,
}

/// A table, a sequence or another view that the query uses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ViewSource {
    pub relation: Binding,
    /// Those that the query uses, in the order that they had.
    pub columns: Vec<Binding>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Binding {
    /// The name in the query.
    pub written: String,
    pub current: String,
}

impl Binding {
    pub fn new(name: &str) -> Self {
        Self { written: name.to_owned(), current: name.to_owned() }
    }
}

impl ViewDefinition {
    pub fn source(&self, relation: &str) -> Option<&ViewSource> {
        self.sources.iter().find(|source| source.relation.current == relation)
    }

    pub fn uses_column(&self, relation: &str, column: &str) -> bool {
        self.source(relation).is_some_and(|source| source.columns.iter().any(|used| used.current == column))
    }
}
