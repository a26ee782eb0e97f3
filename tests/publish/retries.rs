//! A busy, stalled or broken server, through a proxy in front of MinIO.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use overspill::ErrorKind::Io;
use overspill::publish::ResultStore;
use parking_lot::Mutex;

use crate::minio::Minio;
use crate::network::{behind_proxy, by_number};
use crate::place::{Place, assert_fails, budget, execution, name, noise, publish, s3_options};
use crate::proxy::{Fate, Proxy};
use crate::uploads::LARGE_BYTES;

const SLOW_DOWN: &str =
    "<?xml version=\"1.0\"?>\n<Error><Code>SlowDown</Code><Message>Less &amp; later</Message></Error>";

fn with_timeout(place: &Place, proxy: &Proxy, timeout: Duration) -> ResultStore {
    place.builder().s3(s3_options(&proxy.endpoint()).timeout(timeout)).open(&budget()).unwrap()
}

#[test]
fn a_slow_down_is_outlasted() {
    let (place, proxy, store) = behind_proxy();
    proxy.set_rule(by_number(|number| (1..8).contains(&number), Fate::Answer(503, SLOW_DOWN)));
    assert_eq!(place.read(publish(&store, &name(1, "a")).key()), name(1, "a").to_string().as_bytes());
}

#[test]
fn an_error_in_a_reply_that_began_well_is_retried_or_reported() {
    let (place, proxy, store) = behind_proxy();
    let mut seen = HashSet::new();
    proxy.set_rule(move |request| match request.starts_with("POST") && seen.insert(request.to_owned()) {
        true => Fate::Answer(200, "<Error><Code>InternalError</Code></Error>"),
        false => Fate::Pass,
    });
    let bytes = noise(1, LARGE_BYTES);
    assert!(place.read(store.publish_file(&name(1, "a"), "bin", &bytes[..]).unwrap().key()) == bytes);

    let denied = "<DeleteResult><Error><Key>k</Key><Code>AccessDenied</Code></Error><Deleted/></DeleteResult>";
    proxy.set_rule(move |request| if request.starts_with("POST") { Fate::Answer(200, denied) } else { Fate::Pass });
    assert_fails(store.delete(&name(1, "a")), Io, "AccessDenied");
}

#[test]
fn one_stalled_request_of_any_kind_is_outlasted() {
    let before_the_reply = Fate::Stall(0);
    let before_its_last_byte = Fate::Stall(usize::MAX);
    let cases = [
        ("PUT", "/1.txt", before_the_reply),
        ("PUT", "/executions/", before_the_reply),
        ("GET", "/executions/", before_the_reply),
        ("GET", "list-type", before_its_last_byte),
        ("POST", "?delete", before_its_last_byte),
    ];
    thread::scope(|scope| {
        for (method, part, fate) in cases {
            scope.spawn(move || {
                let (place, proxy) = (Place::minio(), Proxy::start(Minio::shared().address));
                let stall = Arc::new(Mutex::new(Some(fate)));
                let pending = stall.clone();
                proxy.set_rule(move |request| {
                    pending
                        .lock()
                        .take_if(|_| request.starts_with(method) && request.contains(part))
                        .unwrap_or(Fate::Pass)
                });
                // Long enough for a loaded machine to answer the other requests.
                let store = with_timeout(&place, &proxy, Duration::from_secs(10));
                publish(&store, &name(1, "a"));
                assert!(store.delete(&name(1, "a")).unwrap());
                assert!(stall.lock().is_none(), "no {method} of {part} was made");
            });
        }
    });
}

#[test]
fn giving_up_says_why_in_words() {
    let (place, proxy, patient) = behind_proxy();
    let hasty = with_timeout(&place, &proxy, Duration::from_secs(3));
    let expired = "<Error xmlns='x'><Code>ExpiredToken</Code><Message>Too old.</Message><HostId>h</HostId></Error>";
    for (store, fate, words) in [
        (&hasty, Fate::Answer(503, SLOW_DOWN), "answered 503 Service Unavailable: SlowDown: Less & later (tried "),
        (&hasty, Fate::Stall(0), "did not answer within 3s (tried 2 times)"),
        (&patient, Fate::Answer(400, expired), "answered 400 Bad Request: ExpiredToken: Too old."),
        (&patient, Fate::Answer(502, "<html><Error>"), "answered 502 Bad Gateway (tried 6 times)"),
        (&patient, Fate::LoseReply, "could not be reached: "),
    ] {
        proxy.set_rule(move |_| fate);
        let error = store.registration(&execution(1)).unwrap_err();
        let server = proxy.endpoint().replace("http://", "");
        let start = format!("could not read {}/t_acme/p_gen/executions/1.json: {server} {words}", place.url);
        assert!(error.kind() == Io && error.to_string().starts_with(&start), "{error}");
        assert!(!error.to_string().contains('<'), "{error}");
    }
}
