//! A worker's copy of a shard: loading it, taking it over, and committing to it.

use super::cache::{Cache, Draft, data_key, receipt};
use super::format::Slot;
use super::{Log, Marker, RequestId, Verdict};
use crate::cluster::changes::Changes;
use crate::error::{Error, ErrorKind, Result};
use crate::{Budget, Records, Scan};

/// The most slots that are fetched at once.
const REPLAY_WINDOW: u64 = 8;
/// After losing this many slots to a busy owner, a successor asks it to yield.
const RACES_BEFORE_YIELD: u64 = 2;
/// It asks again after this many more, since a rival that took over meanwhile has withdrawn the request.
const RACES_BETWEEN_YIELDS: u64 = 16;

pub(crate) struct Commit {
    pub(crate) id: RequestId,
    /// What these keys must hold.
    pub(crate) conditions: Changes,
    pub(crate) payload: Payload,
}

pub(crate) enum Payload {
    Inline(Changes),
    /// It needs a slot to itself.
    Staged(Box<Staging>),
    /// The client believes that it staged changes here, but none are known.
    Missing,
}

/// The changes of a transaction that is too large for one message.
pub(crate) struct Staging(Records);

impl Staging {
    pub(crate) fn new(budget: &Budget) -> Result<Self> {
        Records::new(budget).map(Self)
    }

    pub(crate) fn add(&mut self, changes: &Changes) -> Result<()> {
        changes.iter().try_for_each(|(key, value)| match value {
            Some(value) => self.0.put(data_key(key), value),
            None => self.0.delete(data_key(key)),
        })
    }
}

/// Why a commit or a strict read did not succeed.
#[derive(Debug)]
pub(crate) enum Trouble {
    /// Another worker has taken over. The replica must be dropped.
    Fenced,
    /// The log may now be ahead of the cache. The replica must be dropped.
    Unsettled(Error),
    /// Nothing was logged.
    Failed(Error),
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        let cache_is_lost = matches!(error.kind(), ErrorKind::NeedsReopen | ErrorKind::Corrupt);
        if cache_is_lost { Self::Unsettled(error) } else { Self::Failed(error) }
    }
}

pub(crate) struct Replica {
    pub(super) log: Log,
    pub(super) cache: Cache,
    /// The newest checkpoint that it knows of.
    pub(crate) marker: Marker,
    /// The last slot in the cache.
    pub(crate) last_slot: u64,
    /// The size of the slots since a checkpoint was last begun.
    pub(crate) logged_bytes: u64,
}

impl Replica {
    /// Loads the newest checkpoint and replays the log. The result may serve nothing until it is taken over.
    pub(crate) fn load(log: &Log) -> Result<Self> {
        let log = &log.pinned()?;
        loop {
            let marker = log.newest_marker()?;
            match Self::load_from(log, marker) {
                // A newer checkpoint has deleted a file from under us.
                Err(_) if log.cancel.check().is_ok() && log.has_marker(marker.number + 1)? => {}
                loaded => return loaded,
            }
        }
    }

    fn load_from(log: &Log, marker: Marker) -> Result<Self> {
        let cache = Cache::new(&log.storage)?;
        if marker.number > 0 {
            let mut draft = cache.begin()?;
            log.download(marker.snapshot, |page| draft.apply_page(page))?;
            draft.commit()?;
        }
        let mut replica = Self { log: log.clone(), cache, marker, last_slot: marker.snapshot.slot, logged_bytes: 0 };
        replica.catch_up()?;
        Ok(replica)
    }

    /// After an error the replica must be dropped.
    fn catch_up(&mut self) -> Result<()> {
        let (mut draft, mut window) = (self.cache.begin()?, 1);
        loop {
            self.log.cancel.check()?;
            let slots = self.log.read_slots(self.last_slot + 1, window)?;
            for slot in &slots {
                match slot {
                    Slot::Fence => {}
                    Slot::Changes(changes) => changes.iter().try_for_each(|change| draft.apply(change))?,
                    Slot::File(file) => self.log.download(*file, |page| draft.apply_page(page))?,
                }
                self.advance(slot);
            }
            if (slots.len() as u64) < window {
                return draft.commit();
            }
            window = (window * 2).min(REPLAY_WINDOW);
        }
    }

    fn advance(&mut self, slot: &Slot) {
        self.last_slot += 1;
        self.logged_bytes += slot.size_bytes();
    }

    fn is_outdated(&self) -> Result<bool> {
        self.log.has_marker(self.marker.number + 1)
    }

