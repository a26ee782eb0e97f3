//! Bytes that no other process will choose, for the names of partial files and the IDs of whole ones.

use crate::error::{Error, ErrorKind, Result};

pub(crate) fn random_bytes() -> Result<[u8; 8]> {
    let mut bytes = [0; 8];
    getrandom::fill(&mut bytes).map_err(|_| Error::new(ErrorKind::Io, "the system gave no random bytes"))?;
    Ok(bytes)
}
