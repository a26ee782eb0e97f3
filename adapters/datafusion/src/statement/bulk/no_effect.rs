//! What pg_dump writes about PostgreSQL's server, users and comments. Each is accepted by name, and a setting only
//! with a value that changes nothing here.

use datafusion::common::not_impl_err;
use datafusion::error::Result;

use crate::statement::scanner::pieces;

/// Each setting, with the values that it may have. With none listed, it may have any.
const SETTINGS: [(&str, &[&str]); 22] = [
    ("application_name", &[]),
    ("check_function_bodies", &[]),
    ("client_encoding", &["utf8", "utf-8", "unicode", "sql_ascii"]),
    ("client_min_messages", &[]),
    ("datestyle", &["iso", "mdy", "iso, mdy"]),
    ("default_table_access_method", &[]),
    ("default_tablespace", &[]),
    ("default_toast_compression", &[]),
    ("default_with_oids", &["false", "off"]),
    ("escape_string_warning", &[]),
    ("extra_float_digits", &["1", "2", "3"]),
    ("idle_in_transaction_session_timeout", &["0"]),
    ("intervalstyle", &["postgres"]),
    // Nothing locks, so nothing waits.
    ("lock_timeout", &[]),
    ("maintenance_work_mem", &[]),
    ("row_security", &[]),
    ("search_path", &["", "public", "pg_catalog", "$user"]),
    ("standard_conforming_strings", &["on", "true"]),
    ("statement_timeout", &["0"]),
    ("transaction_timeout", &["0"]),
    ("work_mem", &[]),
    ("xmloption", &[]),
];

/// They hold no data. A function of theirs that we lack is refused where it is used.
const EXTENSIONS: [&str; 4] = ["plpgsql", "pgcrypto", "pg_stat_statements", "uuid-ossp"];

const NO_USERS: &str = "GRANT and REVOKE have no effect: whoever can open the file can do anything";
const NO_VACUUM: &str = "VACUUM has no effect: space is reused by itself, and `overspill compact` shrinks the file";
const NO_COMMENTS: &str = "COMMENT ON has no effect: comments are not kept";

/// `Some` if the statement has no effect, and then with any note for its user.
pub(super) fn recognize(first: &str, sql: &str) -> Result<Option<Option<&'static str>>> {
    let is = |word: &str| first.eq_ignore_ascii_case(word);
    let is_second = |word: &str| pieces(sql).nth(1).is_some_and(|(_, second)| second.eq_ignore_ascii_case(word));
    let is_candidate = ["set", "reset", "alter", "grant", "revoke", "comment", "analyze", "vacuum"].into_iter().any(is)
        || (is("select") && is_second("pg_catalog"))
        || ((is("create") || is("drop")) && (is_second("extension") || is_second("schema")));
    if !is_candidate {
        return Ok(None);
    }
    let words = words(sql);
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let words = words.strip_suffix(&[";"]).unwrap_or(&words);
    Ok(match words {
        _ if words.contains(&";") => None,
        ["set", name, "=" | "to", values @ ..] | ["set", "local" | "session", name, "=" | "to", values @ ..] => {
            setting(name, values.iter().copied().filter(|value| !matches!(*value, "," | "default")))?
        }
        ["set", "names", encoding] => setting("client_encoding", [*encoding].into_iter())?,
        ["set" | "reset", "session", "authorization"] | ["set", "session", "authorization", _] | ["analyze", ..] => {
            Some(None)
        }
        ["reset", name] => setting(name, std::iter::empty())?,
        ["vacuum", ..] => Some(Some(NO_VACUUM)),
        ["select", "pg_catalog", ".", "set_config", "(", name, ",", values, ",", "false", ")"] => {
            setting(name, values.split(',').map(str::trim))?
        }
        ["alter", "default", "privileges", ..] | ["grant" | "revoke", ..] => Some(Some(NO_USERS)),
        ["comment", "on", .., "is", _] => Some(Some(NO_COMMENTS)),
        ["alter", "table" | "sequence" | "view" | "schema", _, "owner", "to", _]
        | ["alter", "table" | "sequence" | "view", _, ".", _, "owner", "to", _]
        | ["create", "schema", "public"]
        | ["create", "schema", "if", "not", "exists", "public"] => Some(None),
        ["create", "extension", "if", "not", "exists", name, place @ ..]
        | ["drop", "extension", "if", "exists", name, place @ ..]
        | ["create" | "drop", "extension", name, place @ ..] => {
            (EXTENSIONS.contains(name) && matches!(place, [] | ["with", "schema", _])).then_some(None)
        }
        ["alter", "table", "only", _, ".", _, action @ ..]
        | ["alter", "table", _, ".", _, action @ ..]
        | ["alter", "table", "only", _, action @ ..]
        | ["alter", "table", _, action @ ..] => only_tunes(action).then_some(None),
        _ => None,
    })
}

/// Whether an operation of ALTER TABLE is about PostgreSQL's storage, statistics or replication alone.
fn only_tunes(operation: &[&str]) -> bool {
    matches!(
        operation,
        ["alter", "column", _, "set", "statistics" | "storage" | "compression", _]
            | ["alter", _, "set", "statistics" | "storage" | "compression", _]
            | ["replica", "identity", "full" | "nothing" | "default"]
            | ["replica", "identity", "using", "index", _]
            | ["cluster", "on", _]
    )
}

/// In lower case, and a quoted one without its quotes.
fn words(sql: &str) -> Vec<String> {
    let (pieces, mut words) = (Vec::from_iter(pieces(sql)), Vec::<String>::new());
    for (at, (start, piece)) in pieces.iter().enumerate() {
        let end = pieces.get(at + 1).map_or(sql.len(), |(next, _)| *next);
        match *piece {
            // The second half of a doubled quote.
            "'" | "\"" if sql[..*start].ends_with(piece) => {}
            "'" | "\"" => words.push(sql[start + 1..end].split(piece).next().unwrap_or_default().to_lowercase()),
            word => words.push(word.to_lowercase()),
        }
    }
    words
}

fn setting<'a>(name: &str, mut values: impl Iterator<Item = &'a str>) -> Result<Option<Option<&'static str>>> {
    let known = SETTINGS.into_iter().find(|(known, _)| *known == name);
    let Some((_, allowed)) = known else { return Ok(None) };
    match values.find(|value| !allowed.is_empty() && !allowed.contains(value)) {
        Some(value) => not_impl_err!(
            "{name} = {value}; it can only be {:?}",
            allowed.iter().find(|it| !it.is_empty()).unwrap_or(&"")
        ),
        None => Ok(Some(None)),
    }
}
