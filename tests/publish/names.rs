//! Naming, which needs no store.

use std::num::NonZeroU32;

use overspill::ErrorKind::InvalidInput;
use overspill::publish::{
    Coordinates, LegacyReference, Locator, LocatorError, Project, Reference, ResultStore, Shard, Topology,
};

use crate::place::{assert_fails, budget, execution, project};

#[test]
fn the_shard_hash_is_fixed_for_ever() {
    assert_eq!(project().shard(Some(b"325"), Shard::DEFAULT_COUNT), Shard::new(235));
    assert_eq!(project().shard(None, Shard::DEFAULT_COUNT), Shard::new(244));
    assert_eq!(execution(325).shard(Shard::DEFAULT_COUNT).get(), 235);
    assert_eq!(execution(325).shard(NonZeroU32::MIN).get(), 0);
    assert_ne!(project().shard(Some(b""), NonZeroU32::MAX), project().shard(None, NonZeroU32::MAX));
    assert_eq!([42, 12345].map(|index| Shard::new(index).to_string()), ["s0042", "s12345"]);
}

#[test]
fn the_version_follows_the_last_at_sign_unless_a_slash_does() {
    for (rest, path, version) in [
        ("a/b", "a/b", None),
        ("a/b@v1", "a/b", Some("v1")),
        ("a@b@c", "a@b", Some("c")),
        ("me@home/b", "me@home/b", None),
        ("a@", "a", Some("")),
    ] {
        let locator: Locator = format!("noetl://t/p/k/{rest}").parse().unwrap();
        assert_eq!((locator.tenant(), locator.project(), locator.kind()), ("t", "p", "k"));
        assert_eq!((locator.path(), locator.version()), (path, version));
    }
}

#[test]
fn each_fault_of_a_locator_has_its_own_error() {
    for (text, error) in [
        ("", LocatorError::NoScheme),
        ("s3://t/p/k/x", LocatorError::NoScheme),
        ("noetl://t/p/k", LocatorError::TooFewSegments),
        ("noetl://t/p/k@v", LocatorError::TooFewSegments),
        ("noetl:///p/k/x", LocatorError::EmptyTenant),
        ("noetl://t//k/x", LocatorError::EmptyProject),
        ("noetl://t/p//x", LocatorError::EmptyKind),
        ("noetl://t/p/k/", LocatorError::EmptyPath),
        ("noetl://t/p/k/@v", LocatorError::EmptyPath),
        ("noetl://execution/p/results/1/s/0/0/1", LocatorError::Legacy),
    ] {
        assert_eq!(text.parse::<Locator>(), Err(error), "{text}");
    }
}

#[test]
fn whatever_parses_prints_as_it_was() {
    let pieces = ["/", "/", "/", "@", "a", "é", "0", "1", "-", "results", "..", " "];
    let mut random = fastrand::Rng::with_seed(7);
    let mut parsed = 0;
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let text = format!("noetl://{text}");
        if let Ok(locator) = text.parse::<Locator>() {
            assert_eq!(locator.to_string(), text);
            parsed += 1;
        }
    }
    assert!(parsed > 500, "only {parsed} texts were locators");
}

#[test]
fn coordinates_have_exactly_one_name() {
    let name = Project::default().execution(i64::MIN).result("é @v1").unwrap();
    assert_eq!(name.to_string(), "noetl://default/default/results/-9223372036854775808/é @v1/0/0/1");
    let name = name.with_frame(u64::MAX).with_row(7).with_attempt(NonZeroU32::MAX);
    assert_eq!(name.to_string().parse::<Coordinates>().unwrap(), name);
    for (rest, words) in [
        ("results/01/s/0/0/1", "execution \"01\""),
        ("results/-0/s/0/0/1", "execution \"-0\""),
        ("results/1/s/+0/0/1", "frame \"+0\""),
        ("results/1/s/0/-1/1", "row \"-1\""),
        ("results/1/s/0/0/0", "attempt \"0\""),
        ("results/1/s/0/0/4294967296", "attempt"),
        ("results/1/../0/0/1", "step \"..\""),
        ("results/1/a/b/0/0/1", "does not name a result"),
        ("results/1/s/0/0/1@v2", "does not name a result"),
        ("datasets/1/s/0/0/1", "does not name a result"),
    ] {
        assert_fails(format!("noetl://t/p/{rest}").parse::<Coordinates>(), InvalidInput, words);
    }
}

#[test]
fn segments_that_would_change_the_layout_are_refused() {
    for bad in ["", ".", "..", "a/b", "a\nb", "\u{7f}", "\u{85}", &"é".repeat(128)] {
        assert_fails(Project::new(bad, "p"), InvalidInput, "tenant");
        assert_fails(Project::new("t", bad), InvalidInput, "project");
        assert_fails(execution(1).result(bad), InvalidInput, "step");
    }
    assert_fails(Project::new("execution", "p"), InvalidInput, "legacy");
    execution(1).result(&"s".repeat(255)).unwrap();
}

#[test]
fn legacy_references_are_recognised() {
    let text = "noetl://execution/-5/result/load/eu@x/77";
    let legacy: LegacyReference = text.parse().unwrap();
    assert_eq!((legacy.execution_id(), legacy.name(), legacy.id()), (-5, "load/eu@x", 77));
    assert_eq!(text.parse::<Reference>().unwrap(), Reference::Legacy(legacy));
    for rest in ["", "/x/result/n/1", "/1/results/n/1", "/1/result//1", "/1/result/1", "/1/result/n/x"] {
        assert_fails(format!("noetl://execution{rest}").parse::<Reference>(), InvalidInput, "a legacy reference is");
    }
}

#[test]
fn a_topology_gives_every_shard_exactly_one_cell() {
    let parse = |count: u32, shards: &str, name: &str| {
        format!("shard_count = {count}\n[[cell]]\nenv = 'e'\nregion = 'r'\nname = '{name}'\nshards = {shards}")
            .parse::<Topology>()
    };
    assert_eq!(parse(4, "[[2, 3], [0, 1]]", "c").unwrap().place(&execution(325)).shard(), Shard::new(235 % 4));
    assert_fails(parse(0, "[]", "c"), InvalidInput, "nonzero");
    assert_fails(parse(4, "[[0, 1], [3, 3]]", "c"), InvalidInput, "shard 2 is in no cell");
    assert_fails(parse(4, "[[0, 2]]", "c"), InvalidInput, "shard 3 is in no cell");
    assert_fails(parse(4, "[[0, 2], [2, 3]]", "c"), InvalidInput, "shard 2 is listed twice");
    assert_fails(parse(4, "[[0, 4]]", "c"), InvalidInput, "[0, 4] is not a range");
    assert_fails(parse(4, "[[0, 3]]", "a/b"), InvalidInput, "holds a slash");
    assert_fails("shards = 4".parse::<Topology>(), InvalidInput, "unknown field");

    let local = Topology::default().place(&execution(325));
    assert_eq!((local.env(), local.region(), local.cell(), local.store()), ("local", "local", "local", None));
}

#[test]
fn a_store_of_an_unknown_kind_is_refused() {
    for url in ["", "gs://bucket", "file://host/path"] {
        assert_fails(ResultStore::open(url, &budget()), InvalidInput, "is not a folder");
    }
}
