//! An operator's own temp files.

use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};

use super::MIB;
use crate::testing::{Operation, assert_unused, count, fail, fill_disk, heal};
use crate::tests::support::{noise, small};
use crate::{Budget, Encryption, Error, ErrorKind, SpillFile, SpillReads};

const FRAME_BYTES: usize = 16 << 10;

fn written(budget: &Budget, bytes: &[u8]) -> io::Result<SpillFile> {
    let mut writer = SpillFile::create(budget).map_err(io::Error::other)?;
    writer.write_all(bytes)?;
    writer.finish().map_err(io::Error::other)
}

fn contents(file: &SpillFile) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.reader().map_err(io::Error::other)?.read_to_end(&mut bytes).map(|_| bytes)
}

fn kind_of(error: io::Error) -> ErrorKind {
    error.downcast::<Error>().unwrap().kind()
}

fn take(reader: &mut impl Read, len: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.take(len as u64).read_to_end(&mut bytes).unwrap();
    bytes
}

/// Writes `len` bytes in pieces, and then seeks and reads as in a vector, mostly near the ends of frames.
fn compare_with_a_vector(budget: &Budget, payload_bytes: usize, len: usize) {
    let (mut rng, bytes) = (fastrand::Rng::with_seed(len as u64), noise(len as u64, len));
    let near_an_edge =
        |rng: &mut fastrand::Rng, frames| (rng.usize(0..=frames) * payload_bytes + rng.usize(0..5)).saturating_sub(2);
    let (mut writer, mut rest) = (SpillFile::create(budget).unwrap(), &bytes[..]);
    while !rest.is_empty() {
        let piece = rest.split_off(..near_an_edge(&mut rng, 2).min(rest.len())).unwrap();
        writer.write_all(piece).and_then(|()| writer.flush()).unwrap();
    }
    let file = writer.finish().unwrap();
    assert_eq!(file.size_bytes(), len as u64);
    assert!(contents(&file).unwrap() == bytes);
    let (mut reader, mut model) = (file.reader().unwrap(), Cursor::new(bytes));
    drop(file);
    for _ in 0..60 {
        let distance = near_an_edge(&mut rng, len / payload_bytes + 1) as i64;
        let to = match rng.u8(0..5) {
            0 | 1 => SeekFrom::Start(distance as u64),
            2 => SeekFrom::End(1 - distance),
            3 => SeekFrom::Current(-distance),
            _ => SeekFrom::Current(0),
        };
        assert_eq!(reader.seek(to).map_err(|error| error.kind()), model.seek(to).map_err(|error| error.kind()));
        let mut whole_frames = vec![0; rng.usize(0..=2) * FRAME_BYTES];
        let read = reader.read(&mut whole_frames).unwrap();
        assert!(whole_frames[..read] == take(&mut model, read));
        let wanted = near_an_edge(&mut rng, 1);
        assert!(take(&mut reader, wanted) == take(&mut model, wanted), "{wanted} bytes at {to:?} of {len}");
    }
}

#[test]
fn a_spill_file_reads_and_seeks_as_a_vector_does() {
    for encryption in [Encryption::Aes256Gcm, Encryption::None] {
        let payload_bytes = FRAME_BYTES - crate::run::Cipher::for_spill(encryption).unwrap().trailer_bytes();
        for reads in [SpillReads::Mapped, SpillReads::Plain] {
            let budget = small(1).encryption(encryption).spill_reads(reads).build().unwrap();
            for frames in [0, 1, 2, 4, 5, 70] {
                for len in (frames * payload_bytes).saturating_sub(1)..=frames * payload_bytes + 1 {
                    compare_with_a_vector(&budget, payload_bytes, len);
                    assert_unused(&budget);
                }
            }
        }
    }
}

#[test]
fn an_empty_spill_file_takes_no_disk() {
    let budget = small(0).temp_limit(0).build().unwrap();
    let file = written(&budget, &[]).unwrap();
    assert_eq!((file.size_bytes(), contents(&file).unwrap(), budget.usage().temp_bytes()), (0, vec![], 0));
}

