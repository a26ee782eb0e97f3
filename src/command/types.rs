//! The types of columns, and reading text as one of them without losing anything.

use std::borrow::Cow;

use crate::{Integer, Value};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    #[value(alias = "string")]
    Text,
    #[value(alias = "int")]
    Integer,
    #[value(alias = "number")]
    Float,
    #[value(alias = "boolean")]
    Bool,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Integer => "integer",
            Self::Float => "float",
            Self::Bool => "bool",
        }
    }

    /// Reads `text` only if nothing is lost: no leading zero, no plus sign, no digit that a float cannot hold.
    #[inline]
    pub fn read(self, text: &str, notation: Notation) -> Option<Value> {
        match self {
            Self::Text => Some(text.into()),
            Self::Integer => integer(text).or_else(|| integer(&notation.plain(text)?)).map(Value::Integer),
            Self::Float => float(&notation.plain(text)?).or_else(|| not_finite(text)).map(Value::Float),
            Self::Bool => [("true", true), ("false", false)]
                .into_iter()
                .find_map(|(word, value)| text.trim().eq_ignore_ascii_case(word).then_some(value.into())),
        }
    }

    /// Reads `text` for someone who asked for this type: `+007` is 7, `yes` is true, and a float is rounded.
    pub fn convert(self, text: &str, notation: Notation) -> Option<Value> {
        self.read(text, notation).or_else(|| {
            let plain = notation.plain(text)?;
            match self {
                Self::Text => None,
                Self::Integer => {
                    let whole = || float(&plain).filter(|x| x.fract() == 0.0 && x.abs() <= EXACT_INTEGERS);
                    Integer::new(plain.parse().ok().or_else(|| whole().map(|x| x as i128))?).map(Value::Integer)
                }
                Self::Float => plain.parse().ok().filter(|x: &f64| x.is_finite()).map(Value::Float),
                Self::Bool => match plain.to_ascii_lowercase().as_str() {
                    "1" | "t" | "y" | "yes" => Some(true.into()),
                    "0" | "f" | "n" | "no" => Some(false.into()),
                    _ => None,
                },
            }
        })
    }
}

/// Up to here, a float holds every integer.
const EXACT_INTEGERS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// No float has more, written out in full.
const MOST_FLOAT_DIGITS: usize = 767;

const MINUS_SIGN: char = '\u{2212}';

/// How numbers are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Notation {
    /// 1234.5
    #[value(skip)]
    Plain,
    /// 1,234.5
    #[value(alias = ".")]
    Point,
    /// 1.234,5
    #[value(alias = ",")]
    Comma,
}

impl Notation {
    /// `text` in plain notation, without spaces around it. `None` if its digits are not in groups of three.
    pub fn plain(self, text: &str) -> Option<Cow<'_, str>> {
        let text = text.trim();
        if let Some(unsigned) = text.strip_prefix(MINUS_SIGN).filter(|rest| !rest.starts_with([MINUS_SIGN, ' '])) {
            return Some(self.plain(&format!("-{unsigned}"))?.into_owned().into());
        }
        let (mark, separator) = match self {
            Self::Plain => return Some(text.into()),
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        };
        let (whole, fraction) = text.split_once(mark).map_or((text, None), |(whole, rest)| (whole, Some(rest)));
        let mut groups = whole.split([separator, '\u{a0}', '\u{202f}']);
        let mut plain = groups.next()?.to_owned();
        let may_group = matches!(plain.trim_start_matches('-').as_bytes(), [b'1'..=b'9', rest @ ..] if rest.len() < 3);
        let is_ip_address = fraction.is_none() && whole.matches('.').count() == 3;
        for group in groups {
            if !may_group || is_ip_address || group.len() != 3 || !group.bytes().all(|byte| byte.is_ascii_digit()) {
                return None;
            }
            plain.push_str(group);
        }
        if let Some(fraction) = fraction {
            plain.extend([".", fraction]);
        }
        Some(plain.into())
    }
}

/// An integer or a float in plain notation, if nothing is lost.
pub fn number(text: &str) -> Option<Value> {
    integer(text).map(Value::Integer).or_else(|| float(text).map(Value::Float))
}

/// NaN and the infinities, as we and PostgreSQL write them.
pub fn not_finite(text: &str) -> Option<f64> {
    match text {
        "NaN" => Some(f64::NAN),
        "inf" | "Infinity" => Some(f64::INFINITY),
        "-inf" | "-Infinity" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

#[inline]
fn integer(text: &str) -> Option<Integer> {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    if digits.is_empty() || (digits[0] == b'0' && text.len() > 1) {
        return None;
    }
    let mut magnitude = 0_u64;
    for byte in digits {
        let digit = Some(byte.wrapping_sub(b'0')).filter(|digit| *digit < 10)?;
        magnitude = magnitude.checked_mul(10)?.checked_add(digit.into())?;
    }
    Integer::new(if digits.len() < text.len() { -i128::from(magnitude) } else { magnitude.into() })
}

fn float(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    if !matches!(unsigned.as_bytes(), [b'0'] | [b'0', b'.' | b'e' | b'E', ..] | [b'1'..=b'9' | b'.', ..]) {
        return None;
    }
    let value: f64 = text.parse().ok()?;
    if unsigned.len() <= f64::DIGITS as usize && value.is_normal() {
        return Some(value);
    }
    if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        return unsigned.parse::<u64>().is_ok_and(|whole| whole <= EXACT_INTEGERS as u64).then_some(value);
    }
    // The digits are kept if the float prints as them: at its shortest, or rounded to as many digits, as C does.
    let written = significant_digits(unsigned);
    let prints_as = |printed: String| significant_digits(&printed) == written;
    let kept = prints_as(format!("{value:e}"))
        || ((1..=MOST_FLOAT_DIGITS).contains(&written.len()) && prints_as(format!("{value:.0$e}", written.len() - 1)));
    (value.is_finite() && kept).then_some(value)
}

fn significant_digits(number: &str) -> String {
    let digits: String = number.chars().take_while(|c| !matches!(c, 'e' | 'E')).filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_only_when_nothing_is_lost() {
        for text in ["00501", "+47", "1E5000", "1e-400", "9007199254740993.0", "0.1234567890123456789", "NaN", "-", "."]
        {
            assert_eq!(number(text), None, "{text}");
        }
        assert_eq!(number("1000000000000000000000000"), None);
        assert_eq!(number("-9223372036854775809"), None);
        assert_eq!(Type::Float.read("9007199254740993", Notation::Plain), None);
        assert_eq!(number("18446744073709551615"), Some(u64::MAX.into()));
        assert_eq!(number("-9223372036854775808"), Some(i64::MIN.into()));
        for (text, value) in [("0.0", 0.0), ("-0", -0.0), (".5", 0.5), ("0.10000000000000001", 0.1), ("5e-324", 5e-324)]
        {
            assert_eq!(number(text), Some(Value::Float(value)), "{text}");
        }
    }

    #[test]
    fn groups_have_three_digits() {
        assert_eq!(Type::Float.read("-1.234,5", Notation::Comma), Some((-1234.5).into()));
        assert_eq!(Type::Integer.read("1,234,567", Notation::Point), Some(1_234_567.into()));
        for text in ["1.5", "0.123", "1234.567", "24.12.2024", "192.168.100.200", "1,2,3"] {
            assert_eq!(Type::Float.read(text, Notation::Comma), None, "{text}");
        }
    }
}
