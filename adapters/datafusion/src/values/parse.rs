//! From text to booleans, numbers and bytes. `None` is a text that is no such value.

use std::str::FromStr;

use bigdecimal::BigDecimal;
use uuid::Uuid;

pub(super) fn boolean_in(text: &str) -> Option<bool> {
    let text = text.to_ascii_lowercase();
    let starts = |word: &str| !text.is_empty() && word.starts_with(&text);
    match &*text {
        "on" | "1" => Some(true),
        "of" | "off" | "0" => Some(false),
        _ if starts("true") || starts("yes") => Some(true),
        _ => (starts("false") || starts("no")).then_some(false),
    }
}

pub(super) fn decimal_in(text: &str) -> Option<BigDecimal> {
    // PostgreSQL's own limit. Parsing takes quadratic time.
    const MOST_BYTES: usize = 150_000;
    // The library also takes `1_0` and `1.-5`, which a float's syntax does not.
    let is_number = text.len() <= MOST_BYTES && text.parse::<f64>().is_ok();
    let value: BigDecimal = is_number.then(|| text.parse().ok())??;
    (value.fractional_digit_count().unsigned_abs() <= MOST_BYTES as u64).then_some(value)
}

/// Digits that would become infinity or zero are out of range.
pub(super) fn float_in<F: FromStr + Into<f64> + Copy>(text: &str) -> Option<F> {
    let float: F = text.parse().ok()?;
    let has_digit = || text.split(['e', 'E']).next().is_some_and(|digits| digits.contains(|c| matches!(c, '1'..='9')));
    (!((float.into().is_infinite() || float.into() == 0.0) && has_digit())).then_some(float)
}

/// `\x00ff` is in hexadecimal. Any other text is its own bytes, but for `\\` and the octal `\377`.
pub(super) fn bytes_in(text: &str) -> Option<Vec<u8>> {
    if let Some(digits) = text.strip_prefix("\\x") {
        let groups = digits.split_ascii_whitespace().map(|group| hex::decode(group).ok());
        return Some(groups.collect::<Option<Vec<_>>>()?.concat());
    }
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text.as_bytes());
    loop {
        let (byte, tail) = match rest {
            [] => return Some(bytes),
            [b'\\', b'\\', tail @ ..] => (b'\\', tail),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', tail @ ..] => {
                ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), tail)
            }
            [b'\\', ..] => return None,
            [byte, tail @ ..] => (*byte, tail),
        };
        bytes.push(byte);
        rest = tail;
    }
}

/// Braces are optional, and a hyphen may follow any group of four digits.
pub(super) fn uuid_in(text: &str) -> Option<Uuid> {
    let bare = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
    let is_grouped = bare.split('-').all(|group| !group.is_empty() && group.len() % 4 == 0);
    Uuid::try_parse(&bare.replace('-', "")).ok().filter(|_| is_grouped)
}

/// The elements of an array such as `{1,NULL,"a b"}`, of one dimension.
pub(crate) fn elements_in(text: &str) -> Option<Vec<Option<String>>> {
    let inside = text.trim_ascii().strip_prefix('{')?.strip_suffix('}')?.trim_ascii();
    let (mut elements, mut rest) = (Vec::new(), Some(inside).filter(|inside| !inside.is_empty()));
    while let Some(text) = rest.map(str::trim_ascii_start) {
        let after = if let Some(quoted) = text.strip_prefix('"') {
            let (mut element, mut characters) = (String::new(), quoted.chars());
            while let character = characters.next()?
                && character != '"'
            {
                element.push(if character == '\\' { characters.next()? } else { character });
            }
            elements.push(Some(element));
            characters.as_str().trim_ascii_start()
        } else {
            let (bare, after) = text.split_at(text.find(',').unwrap_or(text.len()));
            let bare =
                Some(bare.trim_ascii()).filter(|bare| !bare.is_empty() && !bare.contains(['{', '}', '"', '\\']))?;
            elements.push((!bare.eq_ignore_ascii_case("null")).then(|| bare.to_owned()));
            after
        };
        rest = if after.is_empty() { None } else { Some(after.strip_prefix(',')?) };
    }
    Some(elements)
}
