//! A database's header, catalog or log, changed and then given the right checksum.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use super::file::disk::{Barrier, Disk};
use super::file::header::{Header, Place};
use super::file::records::{LogItems, group_head};
use crate::records::{Space, StoredLayer};
use crate::run::Cipher;
use crate::testing::{Choices, splice};
use crate::{Budget, Database, OpenMode, Result, Scan};

/// Several layers of small runs, and a log that is not empty.
static SAMPLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let database = open(&folder.path().join("sample.db"), OpenMode::Create).unwrap();
    for keys in [300, 40, 1_u32] {
        let written = database.transact(|transaction| {
            let keyspace = transaction.keyspace("k").or_else(|_| transaction.create_keyspace("k"))?;
            transaction.batch(keyspace, (0..keys).map(|key| (key.to_be_bytes(), Some([keys as u8; 50]))))
        });
        written.unwrap();
    }
    assert!(database.shared.engine.versions.latest().layers().stored.iter().flat_map(StoredLayer::runs).count() > 2);
    std::fs::read(database.path()).unwrap()
});

struct Unsynced(Arc<File>);

impl Disk for Unsynced {
    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.0.read(offset, out)
    }

    /// A changed header may send a write far past the end.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if offset < 16 << 20 { self.0.write(offset, bytes) } else { Err(io::ErrorKind::StorageFull.into()) }
    }

    fn sync(&self, _: Barrier) -> io::Result<()> {
        Ok(())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        File::set_len(&self.0, len)
    }
}

fn open(path: &Path, mode: OpenMode) -> Result<Database> {
    let budget = crate::testing::churning_budget(Budget::builder().memory(4 << 20).background_threads(0), 2 << 10, 4);
    Database::builder().mode(mode).cache(0).open_through(path, &budget, &|file| Box::new(Unsynced(file)))
}

/// Reads and writes the file that `change` leaves. Any error will do, but no panic.
fn try_changed(change: impl FnOnce(&Path)) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("changed.db");
    std::fs::write(&path, &*SAMPLE).unwrap();
    change(&path);
    for mode in [OpenMode::ReadOnly, OpenMode::Existing] {
        let _ = open(&path, mode).and_then(|database| {
            let _ = database.check();
            let mut transaction = database.begin()?;
            let keyspace = transaction.keyspace("k")?;
            let _ = transaction.get(keyspace, 7_u32.to_be_bytes());
            transaction.scan(keyspace, Scan::all().reverse()).for_each(drop);
            transaction.put(keyspace, "new", "")?;
            transaction.commit().and_then(|_| database.compact())
        });
    }
}

fn write_header(path: &Path, mut file: Vec<u8>, header: &[u8]) {
    [0, 4096].into_iter().for_each(|offset| file[offset..][..header.len()].copy_from_slice(header));
    std::fs::write(path, file).unwrap();
}

/// Takes `input` as changes to the header.
pub fn header(input: &[u8]) {
    let (choices, mut bytes) = (&mut Choices::Bytes(input), Header::decode(&SAMPLE).unwrap().encode());
    bytes.truncate(bytes.len() - 4);
    while choices.go_on() {
        let at = choices.below(bytes.len());
        bytes[at] = choices.below(256) as u8;
    }
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    try_changed(|path| write_header(path, SAMPLE.clone(), &bytes));
}

/// Takes `input` as changes to the catalog.
pub fn catalog(input: &[u8]) {
    let (choices, header, mut file) = (&mut Choices::Bytes(input), Header::decode(&SAMPLE).unwrap(), SAMPLE.clone());
    let mut bytes = file[header.catalog.offset as usize..header.catalog.extent().end as usize - 4].to_vec();
    while choices.go_on() {
        change(&mut bytes, choices);
    }
    bytes.extend([0; 4]);
    Cipher::for_stored(None, &header.catalog.salt).protect_in_place(0, &mut bytes).unwrap();
    file.resize(file.len().next_multiple_of(4096), 0);
    let catalog = Place { offset: file.len() as u64, len: bytes.len() as u64, ..header.catalog };
    file.extend(bytes);
    try_changed(|path| write_header(path, file, &Header { catalog, ..header }.encode()));
}

/// Takes `input` as changes to a record of the log.
pub fn log(input: &[u8]) {
    let choices = &mut Choices::Bytes(input);
    try_changed(|path| {
        let database = open(path, OpenMode::Existing).unwrap();
        let (engine, mut items) = (&database.shared.engine, LogItems::default());
        let latest = engine.versions.latest();
        for space in latest.layers().spaces().unwrap().into_iter().chain([Space(u64::MAX)]) {
            items.push(space, &[0, 0, 0, 9], Some(&[1; 8]));
        }
        let mut group = [group_head(latest.commit + 1, latest.counters), items.bytes].concat();
        while choices.go_on() && group.len() < 8 << 10 {
            change(&mut group, choices);
        }
        engine.journal.lock().log.append(engine.file(), &[&group]).unwrap();
    });
}

/// Most changes keep the length, so that what follows is still read.
fn change(bytes: &mut Vec<u8>, choices: &mut Choices<'_>) {
    if bytes.is_empty() || choices.one_in(4) {
        return splice(bytes, choices);
    }
    let at = choices.below(bytes.len());
    bytes[at] = choices.below(256) as u8;
}
