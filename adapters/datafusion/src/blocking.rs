//! Every call of Overspill can block, so none runs on a thread that polls futures.

use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use overspill::CancelToken;
use tokio::runtime::{Handle, RuntimeFlavor};

/// Starts `work` on a blocking thread now. The future gives its result.
pub(crate) fn spawn<T: Send + 'static, F: FnOnce() -> Result<T> + Send + 'static>(
    work: F,
) -> impl Future<Output = Result<T>> + use<T, F> {
    let task = SpawnedTask::spawn_blocking(work);
    async { task.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))? }
}

/// Runs `work`, which takes microseconds, without the cost of waking another thread, where that holds up no task.
///
/// That is so in the future given to `block_on` of a runtime with workers, which has the caller's thread to itself.
pub(crate) async fn briefly<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let has_workers = Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread);
    if has_workers && tokio::task::try_id().is_none() { work() } else { spawn(work).await }
}

/// For DataFusion's synchronous callbacks: hands this thread's other tasks to another thread, if there can be one.
pub(crate) fn in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Letting go of a large transaction frees its files, which is no work for a thread that polls futures.
pub(crate) fn drop_aside(value: impl Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn_blocking(move || drop(value));
    }
}

/// Stops the blocking work of a future or stream that is dropped.
#[derive(Debug, Default)]
pub(crate) struct CancelOnDrop(CancelToken);

impl CancelOnDrop {
    pub fn token(&self) -> CancelToken {
        self.0.clone()
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
