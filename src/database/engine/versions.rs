//! The state after each commit, for as long as anyone reads it.

use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use crate::budget::Budget;
use crate::database::file::catalog::Counters;
use crate::database::file::locks::CommitNumber;
use crate::database::file::records::items_in;
use crate::error::Result;
use crate::records::{CommittedLayers, Gap, Gaps, KeyRange, Moment, Space, Standpoint};
use crate::run::Direction;

/// What the database holds after one commit.
#[derive(Clone)]
pub(crate) struct State {
    pub commit: CommitNumber,
    pub counters: Counters,
    pub layers: CommittedLayers,
}

pub(crate) struct Version {
    pub commit: CommitNumber,
    pub counters: Counters,
    pub moment: Moment,
    /// While it is the latest, merges put fewer layers with the same records here. So an open reader gains by them.
    layers: ArcSwap<CommittedLayers>,
}

impl Version {
    fn new(State { commit, counters, layers }: State) -> Arc<Self> {
        Arc::new(Self { commit, counters, moment: layers.moment, layers: ArcSwap::from_pointee(layers) })
    }

    #[inline]
    pub(crate) fn layers(&self) -> Arc<CommittedLayers> {
        self.layers.load_full()
    }

    /// For one lookup. Unlike [`Version::layers`], it writes to no memory that other threads read.
    #[inline]
    pub(crate) fn with_layers<T>(&self, read: impl FnOnce(&CommittedLayers) -> T) -> T {
        read(&self.layers.load())
    }

    pub(crate) fn state(&self) -> State {
        State { commit: self.commit, counters: self.counters, layers: self.with_layers(CommittedLayers::clone) }
    }

    pub(crate) fn replace_layers(&self, layers: CommittedLayers) {
        self.layers.store(Arc::new(layers));
    }
}

/// Which keys a new version has given values to.
pub(crate) enum WrittenKeys<'a> {
    /// Those of these items of the log.
    Items(&'a [u8]),
    Unknown,
}

pub(crate) struct Versions(Mutex<Published>);

struct Published {
    latest: Arc<Version>,
    /// Oldest first.
    earlier: Vec<Weak<Version>>,
    /// Each holds from its moment up to the latest version. Without them a queue, where each transaction is new, would
    /// pass all its committed deletions for each job.
    gaps: Gaps,
}

impl Versions {
    pub(crate) fn new(state: State) -> Self {
        Self(Mutex::new(Published { latest: Version::new(state), earlier: Vec::new(), gaps: Gaps::default() }))
    }

    #[inline]
    pub(crate) fn latest(&self) -> Arc<Version> {
        self.0.lock().latest.clone()
    }

    pub(crate) fn publish(&self, state: State, written: WrittenKeys<'_>, budget: &Budget) {
        let (version, mut published) = (Version::new(state), self.0.lock());
        match written {
            _ if published.gaps.is_empty() => {}
            WrittenKeys::Items(items) => {
                let values = items_in(items).map_while(Result::ok).filter(|(.., value)| value.is_some());
                values.for_each(|(space, key, _)| published.gaps.split_at(&space.flatten(key), budget));
            }
            WrittenKeys::Unknown => published.gaps = Gaps::default(),
        }
        if published.earlier.len() == published.earlier.capacity() {
            published.earlier.retain(|earlier| earlier.strong_count() > 0);
            let open = published.earlier.len();
            published.earlier.reserve(open);
        }
        let previous = std::mem::replace(&mut published.latest, version);
        published.earlier.push(Arc::downgrade(&previous));
        // Freeing its layers takes a while.
        drop((published, previous));
    }

    /// The moments of the versions that are in use, rising. A later transaction begins at the last or after it.
    pub(crate) fn pins(&self) -> Vec<Moment> {
        let published = self.0.lock();
        let open: Vec<_> =
            published.earlier.iter().filter_map(Weak::upgrade).chain([published.latest.clone()]).collect();
        drop(published);
        open.iter().map(|version| version.moment).collect()
    }

    pub(crate) fn gap_around(&self, reader: &Version, flat_key: &[u8], direction: Direction) -> Option<Gap> {
        self.0.lock().gaps.around(flat_key, direction, Standpoint { moment: reader.moment, merges: 0 })
    }

    /// Remembers a gap that `reader` has found, unless a later commit has written there.
    pub(crate) fn note_gap(&self, reader: &Version, gap: Gap, budget: &Budget) {
        let latest = self.latest();
        let stays_empty = || {
            let range =
                KeyRange { start: gap.start[Space::BYTES..].to_vec(), end: Some(gap.end[Space::BYTES..].to_vec()) };
            let first =
                latest.layers().for_each_key(Space::of(&gap.start), &range, |_| Ok(std::ops::ControlFlow::Break(())));
            matches!(first, Ok(None))
        };
        if latest.moment == reader.moment || stays_empty() {
            let mut published = self.0.lock();
            if Arc::ptr_eq(&published.latest, &latest) {
                published.gaps.note(Gap { since: latest.moment, ..gap }, budget);
            }
        }
    }
}
