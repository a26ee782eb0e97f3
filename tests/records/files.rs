//! Spill files: their descriptors, their folder and their bytes.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::Stdio;

use overspill::{Budget, Compression, Database, Document, Encryption, Lookup, Records, Scan, SpillReads, Uniqueness};

use crate::{child, in_own_process, is_child, key, total};

#[test]
fn hundreds_of_spills_in_eight_stores_need_few_descriptors() {
    in_own_process("ulimit -n 64", || {
        assert!((0..64).map(|_| std::fs::File::open("/dev/null")).collect::<Result<Vec<_>, _>>().is_err());
        let budget = Budget::builder().memory(16 << 20).build().unwrap();
        let mut stores = [(); 8].map(|()| Records::new(&budget).unwrap());
        for round in 0..50 {
            for records in &mut stores {
                (0..100).for_each(|number| records.put(key(100 * round + number), [7; 100]).unwrap());
                records.spill().unwrap();
            }
        }
        assert!(stores.iter().all(|records| total(records.scan(Scan::all())) == 5000));
        assert_eq!(budget.usage().spills(), 400);
    });
}

fn spilling_store(folder: &Path) -> Records {
    Records::new(&Budget::builder().memory(4 << 20).temp_dir(folder).build().unwrap()).unwrap()
}

fn write(records: &mut Records, numbers: std::ops::Range<u64>) {
    numbers.for_each(|number| records.put(key(number), key(number).repeat(125)).unwrap());
}

#[test]
fn killing_a_process_that_spills_leaves_no_file_and_harms_no_other_in_the_folder() {
    if is_child() {
        // If the parent dies first, its end of the pipe closes.
        std::thread::spawn(|| std::process::exit(std::io::stdin().read(&mut [0]).map_or(2, |_| 1)));
        loop {
            let mut records = spilling_store(&std::env::temp_dir());
            write(&mut records, 0..6000);
            println!("\nspilling");
            write(&mut records, 6000..20_000);
        }
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("bystander"), "untouched").unwrap();
    let mut victim =
        child("").env("TMPDIR", folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut records = spilling_store(folder.path());
    write(&mut records, 0..6000);
    let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines();
    let has_spilled = lines.any(|line| line.unwrap() == "spilling");
    victim.kill().unwrap();
    assert_eq!((victim.wait().unwrap().code(), has_spilled), (None, true));

    write(&mut records, 6000..12_000);
    assert!((0..12_000).all(|number| records.get(key(number)).unwrap() == Lookup::Found(key(number).repeat(125))));
    let names: Vec<_> = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names, ["bystander"]);
    assert_eq!(std::fs::read_to_string(folder.path().join("bystander")).unwrap(), "untouched");
}

/// The bytes of the nameless files that this process has open in `folder`.
fn spilled_bytes(folder: &Path) -> Vec<u8> {
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    let ours = descriptors.filter(|path| path.read_link().is_ok_and(|target| target.starts_with(folder)));
    ours.flat_map(|path| std::fs::read(path).unwrap()).collect()
}

#[test]
fn no_key_value_or_id_can_be_read_from_an_encrypted_spill() {
    const MARKERS: [&str; 6] =
        ["SECRET-KEY", "SECRET-VALUE", "SECRET-LARGE", "SECRET-ID", "SECRET-FIELD", "SECRET-NAME"];
    for (encryption, compression) in [
        (Encryption::None, Compression::None),
        (Encryption::default(), Compression::None),
        (Encryption::default(), Compression::Zstd(1)),
    ] {
        let (folder, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let builder = Budget::builder().temp_dir(folder.path()).background_threads(0).spill_reads(SpillReads::Plain);
        let budget = builder.encryption(encryption).compression(compression).build().unwrap();
        let mut transaction = Database::open(home.path().join("test.db"), &budget).unwrap().begin().unwrap();
        let keyspace = transaction.create_keyspace("k").unwrap();
        let collection = transaction.create_collection("SECRET-NAME").unwrap();
        collection.add_index(&mut transaction, "i", Uniqueness::Plain, &["f".parse().unwrap()]).unwrap();
        transaction.put(keyspace, "large", "SECRET-LARGE".repeat(4000)).unwrap();
        for number in 0..800 {
            transaction.put(keyspace, format!("SECRET-KEY{number}"), "SECRET-VALUE").unwrap();
            let document = Document::new().with("f", "SECRET-FIELD");
            collection.put(&mut transaction, &format!("SECRET-ID{number}"), &document).unwrap();
            if number % 10 == 9 {
                transaction.spill().unwrap();
            }
        }
        let bytes = spilled_bytes(&folder.path().canonicalize().unwrap());
        assert!(bytes.len() as u64 == budget.usage().temp_bytes() && budget.usage().merges() > 0);
        let is_readable = |marker: &str| bytes.windows(marker.len()).any(|window| window == marker.as_bytes());
        assert_eq!(MARKERS.map(is_readable), [encryption == Encryption::None; 6]);
    }
}
