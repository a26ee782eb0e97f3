//! Removing old date buckets, and nothing else.

use std::time::Duration;

use overspill::ErrorKind::NotFound;
use overspill::publish::{Expired, Layout, LegacyReference, Project, Retention};

use crate::place::{Place, assert_fails, budget, clock, execution, name, noise, project, publish};
use crate::uploads::LARGE_BYTES;

on_both_stores! {
    a_bucket_goes_when_all_of_it_is_old_enough,
    nothing_else_is_touched,
    a_step_that_is_named_like_an_error_of_s3_expires,
    a_cell_is_swept_with_or_without_the_topology,
    another_environment_in_the_same_store_keeps_its_results,
}

pub fn thirty_days() -> Retention {
    Retention::new(&project(), Duration::from_secs(30 * 86_400))
}

/// Registers an execution at `time`, with a result, a child's result and a legacy reference.
pub fn fill(place: &Place, layout: Layout, time: &str, id: i64) -> LegacyReference {
    let store = place.open_at(layout, time);
    store.register_child(&store.register(&execution(id)).unwrap(), -id).unwrap();
    publish(&store, &name(id, "a"));
    publish(&store, &name(-id, "a"));
    let legacy = format!("noetl://execution/{id}/result/a/1").parse().unwrap();
    store.register_legacy(&legacy, &name(id, "a")).unwrap();
    legacy
}

fn a_bucket_goes_when_all_of_it_is_old_enough(place: &Place) {
    let expire = |time, retention: Retention| place.open_at(Layout::Flat, time).expire(&retention).unwrap();
    fill(place, Layout::Dated, "2026-01-01T00:00:00Z", 1);
    fill(place, Layout::Cell, "2026-01-01T00:00:00Z", 2);
    fill(place, Layout::Flat, "2020-01-01T00:00:00Z", 3);
    let kept = place.keys();
    let legacy = fill(place, Layout::Dated, "2025-12-31T23:59:59Z", 4);
    fill(place, Layout::Cell, "2025-12-31T00:00:00Z", 5);
    let all = place.keys();

    assert_eq!(expire("2026-01-30T23:59:59Z", thirty_days()), Expired::default());
    assert_eq!(expire("2026-01-31T00:00:00Z", Retention::new(&project(), Duration::MAX)), Expired::default());
    let planned = expire("2026-01-31T00:00:00Z", thirty_days().dry_run(true));
    assert_eq!(place.keys(), all);
    assert_eq!((planned.results, planned.registrations, planned.legacy_references), (4, 4, 2));
    assert_eq!(planned.result_bytes, 4 * name(4, "a").to_string().len() as u64 + 2);
    assert_eq!(planned.buckets[0], format!("{}/t_acme/p_gen/results/2025/12/31", place.url));
    assert!(planned.buckets[1].ends_with("/project=p_gen/date=2025-12-31") && planned.buckets.len() == 2);

    assert_eq!(expire("2026-01-31T00:00:00Z", thirty_days()), planned);
    assert_eq!(place.keys(), kept);
    assert_fails(place.open().locate(&legacy), NotFound, "no legacy result");
    assert_eq!(expire("2026-01-31T23:59:59Z", thirty_days()), Expired::default());
}

fn a_step_that_is_named_like_an_error_of_s3_expires(place: &Place) {
    let store = place.open_at(Layout::Dated, "2025-01-01T00:00:00Z");
    store.register(&execution(1)).unwrap();
    for step in ["countInternalErrors", "SlowDown", "<Error><Code>SlowDown", "<Code>NoSuchBucket<"] {
        assert_fails(store.locate(&name(1, step)), NotFound, "there is no result");
        publish(&store, &name(1, step));
    }
    store.publish_file(&name(1, "largeInternalError"), "bin", &noise(1, LARGE_BYTES)[..]).unwrap();
    assert!(store.delete(&name(1, "SlowDown")).unwrap());
    assert_eq!(place.open_at(Layout::Flat, "2026-01-01T00:00:00Z").expire(&thirty_days()).unwrap().results, 4);
    assert_eq!(place.keys(), [""; 0]);
}

