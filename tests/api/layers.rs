//! Each layer uses only those before it, whether by their paths or through the crate's re-exports.

use std::collections::BTreeSet;
use std::fs;

use crate::source::{children, files, src, stem, tokens};

const LAYERS: [&str; 14] = [
    "error", "codec", "budget", "io", "run", "records", "document", "table", "registry", "database", "items",
    "publish", "cluster", "command",
];

/// The command line is a crate of its own, so the compiler keeps it to the public API. The rest is for tests.
const NOT_LAYERS: [&str; 4] = ["bin", "lib", "testing", "tests"];

/// Words that only some layers may use.
const RESERVED: [(&str, &[&str]); 5] = [
    ("redb", &["database", "command"]),
    ("async", &["publish", "cluster"]),
    ("tokio", &["publish", "cluster"]),
    ("object_store", &["publish"]),
    ("async_nats", &["cluster"]),
];

/// What a path starts with: `a` of `a::b`, and `a` and `c` of `{a::{b}, c}`.
fn first_names<'a>(path: &[&'a str]) -> Vec<&'a str> {
    if path[0] != "{" {
        return vec![path[0]];
    }
    let (mut names, mut depth) = (Vec::new(), 0);
    for pair in path.windows(2) {
        depth += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
        match (depth, pair) {
            (0, _) => break,
            (1, ["{" | ",", name]) if *name != "}" => names.push(*name),
            _ => {}
        }
    }
    names
}

/// The names in the crate's root that a module uses, which lies `depth` below that root.
fn root_names<'a>(tokens: &[&'a str], depth: usize) -> Vec<&'a str> {
    let ways_up = [vec!["crate", ":", ":"], ["super", ":", ":"].repeat(depth)];
    let paths =
        (0..tokens.len()).flat_map(|at| ways_up.iter().filter_map(move |up| tokens[at..].strip_prefix(&up[..])));
    paths.flat_map(first_names).collect()
}

/// The module that a name in the crate's root is, or comes from.
fn module_of<'a>(name: &'a str, lib: &[&'a str]) -> &'a str {
    let exporter = lib.split(|token| *token == ";").find_map(|item| match item {
        ["pub", "use", module, names @ ..] if names.contains(&name) => Some(*module),
        _ => None,
    });
    exporter.unwrap_or(name)
}

/// What `code` uses that `layer` must not.
fn faults<'a>(layer: &str, depth: usize, code: &'a str, lib: &'a str) -> BTreeSet<&'a str> {
    let (tokens, lib) = (tokens(code), tokens(lib));
    let rank = LAYERS.iter().position(|known| *known == layer).unwrap_or_else(|| panic!("{layer} is no known layer"));
    let modules = root_names(&tokens, depth).into_iter().map(|name| module_of(name, &lib));
    let later = modules.filter(|module| *module != "testing" && !LAYERS[..=rank].contains(module));
    let reserved = RESERVED.iter().filter(|(word, users)| !users.contains(&layer) && tokens.contains(word));
    later.chain(reserved.map(|(word, _)| *word)).collect()
}

#[test]
fn each_layer_uses_only_those_before_it() {
    let lib = fs::read_to_string(src().join("lib.rs")).unwrap();
    let layers: Vec<_> = children(&src()).filter(|path| !NOT_LAYERS.contains(&stem(path))).collect();
    assert_eq!(layers.len(), LAYERS.len(), "{layers:?}");
    for layer in layers {
        for file in files(layer.clone()) {
            let depth = file.strip_prefix(src()).unwrap().components().count() - usize::from(stem(&file) == "mod");
            let code = fs::read_to_string(&file).unwrap();
            let faults = faults(stem(&layer), depth, &code, &lib);
            assert!(faults.is_empty(), "{} uses {faults:?}", file.display());
        }
    }
}

#[test]
fn every_way_to_name_a_later_layer_is_seen() {
    let lib = "mod store; pub use error::Error; pub use store::{Database, Segment};";
    for (code, expected) in [
        ("use crate::store::Engine;", &["store"][..]),
        ("fn open() -> crate::Database {}", &["store"]),
        ("use crate::{\n    Error,\n    run::{Block, Run},\n    table::Table,\n};", &["table"]),
        ("use super::super::registry; use super::table;", &["registry"]),
        ("async fn open(file: redb::Database) {}", &["async", "redb"]),
        ("/// See [`crate::Database`].\nuse crate::{Error, records::Page};", &[]),
    ] {
        assert_eq!(Vec::from_iter(faults("records", 2, code, lib)), expected, "{code}");
    }
}
