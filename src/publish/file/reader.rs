//! Opening a result file, and looking keys up in it.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::ResultKind;
use super::footer::{Footer, cipher};
use super::ranges::{ReadAhead, Remote, WINDOWS};
use crate::budget::{Budget, CancelToken, Purpose, Reservation, Tenancy};
use crate::error::{Error, ErrorKind, Result};
use crate::publish::objects::ObjectStore;
use crate::records::Lookup;
use crate::run::{Block, FrameReader, Run, ValueKind};

/// An index block, a data block and a frame, each at its largest.
const CURSOR_BYTES: usize = 160 << 10;
/// Enough for a lookup to fetch a large value in few requests.
const LOOKUP_WINDOW_BYTES: usize = 64 << 10;

/// Cheap to clone. It keeps only the file's tail.
#[derive(Clone)]
pub(crate) struct FileReader(Arc<Shared>);

struct Shared {
    url: String,
    remote: Arc<Remote>,
    footer: Footer,
    _charge: Reservation,
    tenancy: Tenancy,
}

impl FileReader {
    /// Fails with [`ErrorKind::NotFound`] if there is no such object. Costs two requests.
    pub(crate) fn open(store: &ObjectStore, key: &str, budget: &Budget) -> Result<Self> {
        let missing = || Error::new(ErrorKind::NotFound, format!("{} does not exist", store.url(key)));
        Self::open_sized(store, key, store.size(key)?.ok_or_else(missing)?, budget)
    }

    /// Costs one request.
    pub(crate) fn open_sized(store: &ObjectStore, key: &str, size_bytes: u64, budget: &Budget) -> Result<Self> {
        let (url, store, key) = (store.url(key), store.clone(), key.to_owned());
        Self::over(url, size_bytes, move |range| store.get_range(&key, range), budget)
    }

    pub(crate) fn over(
        url: String,
        size_bytes: u64,
        fetch: impl Fn(Range<u64>) -> Result<Bytes> + Send + Sync + 'static,
        budget: &Budget,
    ) -> Result<Self> {
        let tenancy = Tenancy::new(budget);
        let remote = Arc::new(Remote::open(size_bytes, Box::new(fetch))?);
        let _charge = budget.hold(size_of::<Shared>() + remote.tail().len(), &CancelToken::new())?;
        let footer = Footer::decode(remote.tail(), size_bytes).map_err(|error| naming(&url, error))?;
        Ok(Self(Arc::new(Shared { url, remote, footer, _charge, tenancy })))
    }

    pub(super) fn footer(&self) -> &Footer {
        &self.0.footer
    }

    pub(crate) fn budget(&self) -> &Budget {
        self.0.tenancy.budget()
    }

    pub(crate) fn kind(&self) -> ResultKind {
        self.0.footer.kind
    }

    /// Deletions count.
    pub(crate) fn records(&self) -> u64 {
        self.0.footer.run.keys
    }

    pub(crate) fn size_bytes(&self) -> u64 {
        self.0.remote.size_bytes()
    }

    pub(crate) fn fetched_bytes(&self) -> u64 {
        self.0.remote.fetched_bytes()
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Lookup> {
        self.look_up(key).map_err(|error| self.naming(error))
    }

    fn look_up(&self, key: &[u8]) -> Result<Lookup> {
        if self.records() == 0 {
            return Ok(Lookup::Absent);
        }
        let (run, _charge) = self.open_run(LOOKUP_WINDOW_BYTES, &CancelToken::new())?;
        let (mut block, mut value) = (Block::default(), Vec::new());
        match run.find(key, 0, &mut block)? {
            None => Ok(Lookup::Absent),
            Some(entry) if entry.kind == ValueKind::Deleted => Ok(Lookup::Deleted),
            Some(entry) => run.append_value(&block, &entry, &mut value).map(|()| Lookup::Found(value)),
        }
    }

    /// A view of the run for one lookup or scan, and the memory that this needs.
    pub(super) fn open_run(&self, window_bytes: usize, cancel: &CancelToken) -> Result<(Run, Reservation)> {
        let charge = self.budget().reserve_for(Purpose::Passing, WINDOWS * window_bytes + CURSOR_BYTES, cancel)?;
        let source = ReadAhead::new(self.0.remote.clone(), window_bytes);
        let frames = FrameReader::new(Box::new(source), cipher(self.0.footer.file_id));
        Ok((Run::open(frames, self.0.footer.run.clone(), self.budget()), charge))
    }

    pub(crate) fn naming(&self, error: Error) -> Error {
        naming(&self.0.url, error)
    }
}

/// Says which file is at fault, where the error does not.
fn naming(url: &str, error: Error) -> Error {
    let about_contents = matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::UnsupportedFormat);
    if about_contents && !error.to_string().contains(url) {
        Error::new(error.kind(), format!("{url}: {error}"))
    } else {
        error
    }
}
