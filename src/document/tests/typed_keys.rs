use std::cmp::Reverse;
use std::fmt::Debug;
use std::ops::{Bound, RangeBounds};

use crate::testing::{Choices, fuzz};
use crate::{Budget, ErrorKind, FromKey, Records, Scan, Value, append_key, decode_key, encode_key};

#[test]
fn keys_sort_as_their_values_decode_again_and_survive_any_change() {
    for seed in 0..3000 {
        fuzz::document(&Choices::Seeded(seed << 32, 0).bytes(200));
    }
}

#[test]
fn keys_keep_their_bytes() {
    assert_eq!(encode_key(("JFK", Reverse(5), Some(true))), b"\x80JFK\x01\xcc\x04\x11");
    assert_eq!(encode_key((None::<u8>, b"\0\x02\x03", ())), b"\x03\x90\x02\x01\x02\x03\x03\x01");
    assert_eq!(encode_key((-1, 300, 0.5, f32::NAN)), b"\x28\xfe\x6a\x02\x58\x2a\xbf\xf0\x73");
}

#[test]
fn plain_parts_have_the_canonical_keys_of_documents() {
    let values = [false.into(), u64::MAX.into(), (-2.5).into(), "a\0".into(), Value::Bytes(vec![1])];
    let mut canonical = Vec::new();
    append_key(&values, &mut canonical).unwrap();
    assert_eq!(encode_key((false, u64::MAX, -2.5, "a\0", [1_u8])), canonical);
}

#[test]
fn a_number_is_read_as_any_type_that_holds_it() {
    let key = encode_key((7_u8, 7.0, i64::MIN, 0.5, -0.0));
    assert_eq!(decode_key::<(i64, usize, f32, f32, u8)>(key).unwrap(), (7, 7, i64::MIN as f32, 0.5, 0));
}

#[test]
fn a_key_of_another_type_is_refused_with_what_was_expected() {
    fn refused<T: FromKey + Debug>(key: impl AsRef<[u8]>, words: &str) {
        let error = decode_key::<T>(key).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().ends_with(words), "{error}");
    }
    refused::<u8>(encode_key(256), "a number that u8 holds exactly");
    refused::<u64>(encode_key(-1), "u64 holds exactly");
    refused::<i64>(encode_key(-1.5), "i64 holds exactly");
    refused::<f64>(encode_key(u64::MAX), "f64 holds exactly");
    refused::<f32>(encode_key(0.1), "f32 holds exactly");
    refused::<u8>(b"\x69\x02", "u8 holds exactly");
    refused::<String>(encode_key(b"bytes"), "is not text");
    refused::<String>(b"\x80\xff\x01", "is not text");
    refused::<[u8; 16]>(encode_key([0_u8; 15]), "is not 16 bytes");
    refused::<Option<u8>>(encode_key(1), "is not an Option");
    refused::<Reverse<bool>>(encode_key(true), "is not a bool");
    refused::<(u8, String)>(encode_key(1), "is not text");
    refused::<u8>(encode_key((1, 2)), "more parts than the type to decode");
}

#[test]
fn prefixes_and_ranges_hold_exactly_the_keys_with_those_parts() {
    type Parts = (String, Reverse<i32>, Option<bool>);
    let (names, numbers) = (["", "a", "a\0", "a\u{1}", "ab", "é"], [i32::MAX, 128, 127, 0, -1, -129]);
    let with_name = |name: &'static str| {
        numbers
            .into_iter()
            .flat_map(move |n| [None, Some(false), Some(true)].map(|last| (name.into(), Reverse(n), last)))
    };
    let all: Vec<Parts> = names.into_iter().flat_map(with_name).collect();
    let mut records = Records::new(&Budget::default()).unwrap();
    records.batch(all.iter().map(|parts| (encode_key(parts), Some("")))).unwrap();
    let check = |scan: Scan, is_wanted: &dyn Fn(&Parts) -> bool| {
        let found = records.scan(scan.clone()).pairs().map(|pair| decode_key::<Parts>(pair.unwrap().0).unwrap());
        assert!(found.eq(all.iter().filter(|parts| is_wanted(parts)).cloned()), "{scan:?}");
    };

    check(Scan::key_prefix(()), &|_| true);
    check(Scan::key_range((), (Bound::Excluded(()), Bound::Unbounded)), &|_| false);
    check(Scan::key_range((), "a"..="ab"), &|parts| ("a"..="ab").contains(&&parts.0[..]));
    let edges = numbers.into_iter().flat_map(|n| [Bound::Included(Reverse(n)), Bound::Excluded(Reverse(n))]);
    let edges: Vec<_> = edges.chain([Bound::Unbounded]).collect();
    for name in names {
        check(Scan::key_prefix(name), &|parts| parts.0 == name);
        check(Scan::key_prefix((name, Reverse(0))), &|parts| parts.0 == name && parts.1 == Reverse(0));
        for bounds in edges.iter().flat_map(|&start| edges.iter().map(move |&end| (start, end))) {
            check(Scan::key_range(name, bounds), &|parts| parts.0 == name && bounds.contains(&parts.1));
        }
    }
}
