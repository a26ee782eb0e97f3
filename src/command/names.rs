//! Matching the names that people type with the names that exist.

use crate::FieldPath;

use crate::command::failure::{Failure, Result};
use crate::command::output::quoted;

/// A name without its letter case, spaces, hyphens and underscores.
pub fn loose(name: &str) -> String {
    name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).flat_map(char::to_lowercase).collect()
}

/// "no `what` is named `name`", with the names that may have been meant.
pub fn unknown(what: &str, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Failure {
    const NEAR: f64 = 0.6;
    const MOST_LISTED: usize = 20;

    let typed = loose(name);
    let likeness = |other: &str| {
        let last_part = other.rsplit('.').next().unwrap_or(other);
        let score = |other| strsim::normalized_damerau_levenshtein(&typed, &loose(other));
        score(other).max(score(last_part))
    };
    let known: Vec<_> = known.into_iter().collect();
    let mut near: Vec<_> = known.iter().map(|other| (likeness(other.as_ref()), other.as_ref())).collect();
    near.retain(|(score, _)| *score >= NEAR);
    near.sort_by(|a, b| b.0.total_cmp(&a.0));

    let hint = if !near.is_empty() {
        format!("did you mean {}?", near.iter().take(3).map(|(_, name)| quoted(name)).collect::<Vec<_>>().join(" or "))
    } else if known.is_empty() {
        "there are none".to_owned()
    } else {
        let listed: Vec<_> = known.iter().take(MOST_LISTED).map(|name| quoted(name.as_ref())).collect();
        format!("there are {}{}", listed.join(", "), if known.len() > MOST_LISTED { " and more" } else { "" })
    };
    Failure::new(format_args!("no {what} is named {}; {hint}", quoted(name)))
}

/// The fields of a file or a collection.
#[derive(Clone, Default)]
pub struct FieldNames(Vec<FieldPath>);

impl FieldNames {
    pub fn iter(&self) -> impl Iterator<Item = &FieldPath> {
        self.0.iter()
    }

    /// The names of those that are not nested.
    pub fn top_level(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|path| path.names().len() == 1).flat_map(FieldPath::names)
    }

    /// `_id`, with as many underscores as it takes to be no field's name.
    pub fn free_id_field(&self) -> String {
        let mut name = "_id".to_owned();
        while self.top_level().any(|taken| taken == name) {
            name.insert(0, '_');
        }
        name
    }

    /// The field that `word` names: exactly, or else without escapes, or else [loosely](loose), if only one does.
    pub fn find(&self, word: &str) -> Option<&FieldPath> {
        let unescaped = |path: &FieldPath| path.names().collect::<Vec<_>>().join(".");
        let only = |matches: &dyn Fn(&FieldPath) -> bool| {
            let mut found = self.0.iter().filter(|path| matches(path));
            found.next().filter(|first| found.all(|other| other == *first))
        };
        only(&|path| path.as_str() == word)
            .or_else(|| only(&|path| unescaped(path) == word.trim()))
            .or_else(|| only(&|path| loose(&unescaped(path)) == loose(word)))
    }

    pub fn resolve(&self, word: &str) -> Result<FieldPath> {
        self.find(word).cloned().ok_or_else(|| unknown("field", word, &self.0))
    }

    /// The words of a list with commas. A name that holds a comma is one word if it stands alone.
    pub fn split<'a>(&self, list: &'a str) -> Vec<&'a str> {
        if self.find(list).is_some() { vec![list] } else { list.split(',').collect() }
    }

    pub fn resolve_list(&self, list: &str) -> Result<Vec<FieldPath>> {
        self.split(list).into_iter().map(|word| self.resolve(word)).collect()
    }
}

impl FromIterator<FieldPath> for FieldNames {
    fn from_iter<I: IntoIterator<Item = FieldPath>>(paths: I) -> Self {
        let mut seen = std::collections::HashSet::new();
        Self(paths.into_iter().filter(|path| seen.insert(path.clone())).collect())
    }
}

/// Fields as a flag lists them.
pub fn list(paths: &[impl AsRef<str>]) -> String {
    paths.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(",")
}
