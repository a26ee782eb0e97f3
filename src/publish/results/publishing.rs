//! Giving a file its name, once.
//!
//! A create-only write settles a race for one key, but a name has a key for each extension. So a publisher whose
//! bytes are ready first creates the name's extension record, `{"version":1,"extension":"csv"}`. Readers ignore it.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use super::catalog::Location;
use super::resolver::Access;
use super::store::ResultStore;
use crate::budget::CancelToken;
use crate::error::{Error, ErrorKind, Result};
use crate::publish::file::{FileWriter, ResultKind};
use crate::publish::layout::check_extension;
use crate::publish::names::Coordinates;
use crate::publish::objects::{Created, Object, ObjectStore, versioned};
use crate::records::{Pages, Scan, Snapshot};

const COPY_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
struct ExtensionRecord {
    extension: String,
}

impl ResultStore {
    /// Seals private records, deletions included, in one pass and within the budget.
    ///
    /// Readers see all of a result or nothing. Publishing the same contents again succeeds, so a call that failed can
    /// be repeated; other contents fail with [`AlreadyExists`](crate::ErrorKind::AlreadyExists). An execution that was
    /// never registered becomes flat.
    ///
    /// The file is not encrypted. On its way to S3, a part (5 MiB at first) that is over a third of the budget waits
    /// in a nameless temp file, in the clear. [`SpillReads::Plain`](crate::SpillReads::Plain) forbids that.
    pub fn publish_records(&self, name: &Coordinates, records: &Snapshot) -> Result<Location> {
        self.seal(name, ResultKind::Records, |file| copy(&[], records.scan(Scan::all()), file))
    }

    /// Publishes a file of the caller's own, such as Parquet, byte for byte, with the promises of
    /// [`publish_records`](Self::publish_records).
    pub fn publish_file(&self, name: &Coordinates, extension: &str, mut file: impl Read) -> Result<Location> {
        check_extension(extension)?;
        self.publish_with(name, extension, |objects, key, fix_extension| {
            let _charge = self.budget().hold(COPY_BYTES, &CancelToken::new())?;
            let (mut upload, mut buffer) = (objects.upload(key, self.budget())?, vec![0; COPY_BYTES]);
            loop {
                match file.read(&mut buffer) {
                    Ok(0) => break,
                    Ok(len) => upload.write(&buffer[..len])?,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(Error::io(format_args!("read the file for {name}"), error)),
                }
            }
            fix_extension()?;
            let size_bytes = upload.size_bytes();
            if upload.finish()? == Created::Ours { Ok(size_bytes) } else { Err(objects.taken(key)) }
        })
    }

    pub(crate) fn seal(
        &self,
        name: &Coordinates,
        kind: ResultKind,
        fill: impl FnOnce(&mut FileWriter) -> Result<()>,
    ) -> Result<Location> {
        self.publish_with(name, &self.settings.extension, |objects, key, fix_extension| {
            let mut file = FileWriter::create(objects, key, kind, self.budget())?;
            fill(&mut file)?;
            fix_extension()?;
            file.finish()
        })
    }

    /// `write` creates the object and returns its size. It calls its last argument just before the object appears.
    fn publish_with(
        &self,
        name: &Coordinates,
        extension: &str,
        write: impl FnOnce(&ObjectStore, &str, &dyn Fn() -> Result<()>) -> Result<u64>,
    ) -> Result<Location> {
        let resolved = self.resolve(name.execution(), Access::Write)?;
        let key = resolved.prefix.key(name, extension);
        if let Some(other) = resolved.files_of(name)?.iter().find(|file| file.key() != key) {
            return Err(resolved.objects.taken(other.key()));
        }
        let fix_extension = || fix_extension(&resolved.objects, &resolved.prefix.extension_key(name), extension);
        let size_bytes = write(&resolved.objects, &key, &fix_extension)?;
        Ok(resolved.location(name.clone(), Object { key, size_bytes }))
    }
}

fn fix_extension(objects: &ObjectStore, key: &str, extension: &str) -> Result<()> {
    let record = versioned::encode(&ExtensionRecord { extension: extension.to_owned() });
    let Created::Theirs(bytes) = objects.create(key, record)? else { return Ok(()) };
    let ExtensionRecord { extension: fixed } = versioned::decode(&bytes, objects.url(key))?;
    if fixed == extension {
        return Ok(());
    }
    let message = format!("the name is taken: {} gives it the extension {fixed:?}", objects.url(key));
    Err(Error::new(ErrorKind::AlreadyExists, message))
}

/// Adds every record of `pages`, with `prefix` before its key.
pub(crate) fn copy(prefix: &[u8], pages: Pages, file: &mut FileWriter) -> Result<()> {
    let mut key = prefix.to_vec();
    for page in pages {
        for record in page?.iter() {
            key.truncate(prefix.len());
            key.extend_from_slice(record.key());
            file.add(&key, record.value())?;
        }
    }
    Ok(())
}
