//! `to_char` of a time and its inverses, by PostgreSQL's formats such as `FMDay, DD Mon YYYY`.

use std::fmt::Write;

use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{Datelike, NaiveDate, NaiveDateTime};
use datafusion::common::{exec_datafusion_err, exec_err, not_impl_err};
use datafusion::error::Result;

use super::calendar::from_nanos;
use super::print::offset;
use super::value::Value;
use super::zone::Zone;

/// Each with its spelling for chrono, if it has one. A longer one comes before any that it starts with.
const PATTERNS: [(&str, &str); 27] = [
    ("YYYY", "%Y"),
    ("IYYY", "%G"),
    ("YYY", ""),
    ("YY", "%y"),
    ("MONTH", "%B"),
    ("MON", "%b"),
    ("MM", "%m"),
    ("DAY", "%A"),
    ("DDD", "%j"),
    ("DD", "%d"),
    ("DY", "%a"),
    ("D", ""),
    ("IW", "%V"),
    ("IDDD", ""),
    ("ID", "%u"),
    ("WW", ""),
    ("Q", ""),
    ("HH24", "%H"),
    ("HH12", "%I"),
    ("HH", "%I"),
    ("MI", "%M"),
    ("MS", "%3f"),
    ("US", "%6f"),
    ("SSSS", ""),
    ("SS", "%S"),
    ("AM", "%p"),
    ("OF", ""),
];

enum Piece<'f> {
    Text(&'f str),
    Pattern {
        name: &'static str,
        for_chrono: &'static str,
        /// Its letters' case is that of a month's or a day's name.
        written: &'f str,
        /// No `FM` comes before it.
        is_padded: bool,
    },
}

fn pieces(format: &str) -> Result<Vec<Piece<'_>>> {
    let (mut pieces, mut rest) = (Vec::new(), format);
    while let Some(first) = rest.chars().next() {
        let bare = rest.strip_prefix("FM").or(rest.strip_prefix("fm"));
        let (is_padded, bare) = (bare.is_none(), bare.unwrap_or(rest));
        let is_next = |name: &str| {
            let is_word = matches!(name, "MONTH" | "MON" | "DAY" | "DY");
            let is_spelled = |name: &str, start: &str| {
                start == name || start == name.to_lowercase() || (is_word && start == in_title_case(name))
            };
            bare.get(..name.len())
                .is_some_and(|start| is_spelled(name, start) || (name == "AM" && is_spelled("PM", start)))
        };
        let (piece, after) = match PATTERNS.iter().find(|(name, _)| is_next(name)) {
            Some(&(name, for_chrono)) if !matches!(name, "YYY" | "IDDD" | "SSSS") => {
                let (written, after) = bare.split_at(name.len());
                (Piece::Pattern { name, for_chrono, written, is_padded }, after)
            }
            None if let Some((quoted, after)) = rest.strip_prefix('"').and_then(|rest| rest.split_once('"')) => {
                (Piece::Text(quoted), after)
            }
            None if !first.is_ascii_alphabetic() => (Piece::Text(&rest[..first.len_utf8()]), &rest[first.len_utf8()..]),
            _ => return not_impl_err!("the pattern at {rest:?} in a format of dates"),
        };
        pieces.push(piece);
        rest = after;
    }
    Ok(pieces)
}

fn in_title_case(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..].to_lowercase()
}

/// A format with a `%` is one of `strftime`, as DataFusion takes it.
pub(crate) fn formatted_time(value: &Value<'_>, format: &str, zone: &Zone) -> Result<String> {
    let (time, east) = match *value {
        Value::Timestamp(time) => (time, 0),
        Value::Instant(time) => (zone.local(time)?, zone.offset_at(time)),
        Value::Time(nanos) => (from_nanos(nanos.into())?, 0),
        _ => return not_impl_err!("to_char of {}", value.quoted()),
    };
    let mut text = String::new();
    if format.contains('%') {
        write!(text, "{}", time.format(format))
            .map_err(|_| exec_datafusion_err!("{format:?} is no format of dates"))?;
        return Ok(text);
    }
    for piece in pieces(format)? {
        let Piece::Pattern { name, for_chrono, written, is_padded } = piece else {
            text += if let Piece::Text(plain) = piece { plain } else { "" };
            continue;
        };
        let number = |number: u32, digits: usize| format!("{number:00$}", if is_padded { digits } else { 0 });
        let year = |year: i32| NaiveDate::from_yo_opt(year, 1).map_or(0, |date| date.year_ce().1);
        text += &match name {
            "HH24" if *value == Value::Time(super::calendar::DAY as i64) => "24".to_owned(),
            _ if matches!(value, Value::Time(_))
                && !["HH", "MI", "MS", "US", "SS", "AM"].contains(&&name[..name.len().min(2)]) =>
            {
                return exec_err!("a time of day has no {written}");
            }
            "YYYY" => number(year(time.year()), 4),
            "IYYY" => number(year(time.iso_week().year()), 4),
            "YY" => number(year(time.year()) % 100, 2),
            "D" => number(time.weekday().number_from_sunday(), 1),
            "WW" => number(time.ordinal0() / 7 + 1, 2),
            "Q" => number(time.month0() / 3 + 1, 1),
            "OF" if is_padded => offset(east / 60 * 60),
            "OF" => return not_impl_err!("FMOF in a format of dates"),
            "MONTH" | "MON" | "DAY" | "DY" | "AM" => {
                let word = time.format(for_chrono).to_string();
                let word = match written {
                    _ if written == written.to_uppercase() => word.to_uppercase(),
                    _ if written == written.to_lowercase() => word.to_lowercase(),
                    _ => word,
                };
                format!("{word:0$}", if is_padded && matches!(name, "MONTH" | "DAY") { "September".len() } else { 0 })
            }
            _ if is_padded || matches!(name, "MS" | "US") => time.format(for_chrono).to_string(),
            _ => time.format(&for_chrono.replace('%', "%-")).to_string(),
        };
    }
    Ok(text)
}

/// A part that the format lacks is the first that there is.
pub(crate) fn parsed_time(text: &str, format: &str) -> Result<NaiveDateTime> {
    let specifiers = pieces(format)?.into_iter().map(|piece| match piece {
        Piece::Text(plain) => Ok(plain),
        Piece::Pattern { for_chrono: "", written, .. } => not_impl_err!("reading a time by the pattern {written}"),
        // A padded name is followed by spaces, which a space skips.
        Piece::Pattern { name: "MONTH", .. } => Ok("%B "),
        Piece::Pattern { name: "DAY", .. } => Ok("%A "),
        Piece::Pattern { for_chrono, .. } => Ok(for_chrono),
    });
    let (specifiers, mut parts) = (specifiers.collect::<Result<String>>()?, Parsed::new());
    let invalid =
        |cause: &dyn std::fmt::Display| exec_datafusion_err!("{text:?} is no valid time in that format: {cause}");
    parse(&mut parts, text, StrftimeItems::new(&specifiers)).map_err(|error| invalid(&error))?;
    // To chrono, the year -1 is 2 BC, and a minute may have a leap second.
    if parts.year().is_some_and(|year| year < 1) || parts.second() == Some(60) {
        return Err(invalid(&"a part is out of range"));
    }
    // Each of these fails, and changes nothing, if the text has given the part.
    if parts.ordinal().is_none() && parts.isoweek().is_none() {
        let _ = (parts.set_month(1), parts.set_day(1));
    }
    let _ = (parts.set_ampm(false), parts.set_hour12(12), parts.set_minute(0), parts.set_second(0));
    parts.to_naive_datetime_with_offset(0).map_err(|error| invalid(&error))
}
