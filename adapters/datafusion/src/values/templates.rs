//! `format`, and quoting text for SQL.

use std::sync::LazyLock;

use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use regex::Regex;

/// PostgreSQL's limit on padding.
pub(crate) const MOST_WIDTH: usize = 1 << 28;

/// The words that PostgreSQL takes as a name only in quotes.
const KEYWORDS: &str = "all analyse analyze and any array as asc asymmetric authorization between bigint binary bit \
    boolean both case cast char character check coalesce collate collation column concurrently constraint create cross \
    current_catalog current_date current_role current_schema current_time current_timestamp current_user dec decimal \
    default deferrable desc distinct do else end except exists extract false fetch float for foreign freeze from full \
    grant greatest group grouping having ilike in initially inner inout int integer intersect interval into is isnull \
    join lateral leading least left like limit localtime localtimestamp national natural nchar none normalize not \
    notnull null nullif numeric offset on only or order out outer overlaps overlay placing position precision primary \
    real references returning right row select session_user setof similar smallint some substring symmetric table \
    tablesample then time timestamp to trailing treat trim true union unique user using values varchar variadic \
    verbose when where window with xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi \
    xmlroot xmlserialize xmltable";

pub(crate) fn quoted_name(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !KEYWORDS.split(' ').any(|word| word == name);
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

pub(crate) fn quoted_literal(text: &str) -> String {
    format!("{}'{}'", if text.contains('\\') { "E" } else { "" }, text.replace('\\', "\\\\").replace('\'', "''"))
}

/// Puts `values` in the places of `%s`, `%I` and `%L`, which may have a position and a width, as in `%2$-10s`.
pub(crate) fn format(template: &str, values: &[Option<&str>]) -> Result<String> {
    static SPECIFIER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:([0-9]+)\$)?(-*)(?:([0-9]+)|(\*)(?:([0-9]+)\$)?)?([sIL])").expect("the pattern is sound")
    });
    let (mut text, mut rest, mut last) = (String::new(), template, 0_usize);
    let mut value_at = |position: Option<regex::Match<'_>>| {
        last = position.map_or(last + 1, |position| position.as_str().parse().unwrap_or(0));
        let value = last.checked_sub(1).and_then(|at| values.get(at)).copied();
        value.ok_or_else(|| exec_datafusion_err!("the format {template:?} names a value that it was not given"))
    };
    while let Some((before, after)) = rest.split_once('%') {
        text += before;
        if let Some(after) = after.strip_prefix('%') {
            (text, rest) = (text + "%", after);
            continue;
        }
        let Some(parts) = SPECIFIER.captures(after) else {
            return exec_err!("in the format {template:?}, % must start %s, %I, %L or %%");
        };
        let width = match parts.get(4) {
            Some(_) => value_at(parts.get(5))?,
            None => parts.get(3).map(|width| width.as_str()),
        };
        let Some(width) = width.map_or(Some(0), |n| n.parse::<isize>().ok()).filter(|n| n.unsigned_abs() <= MOST_WIDTH)
        else {
            return exec_err!("a text cannot be padded to {} characters", width.unwrap_or_default());
        };
        let value = match (&parts[6], value_at(parts.get(1))?) {
            ("I", None) => return exec_err!("NULL cannot be formatted as a name"),
            ("I", Some(name)) => quoted_name(name),
            ("L", value) => value.map_or("NULL".to_owned(), quoted_literal),
            (_, value) => value.unwrap_or_default().to_owned(),
        };
        let padding = " ".repeat(width.unsigned_abs().saturating_sub(value.chars().count()));
        text.extend(if width < 0 || !parts[2].is_empty() { [value, padding] } else { [padding, value] });
        rest = &after[parts[0].len()..];
    }
    Ok(text + rest)
}
