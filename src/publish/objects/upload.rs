//! Writing an object of any size, create-only, so that it appears whole or not at all.

use aws_lc_rs::digest::{Context, SHA256};

use super::folder::PartialFile;
use super::multipart::{Multipart, part_bytes};
use super::part::Part;
use super::s3::Clients;
use super::store::{Backend, Created, ObjectStore};
use crate::budget::Budget;
use crate::error::Result;
use crate::io::{self, random_bytes};

const READ_BACK_BYTES: u64 = 128 << 10;

/// Nothing is visible before [`finish`](Self::finish). After an error, drop it.
pub(crate) struct Upload {
    written: Written,
    sink: Sink,
}

enum Sink {
    Folder(PartialFile),
    S3(Box<Parts>),
}

/// An object of one part takes a single request.
struct Parts {
    clients: Clients,
    marker: String,
    part: Part,
    multipart: Option<Multipart>,
}

/// Enough to recognise our bytes without keeping them.
struct Written {
    store: ObjectStore,
    key: String,
    size_bytes: u64,
    digest: Context,
}

impl ObjectStore {
    pub(crate) fn upload(&self, key: &str, budget: &Budget) -> Result<Upload> {
        let marker = format!("{key}#{:020}", u64::from_le_bytes(random_bytes()?));
        self.check_key(key)?;
        self.check_key(&marker)?;
        let sink = match &self.0.backend {
            Backend::Folder(root) => Sink::Folder(PartialFile::create(root, key, &marker)?),
            Backend::S3(clients) => {
                Sink::S3(Box::new(Parts { clients: clients.clone(), marker, part: Part::new(budget), multipart: None }))
            }
        };
        let written =
            Written { store: self.clone(), key: key.to_owned(), size_bytes: 0, digest: Context::new(&SHA256) };
        Ok(Upload { written, sink })
    }
}

impl Upload {
    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.written.digest.update(bytes);
        self.written.size_bytes += bytes.len() as u64;
        match &mut self.sink {
            Sink::Folder(file) => file.write(bytes),
            Sink::S3(parts) => parts.write(&self.written, bytes),
        }
    }

    pub(crate) fn size_bytes(&self) -> u64 {
        self.written.size_bytes
    }

    /// Makes the object durable and visible, unless it exists. After an error it may or may not exist.
    pub(crate) fn finish(self) -> Result<Created<()>> {
        let Self { written, sink } = self;
        match sink {
            Sink::Folder(file) => match file.finish()? {
                true => Ok(Created::Ours),
                false => Ok(written.read_back()?.unwrap_or(Created::Theirs(()))),
            },
            Sink::S3(parts) => parts.finish(&written),
        }
    }
}

impl io::Sink for Upload {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.write(bytes)
    }
}

impl Parts {
    fn write(&mut self, written: &Written, mut bytes: &[u8]) -> Result<()> {
        loop {
            let full_bytes = part_bytes(self.multipart.as_ref().map_or(0, Multipart::parts_sent));
            let room = full_bytes - self.part.len();
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.part.append(now, full_bytes)?;
            if later.is_empty() {
                return Ok(());
            }
            let multipart = match &mut self.multipart {
                Some(multipart) => multipart,
                none => none.insert(Multipart::start(&written.store, &self.clients, &written.key, &self.marker)?),
            };
            self.part.send(|part| multipart.send(part))?;
            bytes = later;
        }
    }

    fn finish(mut self, written: &Written) -> Result<Created<()>> {
        let Written { store, key, .. } = written;
        let Some(mut multipart) = self.multipart else {
            return self.part.send(|whole| store.create_with(key, &whole, || written.read_back()));
        };
        self.part.send(|last| multipart.send(last))?;
        match multipart.complete()? {
            Ok(()) => Ok(Created::Ours),
            Err(error) => written.read_back()?.ok_or_else(|| store.failure("write", key, error)),
        }
    }
}

impl Written {
    fn read_back(&self) -> Result<Option<Created<()>>> {
        let Some(size_bytes) = self.store.size(&self.key)? else { return Ok(None) };
        if size_bytes != self.size_bytes {
            return Ok(Some(Created::Theirs(())));
        }
        let mut stored = Context::new(&SHA256);
        for start in (0..size_bytes).step_by(READ_BACK_BYTES as usize) {
            stored.update(&self.store.get_range(&self.key, start..size_bytes.min(start + READ_BACK_BYTES))?);
        }
        let same = stored.finish().as_ref() == self.digest.clone().finish().as_ref();
        Ok(Some(if same { Created::Ours } else { Created::Theirs(()) }))
    }
}
