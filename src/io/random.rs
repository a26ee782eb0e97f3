//! Bytes from the operating system, which no other process will choose, even one that started alike.

use crate::error::{Error, ErrorKind, Result};

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|_| Error::new(ErrorKind::Io, "could not get random bytes"))?;
    Ok(bytes)
}

/// For a caller that has no way to fail.
#[cfg(feature = "cluster")]
pub(crate) fn random_u64() -> u64 {
    u64::from_le_bytes(random_bytes().expect("the system gives random bytes, which every `HashMap` needs too"))
}
