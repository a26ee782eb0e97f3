//! Every item and flag that was released is still listed. `.ci/api` and `tests/cli/frozen.rs` hold the lists to the code.

use std::collections::BTreeSet;

/// The fields, variants or functions between a declaration's braces.
fn members(body: &str) -> Vec<&str> {
    let (mut members, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, mark) in body.char_indices() {
        let is_arrow = body[..at].ends_with('-');
        depth += i32::from("([{<".contains(mark)) - i32::from(")]}>".contains(mark) && !is_arrow);
        if depth == 0 && ",;}".contains(mark) {
            members.push(body[start..=at].trim().trim_end_matches(','));
            start = at + 1;
        }
    }
    members.extend(Some(body[start..].trim()).filter(|last| !last.is_empty()));
    members
}

/// What a program may rely on, each with its item's path.
///
/// A declaration counts as a whole, unless it can grow without harm: then each of its members does.
fn promises(listing: &str) -> BTreeSet<String> {
    let mut promises = BTreeSet::new();
    for block in listing.split("\n\n") {
        let mut lines = block.lines().map(str::trim);
        let (path, declaration) = (lines.next().unwrap(), lines.next().unwrap());
        let declaration = declaration.replace("(/* private fields */);", " { /* private fields */ }");
        let is_sealed = ["pub trait Readable", "pub trait Writable"].iter().any(|name| declaration.starts_with(name));
        let may_grow = is_sealed || declaration.starts_with("#[non_exhaustive]");
        let parts = match declaration.strip_suffix('}').and_then(|rest| rest.split_once('{')).filter(|_| may_grow) {
            Some((head, body)) => [vec![head], members(body)].concat(),
            None => vec![&*declaration],
        };
        promises.extend(parts.into_iter().chain(lines).map(|part| format!("{path}: {part}")));
    }
    promises
}

fn broken(then: &str, now: &str) -> Vec<String> {
    promises(then).difference(&promises(now)).cloned().collect()
}

#[test]
fn every_item_is_still_there() {
    assert_eq!(broken(include_str!("d859318/listing.txt"), include_str!("../api/listing.txt")), [""; 0]);
}

#[test]
fn every_command_and_flag_is_still_there() {
    let now = BTreeSet::from_iter(include_str!("../cli/flags.txt").lines());
    let gone = include_str!("d859318/flags.txt").lines().filter(|line| !now.contains(line));
    assert_eq!(Vec::from_iter(gone), [""; 0]);
}

#[test]
fn only_changes_that_break_no_program_pass() {
    let open = "A\n#[non_exhaustive] pub enum A { B(u8, u8), C }\npub fn f(&self) -> u8";
    assert_eq!(broken(open, &open.replace("C }", "C, D }")), [""; 0]);
    assert_eq!(broken(open, &open.replace(", C }", " }")), ["A: C"]);
    assert_eq!(broken(open, &open.replace("-> u8", "-> u16")), ["A: pub fn f(&self) -> u8"]);
    let closed = "A\npub enum A { B, C }";
    assert_eq!(broken(closed, &closed.replace("C }", "C, D }")), ["A: pub enum A { B, C }"]);
}
