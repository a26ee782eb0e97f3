//! Legacy references, stored as small objects that hold a result's locator.
//!
//! They live below `execution/`, which no tenant can be named. A NAME may be any text, so its key holds its digest.
//!
//! ```text
//! execution/EXECUTION/ID-SHA256.json  ->  {"version":1,"result":"noetl://..."}
//! ```

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::store::ResultStore;
use crate::error::{Error, ErrorKind, Result};
use crate::publish::names::{Coordinates, LegacyReference, Reference, parse_decimal};
use crate::publish::objects::{Created, versioned};

pub(super) const FOLDER: &str = "execution";

#[derive(Serialize, Deserialize)]
struct Json {
    result: String,
}

fn key(legacy: &LegacyReference) -> String {
    let name = digest(&SHA256, legacy.name().as_bytes());
    let name: String = name.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{FOLDER}/{}/{}-{name}.json", legacy.execution_id(), legacy.id())
}

/// Whether the whole of `key` has the shape that [`key`] gives.
pub(super) fn is_key(key: &str) -> bool {
    let [FOLDER, execution, file] = key.split('/').collect::<Vec<_>>()[..] else { return false };
    let Some((id, name)) = file.strip_suffix(".json").and_then(|stem| stem.rsplit_once('-')) else { return false };
    let is_digest = name.len() == 2 * SHA256.output_len() && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_digest && [execution, id].into_iter().all(|number| parse_decimal::<i64>(number).is_some())
}

pub(super) fn decode(bytes: &[u8], url: &str) -> Result<Coordinates> {
    let Json { result } = versioned::decode(bytes, url)?;
    result.parse().map_err(|error| Error::corrupt(format_args!("{url}: {error}")))
}

impl ResultStore {
    /// Lets `legacy` be used to read the result `name`. Repeating it is harmless; pointing it at another result fails
    /// with [`ErrorKind::AlreadyExists`]. Costs one request.
    pub fn register_legacy(&self, legacy: &LegacyReference, name: &Coordinates) -> Result<()> {
        let key = key(legacy);
        let json = versioned::encode(&Json { result: name.to_string() });
        let Created::Theirs(bytes) = self.home.create(&key, json)? else { return Ok(()) };
        let other = decode(&bytes, &self.home.url(&key))?;
        if other == *name {
            return Ok(());
        }
        Err(Error::new(ErrorKind::AlreadyExists, format!("the legacy reference already stands for {other}")))
    }

    pub(super) fn coordinates(&self, reference: Reference) -> Result<Coordinates> {
        let legacy = match reference {
            Reference::Coordinates(name) => return Ok(name),
            Reference::Legacy(legacy) => legacy,
        };
        let key = key(&legacy);
        let bytes = self.home.get(&key)?.ok_or_else(|| {
            let (execution, name, id) = (legacy.execution_id(), legacy.name(), legacy.id());
            let what = format!("legacy result {name:?} with ID {id} of execution {execution}");
            Error::new(ErrorKind::NotFound, format!("no {what} is registered in {}", self.home.address()))
        })?;
        decode(&bytes, &self.home.url(&key))
    }
}
