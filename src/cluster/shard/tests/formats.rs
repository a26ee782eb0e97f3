use super::*;
use crate::ErrorKind;
use crate::cluster::shard::format::{FENCE_BYTES, FileId, Slot};
use crate::publish::Project;

#[test]
fn log_objects_have_exact_bytes_and_refuse_any_damage() {
    let file = FileId { slot: 7, token: 9, size_bytes: 300 };
    let marker = Marker { number: 7, snapshot: file };
    let sealed = |kind: u8, body: &[u8]| {
        let bytes = [&b"OVSL\x01"[..], &[kind], b"\x07\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0", body].concat();
        [&bytes[..], &crc32fast::hash(&bytes).to_le_bytes()].concat()
    };
    assert_eq!(marker.encode(), sealed(3, b"\x07\xac\x02"));
    assert_eq!(Marker::decode(&marker.encode(), 7).unwrap(), marker);
    let slots = [
        (Slot::Fence, sealed(0, b"")),
        (Slot::Changes(change("k", "v")), sealed(1, b"\x05\x01k\x01\x01v")),
        (Slot::File(file), sealed(2, b"\xac\x02")),
    ];
    for (slot, bytes) in slots {
        assert_eq!((slot.encode(7, 9), Slot::decode(&bytes, 7).unwrap()), (bytes.clone(), slot.clone()));
        assert_eq!(bytes.len() as u64 == FENCE_BYTES, slot == Slot::Fence);
        assert!(Slot::decode(&bytes, 8).is_err() && Marker::decode(&bytes, 7).is_err());
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert!(Slot::decode(&flipped, 7).is_err() && Slot::decode(&bytes[..at], 7).is_err());
        }
    }
}

#[test]
fn a_shard_keeps_its_keys_and_the_records_in_its_slots_and_snapshots() {
    let (bench, id) = (Bench::new(), RequestId::new());
    let path = |name: &str, number: u64| bench.dir.path().join(format!("overspill-shards/s0000/{name}/{number:020}"));
    let mut owner = bench.owner();
    owner.commit(vec![put(id, "k", "v")]).unwrap();
    let receipt = [b"r", &id.0[..]].concat();
    let logged = Changes::from_iter([(&b"dk"[..], Some(&b"v"[..])), (&receipt, Some(&[0]))]);
    assert_eq!(Slot::decode(&std::fs::read(path("log", 2)).unwrap(), 2).unwrap(), Slot::Changes(logged));

    checkpoint(&mut owner).unwrap();
    let snapshot = Marker::decode(&std::fs::read(path("markers", 1)).unwrap(), 1).unwrap().snapshot;
    assert!(std::fs::exists(format!("{}-{:016x}", path("files", 2).display(), snapshot.token)).unwrap());
    let mut records = Vec::new();
    let take = |page: &crate::Page| {
        records.extend(page.iter().map(|record| (record.key().to_vec(), record.value().unwrap().to_vec())));
        Ok(())
    };
    bench.log.download(snapshot, take).unwrap();
    let horizon = u64::from_be_bytes(*id.0.first_chunk().unwrap()) - 15 * 60_000;
    let horizon = (b"h".to_vec(), horizon.to_be_bytes().to_vec());
    assert_eq!(records, [(b"dk".to_vec(), b"v".to_vec()), horizon, (receipt, vec![0])]);

    bench.log.request_yield(3).unwrap();
    assert!(path("yield", 3).exists());
}

#[test]
fn the_root_fixes_the_project_and_the_shard_count() {
    let dir = TempDir::new().unwrap();
    let store = ObjectStore::open(dir.path().to_str().unwrap(), None).unwrap();
    let [ours, other] = ["p_gen", "p_other"].map(|name| Project::new("t_acme", name).unwrap());
    let root = Root::establish(&store, Some(&ours), Some(8)).unwrap();
    assert_eq!(Root::establish(&store, None, None).unwrap(), root);
    for (project, shards) in [(Some(&other), None), (None, Some(9))] {
        let error = Root::establish(&store, project, shards).unwrap_err().to_string();
        assert!(error.contains("project \"p_gen\" and 8 shards"), "{error}");
    }
    assert!([0, 4097].iter().all(|&shards| Root::establish(&store, None, Some(shards)).is_err()));
    let path = dir.path().join("overspill-shards/root.json");
    let json = format!(r#"{{"version":1,"id":{},"tenant":"t_acme","project":"p_gen","shards":8}}"#, root.id);
    assert_eq!(std::fs::read_to_string(&path).unwrap(), json);
    std::fs::write(path, r#"{"version":2}"#).unwrap();
    assert_eq!(Root::establish(&store, None, None).unwrap_err().kind(), ErrorKind::UnsupportedFormat);
}
