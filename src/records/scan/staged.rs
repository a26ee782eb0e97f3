//! Reading all that a store has staged in one space, for a small commit.

use std::ops::ControlFlow::{self, Break, Continue};

use super::pager::Deletions;
use super::request::Scan;
use crate::error::Result;
use crate::records::range::KeyRange;
use crate::records::space::{Space, SpaceKind};
use crate::records::view::View;
use crate::run::Direction;

impl View {
    /// Shows `visit` each key with its value or deletion, in order, until it breaks off. It must not wait for memory.
    /// The view has no base. Changes to a count that cancel out are left out.
    pub(crate) fn for_each_staged(
        &self,
        space: Space,
        mut visit: impl FnMut(&[u8], Option<&[u8]>) -> Result<ControlFlow<()>>,
    ) -> Result<Option<()>> {
        let is_count = space.kind() == SpaceKind::Counts;
        let (frozen, mut flow) = (self.frozen(), Ok(Continue(())));
        // Most transactions have one buffer, which needs no cursor.
        let only = frozen.stack.top.as_ref().filter(|_| frozen.stack.closed.layers.is_empty());
        let in_buffer = only.and_then(|layer| {
            layer.slot.with_buffer(|buffer| {
                buffer.scan((space, &KeyRange::default(), Direction::Forward), layer.bound, |key, version| {
                    if !is_count || version.value != Some(&[0; 8]) {
                        flow = visit(key, version.value);
                    }
                    matches!(flow, Ok(Continue(())))
                });
            })
        });
        if in_buffer.is_some() {
            return flow.map(ControlFlow::break_value);
        }
        for page in self.scan(space, Scan::all(), if is_count { Deletions::Hidden } else { Deletions::Returned }) {
            for record in page?.iter() {
                if let Break(()) = visit(record.key(), record.value())? {
                    return Ok(Some(()));
                }
            }
        }
        Ok(None)
    }
}
