//! Dotted paths, and how a name is escaped in one.

use std::fmt;
use std::str::FromStr;

use super::Depth;
use crate::error::{Error, Result};

const LIMIT_BYTES: usize = 16 << 10;

/// The way to a field through nested objects, parsed once.
///
/// As text, a path is names joined by dots. A dot or a backslash inside a name takes a backslash before it, so each
/// path has exactly one spelling. A path is at most 16 KiB of text and 128 names.
///
/// ```
/// use overspill::FieldPath;
///
/// assert!(FieldPath::parse("a.b")?.names().eq(["a", "b"]));
/// assert_eq!(FieldPath::from_names(["a.b"])?.as_str(), r"a\.b");
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FieldPath {
    text: Box<str>,
    names: Box<[Box<str>]>,
}

impl FieldPath {
    /// Reads the dotted form. A backslash before anything but a dot or a backslash is an error.
    pub fn parse(path: &str) -> Result<Self> {
        check_length(path)?;
        let (mut names, mut name) = (Vec::new(), String::new());
        let mut chars = path.chars();
        while let Some(char) = chars.next() {
            match char {
                '.' => names.push(std::mem::take(&mut name)),
                '\\' => name.push(chars.next().filter(|next| matches!(next, '.' | '\\')).ok_or_else(|| {
                    Error::invalid(format!("in the field path `{path}`, a backslash must precede a dot or a backslash"))
                })?),
                _ => name.push(char),
            }
        }
        names.push(name);
        Self::from_names(names)
    }

    /// The path through these names, outermost first, each taken as it is. There must be at least one.
    pub fn from_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let (mut text, mut kept, mut depth) = (String::new(), Vec::new(), Depth::default());
        for name in names {
            depth = depth.deeper()?;
            if !kept.is_empty() {
                text.push('.');
            }
            push_name(&mut text, name.as_ref())?;
            kept.push(name.as_ref().into());
        }
        if kept.is_empty() {
            return Err(Error::invalid("a field path needs at least one name"));
        }
        Ok(Self { text: text.into(), names: kept.into() })
    }

    /// The dotted form.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The names, outermost first and unescaped.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.iter().map(|name| &**name)
    }
}

/// Appends `name`, escaped, and refuses a path that has grown too long.
pub(super) fn push_name(path: &mut String, name: &str) -> Result<()> {
    check_length(name)?;
    for char in name.chars() {
        if matches!(char, '.' | '\\') {
            path.push('\\');
        }
        path.push(char);
    }
    check_length(path)
}

fn check_length(path: &str) -> Result<()> {
    Error::check_size("field path", path.len(), LIMIT_BYTES)
}

impl FromStr for FieldPath {
    type Err = Error;

    fn from_str(path: &str) -> Result<Self> {
        Self::parse(path)
    }
}

impl AsRef<str> for FieldPath {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.text, f)
    }
}
