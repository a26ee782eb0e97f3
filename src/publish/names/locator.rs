//! NoETL's resource locators, and the legacy references that came before them.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;

const SCHEME: &str = "noetl://";

/// The first segment of every legacy reference, and so the name of no tenant.
pub(super) const LEGACY_SEGMENT: &str = "execution";

/// A name of the form `noetl://TENANT/PROJECT/KIND/PATH[@VERSION]`. It prints exactly as it was parsed.
///
/// ```
/// use overspill::publish::Locator;
///
/// let locator: Locator = "noetl://acme/sales/datasets/eu/orders@v3".parse()?;
/// assert_eq!((locator.kind(), locator.path(), locator.version()), ("datasets", "eu/orders", Some("v3")));
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Locator {
    pub(super) tenant: String,
    pub(super) project: String,
    pub(super) kind: String,
    pub(super) path: String,
    pub(super) version: Option<String>,
}

impl Locator {
    /// The first segment.
    pub fn tenant(&self) -> &str {
        &self.tenant
    }

    /// The second segment.
    pub fn project(&self) -> &str {
        &self.project
    }

    /// The third segment, which is `results` for a result.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The rest, up to the version. It may hold slashes.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// What follows the last `@`, if that holds no slash.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }
}

impl FromStr for Locator {
    type Err = LocatorError;

    fn from_str(text: &str) -> Result<Self, LocatorError> {
        if is_legacy(text) {
            return Err(LocatorError::Legacy);
        }
        let body = text.strip_prefix(SCHEME).ok_or(LocatorError::NoScheme)?;
        let (body, version) = match body.rsplit_once('@') {
            Some((body, version)) if !version.contains('/') => (body, Some(version.to_owned())),
            _ => (body, None),
        };
        match body.splitn(4, '/').collect::<Vec<_>>()[..] {
            ["", _, _, _] => Err(LocatorError::EmptyTenant),
            [_, "", _, _] => Err(LocatorError::EmptyProject),
            [_, _, "", _] => Err(LocatorError::EmptyKind),
            [_, _, _, ""] => Err(LocatorError::EmptyPath),
            [tenant, project, kind, path] => Ok(Self {
                tenant: tenant.into(),
                project: project.into(),
                kind: kind.into(),
                path: path.into(),
                version,
            }),
            _ => Err(LocatorError::TooFewSegments),
        }
    }
}

impl fmt::Display for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}/{}/{}", self.tenant, self.project, self.kind, self.path)?;
        self.version.iter().try_for_each(|version| write!(f, "@{version}"))
    }
}

pub(super) fn is_legacy(text: &str) -> bool {
    text.strip_prefix(SCHEME).is_some_and(|body| body.split('/').next() == Some(LEGACY_SEGMENT))
}

/// Why text is not a [`Locator`] or a [`LegacyReference`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LocatorError {
    /// It does not start with `noetl://`.
    NoScheme,
    /// It has fewer than four segments.
    TooFewSegments,
    /// The tenant is empty.
    EmptyTenant,
    /// The project is empty.
    EmptyProject,
    /// The kind is empty.
    EmptyKind,
    /// The path is empty.
    EmptyPath,
    /// Its first segment is `execution`, which makes it a legacy reference.
    Legacy,
    /// It is not of the form `noetl://execution/EXECUTION/result/NAME/ID`.
    MalformedLegacy,
}

impl fmt::Display for LocatorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoScheme => "a locator starts with noetl://",
            Self::TooFewSegments => "a locator has at least four segments: noetl://TENANT/PROJECT/KIND/PATH",
            Self::EmptyTenant => "the locator's tenant is empty",
            Self::EmptyProject => "the locator's project is empty",
            Self::EmptyKind => "the locator's kind is empty",
            Self::EmptyPath => "the locator's path is empty",
            Self::Legacy => "a name that starts with noetl://execution is a legacy reference, not a locator",
            Self::MalformedLegacy => {
                "a legacy reference is noetl://execution/EXECUTION/result/NAME/ID, where EXECUTION and ID are i64"
            }
        })
    }
}

impl std::error::Error for LocatorError {}

impl From<LocatorError> for Error {
    fn from(error: LocatorError) -> Self {
        Error::invalid(error.to_string()).with_source(error)
    }
}

/// A name of the form `noetl://execution/EXECUTION/result/NAME/ID`. These are read and never produced.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LegacyReference {
    execution: i64,
    name: String,
    id: i64,
}

impl LegacyReference {
    /// The execution's ID.
    pub fn execution_id(&self) -> i64 {
        self.execution
    }

    /// The result's name, which may hold slashes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The result's ID.
    pub fn id(&self) -> i64 {
        self.id
    }

    fn parse(text: &str) -> Option<Self> {
        let body = text.strip_prefix(SCHEME)?.strip_prefix(LEGACY_SEGMENT)?.strip_prefix('/')?;
        let (execution, rest) = body.split_once('/')?;
        let (name, id) = rest.strip_prefix("result/")?.rsplit_once('/').filter(|(name, _)| !name.is_empty())?;
        Some(Self { execution: execution.parse().ok()?, name: name.to_owned(), id: id.parse().ok()? })
    }
}

impl FromStr for LegacyReference {
    type Err = LocatorError;

    fn from_str(text: &str) -> Result<Self, LocatorError> {
        Self::parse(text).ok_or(LocatorError::MalformedLegacy)
    }
}
