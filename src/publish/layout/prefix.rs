//! The shapes of keys, written and read in one place. Nothing here does I/O.
//!
//! ```text
//! prefix  flat    TENANT/PROJECT/results/EXECUTION
//!         dated   TENANT/PROJECT/results/YYYY/MM/DD/EXECUTION
//!         cell    noetl/env=E/region=R/cell=C/shard=S/tenant=T/project=P/date=YYYY-MM-DD/execution=X/results
//! result          PREFIX/STEP/FRAME/ROW/ATTEMPT.EXT
//!         child's PREFIX/children/CHILD/STEP/FRAME/ROW/ATTEMPT.EXT
//! extension record, beside a result: _ATTEMPT.json
//! ```
//!
//! The six shapes of a result's key have six different numbers of segments, so no key can be read in two ways.

use std::borrow::Cow;

use jiff::civil::Date;

use crate::error::{Error, Result};
use crate::publish::names::{Coordinates, Execution, Placement, Project, parse_decimal};

const MAX_EXTENSION_BYTES: usize = 64;

/// How the prefix of an execution's results is formed. It is chosen once, at registration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// `TENANT/PROJECT/results/EXECUTION/`. Retention never removes these.
    #[default]
    Flat,
    /// `TENANT/PROJECT/results/YYYY/MM/DD/EXECUTION/`.
    Dated,
    /// `noetl/env=E/region=R/cell=C/shard=S/tenant=T/project=P/date=YYYY-MM-DD/execution=X/results/`, in the store
    /// that the topology gives the shard.
    Cell,
}

/// The folder of an execution's results and of its children's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Prefix {
    pub(crate) folder: String,
    pub(crate) layout: Layout,
    /// `None` in the flat layout.
    pub(crate) date: Option<Date>,
    pub(crate) owner: Execution,
}

/// The folder that holds a project's flat and dated results.
pub(crate) fn results_folder(project: &Project) -> String {
    format!("{}/{}/results", project.tenant(), project.name())
}

/// The folder that holds a project's days in one shard of the cell layout.
pub(crate) fn cell_folder(project: &Project, placement: &Placement) -> String {
    let (env, region, cell, shard) = (placement.env(), placement.region(), placement.cell(), placement.shard());
    let (tenant, project) = (project.tenant(), project.name());
    format!("noetl/env={env}/region={region}/cell={cell}/shard={shard}/tenant={tenant}/project={project}")
}

impl Prefix {
    pub(crate) fn flat(owner: &Execution) -> Self {
        let folder = format!("{}/{}", results_folder(owner.project()), owner.id());
        Self { folder, layout: Layout::Flat, date: None, owner: owner.clone() }
    }

    pub(crate) fn dated(owner: &Execution, date: Date) -> Self {
        let (year, month, day) = (date.year(), date.month(), date.day());
        let folder = format!("{}/{year:04}/{month:02}/{day:02}/{}", results_folder(owner.project()), owner.id());
        Self { folder, layout: Layout::Dated, date: Some(date), owner: owner.clone() }
    }

    pub(crate) fn cell(owner: &Execution, date: Date, placement: &Placement) -> Self {
        let folder =
            format!("{}/date={date}/execution={}/results", cell_folder(owner.project(), placement), owner.id());
        Self { folder, layout: Layout::Cell, date: Some(date), owner: owner.clone() }
    }

