//! Registration, and how each call finds an execution's prefix.

use std::io;
use std::num::NonZeroU32;

use overspill::ErrorKind::{AlreadyExists, Corrupt, InvalidInput, NotFound, UnsupportedFormat};
use overspill::publish::{Layout, LegacyReference, Project, Registration};

use crate::place::{Place, assert_fails, budget, clock, execution, name, names, project, publish};

const BEFORE_MIDNIGHT: &str = "2026-01-15T23:59:59Z";
const AFTER_MIDNIGHT: &str = "2026-01-16T00:00:01Z";

on_both_stores! {
    keys_and_records_are_exactly_as_documented,
    the_day_of_registration_outlasts_midnight,
    changing_the_layout_strands_nothing,
    results_without_a_record_stay_flat,
    a_flat_execution_is_not_a_year,
    the_parts_of_a_split_execution_share_its_prefix,
    only_reads_survive_a_failing_lookup,
    a_cell_has_its_own_store,
    a_topology_finds_unregistered_results_on_any_day,
    a_legacy_reference_leads_to_its_result,
    text_stays_text_in_keys,
}

fn keys_and_records_are_exactly_as_documented(place: &Place) {
    let cell = "noetl/env=local/region=local/cell=local/shard=s0235/tenant=t_acme/project=p_gen/date=2026-01-15";
    for (id, layout, prefix) in [
        (-1, Layout::Flat, "t_acme/p_gen/results/-1/"),
        (2, Layout::Dated, "t_acme/p_gen/results/2026/01/15/2/"),
        (325, Layout::Cell, &format!("{cell}/execution=325/results/")),
    ] {
        let store = place.open_at(layout, "2026-01-16T08:00:00+09:00");
        let registration = store.register(&execution(id)).unwrap();
        assert_eq!((registration.layout(), registration.prefix().as_str()), (layout, prefix));
        let name = name(id, "load").with_frame(3).with_row(4).with_attempt(NonZeroU32::new(5).unwrap());
        let location = publish(&store, &name);
        assert_eq!(location.url(), format!("{}/{prefix}load/3/4/5.txt", place.url));
        assert_eq!(place.read(location.key()), name.to_string().as_bytes());
    }
    let record = r#"{"version":1,"tenant":"t_acme","project":"p_gen","execution":2,"prefix":"t_acme/p_gen/results/2026/01/15/2/"}"#;
    assert_eq!(place.read("t_acme/p_gen/executions/2.json"), format!("{record}\n").as_bytes());
    assert_eq!(place.keys().len(), 9);
    assert_eq!(place.open().executions(&project()).unwrap(), [-1, 2, 325].map(execution));
}

fn the_day_of_registration_outlasts_midnight(place: &Place) {
    let first = place.open_at(Layout::Dated, BEFORE_MIDNIGHT).register(&execution(7)).unwrap();
    let later = place.open_at(Layout::Dated, AFTER_MIDNIGHT);
    assert_eq!(later.register(&execution(7)).unwrap(), first);
    assert_eq!(publish(&later, &name(7, "a")).key(), "t_acme/p_gen/results/2026/01/15/7/a/0/0/1.txt");
    assert_eq!(later.register(&execution(8)).unwrap().prefix(), "t_acme/p_gen/results/2026/01/16/8/");
}

fn changing_the_layout_strands_nothing(place: &Place) {
    let (off, on) = (place.open(), place.open_at(Layout::Dated, BEFORE_MIDNIGHT));
    for (id, writer, reader, layout) in [(1, &off, &on, Layout::Flat), (2, &on, &off, Layout::Dated)] {
        writer.register(&execution(id)).unwrap();
        let written = publish(writer, &name(id, "a"));
        assert_eq!(reader.register(&execution(id)).unwrap().layout(), layout);
        assert_eq!(reader.locate(&name(id, "a")).unwrap().key(), written.key());
        publish(reader, &name(id, "b"));
        assert_eq!(names(writer.list(&execution(id))), [name(id, "a"), name(id, "b")]);
        assert_eq!([0; 2].map(|_| reader.delete(&name(id, "a")).unwrap()), [true, false]);
        assert_fails(writer.locate(&name(id, "a")), NotFound, "there is no result");
    }
    on.register_as(&execution(3), Layout::Flat).unwrap();
    assert_eq!(on.register(&execution(3)).unwrap().layout(), Layout::Flat);
}

fn results_without_a_record_stay_flat(place: &Place) {
    let store = place.open_at(Layout::Dated, BEFORE_MIDNIGHT);
    assert_eq!(publish(&store, &name(1, "a")).key(), "t_acme/p_gen/results/1/a/0/0/1.txt");
    place.write("t_acme/p_gen/results/2/a/0/0/1.parquet", "from another program");
    assert_eq!(store.locate(&name(2, "a")).unwrap().size_bytes(), 20);
    for id in [1, 2] {
        assert_eq!(store.register(&execution(id)).unwrap().layout(), Layout::Flat);
        assert_eq!(names(store.list(&execution(id))), [name(id, "a")]);
    }
}

