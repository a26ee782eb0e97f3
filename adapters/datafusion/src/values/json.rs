//! The operators `->` and `->>`. A part keeps the text that it was written in.

use std::borrow::Cow;

use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use serde::de::IgnoredAny;

use super::value::Value;

/// The value at the start of `text`, and what follows the comma or the colon after it.
fn split_first(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_ascii_start();
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (value, rest) = text.split_at(values.byte_offset());
    Some((value, rest.trim_ascii_start().trim_start_matches([',', ':'])))
}

/// An object's field by its name, or an array's element by its position, which counts from the end if it is negative.
pub(crate) fn json_part<'j>(json: &'j str, key: &Value<'_>) -> Result<Option<&'j str>> {
    let invalid = |error| exec_datafusion_err!("{} is no JSON: {error}", Value::Text(json.into()).quoted());
    serde_json::from_str::<IgnoredAny>(json).map_err(invalid)?;
    let parts = |bracket| {
        let first = json.trim_ascii_start().strip_prefix(bracket).and_then(split_first);
        Vec::from_iter(std::iter::successors(first, |(_, rest)| split_first(rest)).map(|(part, _)| part))
    };
    Ok(match *key {
        Value::Text(ref name) => {
            let is_named = |field: &&[&str]| json_text(field[0]).is_ok_and(|own| own.as_ref() == Some(name));
            parts('{').chunks_exact(2).rfind(is_named).map(|field| field[1])
        }
        Value::Integer(position) => {
            let elements = parts('[');
            let position = if position < 0 { position + elements.len() as i128 } else { position };
            usize::try_from(position).ok().and_then(|at| elements.get(at).copied())
        }
        _ => None,
    })
}

/// A string loses its quotes, and `null` is NULL.
pub(crate) fn json_text(json: &str) -> Result<Option<Cow<'_, str>>> {
    match json {
        "null" => Ok(None),
        _ if json.starts_with('"') => {
            let text = serde_json::from_str::<String>(json)
                .map_err(|error| exec_datafusion_err!("{json} is no text: {error}"));
            Ok(Some(text?.into()))
        }
        _ => Ok(Some(json.into())),
    }
}
