//! What makes a stored frame trustworthy: AES-256-GCM, or a checksum. Both are bound to the file and the position.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};

use super::FilterKey;
use crate::budget::Encryption;
use crate::error::{Error, ErrorKind, Result};

const TAG_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;

/// The secrets of this process. They are never written anywhere.
struct Secrets {
    cipher: LessSafeKey,
    filter_key: FilterKey,
}

fn secrets() -> Result<&'static Secrets> {
    static SECRETS: OnceLock<Option<Secrets>> = OnceLock::new();
    let generate = || {
        let (mut cipher_key, mut filter_key) = ([0; 32], [0; 16]);
        // From the system, since aws-lc's own generator takes tens of milliseconds to start.
        getrandom::fill(&mut cipher_key).and_then(|()| getrandom::fill(&mut filter_key)).ok()?;
        let cipher = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &cipher_key).ok()?);
        Some(Secrets { cipher, filter_key: FilterKey::new(filter_key) })
    };
    SECRETS.get_or_init(generate).as_ref().ok_or_else(|| Error::new(ErrorKind::Io, "could not get a random key"))
}

/// The filter key of every spill file, of which there must be one.
#[inline]
pub(crate) fn spill_filter_key() -> FilterKey {
    secrets().expect("a spill file has used the secrets").filter_key
}

/// The protection of one file.
#[derive(Clone, Copy)]
pub(crate) struct Seal {
    cipher: Option<&'static LessSafeKey>,
    file_id: u64,
    filter_key: FilterKey,
}

impl Seal {
    /// For a new spill file. All of them share one filter key, so that a lookup hashes its key once.
    pub(crate) fn for_spill(encryption: Encryption) -> Result<Self> {
        static NEXT_FILE: AtomicU64 = AtomicU64::new(0);
        let secrets = secrets()?;
        let cipher = (encryption == Encryption::Aes256Gcm).then_some(&secrets.cipher);
        // A child made by `fork` inherits the key and the counter, so the process ID keeps its nonces apart.
        let file_id = u64::from(std::process::id()) << 40 | NEXT_FILE.fetch_add(1, Relaxed);
        Ok(Self { cipher, ..Self::checksummed(file_id, secrets.filter_key) })
    }

    /// No secret is involved, so another process can read the file if it is told these two values.
    pub(crate) fn checksummed(file_id: u64, filter_key: FilterKey) -> Self {
        Self { cipher: None, file_id, filter_key }
    }

    #[inline]
    pub(crate) fn filter_key(&self) -> FilterKey {
        self.filter_key
    }

    #[inline]
    pub(super) fn file_id(&self) -> u64 {
        self.file_id
    }

    #[inline]
    pub(super) fn trailer_bytes(&self) -> usize {
        if self.cipher.is_some() { TAG_BYTES } else { CHECKSUM_BYTES }
    }

    /// No two frames of a file start within one tag of each other, so the offset in tags tells them apart.
    fn nonce(&self, offset: u64) -> Option<Nonce> {
        let position = u32::try_from(offset / TAG_BYTES as u64).ok()?;
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&self.file_id.to_le_bytes());
        nonce[8..].copy_from_slice(&position.to_le_bytes());
        Some(Nonce::assume_unique_for_key(nonce))
    }

    fn checksum(&self, offset: u64, payload: &[u8]) -> [u8; CHECKSUM_BYTES] {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&(u128::from(self.file_id) << 64 | u128::from(offset)).to_le_bytes());
        hasher.update(payload);
        hasher.finalize().to_le_bytes()
    }

    /// Fills `frame`, which is [`Seal::trailer_bytes`] longer than `payload` and will be stored at `offset`.
    pub(super) fn close(&self, offset: u64, payload: &[u8], frame: &mut [u8]) -> Result<()> {
        let (body, trailer) = frame.split_at_mut(payload.len());
        let Some(cipher) = self.cipher else {
            body.copy_from_slice(payload);
            trailer.copy_from_slice(&self.checksum(offset, payload));
            return Ok(());
        };
        self.nonce(offset)
            .and_then(|nonce| cipher.seal_out_of_place_scatter(nonce, Aad::empty(), payload, body, &[], trailer).ok())
            .ok_or_else(|| Error::new(ErrorKind::Io, "could not encrypt a spill block"))
    }

    /// Checks `frame` and copies its payload into `payload`, which is [`Seal::trailer_bytes`] shorter.
    pub(super) fn open(&self, offset: u64, frame: &[u8], payload: &mut [u8]) -> Result<()> {
        let (body, trailer) = frame.split_at(payload.len());
        let intact = match self.cipher {
            Some(cipher) => self
                .nonce(offset)
                .is_some_and(|nonce| cipher.open_separate_gather(nonce, Aad::empty(), body, trailer, payload).is_ok()),
            None => {
                payload.copy_from_slice(body);
                self.checksum(offset, payload) == trailer
            }
        };
        if intact { Ok(()) } else { Err(Error::corrupt(format_args!("the block at byte {offset} fails its check"))) }
    }
}
