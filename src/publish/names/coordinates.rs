//! The name of a result, built from the outside in: project, execution, coordinates.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use super::locator::{LEGACY_SEGMENT, Locator};
use super::segment::{check_segment, parse_decimal};
use super::shard::Shard;
use crate::error::{Error, Result};

const RESULTS_KIND: &str = "results";

/// A tenant and one of its projects. By default both are named `default`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Project {
    tenant: String,
    name: String,
}

impl Project {
    /// Refuses a name that is empty, `.` or `..`, is over 255 bytes, or holds a slash or a control character, and the
    /// tenant `execution`, which marks a legacy reference.
    pub fn new(tenant: &str, name: &str) -> Result<Self> {
        check_segment("tenant", tenant)?;
        check_segment("project", name)?;
        if tenant == LEGACY_SEGMENT {
            return Err(Error::invalid("no tenant can be named \"execution\", which marks a legacy reference"));
        }
        Ok(Self { tenant: tenant.to_owned(), name: name.to_owned() })
    }

    /// The tenant's name.
    pub fn tenant(&self) -> &str {
        &self.tenant
    }

    /// The project's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Names one execution in this project.
    pub fn execution(&self, id: i64) -> Execution {
        Execution { project: self.clone(), id }
    }

    /// The shard, out of `count`, of whatever has this affinity.
    pub fn shard(&self, affinity: Option<&[u8]>, count: NonZeroU32) -> Shard {
        Shard::of(&self.tenant, &self.name, affinity, count)
    }
}

impl Default for Project {
    fn default() -> Self {
        Self { tenant: "default".into(), name: "default".into() }
    }
}

/// One run of a workflow or query. All of its results share a shard and a prefix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Execution {
    project: Project,
    id: i64,
}

impl Execution {
    /// The project that it ran in.
    pub fn project(&self) -> &Project {
        &self.project
    }

    /// Its ID within the project.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// Names the result of a step, at frame 0, row 0 and attempt 1. The step follows the rules of [`Project::new`].
    pub fn result(&self, step: &str) -> Result<Coordinates> {
        check_segment("step", step)?;
        Ok(Coordinates { execution: self.clone(), step: step.to_owned(), frame: 0, row: 0, attempt: NonZeroU32::MIN })
    }

    /// The shard of its results, out of `count`.
    pub fn shard(&self, count: NonZeroU32) -> Shard {
        self.project.shard(Some(self.id.to_string().as_bytes()), count)
    }
}

/// The name of one result. It prints and parses as `noetl://TENANT/PROJECT/results/EXECUTION/STEP/FRAME/ROW/ATTEMPT`.
///
/// ```
/// use overspill::publish::Project;
///
/// let name = Project::new("t_acme", "p_gen")?.execution(325).result("load")?.with_frame(2);
/// assert_eq!(name.to_string(), "noetl://t_acme/p_gen/results/325/load/2/0/1");
/// assert_eq!(name, name.to_string().parse()?);
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Coordinates {
    execution: Execution,
    step: String,
    frame: u64,
    row: u64,
    attempt: NonZeroU32,
}

impl Coordinates {
    /// The same name in another frame of a fan-out.
    #[must_use]
    pub fn with_frame(self, frame: u64) -> Self {
        Self { frame, ..self }
    }

    /// The same name in another row of a fan-out.
    #[must_use]
    pub fn with_row(self, row: u64) -> Self {
        Self { row, ..self }
    }

    /// The same name at another attempt.
    #[must_use]
    pub fn with_attempt(self, attempt: NonZeroU32) -> Self {
        Self { attempt, ..self }
    }

    /// The execution that produced the result.
    pub fn execution(&self) -> &Execution {
        &self.execution
    }

    /// The step that produced it.
    pub fn step(&self) -> &str {
        &self.step
    }

    /// Its frame, which is 0 without fan-out.
    pub fn frame(&self) -> u64 {
        self.frame
    }

    /// Its row, which is 0 without fan-out.
    pub fn row(&self) -> u64 {
        self.row
    }

    /// Its attempt.
    pub fn attempt(&self) -> NonZeroU32 {
        self.attempt
    }

    /// The same name as a general locator.
    pub fn locator(&self) -> Locator {
        let Self { execution: Execution { project, id }, step, frame, row, attempt } = self;
        Locator {
            tenant: project.tenant.clone(),
            project: project.name.clone(),
            kind: RESULTS_KIND.to_owned(),
            path: format!("{id}/{step}/{frame}/{row}/{attempt}"),
            version: None,
        }
    }

    /// Reads the segments `STEP/FRAME/ROW/ATTEMPT`, which end both a locator and a key.
    pub(crate) fn from_segments(execution: &Execution, [step, frame, row, attempt]: [&str; 4]) -> Result<Self> {
        Ok(Self {
            frame: number("frame", frame, "an unsigned 64-bit integer")?,
            row: number("row", row, "an unsigned 64-bit integer")?,
            attempt: number("attempt", attempt, "a 32-bit integer from 1")?,
            ..execution.result(step)?
        })
    }
}

fn number<T: FromStr + ToString>(what: &str, text: &str, expected: &str) -> Result<T> {
    parse_decimal(text).ok_or_else(|| Error::invalid(format!("the {what} {text:?} is not {expected} in plain decimal")))
}

impl TryFrom<&Locator> for Coordinates {
    type Error = Error;

    fn try_from(locator: &Locator) -> Result<Self> {
        let segments: Vec<_> = locator.path().splitn(6, '/').collect();
        let (RESULTS_KIND, None, &[id, step, frame, row, attempt]) = (locator.kind(), locator.version(), &segments[..])
        else {
            let form = "noetl://TENANT/PROJECT/results/EXECUTION/STEP/FRAME/ROW/ATTEMPT";
            return Err(Error::invalid(format!("{:?} does not name a result, as {form} does", locator.to_string())));
        };
        let project = Project::new(locator.tenant(), locator.project())?;
        let execution = project.execution(number("execution", id, "a 64-bit integer")?);
        Self::from_segments(&execution, [step, frame, row, attempt])
    }
}

impl FromStr for Coordinates {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::try_from(&text.parse::<Locator>()?)
    }
}

impl fmt::Display for Coordinates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.locator().fmt(f)
    }
}