#[test]
fn a_write_that_the_quota_refuses_can_be_tried_again() {
    for threads in [0, 1] {
        let budget = small(threads).temp_limit(MIB).build().unwrap();
        let (bytes, mut other) = (noise(1, 700 << 10), Some(written(&budget, &noise(2, 600 << 10)).unwrap()));
        let (mut writer, mut rest) = (SpillFile::create(&budget).unwrap(), &bytes[..]);
        while !rest.is_empty() {
            match writer.write(rest) {
                Ok(taken) => rest = &rest[taken..],
                Err(error) => {
                    assert_eq!((error.kind(), kind_of(error)), (io::ErrorKind::QuotaExceeded, ErrorKind::TempQuota));
                    drop(other.take().expect("one refusal is enough"));
                }
            }
        }
        assert!(other.is_none() && contents(&writer.finish().unwrap()).unwrap() == bytes);
        assert!(budget.usage().peak_temp_bytes() <= MIB);
        assert_unused(&budget);
    }
}

#[test]
fn any_call_behind_a_spill_file_can_fail() {
    let bytes = noise(3, 200 << 10);
    for operation in [Operation::Reserve, Operation::Create, Operation::Write, Operation::Map, Operation::Read] {
        let budget = small(1).build().unwrap();
        let expected = if operation == Operation::Reserve { ErrorKind::OutOfMemory } else { ErrorKind::Io };
        for number in 0.. {
            let calls = count(&budget, operation);
            fail(&budget, operation, number..number + 1);
            let outcome = written(&budget, &bytes).and_then(|file| contents(&file));
            heal(&budget);
            assert_unused(&budget);
            if count(&budget, operation) - calls <= number {
                assert!(number > 0 && outcome.unwrap() == bytes);
                break;
            }
            assert_eq!(outcome.err().map(kind_of), Some(expected), "{operation:?} {number}");
        }
    }
}

#[test]
fn a_failed_read_can_be_tried_again_but_a_failed_write_ends_the_file() {
    let (budget, bytes) = (small(0).build().unwrap(), noise(4, 200 << 10));
    let mut reader = written(&budget, &bytes).unwrap().reader().unwrap();
    let mut read = Vec::new();
    fail(&budget, Operation::Read, 3..4);
    assert_eq!(kind_of(reader.read_to_end(&mut read).unwrap_err()), ErrorKind::Io);
    reader.read_to_end(&mut read).unwrap();
    assert!(read == bytes);

    let mut writer = SpillFile::create(&budget).unwrap();
    fill_disk(&budget);
    assert_eq!(writer.write_all(&bytes).unwrap_err().kind(), io::ErrorKind::StorageFull);
    heal(&budget);
    assert_eq!(writer.finish().unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn a_spill_file_lasts_as_long_as_its_last_reader_on_any_thread() {
    let (budget, bytes) = (small(1).build().unwrap(), noise(5, 300 << 10));
    let file = written(&budget, &bytes).unwrap();
    let readers = [file.reader().unwrap(), file.clone().reader().unwrap()];
    drop(file);
    assert!(budget.usage().temp_bytes() >= bytes.len() as u64);
    for thread in readers.map(|mut reader| std::thread::spawn(move || take(&mut reader, usize::MAX))) {
        assert!(thread.join().unwrap() == bytes);
    }
    assert_unused(&budget);
}

#[cfg(target_os = "linux")]
#[test]
fn a_spill_file_has_no_name_and_is_encrypted_unless_that_is_turned_off() {
    use std::fs;

    const SECRET: &[u8] = b"the plain text of an operator's run";
    for encryption in [Encryption::Aes256Gcm, Encryption::None] {
        let dir = tempfile::tempdir().unwrap();
        let builder = small(0).temp_dir(dir.path()).spill_reads(SpillReads::Plain).encryption(encryption);
        let _file = written(&builder.build().unwrap(), &SECRET.repeat(2000)).unwrap();
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
        let folder = dir.path().canonicalize().unwrap();
        let mut descriptors = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
        let ours = descriptors.find(|path| fs::read_link(path).is_ok_and(|target| target.starts_with(&folder)));
        let stored = fs::read(ours.unwrap()).unwrap();
        assert!(stored.len() > 2000 * SECRET.len());
        assert_eq!(stored.windows(SECRET.len()).any(|window| window == SECRET), encryption == Encryption::None);
    }
}
