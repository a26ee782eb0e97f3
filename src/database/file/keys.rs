//! Encryption at rest: the caller's key wraps a random file key, from which all others are derived.

use std::fmt;

use ring::aead::{Aad, LessSafeKey, Nonce, Tag};

use crate::error::Result;
use crate::io::random_bytes;
use crate::run::{FilterKey, Salt, Secret};

/// The key of an encrypted database: 32 bytes that nobody can guess.
///
/// It is no password. Take it from [`SecretKey::generate`], a key service, or a function such as Argon2. Without it the
/// database cannot be read, and nothing can recover it.
#[derive(Clone)]
pub struct SecretKey([u8; 32]);

impl SecretKey {
    /// The key with these bytes.
    pub fn new(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    /// A key from the system's random source. Store [its bytes](SecretKey::reveal) before you use it.
    pub fn generate() -> Result<Self> {
        random_bytes().map(Self)
    }

    /// Its bytes.
    pub fn reveal(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretKey").finish_non_exhaustive()
    }
}

/// `salt:16  file_key:32  tag:16`, under a key that is derived from the caller's and the salt, and used once.
pub(crate) type WrappedKey = [u8; 64];

#[derive(Clone)]
pub(crate) struct FileKey {
    bytes: [u8; 32],
    pub secret: Secret,
}

fn wrapping(key: &SecretKey, salt: &Salt) -> (LessSafeKey, Nonce) {
    (Secret::new(&key.0).aes_key("wrapping", salt), Nonce::assume_unique_for_key([0; 12]))
}

impl FileKey {
    fn of(bytes: [u8; 32]) -> Self {
        Self { bytes, secret: Secret::new(&bytes) }
    }

    pub(crate) fn generate() -> Result<Self> {
        random_bytes().map(Self::of)
    }

    pub(crate) fn wrap(&self, key: &SecretKey) -> Result<WrappedKey> {
        let (salt, mut bytes) = (random_bytes()?, self.bytes);
        let (key, nonce) = wrapping(key, &salt);
        let tag = key.seal_in_place_separate_tag(nonce, Aad::empty(), &mut bytes).expect("a key is short enough");
        Ok([&salt[..], &bytes, tag.as_ref()].concat().try_into().expect("the parts add up"))
    }

    /// `None` if `key` is not the one that it was wrapped with.
    pub(crate) fn unwrap(wrapped: &WrappedKey, key: &SecretKey) -> Option<Self> {
        let (salt, rest) = wrapped.split_first_chunk()?;
        let (mut bytes, tag) = rest.split_first_chunk().map(|(bytes, tag)| (*bytes, tag))?;
        let (key, nonce) = wrapping(key, salt);
        key.open_in_place_separate_tag(nonce, Aad::empty(), Tag::try_from(tag).ok()?, &mut bytes, 0..).ok()?;
        Some(Self::of(bytes))
    }
}

/// The key of a file's filters. It is secret if the file is encrypted.
pub(crate) fn filter_key(key: Option<&FileKey>, file_id: &Salt) -> FilterKey {
    let bytes = key.map_or(file_id.to_vec(), |key| key.secret.derive("filters", file_id).into());
    [0, 1].map(|word| u64::from_le_bytes(bytes.as_chunks().0[word]))
}