    /// Reads a prefix of `project`, in any layout.
    pub(crate) fn parse(project: &Project, folder: &str) -> Option<Self> {
        let ours = |tenant: &str, name: &str| tenant == project.tenant() && name == project.name();
        let (layout, date, id) = match folder.split('/').collect::<Vec<_>>()[..] {
            [tenant, name, "results", id] if ours(tenant, name) => (Layout::Flat, None, id),
            [tenant, name, "results", year, month, day, id] if ours(tenant, name) => {
                (Layout::Dated, Some(parse_date(&format!("{year}-{month}-{day}"))?), id)
            }
            ["noetl", env, region, cell, shard, tenant, name, date, id, "results"] => {
                let placed = [(env, "env="), (region, "region="), (cell, "cell="), (shard, "shard=s")];
                let placed = placed.iter().all(|(segment, label)| segment.starts_with(label));
                if !placed || !ours(tenant.strip_prefix("tenant=")?, name.strip_prefix("project=")?) {
                    return None;
                }
                (Layout::Cell, Some(parse_date(date.strip_prefix("date=")?)?), id.strip_prefix("execution=")?)
            }
            _ => return None,
        };
        Some(Self { folder: folder.to_owned(), layout, date, owner: project.execution(parse_decimal(id)?) })
    }

    /// The folder of the owner's results, or of a child's.
    pub(crate) fn folder_of(&self, execution: &Execution) -> String {
        if *execution == self.owner {
            self.folder.clone()
        } else {
            format!("{}/children/{}", self.folder, execution.id())
        }
    }

    /// The folder that holds every attempt at one result.
    pub(crate) fn attempts_folder(&self, name: &Coordinates) -> String {
        format!("{}/{}/{}/{}", self.folder_of(name.execution()), name.step(), name.frame(), name.row())
    }

    pub(crate) fn key(&self, name: &Coordinates, extension: &str) -> String {
        format!("{}/{}.{extension}", self.attempts_folder(name), name.attempt())
    }

    /// Where the extension of a result is recorded. Readers of Parquet folders pass over names that start with `_`.
    pub(crate) fn extension_key(&self, name: &Coordinates) -> String {
        format!("{}/_{}.json", self.attempts_folder(name), name.attempt())
    }

    /// The result at `key`, if the whole key has the shape of a result under this prefix.
    pub(crate) fn result_at(&self, key: &str) -> Option<Coordinates> {
        let rest = key.strip_prefix(&self.folder)?.strip_prefix('/')?;
        let (execution, [step, frame, row, file]) = match rest.split('/').collect::<Vec<_>>()[..] {
            [step, frame, row, file] => (self.owner.clone(), [step, frame, row, file]),
            ["children", child, step, frame, row, file] => {
                let child = parse_decimal(child).filter(|&child| child != self.owner.id())?;
                (self.owner.project().execution(child), [step, frame, row, file])
            }
            _ => return None,
        };
        let (attempt, _) = file.split_once('.').filter(|(_, extension)| check_extension(extension).is_ok())?;
        Coordinates::from_segments(&execution, [step, frame, row, attempt]).ok()
    }

    /// The prefix of the result at `key`, if the whole key has the shape of a result of `project`.
    pub(crate) fn of_key(project: &Project, key: &str) -> Option<Self> {
        let mut folders = key.match_indices('/').map(|(end, _)| &key[..end]);
        folders.find_map(|folder| Self::parse(project, folder).filter(|prefix| prefix.result_at(key).is_some()))
    }
}

/// `key`, unless it is shaped like an extension record: then a key of the result that it belongs to.
pub(crate) fn as_result_key(key: &str) -> Cow<'_, str> {
    let is_record =
        |(_, file): &(&str, &str)| file.strip_suffix(".json").is_some_and(|stem| !stem.contains(['/', '.']));
    key.rsplit_once("/_").filter(is_record).map_or(key.into(), |(folder, file)| format!("{folder}/{file}").into())
}

/// Reads `YYYY-MM-DD` and nothing else.
pub(crate) fn parse_date(text: &str) -> Option<Date> {
    parse_decimal(text).filter(|date: &Date| date.year() >= 0)
}

pub(crate) fn check_extension(extension: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    let well_formed = extension.split('.').all(|part| !part.is_empty() && part.chars().all(allowed));
    if well_formed && extension.len() <= MAX_EXTENSION_BYTES {
        return Ok(());
    }
    let rule = format!("at most {MAX_EXTENSION_BYTES} letters, digits, `-` and `_`, with dots between them");
    Err(Error::invalid(format!("the extension {extension:?} is not {rule}")))
}
