//! The keys and values of every workload, shared by `cargo bench` and `benches/peers`.
//!
//! Each is a function of the row number that takes a few nanoseconds, so nothing is stored per row and a check can
//! compute what a read should have returned.

/// Rows between a savepoint and its release.
pub const STATEMENT_ROWS: u64 = 1_000;
/// Distinct keys in the plain index of `stage`.
pub const PLAIN_KEYS: u64 = 10_000;
/// Size of the pool that values are cut from: too large for a cache or a compressor to remember.
pub const POOL_BYTES: usize = 64 << 20;

/// Scrambles a number. No two numbers give the same result (this is SplitMix64's output function).
pub fn mix(number: u64) -> u64 {
    let mut bits = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Fills a pool with words from a skewed vocabulary of 1,024, which zstd halves in blocks of 4 KiB.
pub fn word_pool() -> Vec<u8> {
    let vocabulary: Vec<Vec<u8>> = (0..1_024)
        .map(|word| {
            let letters = (0..4 + mix(word) % 8).map(|place| b'a' + (mix(mix(word) ^ place) % 26) as u8);
            letters.chain([b' ']).collect()
        })
        .collect();
    let mut pool = Vec::with_capacity(POOL_BYTES + 16);
    let mut draws = 0;
    while pool.len() < POOL_BYTES {
        let uniform = (mix(draws) >> 11) as f64 / (1_u64 << 53) as f64;
        pool.extend_from_slice(&vocabulary[(uniform.powi(6) * 1_024.0) as usize]);
        draws += 1;
    }
    pool.truncate(POOL_BYTES);
    pool
}

/// Values as successive slices of a pool of [`POOL_BYTES`].
#[derive(Clone, Copy)]
pub struct Values<'pool>(pub &'pool [u8]);

impl<'pool> Values<'pool> {
    /// The 100 bytes that `scatter` stores for a row.
    pub fn short(self, row: u64) -> &'pool [u8] {
        self.slice::<100>(row)
    }

    /// The 200 bytes that `append` and `stage` store for a row.
    pub fn long(self, row: u64) -> &'pool [u8] {
        self.slice::<200>(row)
    }

    fn slice<const BYTES: usize>(self, row: u64) -> &'pool [u8] {
        &self.0[(row as usize % (POOL_BYTES / BYTES)) * BYTES..][..BYTES]
    }
}

/// A key that rises with the row, and sorts after every [`random_key`].
pub fn ascending_key(row: u64) -> [u8; 9] {
    let mut key = [b'z'; 9];
    key[1..].copy_from_slice(&row.to_be_bytes());
    key
}

/// Sixteen random bytes, of which the first eight already differ from every other row's.
pub fn unique_key(row: u64) -> [u8; 16] {
    (u128::from(mix(row)) << 64 | u128::from(mix(!row))).to_be_bytes()
}

/// One of [`PLAIN_KEYS`] keys, at random.
pub fn plain_key(row: u64) -> [u8; 8] {
    (mix(!row) % PLAIN_KEYS).to_be_bytes()
}

/// A tag and the row's [`unique_key`].
pub fn random_key(row: u64) -> [u8; 17] {
    let mut key = [b'u'; 17];
    key[1..].copy_from_slice(&unique_key(row));
    key
}

/// A key that falls among the random keys and is none of them.
pub fn absent_key(draw: u64) -> [u8; 17] {
    random_key(draw | 1 << 62)
}

/// A row below `rows`, at random.
pub fn random_row(draw: u64, rows: u64) -> u64 {
    ((u128::from(mix(draw | 1 << 61)) * u128::from(rows)) >> 64) as u64
}

/// Splits rows into the statements that write them.
pub fn statements(rows: std::ops::Range<u64>) -> impl Iterator<Item = std::ops::Range<u64>> {
    let end = rows.end;
    rows.step_by(STATEMENT_ROWS as usize).map(move |first| first..end.min(first + STATEMENT_ROWS))
}
