//! What a host decides about files.

use std::fmt;
use std::sync::Arc;

use datafusion::prelude::SessionConfig;
use overspill::command::output::sheet::Formulas;

/// How a connection treats files. Give it to [`Connection::set_file_settings`](crate::Connection::set_file_settings).
#[derive(Clone)]
pub struct FileSettings {
    pub(crate) formulas: Formulas,
    on_note: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Default for FileSettings {
    fn default() -> Self {
        Self { formulas: Formulas::Raw, on_note: Arc::new(|_| {}) }
    }
}

impl FileSettings {
    /// Whether `COPY` to CSV puts an apostrophe before text that a spreadsheet would run. By default it does not.
    pub fn guard_formulas(self, is_on: bool) -> Self {
        Self { formulas: if is_on { Formulas::Guarded } else { Formulas::Raw }, ..self }
    }

    /// Calls `listener` with what a person might not expect, such as a title that was passed over.
    pub fn on_note(self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_note: Arc::new(listener), ..self }
    }

    pub(crate) fn of(config: &SessionConfig) -> Arc<Self> {
        config.get_extension().unwrap_or_default()
    }

    pub(crate) fn note(&self, note: &str) {
        (self.on_note)(note);
    }
}

impl fmt::Debug for FileSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSettings").field("formulas", &self.formulas).finish_non_exhaustive()
    }
}
