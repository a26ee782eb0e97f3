//! Legacy references, stored as small objects that hold a result's locator.
//!
//! They live below `execution/`, which no tenant can be named. A NAME may be any text, so its key holds its digest.

use aws_lc_rs::digest::{SHA256, digest};

use super::names::{Coordinates, LegacyReference, Reference, parse_decimal};
use super::objects::Created;
use super::store::ResultStore;
use crate::error::{Error, ErrorKind, Result};

pub(super) const FOLDER: &str = "execution";

fn key(legacy: &LegacyReference) -> String {
    let name = digest(&SHA256, legacy.name().as_bytes());
    let name: String = name.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{FOLDER}/{}/{}-{name}.locator", legacy.execution(), legacy.id())
}

/// Whether the whole of `key` has the shape that [`key`] gives.
pub(super) fn is_key(key: &str) -> bool {
    let [FOLDER, execution, file] = key.split('/').collect::<Vec<_>>()[..] else { return false };
    let Some((id, name)) = file.strip_suffix(".locator").and_then(|stem| stem.rsplit_once('-')) else { return false };
    let is_digest = name.len() == 2 * SHA256.output_len() && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_digest && [execution, id].into_iter().all(|number| parse_decimal::<i64>(number).is_some())
}

pub(super) fn decode(bytes: &[u8], url: &str) -> Result<Coordinates> {
    String::from_utf8_lossy(bytes).parse().map_err(|error| Error::corrupt(format_args!("{url}: {error}")))
}

impl ResultStore {
    /// Lets `legacy` be used to read the result `name`. Repeating it is harmless; pointing it at another result fails
    /// with [`ErrorKind::AlreadyExists`]. Costs one request.
    pub fn register_legacy(&self, legacy: &LegacyReference, name: &Coordinates) -> Result<()> {
        let key = key(legacy);
        let Created::Theirs(bytes) = self.home.create(&key, name.to_string())? else { return Ok(()) };
        let other = decode(&bytes, &self.home.url(&key))?;
        Err(Error::new(ErrorKind::AlreadyExists, format!("the legacy reference already stands for {other}")))
    }

    pub(super) fn coordinates(&self, reference: Reference) -> Result<Coordinates> {
        let legacy = match reference {
            Reference::Coordinates(name) => return Ok(name),
            Reference::Legacy(legacy) => legacy,
        };
        let key = key(&legacy);
        let bytes = self.home.get(&key)?.ok_or_else(|| {
            let (execution, name, id) = (legacy.execution(), legacy.name(), legacy.id());
            let what = format!("legacy result {name:?} with ID {id} of execution {execution}");
            Error::new(ErrorKind::NotFound, format!("no {what} is registered in {}", self.home.address()))
        })?;
        decode(&bytes, &self.home.url(&key))
    }
}
