//! `to_char` of an exact number, for formats such as `FM$9,990.00`.

use bigdecimal::{BigDecimal, RoundingMode, Signed};
use datafusion::common::not_impl_err;
use datafusion::error::Result;

/// `9` is a digit that may be left out, and `0` one that is always there. `FM` drops the padding.
pub(crate) fn formatted_number(number: &BigDecimal, format: &str) -> Result<String> {
    let (is_filled, pattern) = match format.split_at_checked(2) {
        Some(("FM" | "fm", rest)) => (false, rest),
        _ => (true, format),
    };
    let pattern = pattern.replace(['G', 'g'], ",").replace(['D', 'd'], ".");
    let (is_digit, is_mark) = (|c| matches!(c, '9' | '0'), |c| matches!(c, '$' | '%' | ' ' | '€' | '£' | '#'));
    let places = pattern.trim_matches(is_mark);
    let (prefix, suffix) = pattern.split_once(places).unwrap_or_default();
    let (whole, fraction) = places.split_once('.').unwrap_or((places, ""));
    let is_known = whole.starts_with(is_digit) && whole.chars().all(|c| is_digit(c) || c == ',');
    if !is_known || !fraction.chars().all(is_digit) || places.ends_with(['.', ',']) {
        return not_impl_err!("the format {format:?} of a number; it may have FM, 9, 0, commas and a point");
    }
    let rounded = number.with_scale_round(fraction.len() as i64, RoundingMode::HalfUp);
    let (written, whole_places) = (rounded.abs().to_plain_string(), whole.matches(is_digit).count());
    let (before, after) = written.split_once('.').unwrap_or((&written, ""));
    let sign = if rounded.is_negative() {
        "-"
    } else if is_filled {
        " "
    } else {
        ""
    };
    if before.len() > whole_places {
        return Ok(format!("{prefix}{sign}{}{suffix}", places.replace(is_digit, "#")));
    }
    let forced = fraction.rfind('0').map_or(0, |last| last + 1);
    let after = if is_filled { after } else { &after[..after.trim_end_matches('0').len().max(forced)] };
    // A lone zero before the point is shown only if no digit follows.
    let before = if before == "0" && !after.is_empty() { "" } else { before };
    let zeros_from = whole.find('0').map_or(0, |first| whole[first..].matches(is_digit).count());
    let digits = format!("{before:0>zeros_from$}");
    let (mut digits, mut shown) = (digits.chars().rev().peekable(), Vec::new());
    for place in whole.chars().rev() {
        shown.extend(if place == ',' { digits.peek().map(|_| ',') } else { digits.next() });
    }
    let padding = " ".repeat(if is_filled { whole.len() - shown.len() } else { 0 });
    let (shown, point) = (String::from_iter(shown.iter().rev()), if fraction.is_empty() { "" } else { "." });
    Ok(format!("{prefix}{padding}{sign}{shown}{point}{after}{suffix}"))
}
