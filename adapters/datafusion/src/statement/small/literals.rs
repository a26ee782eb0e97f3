//! Turning a statement's literals into parameters, without parsing it.

use std::fmt::Write;

use datafusion::scalar::ScalarValue;

use crate::values::number;

/// A longer text is unlikely to come again, and is worth a plan of its own.
const MOST_BYTES: usize = 16 << 10;
const MOST_LITERALS: usize = 512;
const FIRST_WORDS: [&str; 5] = ["INSERT", "SELECT", "UPDATE", "DELETE", "EXECUTE"];

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The length of the quoted text at the start of `rest`, with its quotes.
fn quoted_len(rest: &[u8]) -> Option<usize> {
    let mut len = 0;
    while rest.get(len) == rest.first() {
        len += 2 + rest[len + 1..].iter().position(|byte| *byte == rest[0])?;
    }
    Some(len)
}

fn number_len(rest: &[u8]) -> usize {
    1 + rest[1..].iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count()
}

/// The text with `$1`, `$2` and so on, and their values. A text that has parameters keeps its literals, and `given`.
///
/// `None` if the statement is of another kind, or has anything that this does not know for certain how to read.
pub(crate) fn lift_literals(sql: &str, given: Vec<ScalarValue>) -> Option<(String, Vec<ScalarValue>)> {
    let mut sql = sql.trim_ascii();
    while sql.starts_with("--") {
        sql = sql.split_once('\n')?.1.trim_ascii_start();
    }
    let starts_with = |word: &&str| sql.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    if sql.len() > MOST_BYTES || !FIRST_WORDS.iter().any(starts_with) {
        return None;
    }
    if !given.is_empty() {
        return Some((sql.to_owned(), given));
    }
    let (bytes, mut text, mut values) = (sql.as_bytes(), String::with_capacity(sql.len()), given);
    let (mut at, mut copied) = (0, 0);
    while let rest @ [first, ..] = &bytes[at..] {
        let (len, value) = match rest {
            [b'\'', ..] => {
                let len = quoted_len(rest)?;
                (len, Some(ScalarValue::Utf8(Some(sql[at + 1..at + len - 1].replace("''", "'")))))
            }
            [b'"', ..] => (quoted_len(rest)?, None),
            [b'-', b'-', ..] | [b'/', b'*', ..] | [b'$' | b'?' | b'`' | b'@' | b'#' | b'&' | b'[', ..] => return None,
            [b'-', b'0'..=b'9', ..] if !is_whole_operand(&bytes[..at], &rest[number_len(rest)..]) => (1, None),
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => {
                let len = number_len(rest);
                if bytes[..at].ends_with(b".") || rest.get(len).is_some_and(|next| is_in_word(*next)) {
                    return None;
                }
                (len, Some(number(&sql[at..at + len]).ok()?))
            }
            _ if is_in_word(*first) => match rest.iter().take_while(|byte| is_in_word(**byte)).count() {
                // Such as `E'\n'` or `X'ff'`.
                len if rest.get(len) == Some(&b'\'') => return None,
                // An item there is named by its text.
                len if rest[..len].eq_ignore_ascii_case(b"RETURNING") && !rest.contains(&b'$') => (rest.len(), None),
                len => (len, None),
            },
            _ => (1, None),
        };
        if let Some(value) = value {
            values.push(value);
            write!(text, "{}${}", &sql[copied..at], values.len()).ok().filter(|()| values.len() <= MOST_LITERALS)?;
            copied = at + len;
        }
        at += len;
    }
    Some((text + &sql[copied..], values))
}

/// Whether a minus and its digits, between `before` and `after`, are a negative number that no operator shares.
fn is_whole_operand(before: &[u8], after: &[u8]) -> bool {
    before.trim_ascii_end().last().is_some_and(|last| b"(,=".contains(last))
        && after.trim_ascii_start().first().is_none_or(|next| b"),;".contains(next) || next.is_ascii_alphabetic())
}