fn a_flat_execution_is_not_a_year(place: &Place) {
    let store = place.open_at(Layout::Dated, "2026-10-15T12:00:00Z");
    store.register(&execution(7)).unwrap();
    publish(&store, &name(7, "1"));
    // Its folder is also that of execution 7.
    let flat = name(2026, "10").with_frame(15).with_row(7);
    publish(&store, &flat);
    publish(&store, &name(202, "a"));
    assert_eq!(names(store.list(&execution(2026))), [flat]);
    assert_eq!(names(store.list(&execution(7))), [name(7, "1")]);
    assert_eq!(store.delete_execution(&execution(2026)).unwrap(), 1);
    assert_eq!(store.delete_execution(&execution(20)).unwrap(), 0);
    assert_eq!(place.keys().iter().filter(|key| key.ends_with(".txt")).count(), 2);
}

fn the_parts_of_a_split_execution_share_its_prefix(place: &Place) {
    for (layout, id) in [(Layout::Flat, 10), (Layout::Dated, 20), (Layout::Cell, 30)] {
        let parent = place.open_at(layout, BEFORE_MIDNIGHT).register(&execution(id)).unwrap();
        let worker = place.open_at(Layout::Dated, AFTER_MIDNIGHT);
        let child = worker.register_child(&parent, id + 1).unwrap();
        worker.register_child(&child, id + 2).unwrap();
        assert_eq!(worker.register(&execution(id + 1)).unwrap(), child);
        let parts = [
            name(id, "children").with_frame(id as u64 + 1),
            name(id, "input"),
            name(id, "map").with_row(1),
            name(id, "map").with_frame(1),
            name(id, "merged"),
            name(id + 1, "merged"),
            name(id + 2, "merged"),
        ];
        assert!(parts.iter().all(|part| publish(&worker, part).key().starts_with(&parent.prefix())));
        assert_eq!(names(worker.list(&execution(id))), parts);
        assert_eq!(names(worker.list(&execution(id + 1))), [name(id + 1, "merged")]);
        assert_eq!(worker.delete_execution(&execution(id + 1)).unwrap(), 1);
        assert_eq!(worker.delete_execution(&execution(id)).unwrap(), 6);

        worker.register(&execution(id + 3)).unwrap();
        assert_fails(worker.register_child(&parent, id + 3), AlreadyExists, "not its parent's");
    }
}

fn only_reads_survive_a_failing_lookup(place: &Place) {
    let store = place.open_at(Layout::Dated, BEFORE_MIDNIGHT);
    let held = store.register(&execution(2)).unwrap();
    for id in [1, 2] {
        assert!(publish(&store, &name(id, "a")).lookup_error().is_none());
        place.write(&format!("t_acme/p_gen/executions/{id}.json"), "{\"version\":1,\"ten");
    }
    let keys = place.keys();
    assert_eq!(store.locate(&name(1, "a")).unwrap().lookup_error().unwrap().kind(), Corrupt);
    let listing = store.list(&execution(1)).unwrap();
    assert_eq!((listing.results().len(), listing.lookup_error().unwrap().kind()), (1, Corrupt));
    assert_fails(store.locate(&name(2, "a")), Corrupt, "its lookup failed");
    assert_fails(store.publish_file(&name(1, "b"), "txt", &b""[..]), Corrupt, "1.json");
    assert_fails(store.delete(&name(1, "a")), Corrupt, "1.json");
    assert_fails(store.delete_execution(&execution(1)), Corrupt, "1.json");
    assert_fails(store.register(&execution(1)), Corrupt, "1.json");
    assert_eq!(place.keys(), keys);

    let holding = store.holding(&held.to_string().parse::<Registration>().unwrap());
    assert!(holding.locate(&name(2, "a")).unwrap().lookup_error().is_none());
    assert!(publish(&holding, &name(2, "b")).key().starts_with(&held.prefix()));
    assert_fails(holding.delete(&name(1, "a")), Corrupt, "1.json");

    for (record, kind, words) in [
        ("{\"version\":2}".to_owned(), UnsupportedFormat, "version 2"),
        (held.to_string(), Corrupt, "another execution"),
        (held.to_string().replace("t_acme/", "t_other/"), Corrupt, "no prefix of its project"),
    ] {
        place.write("t_acme/p_gen/executions/1.json", record);
        assert_fails(store.registration(&execution(1)), kind, words);
    }
}

