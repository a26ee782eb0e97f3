//! A damaged run gives an error or the right answer, with encryption on and off.

use crate::run::{Cipher, Direction, Lifetime};
use crate::testing::fuzz::unless_damaged;
use crate::testing::memory_run::{Caching, MemoryFile, MemoryRun, Version, find, read_all, sample_versions};
use crate::{Compression, Encryption};

const ENCRYPTIONS: [Encryption; 2] = [Encryption::Aes256Gcm, Encryption::None];

fn write(versions: &[Version], encryption: Encryption, compression: Compression) -> MemoryRun {
    MemoryRun::write(versions, Cipher::for_spill(encryption).unwrap(), compression)
}

/// Reads `bytes` as the file of `run`. Panics on a wrong answer, and says whether any read failed.
fn is_noticed(run: &MemoryRun, versions: &[Version], bytes: &[u8], caching: Caching) -> bool {
    let run = run.open(MemoryFile(bytes.to_vec()), caching);
    let mut failures = 0;
    for direction in [Direction::Forward, Direction::Reverse] {
        let read = unless_damaged(read_all(&run, direction));
        failures += read.map_or(1, |read| if read == versions { 0 } else { panic!("a wrong scan") });
    }
    for version in versions.iter().step_by(3) {
        let found = unless_damaged(find(&run, &version.0, version.1.from));
        failures += found.map_or(1, |found| if found.as_ref() == Some(version) { 0 } else { panic!("a wrong lookup") });
    }
    failures > 0
}

fn for_each_small_run(check: impl Fn(&MemoryRun, &[Version])) {
    let versions = sample_versions(24, 6);
    for encryption in ENCRYPTIONS {
        for compression in [Compression::None, Compression::Zstd(1)] {
            let run = write(&versions, encryption, compression);
            assert!(!is_noticed(&run, &versions, &run.file.0, Caching::On));
            assert!(!is_noticed(&run, &versions, &run.file.0, Caching::Off));
            check(&run, &versions);
        }
    }
}

#[test]
fn a_flipped_bit_in_any_byte_of_a_run_is_an_error() {
    for_each_small_run(|run, versions| {
        let (mut bytes, filter) = (run.file.0.clone(), run.filter_offset());
        for at in 0..bytes.len() {
            let is_padding = (filter - 63..filter).contains(&at) && bytes[at..filter].iter().all(|&byte| byte == 0);
            bytes[at] ^= 1 << (at % 8);
            assert!(is_noticed(run, versions, &bytes, Caching::On) || is_padding, "byte {at}");
            if at + 200 >= filter {
                assert!(is_noticed(run, versions, &bytes, Caching::Off) || is_padding, "byte {at}");
            }
            bytes[at] = run.file.0[at];
        }
    });
}

#[test]
fn a_run_cut_at_any_byte_is_an_error() {
    for_each_small_run(|run, versions| {
        for len in 0..run.file.0.len() {
            for caching in [Caching::On, Caching::Off] {
                assert!(is_noticed(run, versions, &run.file.0[..len], caching), "{len} bytes");
            }
        }
    });
}

/// Each value fills a block, so the first frames are all of one length.
fn block_sized_versions(filling: u8) -> Vec<Version> {
    (0..4).map(|key| (vec![key], Lifetime::default(), Some(vec![filling; 8000]))).collect()
}

#[test]
fn a_sound_block_in_the_wrong_place_or_the_wrong_file_is_an_error() {
    for (encryption, trailer_bytes) in ENCRYPTIONS.into_iter().zip([16, 4]) {
        let versions = block_sized_versions(1);
        let run = write(&versions, encryption, Compression::None);
        let donor = write(&block_sized_versions(2), encryption, Compression::None);
        let frame_bytes = 3 + 1 + 8000 + 4 + trailer_bytes;
        // The root follows the four data blocks, which shows that these are whole frames.
        let mut root = Vec::new();
        run.layout.root.encode(&mut root);
        assert_eq!(crate::codec::Reader::new(&root, "").varint::<usize>().unwrap(), 4 * frame_bytes);
        let frame = |number: usize| number * frame_bytes..(number + 1) * frame_bytes;
        let filter = run.filter_offset()..run.file.0.len();
        for caching in [Caching::On, Caching::Off] {
            for (left, right) in (0..4).flat_map(|right| (0..right).map(move |left| (left, right))) {
                let mut bytes = run.file.0.clone();
                bytes[frame(left)].copy_from_slice(&run.file.0[frame(right)]);
                bytes[frame(right)].copy_from_slice(&run.file.0[frame(left)]);
                assert!(is_noticed(&run, &versions, &bytes, caching));
            }
            for part in (0..4).map(frame).chain([filter.clone(), 0..filter.end]) {
                let mut bytes = run.file.0.clone();
                bytes[part.clone()].copy_from_slice(&donor.file.0[part]);
                assert!(is_noticed(&run, &versions, &bytes, caching));
            }
        }
    }
}
