//! PostgreSQL's patterns, in the spelling that chrono and Arrow take.

use chrono::NaiveDateTime;
use chrono::format::{Parsed, StrftimeItems, parse};
use datafusion::common::{exec_datafusion_err, not_impl_err};
use datafusion::error::Result;

/// A longer one comes before any that it starts with.
const TIME_PATTERNS: [(&str, &str); 30] = [
    ("FMMonth", "%B"),
    ("FMDay", "%A"),
    ("FMDD", "%-d"),
    ("FMMM", "%-m"),
    ("FMHH12", "%-I"),
    ("FMHH24", "%-H"),
    ("YYYY", "%Y"),
    ("yyyy", "%Y"),
    ("IYYY", "%G"),
    ("YY", "%y"),
    ("HH24", "%H"),
    ("hh24", "%H"),
    ("HH12", "%I"),
    ("HH", "%I"),
    ("MM", "%m"),
    ("mm", "%m"),
    ("MI", "%M"),
    ("mi", "%M"),
    ("MS", "%3f"),
    ("US", "%6f"),
    ("SS", "%S"),
    ("ss", "%S"),
    ("DDD", "%j"),
    ("DD", "%d"),
    ("dd", "%d"),
    ("Mon", "%b"),
    ("Dy", "%a"),
    ("IW", "%V"),
    ("AM", "%p"),
    ("PM", "%p"),
];

/// For `to_char` and its inverses. DataFusion would take `YYYY` for four letters.
pub(super) fn time_format(format: &str) -> Result<String> {
    let (mut translated, mut rest) = (String::new(), format);
    while let Some(first) = rest.chars().next() {
        let is_longer = ["Month", "SSSS"].iter().any(|unknown| rest.starts_with(unknown));
        let (read, written) = match TIME_PATTERNS.iter().find(|(pattern, _)| rest.starts_with(pattern) && !is_longer) {
            Some((pattern, specifier)) => (pattern.len(), *specifier),
            None if let Some((quoted, _)) = rest.strip_prefix('"').and_then(|rest| rest.split_once('"')) => {
                (quoted.len() + 2, quoted)
            }
            None if first.is_ascii_alphabetic() => {
                return not_impl_err!("the pattern at {rest:?} in a format of dates");
            }
            None => (first.len_utf8(), &rest[..first.len_utf8()]),
        };
        translated += written;
        rest = &rest[read..];
    }
    Ok(translated)
}

pub(super) fn formatted(time: NaiveDateTime, format: &str) -> Result<String> {
    let mut text = String::new();
    time.format(format).write_to(&mut text).map_err(|_| exec_datafusion_err!("{format:?} is no format of dates"))?;
    Ok(text)
}

/// A part that the format lacks is the first that there is.
pub(super) fn parsed(text: &str, format: &str) -> Result<NaiveDateTime> {
    let mut parts = Parsed::new();
    let time = parse(&mut parts, text, StrftimeItems::new(format)).and_then(|()| {
        // Each of these fails, and changes nothing, if the text has given the part.
        if parts.ordinal().is_none() && parts.isoweek().is_none() {
            let _ = (parts.set_month(1), parts.set_day(1));
        }
        let _ = (parts.set_ampm(false), parts.set_hour12(12), parts.set_minute(0), parts.set_second(0));
        parts.to_naive_datetime_with_offset(0)
    });
    time.map_err(|error| exec_datafusion_err!("{text:?} is no valid time in that format: {error}"))
}

/// A pattern of LIKE with a backslash as its escape, which is the only one that Arrow takes.
pub(super) fn with_backslashes(pattern: &str, escape: char) -> String {
    let (mut translated, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        if character == escape {
            translated.extend(['\\'].into_iter().chain(characters.next()));
        } else {
            translated.extend((character == '\\').then_some('\\').into_iter().chain([character]));
        }
    }
    translated
}
