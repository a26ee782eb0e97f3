//! No files import each other, directly or in a ring, so each can be understood before those that use it.
//!
//! A name counts for the file that defines it, through any re-exports. A `mod.rs` may use the files below it although
//! they use it: that is one type whose parts have a file each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::source::{files, src, stem, tokens};

/// The names that lead from the crate's root to a module or an item.
type Names<'a> = Vec<&'a str>;

/// A path as it is written, and the name that it ends in or is given.
struct Import<'a> {
    path: Names<'a>,
    name: &'a str,
}

/// Reads one path, or a tree of them such as `a::{b, c as d}`, from the front of `rest`.
fn read_tree<'a>(rest: &mut &[&'a str], mut path: Names<'a>, out: &mut Vec<Import<'a>>) {
    while let [name, ":", ":", tail @ ..] = rest {
        path.push(name);
        *rest = tail;
    }
    let Some(&last) = rest.split_off_first() else { return };
    if last == "{" {
        while !matches!(rest.first(), Some(&"}") | None) {
            read_tree(rest, path.clone(), out);
            *rest = rest.strip_prefix(&[","]).unwrap_or(rest);
        }
        rest.split_off_first();
        return;
    }
    path.extend((last != "self").then_some(last));
    let name = match rest {
        ["as", name, tail @ ..] => {
            *rest = tail;
            name
        }
        _ => path[path.len() - 1],
    };
    out.push(Import { path, name });
}

/// Every `use`, and then every other path that starts at the root or a parent.
fn imports(code: &str) -> Vec<Import<'_>> {
    let (tokens, mut used, mut inline) = (tokens(code), Vec::new(), Vec::new());
    let mut rest = &tokens[..];
    while let [first, tail @ ..] = rest {
        match (*first, tail) {
            ("use", _) => {
                rest = tail;
                read_tree(&mut rest, Vec::new(), &mut used);
            }
            // `pub(in crate::records)` imports nothing.
            ("in", ["crate", ..]) => rest = &tail[1..],
            ("crate" | "super", [":", ":", ..]) => read_tree(&mut rest, Vec::new(), &mut inline),
            _ => rest = tail,
        }
    }
    used.into_iter().chain(inline.into_iter().map(|import| Import { name: "", ..import })).collect()
}

struct Crate<'a>(BTreeMap<Names<'a>, Vec<Import<'a>>>);

impl<'a> Crate<'a> {
    /// Each file comes with its path from the crate's root.
    fn new(files: impl Iterator<Item = (&'a Path, &'a str)>) -> Self {
        let module = |file: &'a Path| {
            let folders = file.parent().unwrap().iter().map(|folder| folder.to_str().unwrap());
            folders.chain(Some(stem(file)).filter(|stem| !["mod", "lib", "main"].contains(stem))).collect()
        };
        Self(files.map(|(file, code)| (module(file), imports(code))).collect())
    }

    /// The module that defines what `path` means in `module`. For another crate's item it is one that imports it.
    fn home(&self, mut module: Names<'a>, path: &[&'a str]) -> Names<'a> {
        for &name in path {
            let child = [&module[..], &[name]].concat();
            match name {
                "self" => {}
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                _ if self.0.contains_key(&child) => module = child,
                _ => {
                    let import = self.0[&module].iter().find(|import| import.name == name && import.path[0] != name);
                    let Some(import) = import else { break };
                    module = self.home(module, &import.path);
                    if module.last() != Some(&name) {
                        break;
                    }
                }
            }
        }
        module
    }

    fn used_by(&self, module: &Names<'a>) -> BTreeSet<Names<'a>> {
        let homes = self.0[module].iter().map(|import| self.home(module.clone(), &import.path));
        homes.filter(|home| !home.starts_with(module)).collect()
    }

    /// Each largest set of modules in which every one leads to every other.
    fn rings(&self) -> BTreeSet<String> {
        let uses: BTreeMap<_, _> = self.0.keys().map(|module| (module, self.used_by(module))).collect();
        let reached_from = |start| {
            let (mut reached, mut unvisited) = (BTreeSet::new(), vec![start]);
            while let Some(module) = unvisited.pop() {
                unvisited.extend(uses[module].iter().filter(|&used| reached.insert(used)));
            }
            reached
        };
        let reach: BTreeMap<_, _> = self.0.keys().map(|module| (module, reached_from(module))).collect();
        let ring_of = |module| {
            let mutual = reach[module].iter().filter(|&other| reach[other].contains(module));
            Vec::from_iter(mutual.map(|other| other.join("::"))).join(" ")
        };
        self.0.keys().map(ring_of).filter(|ring| !ring.is_empty()).collect()
    }
}

#[test]
fn no_files_import_each_other() {
    let mut rings = Vec::new();
    let adapters = ["gluesql/src", "datafusion/src", "datafusion/src/bin/overspill-sql"];
    let adapters = adapters.map(|folder| src().join("../adapters").join(folder));
    for root in [src(), src().join("bin/overspill")].into_iter().chain(adapters) {
        let own = files(root.clone()).into_iter().filter(|file| !file.starts_with(root.join("bin")));
        let own: Vec<_> = own.map(|file| (fs::read_to_string(&file).unwrap(), file)).collect();
        rings.extend(Crate::new(own.iter().map(|(code, file)| (file.strip_prefix(&root).unwrap(), &**code))).rings());
    }
    assert_eq!(rings, [""; 0]);
}

#[test]
fn a_ring_is_seen_through_exports_and_over_several_files() {
    let rings = |last: &'static str| {
        let files = [
            ("lib.rs", "pub use outer::One;"),
            ("outer/mod.rs", "pub use self::one::One; use self::two::Two; struct Whole(Two);"),
            ("outer/one.rs", "use super::{Whole, two::{self as second, Two}};"),
            ("outer/two.rs", "pub(in crate::outer) fn make() -> crate::three::Three {}"),
            ("three.rs", last),
        ];
        Vec::from_iter(Crate::new(files.into_iter().map(|(file, code)| (Path::new(file), code))).rings())
    };
    assert_eq!(rings("use crate::One;"), ["outer::one outer::two three"]);
    assert_eq!(rings("use super::outer::two;"), ["outer::two three"]);
    assert_eq!(rings("/// See [`crate::One`].\nuse std::fmt;"), [""; 0]);
}