fn nothing_else_is_touched(place: &Place) {
    let store = place.open_at(Layout::Dated, "2025-10-15T12:00:00Z");
    publish(&store, &name(2025, "10").with_frame(15).with_row(7));
    let neighbour = Project::new("t_acme", "p_gen2").unwrap().execution(7);
    store.register(&neighbour).unwrap();
    publish(&store, &neighbour.result("a").unwrap());
    store.register_legacy(&"noetl://execution/7/result/b/1".parse().unwrap(), &neighbour.result("a").unwrap()).unwrap();
    for key in [
        "t_acme/p_gen/results/2025/10/15/notes.txt",
        "t_acme/p_gen/results/2025/10/15/notes#1",
        "t_acme/p_gen/results/2025/10/15/7/a/0/0/README",
        "t_acme/p_gen/results/2025/10/15/7/a/0/0/deeper/1.txt",
        "t_acme/p_gen/results/2025/10/15/seven/a/0/0/1.txt",
        "t_acme/p_gen/results/2025/02/30/7/a/0/0/1.txt",
        "t_acme/p_gen/results/2025/1/5/7/a/0/0/1.txt",
        "t_acme/p_gen/executions/7.json.bak",
        "t_acme/p_gen/executions/8.json",
        "execution/7/notes.txt",
    ] {
        place.write(key, "somebody else's");
    }
    let kept = place.keys();
    fill(place, Layout::Dated, "2025-10-15T12:00:00Z", 7);
    place.write("t_acme/p_gen/results/2024/01/01/9/a/0/0/1.txt", "written after its record had expired");

    let expired = place.open_at(Layout::Flat, "2026-06-01T00:00:00Z").expire(&thirty_days()).unwrap();
    assert_eq!(place.keys(), kept);
    assert_eq!((expired.results, expired.registrations, expired.legacy_references), (3, 2, 1));
    assert_eq!(expired.unreadable, [format!("{}/t_acme/p_gen/executions/8.json", place.url)]);
}

fn a_cell_is_swept_with_or_without_the_topology(place: &Place) {
    let far = place.sibling();
    let topology =
        format!("cell = [{{ env = 'e', region = 'r', name = 'c', shards = [[0, 255]], store = '{}' }}]", far.url);
    let with_topology = place.builder().layout(Layout::Cell).topology(topology.parse().unwrap());
    let writer = with_topology.clone().clock(clock("2025-01-01T00:00:00Z")).open(&budget()).unwrap();
    let held = writer.register(&execution(1)).unwrap();
    for builder in [place.builder(), with_topology] {
        publish(&writer.holding(&held), &name(1, "a"));
        let store = builder.clock(clock("2026-01-01T00:00:00Z")).open(&budget()).unwrap();
        assert_eq!(store.expire(&thirty_days()).unwrap().results, 1);
        assert_eq!((place.keys(), far.keys()), (vec![], vec![]));
    }
}

fn another_environment_in_the_same_store_keeps_its_results(staging: &Place) {
    let (production, cells) = (staging.sibling(), staging.sibling());
    let open = |home: &Place, env: &str, time: &str| {
        let cell = format!("env = '{env}', region = 'r', name = 'c', shards = [[0, 255]], store = '{}'", cells.url);
        let builder = home.builder().layout(Layout::Cell).topology(format!("cell = [{{ {cell} }}]").parse().unwrap());
        builder.clock(clock(time)).open(&budget()).unwrap()
    };
    let fill_cell = |home: &Place, env: &str| {
        let store = open(home, env, "2025-01-01T00:00:00Z");
        store.register(&execution(1)).unwrap();
        publish(&store, &name(1, "a"));
        cells.keys()
    };
    let kept = fill_cell(&production, "prod");
    assert_ne!(fill_cell(staging, "staging"), kept);
    assert_eq!(open(staging, "staging", "2026-01-01T00:00:00Z").expire(&thirty_days()).unwrap().results, 1);
    assert_eq!(cells.keys(), kept);
}