fn a_cell_has_its_own_store(place: &Place) {
    let far = place.sibling();
    let topology = format!(
        "cell = [{{ env = 'prod', region = 'us', name = 'a', shards = [[0, 234], [236, 255]] }},
                 {{ env = 'prod', region = 'eu', name = 'b', shards = [[235, 235]], store = '{}' }}]",
        far.url
    );
    let builder = place.builder().layout(Layout::Cell).topology(topology.parse().unwrap());
    let store = builder.clock(clock(BEFORE_MIDNIGHT)).open(&budget()).unwrap();
    for id in [325, 326] {
        store.register(&execution(id)).unwrap();
        publish(&store, &name(id, "a"));
    }
    let key = "noetl/env=prod/region=eu/cell=b/shard=s0235/tenant=t_acme/project=p_gen/date=2026-01-15/execution=325/\
               results/a/0/0/1.txt";
    assert_eq!(far.keys(), [key, &key.replace("1.txt", "_1.json")]);
    let without_topology = place.open();
    assert_eq!(without_topology.locate(&name(325, "a")).unwrap().url(), format!("{}/{key}", far.url));
    assert!(without_topology.locate(&name(326, "a")).unwrap().url().starts_with(&place.url));

    let keys = place.keys();
    let too_long_with_its_label = Project::new(&"t".repeat(250), "p").unwrap();
    assert_fails(store.register(&too_long_with_its_label.execution(1)), InvalidInput, "limit of 255");
    assert_eq!(place.keys(), keys);
}

fn a_topology_finds_unregistered_results_on_any_day(cell: &Place) {
    let topology =
        format!("cell = [{{ env = 'e', region = 'r', name = 'c', shards = [[0, 0]], store = '{}' }}]", cell.url);
    let builder = |home: &Place| home.builder().topology(format!("shard_count = 1\n{topology}").parse().unwrap());
    // Each writer keeps its registration in a home that the reader does not know.
    for (time, result) in
        [(BEFORE_MIDNIGHT, name(1, "b")), (AFTER_MIDNIGHT, name(1, "a")), ("2026-03-01T00:00:00Z", name(11, "a"))]
    {
        let elsewhere = cell.sibling();
        let writer = builder(&elsewhere).layout(Layout::Cell).clock(clock(time)).open(&budget()).unwrap();
        writer.register(result.execution()).unwrap();
        publish(&writer, &result);
    }
    let home = cell.sibling();
    home.write("t_acme/p_gen/results/1/c/0/0/1.txt", "flat");
    let reader = builder(&home).open(&budget()).unwrap();
    assert_eq!(names(reader.list(&execution(1))), ["a", "b", "c"].map(|step| name(1, step)));
    let file = reader.read_file(&reader.locate(&name(1, "b")).unwrap()).unwrap();
    assert_eq!(io::read_to_string(file).unwrap(), name(1, "b").to_string());
    assert_fails(home.open().locate(&name(1, "b")), NotFound, "there is no result");
    assert_fails(reader.locate(&name(2, "b")), NotFound, "or in the cell");
    let too_long_for_a_cell = Project::new(&"t".repeat(250), "p").unwrap().execution(1);
    assert_eq!(names(reader.list(&too_long_for_a_cell)), []);

    assert!(reader.delete(&name(1, "b")).unwrap());
    assert_eq!(reader.delete_execution(&execution(1)).unwrap(), 2);
    assert_eq!((home.keys().len(), cell.keys().len()), (0, 2));

    home.write("t_acme/p_gen/executions/11.json", "cut");
    assert_eq!(reader.locate(&name(11, "a")).unwrap().lookup_error().unwrap().kind(), Corrupt);
    assert_fails(reader.delete(&name(11, "a")), Corrupt, "11.json");
}

fn a_legacy_reference_leads_to_its_result(place: &Place) {
    let store = place.open();
    let legacy = |rest| format!("noetl://execution/9/result/{rest}").parse::<LegacyReference>().unwrap();
    publish(&store, &name(9, "a"));
    for _ in 0..2 {
        store.register_legacy(&legacy("../eu//orders/-4"), &name(9, "a")).unwrap();
    }
    let key = "execution/9/-4-5a8c9323464726e23cde9bd293049f027574bcb1e3fd6a5d552ba0c2edc595b1.json";
    assert_eq!(place.read(key), br#"{"version":1,"result":"noetl://t_acme/p_gen/results/9/a/0/0/1"}"#);
    assert_eq!(store.locate(&legacy("../eu//orders/-4")).unwrap().name(), &name(9, "a"));
    assert_fails(store.register_legacy(&legacy("../eu//orders/-4"), &name(9, "b")), AlreadyExists, "/9/a/0/0/1");
    assert_fails(store.locate(&legacy("../eu/orders/-4")), NotFound, "no legacy result");
}

fn text_stays_text_in_keys(place: &Place) {
    let store = place.open();
    let mut steps = ["a b", "a%20b", "a+b", "a#1", "a?b=c&d", "naïve 雪", "<a>'\"", "a..b", "%2e%2e", &"s".repeat(255)];
    steps.sort();
    for step in steps {
        let key = format!("t_acme/p_gen/results/1/{step}/0/0/1.txt");
        assert_eq!(publish(&store, &name(1, step)).key(), key);
        assert_eq!(store.locate(&name(1, step)).unwrap().key(), key);
        assert!(place.keys().contains(&key));
    }
    assert_eq!(names(store.list(&execution(1))), steps.map(|step| name(1, step)));
    assert_eq!(store.delete_execution(&execution(1)).unwrap(), steps.len() as u64);
    assert_eq!(place.keys(), ["t_acme/p_gen/executions/1.json"]);
}
