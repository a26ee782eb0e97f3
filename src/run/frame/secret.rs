//! The key of an encrypted database's file, from which every other key of that file is derived.

use ring::aead::{AES_256_GCM, LessSafeKey, UnboundKey};
use ring::hmac;

/// Random, and never used for a second run, log or catalog.
pub(crate) type Salt = [u8; 16];

#[derive(Clone)]
pub(crate) struct Secret(hmac::Key);

impl Secret {
    pub(crate) fn new(key: &[u8; 32]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, key))
    }

    /// HMAC-SHA-256 of the salt and then the purpose.
    pub(crate) fn derive(&self, purpose: &str, salt: &Salt) -> [u8; 32] {
        let derived = hmac::sign(&self.0, &[salt, purpose.as_bytes()].concat());
        derived.as_ref().try_into().expect("SHA-256 gives 32 bytes")
    }

    pub(crate) fn aes_key(&self, purpose: &str, salt: &Salt) -> LessSafeKey {
        aes_key(&self.derive(purpose, salt))
    }
}

pub(super) fn aes_key(bytes: &[u8; 32]) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&AES_256_GCM, bytes).expect("the key has the right length"))
}
