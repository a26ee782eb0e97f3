//! Upgrading the files of version 1 that releases wrote. `tests/cli/upgrade.rs` does so from several processes.

use std::fs;
use std::path::PathBuf;
use std::sync::Barrier;

use overspill::{Budget, Database, ErrorKind, OpenMode, Result, SecretKey};

use crate::stores::budget;
use crate::version1::FILES;

/// A folder with one database.
struct Place {
    folder: tempfile::TempDir,
    path: PathBuf,
}

impl Place {
    fn with(bytes: &[u8]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("database");
        fs::write(&path, bytes).unwrap();
        Self { folder, path }
    }

    fn open(&self, mode: OpenMode) -> Result<Database> {
        Database::builder().mode(mode).open(&self.path, &Budget::default())
    }

    /// Whether the folder holds these bytes as its one file.
    fn holds(&self, bytes: &[u8]) -> bool {
        self.has_no_draft() && fs::read(&self.path).unwrap() == bytes
    }

    fn is_upgraded(&self) -> bool {
        self.has_no_draft() && fs::read(&self.path).unwrap().starts_with(b"overspill\x1a")
    }

    fn has_no_draft(&self) -> bool {
        self.folder.path().read_dir().unwrap().count() == 1
    }
}

fn add_keyspace(database: &Database, name: &str) {
    database.transact(|transaction| transaction.create_keyspace(name)).unwrap();
}

fn has_keyspace(database: &Database, name: &str) -> bool {
    database.begin().unwrap().keyspace_names().unwrap().iter().any(|found| found == name)
}

#[test]
fn a_reader_changes_no_byte_and_an_upgrade_no_record() {
    for file in &FILES {
        let place = Place::with(&file.bytes());
        let last_commit = file.assert_is_whole(&place.open(OpenMode::ReadOnly).unwrap());
        assert!(place.holds(&file.bytes()), "{}", file.name);

        // In the least budget, whatever the values' size.
        let least = budget();
        drop(Database::open(&place.path, &least).unwrap());
        assert!(place.is_upgraded() && least.usage().peak_memory_bytes() <= least.memory_limit_bytes());
        let database = place.open(OpenMode::Verified).unwrap();
        assert_eq!(file.assert_is_whole(&database), last_commit);
        add_keyspace(&database, "new");
        assert_eq!(file.assert_is_whole(&database), last_commit + 1);
    }
}

#[test]
fn a_key_is_refused_before_any_upgrade() {
    let (place, key) = (Place::with(&FILES[1].bytes()), SecretKey::new([1; 32]));
    let error = Database::builder().key(key).open(&place.path, &budget()).unwrap_err();
    assert!(error.kind() == ErrorKind::WrongKey && place.holds(&FILES[1].bytes()), "{error:?}");
}

#[test]
fn a_damaged_file_is_refused_by_name_and_left_as_it_is() {
    for file in &FILES {
        let (bytes, mut refusals) = (file.bytes(), 0);
        let used = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at] != 0));
        for seed in 0..18 {
            let (mut damaged, mut random) = (bytes.clone(), fastrand::Rng::with_seed(seed));
            let at = random.choice(&used).copied().unwrap();
            match seed % 3 {
                0 => damaged[at] ^= 1 << random.u8(..8),
                1 => damaged[at.next_multiple_of(4096).max(8192) - 4096..][..4096].fill(0),
                _ => damaged.truncate(at),
            }
            let place = Place::with(&damaged);
            for mode in [OpenMode::ReadOnly, OpenMode::Create] {
                let context = format!("{} with seed {seed}, {mode:?}", file.name);
                match place.open(mode) {
                    // It met a free page.
                    Ok(database) => _ = file.assert_is_whole(&database),
                    Err(error) => {
                        assert_eq!(error.kind(), ErrorKind::Corrupt, "{context}: {error}");
                        assert!(error.to_string().contains(place.path.to_str().unwrap()), "{context}: {error}");
                        assert!(place.holds(&damaged), "{context}");
                        refusals += 1;
                    }
                }
            }
        }
        assert!(refusals >= 12, "{}: {refusals}", file.name);
    }
}

#[test]
fn of_upgraders_that_start_together_none_undoes_anothers_commit() {
    for file in FILES.iter().cycle().take(15) {
        let (place, start, names) = (&Place::with(&file.bytes()), &Barrier::new(3), ["a", "b", "c"]);
        std::thread::scope(|scope| {
            for name in names {
                scope.spawn(move || {
                    start.wait();
                    loop {
                        match place.open(OpenMode::Create) {
                            Ok(database) => return add_keyspace(&database, name),
                            Err(error) => assert_eq!(error.kind(), ErrorKind::Busy, "{error}"),
                        }
                        std::thread::sleep(std::time::Duration::from_micros(200));
                    }
                });
            }
        });
        let database = place.open(OpenMode::ReadOnly).unwrap();
        assert!(place.is_upgraded() && names.iter().all(|name| has_keyspace(&database, name)));
        file.assert_is_whole(&database);
    }
}

#[cfg(unix)]
#[test]
fn the_mode_and_a_symbolic_link_survive() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    for (file, mode) in FILES.iter().zip([0o600, 0o640, 0o664, 0o666, 0o700]) {
        let (place, elsewhere) = (Place::with(&file.bytes()), tempfile::tempdir().unwrap());
        let link = elsewhere.path().join("link");
        fs::set_permissions(&place.path, fs::Permissions::from_mode(mode)).unwrap();
        symlink(&place.path, &link).unwrap();
        add_keyspace(&Database::open(&link, &budget()).unwrap(), "new");

        assert_eq!(link.read_link().unwrap(), place.path);
        assert_eq!(place.path.metadata().unwrap().permissions().mode() & 0o7777, mode);
        assert!(place.is_upgraded() && has_keyspace(&place.open(OpenMode::ReadOnly).unwrap(), "new"));
    }
}

#[test]
fn a_reader_follows_an_upgrade() {
    for file in &FILES {
        let place = Place::with(&file.bytes());
        let reader = place.open(OpenMode::ReadOnly).unwrap();
        let earlier = reader.begin().unwrap();
        let (names, writer) = (earlier.keyspace_names().unwrap(), place.open(OpenMode::Existing).unwrap());
        for name in ["first", "second"] {
            add_keyspace(&writer, name);
            assert!(has_keyspace(&reader, name), "{}", file.name);
        }
        assert_eq!(file.assert_is_whole(&reader), file.assert_is_whole(&writer));
        assert_eq!(earlier.keyspace_names().unwrap(), names);
    }
}
