//! COPY ... TO. When a query fails, DataFusion still finishes its file, in place of one that was there. So local files
//! are written into a hidden folder beside their target, and moved once all are whole.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::{fs, io};

use datafusion::common::cast::as_uint64_array;
use datafusion::common::{exec_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::dml::CopyTo;
use datafusion::physical_plan::collect;
use tempfile::TempDir;
use url::Url;

use super::context::Context;
use crate::blocking;
use crate::session::{physical_plan, with_retries};

/// Says how many rows it wrote.
pub(super) async fn execute(context: &Context<'_>, copy: CopyTo) -> Result<u64> {
    // What went to an object store cannot be taken back.
    if ListingTableUrl::parse(&copy.output_url)?.scheme() != "file" {
        return write(context, Cow::Borrowed(&context.state), copy).await;
    }
    with_retries(&context.state, |state| write(context, state, copy.clone())).await
}

async fn write(context: &Context<'_>, state: Cow<'_, SessionState>, mut copy: CopyTo) -> Result<u64> {
    let (target, database) = (copy.output_url.clone(), context.host.database.clone());
    let draft = blocking::spawn(move || Draft::of(&target, database.path())).await?;
    if let Some(draft) = &draft {
        copy.output_url = draft.url.to_string();
    }
    let counts = collect(physical_plan(&state, &LogicalPlan::Copy(copy)).await?, state.task_ctx()).await?;
    blocking::spawn(move || draft.map_or(Ok(()), Draft::publish)).await?;
    counts.iter().map(|batch| Ok(as_uint64_array(batch.column(0))?.values().iter().sum::<u64>())).sum()
}

struct Draft {
    _folder: TempDir,
    /// In that folder, under the target's name, by which DataFusion chooses between one file and several.
    path: PathBuf,
    url: Url,
    target: PathBuf,
}

impl Draft {
    /// `None` for an object store.
    fn of(name: &str, database: &Path) -> Result<Option<Self>> {
        let url = ListingTableUrl::parse(name)?;
        let Some(target) = url.get_url().to_file_path().ok().filter(|_| url.scheme() == "file") else {
            return Ok(None);
        };
        if url.get_glob().is_some() {
            return plan_err!("COPY cannot write to {name}, since *, ? and [ make it a pattern");
        }
        let file_name = target.file_name().unwrap_or_default().to_owned();
        // A link stays, and what it names is replaced.
        let target = target.canonicalize().unwrap_or(target);
        if database.canonicalize().is_ok_and(|path| path == target) {
            return plan_err!("COPY would overwrite the database, {name}");
        }
        let existing = target.ancestors().skip(usize::from(target.is_file())).find(|path| path.exists());
        let beside = existing.filter(|path| path.is_dir());
        let beside =
            beside.ok_or_else(|| plan_datafusion_err!("COPY writes files and folders, and {name} is neither"))?;
        let folder = tempfile::Builder::new().prefix(".overspill-copy-").tempdir_in(beside);
        let folder = folder.map_err(|error| exec_datafusion_err!("could not write to {name}: {error}"))?;
        let path = folder.path().join(file_name);
        let url = if url.is_collection() { Url::from_directory_path(&path) } else { Url::from_file_path(&path) };
        let url = url.map_err(|()| plan_datafusion_err!("{name} is no path"))?;
        Ok(Some(Self { _folder: folder, path, url, target }))
    }

    fn publish(self) -> Result<()> {
        move_files(&self.path, &self.target)
            .map_err(|error| exec_datafusion_err!("could not write to {}: {error}", self.target.display()))
    }
}

fn move_files(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_dir() {
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            move_files(&from.join(&name), &to.join(&name))?;
        }
    } else if from.exists() {
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::metadata(to).map_or(Ok(()), |replaced| fs::set_permissions(from, replaced.permissions()))?;
        fs::rename(from, to)?;
    }
    Ok(())
}
