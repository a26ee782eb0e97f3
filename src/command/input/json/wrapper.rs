//! The object around the records, as in `{"count":2,"data":[…]}`. It is walked as it streams by, and never held.

use std::io::{self, Read};

use crate::FieldPath;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::parse::cause;
use super::syntax::{broken, skip_space, value_len, whole_value};
use crate::command::failure::{Failure, Result};
use crate::command::input::window::Window;
use crate::command::names::unknown;
use crate::command::output::quoted;

/// The keys that are kept for a message, and the depth to which lists are looked for.
const MOST_KEYS: usize = 100;
const MOST_LEVELS: usize = 8;

/// Moves `window` from the start of an object to the list at `path`.
pub fn enter(window: &mut Window, path: &FieldPath) -> Result<()> {
    let flag = format!("--records {path}");
    for name in path.names() {
        if skip_space(window)? != Some(b'{') {
            return broken(window, format_args!("{flag}: there is no object to hold {}", quoted(name)));
        }
        let (mut opener, mut passed) = (b'{', Vec::new());
        loop {
            match next_key(window, std::mem::replace(&mut opener, b','))? {
                Some(key) if key == name => break,
                Some(key) => {
                    passed.extend((passed.len() < MOST_KEYS).then(|| key.chars().take(80).collect::<String>()))
                }
                None => return broken(window, unknown("field", name, passed).at(flag)),
            }
            skip_value(window)?;
        }
    }
    if skip_space(window)? == Some(b'[') {
        Ok(())
    } else {
        broken(window, format_args!("{flag}: this is not an array"))
    }
}

/// Moves `window` from the end of that list to the end of the object.
pub fn leave(window: &mut Window, path: &FieldPath) -> Result<()> {
    for name in path.names().collect::<Vec<_>>().into_iter().rev() {
        while let Some(key) = next_key(window, b',')? {
            if key == name {
                return broken(window, format_args!("an object has the key {} twice", quoted(name)));
            }
            skip_value(window)?;
        }
    }
    Ok(())
}

/// Advice for a file that is one object with lists of objects in it, as far as the start of the file shows.
pub fn why_records(window: &Window) -> Option<String> {
    let bytes = window.bytes().trim_ascii();
    let is_alone = value_len(bytes).map_or(!window.ended(), |len| len == bytes.len());
    let mut lists = Vec::new();
    if is_alone {
        // The sample may end anywhere, and bad JSON is reported when it is read.
        let _ = find_lists(&mut window.head(usize::MAX), &mut Vec::new(), &mut lists);
    }
    let flags: Vec<_> = lists.iter().take(3).map(|path| format!("--records {path}")).collect();
    let advice = || format!("if the rows are the objects in it, pass {}", flags.join(" or "));
    (!flags.is_empty()).then(|| format!("an object that holds a list is read as one row; {}", advice()))
}

fn find_lists(window: &mut Window, names: &mut Vec<String>, lists: &mut Vec<FieldPath>) -> Result<()> {
    let mut opener = b'{';
    while let Some(key) = next_key(window, std::mem::replace(&mut opener, b','))? {
        names.push(key);
        match skip_space(window)? {
            Some(b'{') if names.len() < MOST_LEVELS => find_lists(window, names, lists)?,
            Some(b'[') if window.bytes()[1..].trim_ascii_start().starts_with(b"{") => {
                lists.push(FieldPath::from_names(&*names)?);
                skip_value(window)?;
            }
            _ => skip_value(window)?,
        }
        names.pop();
    }
    Ok(())
}

/// Passes `opener`, a key and its colon, or else the end of the object.
fn next_key(window: &mut Window, opener: u8) -> Result<Option<String>> {
    let is_opened = pass(window, opener)?;
    if is_opened == (opener == b'{') && pass(window, b'}')? {
        return Ok(None);
    }
    if is_opened && skip_space(window)? == Some(b'"') {
        let key = parse(window, window.limit_bytes() as u64)?;
        if pass(window, b':')? {
            return Ok(Some(key));
        }
    }
    let problem = if skip_space(window)?.is_none() { "not closed; the file may be cut" } else { "invalid JSON" };
    broken(window, format_args!("the object around the records is {problem}"))
}

fn pass(window: &mut Window, byte: u8) -> Result<bool> {
    let is_next = skip_space(window)? == Some(byte);
    window.take(is_next.into(), 0);
    Ok(is_next)
}

fn skip_value(window: &mut Window) -> Result<()> {
    if matches!(skip_space(window)?, Some(b'{' | b'[' | b'"')) {
        return parse::<IgnoredAny>(window, u64::MAX).map(drop);
    }
    // serde_json would take the byte after a number too.
    let len = whole_value(window)?;
    window.take(len, 0);
    Ok(())
}

fn parse<T: DeserializeOwned>(window: &mut Window, most_bytes: u64) -> Result<T> {
    let parsed = T::deserialize(&mut serde_json::Deserializer::from_reader(Bytes(window).take(most_bytes)));
    parsed.or_else(|error| match error.is_io() {
        true => Err(Failure::new(io::Error::from(error))),
        false => broken(window, format_args!("invalid JSON around the records: {}", cause(&error))),
    })
}

/// Hands over a byte at a time, so that the window stops where the value does.
struct Bytes<'a>(&'a mut Window);

impl Read for Bytes<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let window = &mut *self.0;
        if window.bytes().len() < 2 && !window.ended() {
            window.widen().map_err(|failure| io::Error::other(failure.to_string()))?;
        }
        let (Some(slot), bytes @ [byte, ..]) = (buffer.first_mut(), window.bytes()) else { return Ok(0) };
        *slot = *byte;
        window.take(1, u64::from(matches!(byte, b'\n' | b'\r') && !bytes.starts_with(b"\r\n")));
        Ok(1)
    }
}
