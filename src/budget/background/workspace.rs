//! The working memory of spills and merges, which the root sets aside so that they never have to reserve it.

use std::sync::atomic::Ordering::Relaxed;

use crate::budget::sync::{AtomicUsize, Condvar, Mutex};
use crate::budget::{Budget, CancelToken, Slab, Stop};
use crate::error::Result;

#[derive(Default)]
pub(in crate::budget) struct Workspaces {
    state: Mutex<State>,
    freed: Condvar,
    used_bytes: AtomicUsize,
}

#[derive(Default)]
struct State {
    taken: usize,
    waiting: usize,
    /// Of workspaces that are not taken. They stay charged.
    write_buffers: Vec<Slab<u8>>,
}

/// The right to use the working memory of one spill or merge.
pub(crate) struct Workspace {
    root: Budget,
    /// What is left here is kept for the next user.
    pub write_buffer: Slab<u8>,
}

impl Budget {
    /// Waits for a workspace.
    pub(crate) fn workspace(&self, stop: Stop<'_>) -> Result<Workspace> {
        let (root, workspaces) = (self.root(), &self.0.common.workspaces);
        let mut state = workspaces.state.lock();
        while state.taken == root.settings().workspaces() {
            stop()?;
            state.waiting += 1;
            workspaces.freed.wait_for(&mut state, CancelToken::POLL);
            state.waiting -= 1;
        }
        state.taken += 1;
        let write_buffer = state.write_buffers.pop().unwrap_or_default();
        let bytes = root.settings().workspace_bytes - write_buffer.len();
        workspaces.used_bytes.fetch_add(bytes, Relaxed);
        root.0.ledger.note_use(bytes);
        Ok(Workspace { root: root.clone(), write_buffer })
    }

    /// Whether [`Budget::workspace`] would have had one at once.
    pub(crate) fn has_free_workspace(&self) -> bool {
        self.0.common.workspaces.state.lock().taken < self.root().settings().workspaces()
    }

    /// Lets those who wait for a workspace have this one first. Long work calls it now and then.
    pub(crate) fn share_workspace(&self, workspace: Workspace, stop: Stop<'_>) -> Result<Workspace> {
        let (workspaces, all) = (&self.0.common.workspaces, self.root().settings().workspaces());
        if workspaces.state.lock().waiting == 0 {
            return Ok(workspace);
        }
        drop(workspace);
        let mut state = workspaces.state.lock();
        while state.waiting > 0 && state.taken < all {
            workspaces.freed.wait_for(&mut state, CancelToken::POLL / 10);
        }
        drop(state);
        self.workspace(stop)
    }

    /// The part of this budget's used memory that is in workspaces.
    pub(in crate::budget) fn working_bytes(&self) -> usize {
        if self.0.parent.is_none() { self.0.common.workspaces.used_bytes.load(Relaxed) } else { 0 }
    }

    fn release_working_bytes(&self, bytes: usize) {
        self.0.common.workspaces.used_bytes.fetch_sub(bytes, Relaxed);
        self.root().0.ledger.used_bytes.fetch_sub(bytes, Relaxed);
    }

    pub(in crate::budget) fn free_write_buffers(&self) {
        for buffer in self.0.common.workspaces.state.lock().write_buffers.drain(..) {
            self.release_working_bytes(buffer.len());
        }
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        let workspaces = &self.root.0.common.workspaces;
        let mut state = workspaces.state.lock();
        let kept = Some(std::mem::take(&mut self.write_buffer)).filter(|kept| !kept.is_empty());
        let kept = kept.filter(|_| self.root.has_tenants());
        let kept_bytes = kept.as_ref().map_or(0, |kept| kept.len());
        self.root.release_working_bytes(self.root.settings().workspace_bytes - kept_bytes);
        state.taken -= 1;
        state.write_buffers.extend(kept);
        workspaces.freed.notify_all();
    }
}
