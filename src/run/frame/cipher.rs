//! What makes a stored frame trustworthy: AES-256-GCM, or a checksum. Both are bound to the file and the position.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use ring::aead::{Aad, LessSafeKey, Nonce, Tag};

use super::secret::{Salt, Secret, aes_key};
use crate::budget::Encryption;
use crate::error::{Error, ErrorKind, Result};
use crate::io::random_bytes;

const TAG_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;
/// Few enough that no two files' random ranges of nonces will ever meet.
const FILES_PER_KEY: u32 = 1 << 16;

/// The secrets of this process are never written anywhere.
static FILTER_KEY: LazyLock<Option<[u64; 2]>> = LazyLock::new(|| random_bytes::<16>().ok().map(bytemuck::cast));

#[inline]
pub(in crate::run) fn filter_key() -> [u64; 2] {
    // Without the secret no spill file can be made, so no filter is ever stored.
    FILTER_KEY.unwrap_or_default()
}

fn key_for_one_more_file() -> Result<Arc<LessSafeKey>> {
    static CURRENT: Mutex<Option<(Arc<LessSafeKey>, u32)>> = Mutex::new(None);
    let mut current = CURRENT.lock();
    let (key, files) = match current.take().filter(|(_, files)| *files < FILES_PER_KEY) {
        Some(current) => current,
        None => (Arc::new(aes_key(&random_bytes()?)), 0),
    };
    Ok(current.insert((key, files + 1)).0.clone())
}

/// The protection of one file.
#[derive(Clone)]
pub(crate) struct Cipher {
    key: Option<Arc<LessSafeKey>>,
    /// With `salt`, the first of the file's nonces.
    file_id: u64,
    salt: u32,
}

impl Cipher {
    /// For a new spill file. Its nonces start at random, so even processes that inherit one key keep theirs apart.
    pub(crate) fn for_spill(encryption: Encryption) -> Result<Self> {
        FILTER_KEY.ok_or_else(|| Error::new(ErrorKind::Io, "could not get random bytes"))?;
        let key = (encryption == Encryption::Aes256Gcm).then(key_for_one_more_file).transpose()?;
        let start = u128::from_le_bytes(random_bytes()?);
        Ok(Self { key, file_id: start as u64, salt: (start >> 64) as u32 })
    }

    /// For a run or a catalog in a database, which has a key of its own if the file is encrypted.
    pub(crate) fn for_stored(secret: Option<&Secret>, salt: &Salt) -> Self {
        let id = secret.map_or([*salt; 2].concat(), |secret| secret.derive("identity", salt).into());
        let key = secret.map(|secret| Arc::new(secret.aes_key("frames", salt)));
        Self { key, file_id: u64::from_le_bytes(id.as_chunks().0[0]), salt: 0 }
    }

    /// No secret is involved, so another process can read the file if it is told this value.
    #[cfg(any(test, fuzzing, feature = "publish"))]
    pub(crate) fn checksummed(file_id: u64) -> Self {
        Self { key: None, file_id, salt: 0 }
    }

    #[inline]
    pub(in crate::run) fn file_id(&self) -> u64 {
        self.file_id
    }

    #[inline]
    pub(super) fn encrypts(&self) -> bool {
        self.key.is_some()
    }

    #[inline]
    pub(crate) fn trailer_bytes(&self) -> usize {
        if self.key.is_some() { TAG_BYTES } else { CHECKSUM_BYTES }
    }

    /// No two frames of a file start within one tag of each other, so the offset in tags tells them apart.
    fn nonce(&self, offset: u64) -> Nonce {
        let number = (u128::from(self.salt) << 64 | u128::from(self.file_id)) + u128::from(offset / TAG_BYTES as u64);
        Nonce::assume_unique_for_key(*number.to_le_bytes().first_chunk().expect("a nonce has twelve bytes"))
    }

    fn checksum(&self, offset: u64, payload: &[u8]) -> [u8; CHECKSUM_BYTES] {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&(u128::from(self.file_id) << 64 | u128::from(offset)).to_le_bytes());
        hasher.update(payload);
        hasher.finalize().to_le_bytes()
    }

    /// Fills `frame`, which is [`Cipher::trailer_bytes`] longer than `payload` and will be stored at `offset`.
    pub(crate) fn protect(&self, offset: u64, payload: &[u8], frame: &mut [u8]) -> Result<()> {
        frame[..payload.len()].copy_from_slice(payload);
        self.protect_in_place(offset, frame)
    }

    /// As [`Cipher::protect`], for a frame that begins with its payload.
    pub(crate) fn protect_in_place(&self, offset: u64, frame: &mut [u8]) -> Result<()> {
        let (body, trailer) = frame.split_at_mut(frame.len() - self.trailer_bytes());
        let Some(key) = &self.key else {
            trailer.copy_from_slice(&self.checksum(offset, body));
            return Ok(());
        };
        key.seal_in_place_separate_tag(self.nonce(offset), Aad::empty(), body)
            .map(|tag| trailer.copy_from_slice(tag.as_ref()))
            .map_err(|_| Error::new(ErrorKind::Io, "could not encrypt a block"))
    }

    /// Checks `frame` and copies its payload into `payload`, which is [`Cipher::trailer_bytes`] shorter.
    pub(crate) fn recover(&self, offset: u64, frame: &[u8], payload: &mut [u8]) -> Result<()> {
        let (body, trailer) = frame.split_at(payload.len());
        payload.copy_from_slice(body);
        self.recover_in_place(offset, payload, trailer)
    }

    /// As [`Cipher::recover`], for a payload that is where it is wanted already.
    pub(crate) fn recover_in_place(&self, offset: u64, payload: &mut [u8], trailer: &[u8]) -> Result<()> {
        let intact = match &self.key {
            Some(key) => Tag::try_from(trailer)
                .and_then(|tag| key.open_in_place_separate_tag(self.nonce(offset), Aad::empty(), tag, payload, 0..))
                .is_ok(),
            None => self.checksum(offset, payload) == trailer,
        };
        if intact { Ok(()) } else { Err(Error::corrupt("a block fails its check")) }
    }
}
