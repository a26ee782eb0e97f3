//! What the modules above have decoded from a view's records, such as the definitions of tables.

use std::any::Any;
use std::sync::Arc;

use foldhash::HashMap;

use crate::budget::sync::RwLock;
use crate::budget::{Budget, Reservation, Share};
use crate::error::Result;
use crate::records::space::OwnerId;

/// A place in the map, which grows by doubling.
const ENTRY_BYTES: usize = 128;

pub(crate) trait Memo: Any + Send + Sync {
    fn memory_bytes(&self) -> usize;
}

type ChargedMemo = (Arc<dyn Memo>, Reservation);

#[derive(Default)]
pub(super) struct Memos(RwLock<HashMap<OwnerId, ChargedMemo>>);

impl Memos {
    #[inline]
    pub(super) fn get<T: Memo>(
        &self,
        owner: OwnerId,
        budget: &Budget,
        load: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        if let Some(memo) =
            self.0.read().get(&owner).and_then(|(memo, _)| (memo.clone() as Arc<dyn Any + Send + Sync>).downcast().ok())
        {
            return Ok(memo);
        }
        let (memo, mut memos) = (Arc::new(load()?), self.0.write());
        // A memo saves one lookup and a gap any number of steps, so memos leave a quarter of their share to gaps.
        let (bytes, left_bytes) = (ENTRY_BYTES + memo.memory_bytes(), budget.share_bytes(Share::Notes) / 4);
        let has_room = || budget.room_in(Share::Notes) >= bytes + left_bytes;
        let reserve = || has_room().then(|| budget.try_reserve_within(bytes, Share::Notes)).flatten();
        // Without room it takes the place of another. All at once would leave none to find when tables come in turn.
        let charge = reserve().or_else(|| {
            memos.extract_if(|_, _| true).next()?;
            reserve()
        });
        memos.extend(charge.map(|charge| (owner, (memo.clone() as Arc<dyn Memo>, charge))));
        Ok(memo)
    }
}
