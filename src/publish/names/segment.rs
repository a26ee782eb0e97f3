//! What may stand between two slashes of a name or a key.

use std::str::FromStr;

use crate::error::{Error, Result};

const MAX_SEGMENT_BYTES: usize = 255;

/// Refuses text that cannot stand between two slashes of a key. `what` names it: "step".
pub(crate) fn check_segment(what: &str, text: &str) -> Result<()> {
    let problem = match text {
        "" => "is empty",
        "." | ".." => "names a folder",
        _ if text.len() > MAX_SEGMENT_BYTES => {
            let bytes = text.len();
            return Err(Error::invalid(format!("the {what} has {bytes} bytes, past the limit of {MAX_SEGMENT_BYTES}")));
        }
        _ if text.contains('/') => "holds a slash",
        _ if text.contains(char::is_control) => "holds a control character",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("the {what} {text:?} {problem}")))
}

/// Reads a number only as it is printed, without `+` or leading zeros, so that nothing has two names.
pub(crate) fn parse_decimal<T: FromStr + ToString>(text: &str) -> Option<T> {
    text.parse().ok().filter(|number: &T| number.to_string() == text)
}
