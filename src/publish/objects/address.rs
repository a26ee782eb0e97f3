//! Where a store is: a folder, or a bucket and a prefix.

use std::fmt;
use std::path::{Component, PathBuf};

use url::Url;

use super::s3::check_name;
use crate::error::{Error, Result};
use crate::publish::names::check_segment;

/// Prints in a form that parses to the same place from any working folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    /// An absolute path, which need not exist yet.
    Folder(PathBuf),
    /// `prefix` is empty or ends in a slash.
    S3 { bucket: String, prefix: String },
}

impl Address {
    /// Takes `s3://BUCKET[/PREFIX]`, `file:///PATH` or a path.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let invalid =
            || Error::invalid(format!("the store {text:?} is not a folder, file:///PATH or s3://BUCKET/PREFIX"));
        match text.split_once("://") {
            Some(("s3", rest)) => {
                let mut segments = rest.strip_suffix('/').unwrap_or(rest).split('/');
                let bucket = segments.next().unwrap_or_default();
                check_name("bucket", bucket)?;
                let prefix =
                    segments.map(|segment| check_segment("store's prefix", segment).map(|()| format!("{segment}/")));
                Ok(Self::S3 { bucket: bucket.to_owned(), prefix: prefix.collect::<Result<_>>()? })
            }
            Some(("file", _)) => {
                Self::folder(Url::parse(text).ok().and_then(|url| url.to_file_path().ok()).ok_or_else(invalid)?)
            }
            None if !text.is_empty() => Self::folder(text.into()),
            _ => Err(invalid()),
        }
    }

    /// Resolves links and `..` as far as the path exists, because object_store takes no `..`.
    fn folder(path: PathBuf) -> Result<Self> {
        let absolute =
            std::path::absolute(&path).map_err(|error| Error::io(format_args!("resolve {path:?}"), error))?;
        let mut resolved = PathBuf::new();
        for component in absolute.components() {
            if component == Component::ParentDir {
                resolved.pop();
            } else {
                resolved.push(component);
                resolved = resolved.canonicalize().unwrap_or(resolved);
            }
        }
        if resolved.exists() && !resolved.is_dir() {
            return Err(Error::invalid(format!("the store {} is not a folder", path.display())));
        }
        Ok(Self::Folder(resolved))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::S3 { bucket, prefix } => f.write_str(format!("s3://{bucket}/{prefix}").trim_end_matches('/')),
        }
    }
}
