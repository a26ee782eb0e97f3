//! A statement's `OPTIONS`. Each is taken by the code that obeys it, and one that is left over is refused.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::str::FromStr;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;

/// DataFusion's name for the options of a format, which may be left out.
const PREFIX: &str = "format.";

#[derive(Clone, Debug, Default)]
pub(crate) struct Options(BTreeMap<String, String>);

impl Options {
    pub fn new(pairs: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        let mut options = BTreeMap::new();
        for (key, value) in pairs {
            let lower = key.to_lowercase();
            if options.insert(lower.strip_prefix(PREFIX).unwrap_or(&lower).to_owned(), value).is_some() {
                return plan_err!("the option {key} is given twice");
            }
        }
        Ok(Self(options))
    }

    pub fn text(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    pub fn set_default(&mut self, key: &str, value: &str) {
        self.0.entry(key.to_owned()).or_insert_with(|| value.to_owned());
    }

    /// Says whether the option was there and `is_wanted`.
    pub fn take_if(&mut self, key: &str, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.0.get(key).is_some_and(|value| is_wanted(value)) && self.text(key).is_some()
    }

    pub fn with<T, E: Display>(&mut self, key: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<Option<T>> {
        let Some(value) = self.text(key) else { return Ok(None) };
        parse(&value).map(Some).map_err(|error| plan_datafusion_err!("the option {key} cannot be {value:?}: {error}"))
    }

    pub fn parsed<T: FromStr<Err: Display>>(&mut self, key: &str) -> Result<Option<T>> {
        self.with(key, str::parse)
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        self.with(key, |value| match &*value.to_lowercase() {
            "true" | "on" | "1" => Ok(true),
            "false" | "off" | "0" => Ok(false),
            _ => Err("expected true or false"),
        })
    }

    /// A character, or its code as in DataFusion.
    pub fn byte(&mut self, key: &str) -> Result<Option<u8>> {
        self.with(key, |value| match (value.parse(), value.as_bytes()) {
            (Ok(code @ 0..128), _) | (_, &[code]) => Ok(code),
            (_, b"tab" | b"\\t") => Ok(b'\t'),
            _ => Err("expected one ASCII character"),
        })
    }

    /// Those that `is_obeyed`, as one of DataFusion's formats takes them.
    pub fn for_datafusion(&mut self, is_obeyed: impl Fn(&str) -> bool) -> HashMap<String, String> {
        let taken = self.0.extract_if(.., |key, _| is_obeyed(key));
        taken.map(|(key, value)| (format!("{PREFIX}{key}"), value)).collect()
    }

    /// `job` is such as "reading csv".
    pub fn refuse_rest(self, job: impl Display) -> Result<()> {
        self.0.keys().next().map_or(Ok(()), |key| plan_err!("there is no option {key} for {job}"))
    }
}