    /// Becomes the only worker that can commit, starting from a replica loaded earlier if there is one. `entitled`
    /// gives the version of the assignment that names this worker, and is asked again before each fence.
    pub(crate) fn take_over(log: &Log, warm: Option<Self>, entitled: impl Fn() -> Option<u64>) -> Result<Self> {
        let mut version = 0;
        let replica = Self::fence(log, warm, |races| {
            let reassigned =
                || Error::new(ErrorKind::Cancelled, "the shard was assigned elsewhere during its takeover");
            version = entitled().ok_or_else(reassigned)?;
            if races % RACES_BETWEEN_YIELDS == RACES_BEFORE_YIELD {
                log.request_yield(version)?;
            }
            Ok(())
        })?;
        // Also those of attempts that failed or died, or this owner would later yield to nobody.
        log.withdraw_yields(version).map(|()| replica)
    }

    /// `before_attempt` is told how many attempts have failed.
    fn fence(log: &Log, warm: Option<Self>, mut before_attempt: impl FnMut(u64) -> Result<()>) -> Result<Self> {
        let mut replica = match warm {
            Some(warm) if warm.check_era().is_ok() && !warm.is_outdated()? => warm,
            _ => Self::load(log)?,
        };
        let mut races = 0;
        loop {
            before_attempt(races)?;
            races += 1;
            if replica.log.create_slot(replica.last_slot + 1, &Slot::Fence)? {
                replica.advance(&Slot::Fence);
                // If a checkpoint has appeared, that slot may have been empty only because it was deleted.
                if !replica.is_outdated()? {
                    return Ok(replica);
                }
            } else {
                match replica.catch_up() {
                    Ok(()) => continue,
                    Err(error) if !replica.is_outdated()? => return Err(error),
                    Err(_) => {}
                }
            }
            drop(replica);
            replica = Self::load(log)?;
        }
    }

    /// A view for reads. It is current if a commit or [`confirm`](Self::confirm) succeeded after the read arrived.
    pub(crate) fn view(&self) -> Result<Draft> {
        self.cache.begin()
    }

    /// Fails, without a request, if the store has been away since it was loaded. The replica must then be dropped.
    pub(crate) fn check_era(&self) -> Result<()> {
        self.log.check_era()
    }

    /// Confirms that nobody has taken over.
    pub(crate) fn confirm(&self) -> Result<(), Trouble> {
        if self.log.has_slot(self.last_slot + 1)? { Err(Trouble::Fenced) } else { Ok(()) }
    }

    /// Judges the commits in order, and makes them durable in one slot. A staged commit must come alone.
    pub(crate) fn commit(&mut self, commits: Vec<Commit>) -> Result<Vec<Verdict>, Trouble> {
        let mut draft = self.cache.begin()?;
        let (mut verdicts, mut inline, mut file) = (Vec::new(), Changes::default(), None);
        for Commit { id, conditions, payload } in commits {
            let known = draft.recall(id)?.or(matches!(payload, Payload::Missing).then_some(Verdict::Unstaged));
            if let Some(verdict) = known {
                verdicts.push(verdict);
                continue;
            }
            let failed = first_failed(&draft, &conditions)?;
            verdicts.push(failed.map_or(Verdict::Applied, Verdict::Conflict));
            let (receipt_key, receipt) = receipt(id, failed);
            let mut log_inline = |key: &[u8], value: Option<&[u8]>| {
                inline.push((key, value));
                draft.apply((key, value))
            };
            match payload {
                Payload::Staged(mut staging) if failed.is_none() => {
                    staging.0.put(receipt_key, receipt)?;
                    staging.0.scan(Scan::all()).try_for_each(|page| draft.apply_page(&page?))?;
                    file = Some(self.log.upload(self.last_slot + 1, staging.0.scan(Scan::all()))?);
                    continue;
                }
                Payload::Inline(changes) if failed.is_none() => {
                    changes.iter().try_for_each(|(key, value)| log_inline(&data_key(key), value))?;
                }
                _ => {}
            }
            log_inline(&receipt_key, Some(&receipt))?;
        }
        assert!(file.is_none() || verdicts.len() == 1, "a staged commit shares its slot");
        let slot = match file {
            Some(file) => Slot::File(file),
            None if inline.size_bytes() > 0 => Slot::Changes(inline),
            None => return Ok(verdicts),
        };
        if !self.log.create_slot(self.last_slot + 1, &slot).map_err(Trouble::Unsettled)? {
            return Err(Trouble::Fenced);
        }
        draft.commit().map_err(Trouble::Unsettled)?;
        self.advance(&slot);
        Ok(verdicts)
    }
}

fn first_failed(draft: &Draft, conditions: &Changes) -> Result<Option<u32>> {
    for ((key, expected), index) in conditions.iter().zip(0..) {
        if draft.get(key)?.as_deref() != expected {
            return Ok(Some(index));
        }
    }
    Ok(None)
}
