//! Turning a statement's literals into parameters, without parsing it.

use std::sync::LazyLock;

use datafusion::scalar::ScalarValue;

use crate::values::number;

/// A longer text is unlikely to come again, and is worth a plan of its own.
const MOST_BYTES: usize = 16 << 10;
const MOST_LITERALS: usize = 512;
const FIRST_WORDS: [&str; 5] = ["INSERT", "SELECT", "UPDATE", "DELETE", "EXECUTE"];
/// Formatting these each time would take longer than the rest of the pass.
static PARAMETERS: LazyLock<Vec<String>> =
    LazyLock::new(|| (1..=MOST_LITERALS).map(|number| format!("${number}")).collect());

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

/// Makes `text` the statement with `$1`, `$2` and so on, and gives their values. A text that has parameters keeps its literals, and `given`.
///
/// `None` if the statement is of another kind, or has anything that this does not know for certain how to read.
pub(crate) fn lift_literals(sql: &str, given: Vec<ScalarValue>, text: &mut String) -> Option<Vec<ScalarValue>> {
    let mut sql = sql.trim_ascii();
    while sql.starts_with("--") {
        sql = sql.split_once('\n')?.1.trim_ascii_start();
    }
    let starts_with = |word: &&str| sql.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    if sql.len() > MOST_BYTES || !FIRST_WORDS.iter().any(starts_with) {
        return None;
    }
    text.clear();
    if !given.is_empty() {
        text.push_str(sql);
        return Some(given);
    }
    let (bytes, mut values) = (sql.as_bytes(), Vec::with_capacity(8));
    let (mut at, mut copied) = (0, 0);
    while let rest @ [first, ..] = &bytes[at..] {
        let (len, value) = match rest {
            [b'\'', ..] => {
                let len = quoted_len(rest)?;
                let inner = &sql[at + 1..at + len - 1];
                let has_quotes = inner.bytes().any(|byte| byte == b'\'');
                (
                    len,
                    Some(ScalarValue::Utf8(Some(if has_quotes { inner.replace("''", "'") } else { inner.to_owned() }))),
                )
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
            text.push_str(&sql[copied..at]);
            text.push_str(PARAMETERS.get(values.len() - 1)?);
            copied = at + len;
        }
        at += len;
    }
    text.push_str(&sql[copied..]);
    Some(values)
}

/// Whether a minus and its digits, between `before` and `after`, are a negative number that no operator shares.
fn is_whole_operand(before: &[u8], after: &[u8]) -> bool {
    before.trim_ascii_end().last().is_some_and(|last| b"(,=".contains(last))
        && after.trim_ascii_start().first().is_none_or(|next| b"),;".contains(next) || next.is_ascii_alphabetic())
}
