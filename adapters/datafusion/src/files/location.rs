//! The files that a name stands for: one file, those of a folder, or those that fit a pattern.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::Result;
use datafusion::object_store::{Error as StoreError, ObjectMeta, ObjectStore, ObjectStoreExt};
use futures::TryStreamExt;
use percent_encoding::percent_decode_str;
use url::Url;

use super::kind::Kind;
use crate::blocking;

#[derive(Clone, Debug)]
pub(crate) struct Location {
    /// As the statement has it.
    pub name: String,
    pub url: ListingTableUrl,
    pub store: Arc<dyn ObjectStore>,
}

#[derive(Clone, Debug)]
pub(crate) struct File {
    /// For messages.
    pub name: String,
    pub meta: ObjectMeta,
    /// What folders such as `year=2024` on the way to it say.
    pub partitions: Vec<(String, String)>,
    pub reach: Reach,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// By its own name, or by a pattern.
    Named,
    InFolder,
    /// In a folder below that one, which is no partition.
    InSubfolder,
}

impl Location {
    pub async fn find(state: &dyn Session, name: &str) -> Result<Self> {
        let url = match Self::local_path(name) {
            Some(path) => blocking::spawn(move || local_url(&path)).await?,
            None => ListingTableUrl::parse(name)?,
        };
        Ok(Self { name: name.to_owned(), store: state.runtime_env().object_store(&url)?, url })
    }

    /// `None` for an object store.
    pub fn local_path(name: &str) -> Option<PathBuf> {
        match Url::parse(name) {
            Ok(url) if url.scheme() == "file" => url.to_file_path().ok(),
            Ok(_) if name.contains("://") => None,
            _ => Some(name.into()),
        }
    }

    /// In the order of their names, and without hidden ones such as `.x.crc` and `_SUCCESS`.
    pub async fn files(&self, state: &dyn Session) -> Result<Vec<File>> {
        if !self.url.is_collection() {
            match self.store.head(self.url.prefix()).await {
                Ok(meta) => {
                    return Ok(vec![File {
                        name: self.name.clone(),
                        meta,
                        partitions: Vec::new(),
                        reach: Reach::Named,
                    }]);
                }
                Err(StoreError::NotFound { .. }) if self.url.scheme() != "file" => {}
                Err(StoreError::NotFound { .. }) => return Ok(Vec::new()),
                Err(error) => return Err(error.into()),
            }
        }
        let is_flat = state.config_options().execution.listing_table_ignore_subdirectory;
        let listed = self.store.list(Some(self.url.prefix())).try_filter_map(async |meta| Ok(self.file(meta, is_flat)));
        let mut files: Vec<_> = listed.try_collect().await?;
        files.sort_by(|a, b| a.meta.location.cmp(&b.meta.location));
        Ok(files)
    }

    /// The names of those that a reader of the folder would take as files of `format`.
    pub async fn data_files(&self, state: &dyn Session, format: &str) -> Result<Vec<String>> {
        let is_of_format = |name: &str| match (Kind::of_file(name), Kind::of_word(format)) {
            (Some(one), Some(other)) => one.is_like(other),
            _ => name.rsplit('.').next() == Some(format),
        };
        let files = self.files(state).await?.into_iter().filter(|file| file.reach != Reach::InSubfolder);
        Ok(files.map(|file| file.name).filter(|name| is_of_format(name)).collect())
    }

    fn file(&self, meta: ObjectMeta, is_flat: bool) -> Option<File> {
        let parts = Vec::from_iter(self.url.strip_prefix(&meta.location)?);
        let (_, folders) = parts.split_last()?;
        let pairs = folders.iter().filter_map(|folder| folder.split_once('='));
        let partitions = Vec::from_iter(pairs.map(|(column, value)| (decoded(column), decoded(value))));
        let reach = match self.url.get_glob() {
            Some(pattern) if pattern.as_str().contains('/') => {
                pattern.matches(&parts.join("/")).then_some(Reach::Named)?
            }
            Some(_) => self.url.contains(&meta.location, is_flat).then_some(Reach::Named)?,
            None if is_flat && partitions.len() < folders.len() => Reach::InSubfolder,
            None => Reach::InFolder,
        };
        let is_marker = |part: &&str| reach != Reach::Named && part.starts_with('_') && !part.contains('=');
        let is_data = Kind::of_file(parts.last()?).is_some() && !folders.iter().any(is_marker);
        if parts.iter().any(|part| part.starts_with('.')) || (parts.iter().any(is_marker) && !is_data) {
            return None;
        }
        let pattern = self.url.get_glob().as_ref().map_or("", |pattern| pattern.as_str());
        let folder = self.name.strip_suffix(pattern).unwrap_or_default();
        let name = Path::new(folder).join(parts.join("/")).display().to_string();
        Some(File { name, meta, partitions, reach })
    }
}

fn decoded(part: &str) -> String {
    percent_decode_str(part).decode_utf8().map_or_else(|_| part.to_owned(), Into::into)
}

/// As much of `path` as exists is taken as it is. Only the rest can be a pattern.
fn local_url(path: &Path) -> Result<ListingTableUrl> {
    let whole = std::path::absolute(path)?;
    let existing = whole.ancestors().find(|part| part.exists()).unwrap_or(&whole);
    let (rest, real) = (whole.strip_prefix(existing).unwrap_or(&whole).to_string_lossy(), existing.canonicalize()?);
    let is_pattern = rest.contains(['*', '?', '[']);
    let url = match rest.is_empty() {
        true if !real.is_dir() && !real.is_file() => {
            return plan_err!("{} can be read only once; COPY ... FROM takes it", path.display());
        }
        true if real.is_file() => Url::from_file_path(&real),
        false if !is_pattern => Url::from_file_path(real.join(&*rest)),
        _ => Url::from_directory_path(&real),
    };
    let url = ListingTableUrl::try_new(url.map_err(|()| plan_datafusion_err!("{} is no path", path.display()))?, None)?;
    if is_pattern { url.with_glob(&rest) } else { Ok(url) }
}
