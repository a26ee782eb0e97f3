//! Refused requests and lost replies, through a proxy in front of MinIO.

use std::time::Duration;

use overspill::ErrorKind::{InvalidInput, Io};
use overspill::publish::{Layout, ResultStore, S3Options};

use crate::minio::{ACCESS_KEY, Minio};
use crate::place::{Place, assert_fails, budget, clock, execution, name, noise, publish, s3_options};
use crate::proxy::{Fate, Proxy};
use crate::retention::{fill, thirty_days};
use crate::uploads::LARGE_BYTES;

pub fn behind_proxy() -> (Place, Proxy, ResultStore) {
    let (place, proxy) = (Place::minio(), Proxy::start(Minio::shared().address));
    let builder = place.builder().layout(Layout::Dated).clock(clock("2026-06-01T00:00:00Z"));
    let store = builder.s3(s3_options(&proxy.endpoint())).open(&budget()).unwrap();
    (place, proxy, store)
}

/// Gives `fate` to the requests whose number, from 0, is `chosen`.
pub fn by_number(chosen: impl Fn(usize) -> bool, fate: Fate) -> impl FnMut(&str) -> Fate {
    let mut numbers = 0..;
    move |_| if numbers.next().is_some_and(&chosen) { fate } else { Fate::Pass }
}

#[test]
fn any_one_lost_reply_is_settled() {
    let (place, proxy, store) = behind_proxy();
    let mut ids = 1..;
    for len in [100, LARGE_BYTES] {
        let bytes = noise(1, len);
        for lost in 0.. {
            let name = name(ids.next().unwrap(), "a");
            proxy.set_rule(by_number(move |number| number == lost, Fate::LoseReply));
            store.register(name.execution()).unwrap();
            let location = store.publish_file(&name, "bin", &bytes[..]).unwrap();
            assert!(place.read(location.key()) == bytes, "reply {lost} was lost");
            if proxy.take_traffic().0.len() <= lost {
                break;
            }
        }
    }
    assert_eq!(place.keys().len() as i64, 3 * (ids.start - 1));
}

#[test]
fn an_upload_cut_off_at_any_request_is_whole_or_absent_and_can_be_repeated() {
    let (place, proxy, store) = behind_proxy();
    let (direct, bytes) = (place.open(), noise(1, LARGE_BYTES));
    for cut in 0.. {
        let name = name(cut as i64, "a");
        proxy.set_rule(by_number(move |number| number >= cut, Fate::Refuse));
        let outcome = store.publish_file(&name, "bin", &bytes[..]);
        let visible = direct.list(name.execution()).unwrap();
        assert_eq!(visible.results().len(), usize::from(outcome.is_ok()), "cut at request {cut}");
        assert!(place.read(direct.publish_file(&name, "bin", &bytes[..]).unwrap().key()) == bytes);
        if outcome.is_ok() {
            assert!(cut > 5, "a multipart upload takes more than {cut} requests");
            break;
        }
    }
}

#[test]
fn retention_cut_off_at_any_request_can_be_repeated() {
    let (place, proxy, store) = behind_proxy();
    for cut in 0.. {
        fill(&place, Layout::Dated, "2025-01-01T00:00:00Z", 1);
        proxy.set_rule(by_number(move |number| number >= cut, Fate::Refuse));
        let finished = store.expire(&thirty_days()).is_ok();
        proxy.set_rule(|_| Fate::Pass);
        store.expire(&thirty_days()).unwrap();
        assert_eq!(place.keys(), [""; 0], "cut at request {cut}");
        if finished {
            break;
        }
    }
}

#[test]
fn a_refused_lookup_is_reported_and_a_held_record_needs_none() {
    let (_place, proxy, store) = behind_proxy();
    let is_lookup = |request: &str| request.contains("/executions/");
    let held = store.register_as(&execution(1), Layout::Flat).unwrap();
    proxy.take_traffic();
    publish(&store, &name(1, "a"));
    assert_eq!(proxy.take_traffic().0.iter().filter(|request| is_lookup(request)).count(), 1);

    proxy.set_rule(move |request| if is_lookup(request) { Fate::Refuse } else { Fate::Pass });
    assert_eq!(store.locate(&name(1, "a")).unwrap().lookup_error().unwrap().kind(), Io);
    assert_fails(store.publish_file(&name(1, "b"), "txt", &b""[..]), Io, "403");
    assert_fails(store.delete(&name(1, "a")), Io, "403");
    assert!(store.holding(&held).delete(&name(1, "a")).unwrap());
}

#[test]
fn bad_settings_are_refused_before_any_request() {
    let (place, proxy, _) = behind_proxy();
    let keys = |id: &str, secret: &str| S3Options::new(id, secret).endpoint(proxy.endpoint());
    for (options, words) in [
        (keys("", ""), "credentials are missing"),
        (keys(ACCESS_KEY, ""), "secret access key is empty"),
        (keys("id\n", "secret"), "control character"),
        (keys("id", "secret").region("a/b"), "S3 region"),
        (keys("id", "secret").timeout(Duration::ZERO), "more than zero"),
        (keys("id", "secret").endpoint("127.0.0.1"), "not an HTTP URL"),
    ] {
        assert_fails(place.builder().s3(options).open(&budget()), InvalidInput, words);
    }
    for url in ["s3://", "s3://a?b", "s3://results/a/../b", "s3://results//a"] {
        assert_fails(ResultStore::builder(url).s3(keys("id", "secret")).open(&budget()), InvalidInput, "\"");
    }
    assert_eq!(proxy.take_traffic().0, [""; 0]);
}

#[test]
fn a_wrong_key_or_bucket_is_not_mistaken_for_a_missing_result() {
    let endpoint = Minio::shared().endpoint();
    let wrong_key = Place::minio().builder().s3(S3Options::new(ACCESS_KEY, "wrong").endpoint(&endpoint));
    assert_fails(wrong_key.open(&budget()).unwrap().locate(&name(1, "a")), Io, "SignatureDoesNotMatch");
    let wrong_bucket = ResultStore::builder("s3://absent").s3(s3_options(&endpoint)).open(&budget()).unwrap();
    assert_fails(wrong_bucket.locate(&name(1, "a")), Io, "NoSuchBucket");
    assert_fails(wrong_bucket.registration(&execution(1)), Io, "NoSuchBucket");
}
