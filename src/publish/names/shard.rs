//! The shard hash. Stored keys depend on it, so it can never change.

use std::fmt;
use std::num::NonZeroU32;

const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x100_0000_01b3;
const SEPARATOR: &[u8] = b"\x1f";

/// One of a fixed number of slices of a project's data. Shard 42 prints as `s0042`.
///
/// ```
/// use overspill::publish::{Project, Shard};
///
/// let shard = Project::new("t_acme", "p_gen")?.execution(325).shard(Shard::DEFAULT_COUNT);
/// assert_eq!(shard.to_string(), "s0235");
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shard(u32);

impl Shard {
    /// 256, the number of shards unless another is given.
    pub const DEFAULT_COUNT: NonZeroU32 = NonZeroU32::new(256).unwrap();

    /// The shard with this number.
    pub const fn new(number: u32) -> Self {
        Self(number)
    }

    /// Its number, from 0.
    pub const fn get(self) -> u32 {
        self.0
    }

    /// 64-bit FNV-1a of the parts with a separator between them, modulo `count`.
    pub(super) fn of(tenant: &str, project: &str, affinity: Option<&[u8]>, count: NonZeroU32) -> Self {
        let parts = [tenant.as_bytes(), SEPARATOR, project.as_bytes()];
        let affinity = affinity.into_iter().flat_map(|affinity| [SEPARATOR, affinity]);
        let bytes = parts.into_iter().chain(affinity).flatten();
        let hash = bytes.fold(FNV_OFFSET_BASIS, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME));
        Self((hash % u64::from(count.get())) as u32)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s{:04}", self.0)
    }
}
