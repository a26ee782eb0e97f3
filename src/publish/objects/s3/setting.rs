//! Reading and checking single settings. The client panics on text that it cannot put into a URL or a header.

use std::env;

use url::Url;

use crate::error::{Error, Result};

/// The first of these environment variables that is set and not empty.
pub(super) fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| env::var(name).ok().filter(|text| !text.is_empty()))
}

pub(super) fn required_variable(name: &str) -> Result<String> {
    variable(&[name]).ok_or_else(|| Error::invalid(format!("S3 credentials are missing: set {name}")))
}

/// `what` names the setting: "S3 endpoint".
pub(super) fn http_url(what: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::invalid(format!("the {what} {text:?} is not an HTTP URL")))
}

/// The error never shows `text`.
pub(super) fn check_secret(what: &str, text: &str) -> Result<()> {
    if text.is_empty() {
        return Err(Error::invalid(format!("S3 credentials are missing: the {what} is empty")));
    } else if text.contains(char::is_control) {
        return Err(Error::invalid(format!("the S3 {what} holds a control character")));
    }
    Ok(())
}

/// Refuses a bucket or region that would not stay one part of a URL.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_');
    if name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(allowed) {
        return Ok(());
    }
    Err(Error::invalid(format!("{name:?} is not the name of an S3 {what}")))
}
