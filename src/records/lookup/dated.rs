//! Looking a key up in one layer, for its value where that lies and for the moment at which it took effect.

use std::cell::Cell;
use std::ops::ControlFlow::{self, Continue};

use super::probe::Probe;
use crate::error::Result;
use crate::records::layers::{Contents, Slot};
use crate::records::space::{Moment, Space, SpaceKind};
use crate::records::spill::{LayerRun, Value};
use crate::run::{Entry, Finger, KeyHash};

/// Is shown a version, and says whether older ones are wanted too.
pub(in crate::records) trait Visit: FnMut(Moment, Value<'_>) -> Result<ControlFlow<()>> {}

impl<T: FnMut(Moment, Value<'_>) -> Result<ControlFlow<()>>> Visit for T {}

/// Whether a run's filter is asked first, and with which hash.
#[derive(Clone, Copy)]
pub(in crate::records) enum Filtering<'a> {
    None,
    By(&'a dyn Fn() -> KeyHash),
}

const FINGER_COUNT: usize = 8;

thread_local! {
    /// One for each of a few spaces, since a statement reads rows and unique keys in turn.
    static FINGERS: [Cell<Option<Box<Finger>>>; FINGER_COUNT] = const { [const { Cell::new(None) }; FINGER_COUNT] };
}

/// Shows `visit` the version that `slot` has at `bound`, if it has one.
#[inline]
pub(in crate::records) fn find_in(
    slot: &Slot,
    bound: Moment,
    probe: &Probe<'_>,
    filtering: Filtering<'_>,
    visit: &mut impl Visit,
) -> Result<ControlFlow<()>> {
    let runs = match slot.contents() {
        Contents::Runs(runs) if runs.may_span(probe.space, probe.key) => runs,
        Contents::Runs(_) => return Ok(Continue(())),
        Contents::Buffer(buffer) => {
            return buffer.version(probe.space, probe.key, probe.hash, bound).map_or(Ok(Continue(())), |version| {
                visit(version.moment, version.value.map_or(Value::Deleted, Value::Bytes))
            });
        }
    };
    for run in runs.candidates(probe.flat_key(), bound).filter(|run| run.spaces.may_hold(probe.space)) {
        let answer = with_finger(probe.space, |finger| {
            let entry = find_entry(run, run.age_at(bound), probe, filtering, finger)?;
            Ok(entry.map(|entry| {
                let value = Value::of(entry.kind, finger.block().value(&entry), &run.run);
                visit(run.newest.saturating_sub(entry.lifetime.to), value)
            }))
        })?;
        if let Some(answer) = answer {
            return answer;
        }
    }
    Ok(Continue(()))
}

#[inline]
pub(super) fn with_finger<T>(space: Space, read: impl FnOnce(&mut Finger) -> Result<T>) -> Result<T> {
    let place = (space.0 >> 2 ^ space.0 >> 32) as usize % FINGER_COUNT;
    let mut finger = FINGERS.try_with(|fingers| fingers[place].take()).ok().flatten().unwrap_or_default();
    let answer = read(&mut finger)?;
    let _ = FINGERS.try_with(|fingers| fingers[place].set(Some(finger)));
    Ok(answer)
}

#[inline]
pub(super) fn find_entry(
    run: &LayerRun,
    age: u64,
    probe: &Probe<'_>,
    filtering: Filtering<'_>,
    finger: &mut Finger,
) -> Result<Option<Entry>> {
    let key = probe.flat_key();
    if !run.has_old_versions
        && age == 0
        && let Some(answer) = finger.find_at_hand(&run.run, key)?
    {
        return Ok(answer);
    }
    if let (Filtering::By(hash), false) = (filtering, probe.space.kind() == SpaceKind::Entries) {
        let hash = hash();
        if !run.run.may_contain(run.run.filter_line(key, hash)?, hash)? {
            return Ok(None);
        }
    }
    finger.find(&run.run, key, age)
}
