//! A range of values as a range of canonical keys.
//!
//! Keys sort by type first, so an open end stops where the type does. After the prefix `JFK`, `120..` is the keys from
//! `JFK 120` up to `JFK NaN`: every number from 120 on, and none of the texts and nulls that sort after them.

use std::ops::{Bound, Range};

use super::Value;
use super::key::{ABOVE_ALL, NULL, append_key, tags_of_type};
use crate::error::{Error, Result};

/// The keys that start with `prefix` and go on with a value within the bounds, of the bounds' type.
pub(crate) fn keys_in_range(prefix: &[u8], [lower, upper]: [Bound<&Value>; 2]) -> Result<Range<Vec<u8>>> {
    let tags = match (tags(lower)?, tags(upper)?) {
        (Some(one), Some(other)) if one != other => {
            return Err(Error::invalid("the bounds of a range must be of one type"));
        }
        (one, other) => one.or(other).unwrap_or(0..NULL),
    };
    let key = |value: &Value, tail: &[u8]| {
        let mut key = prefix.to_vec();
        append_key([value], &mut key)?;
        key.extend_from_slice(tail);
        Ok::<_, Error>(key)
    };
    // Further fields may follow the value, so a key past it must be past those too.
    let start = match lower {
        Bound::Included(value) => key(value, &[])?,
        Bound::Excluded(value) => key(value, &[ABOVE_ALL])?,
        Bound::Unbounded => [prefix, &[tags.start]].concat(),
    };
    let end = match upper {
        Bound::Included(value) => key(value, &[ABOVE_ALL])?,
        Bound::Excluded(value) => key(value, &[])?,
        Bound::Unbounded => [prefix, &[tags.end]].concat(),
    };
    Ok(start..end)
}

fn tags(bound: Bound<&Value>) -> Result<Option<Range<u8>>> {
    let (Bound::Included(value) | Bound::Excluded(value)) = bound else { return Ok(None) };
    tags_of_type(value).map(Some).ok_or_else(|| Error::invalid("the bound of a range cannot be null or NaN"))
}
