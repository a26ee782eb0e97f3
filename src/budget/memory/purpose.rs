//! What memory is wanted for, which decides who may take the last of it.
//!
//! ```text
//! | reservations ... | headroom                                             | workspaces |
//!      large buffers ^  caches ^  small writes ^  handles ^  readers ^  runs ^
//! ```

/// The whole headroom.
pub(in crate::budget) const ALL_EIGHTHS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Something that the caller keeps open.
    Handle,
    /// The handle of a scan, which must open even when other handles no longer can.
    Reader,
    /// Records, which can spill.
    Buffer,
    /// The first few records of a store that has no others in memory.
    SmallBuffer,
    /// Comes back by itself, or is offered to whoever is refused. Others wait for it rather than fail.
    Passing,
    /// As [`Purpose::Passing`], for work that has a slower way, and so waits for no other thread.
    Optional,
    /// Up to a fixed share of the budget.
    Within(Share),
}

/// A use that gets a fixed fraction of the budget, and never causes a spill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Share {
    /// Any thread can evict them.
    Gates,
    /// The roots of block indexes, and the outlines and symbols of runs. Any thread can evict them.
    Roots,
    /// What only saves work, and yet cannot be taken from its holder.
    Notes,
    /// The descriptions of runs. These may pass their share, which then makes merges more eager.
    Runs,
    /// What waits in memory to be sent to an object store.
    #[cfg_attr(not(feature = "publish"), expect(dead_code))]
    Uploads,
}

impl Purpose {
    /// Whether waiting or spilling can bring it back.
    pub(in crate::budget) fn is_loose(self) -> bool {
        !matches!(self, Self::Handle | Self::Reader | Self::Within(Share::Notes | Share::Runs | Share::Uploads))
    }

    /// How many eighths of the headroom it must leave, once nothing can be reclaimed.
    pub(in crate::budget) fn eighths_left(self) -> usize {
        match self {
            Self::Buffer | Self::Passing | Self::Optional | Self::Within(Share::Uploads) => ALL_EIGHTHS,
            Self::Within(Share::Gates | Share::Roots | Share::Notes) => 6,
            Self::SmallBuffer => 4,
            Self::Handle => 3,
            Self::Reader => 1,
            Self::Within(Share::Runs) => 0,
        }
    }
}
