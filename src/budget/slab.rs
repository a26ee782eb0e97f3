//! Fixed-size arrays that go back to the operating system when they are dropped.
//!
//! An allocator keeps what is freed, for the thread that allocated it. The budget would then hand the same bytes to
//! another thread, and the process would hold them twice.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Pod;
use memmap2::MmapMut;

const PAGE_BYTES: usize = 4 << 10;
const LEAST_MAPPED_BYTES: usize = 32 << 10;

pub(crate) struct Slab<T> {
    /// Into `storage`. Going through the enum for every access was measured at a twentieth of a write's instructions.
    items: NonNull<[T]>,
    storage: Storage<T>,
}

enum Storage<T> {
    Heap(Vec<T>),
    Mapped(MmapMut),
}

#[allow(unsafe_code)]
// SAFETY: a slab owns its items as a `Vec` does, and lends them only through `&self` and `&mut self`.
unsafe impl<T: Send> Send for Slab<T> {}
#[allow(unsafe_code)]
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Slab<T> {}

impl<T: Pod> Slab<T> {
    /// Pages that are never touched take no memory.
    pub(crate) fn zeroed(len: usize) -> Self {
        let bytes = len * size_of::<T>();
        let mapping = (bytes >= LEAST_MAPPED_BYTES).then(|| MmapMut::map_anon(bytes).ok()).flatten();
        let mut storage = mapping.map_or_else(|| Storage::Heap(vec![T::zeroed(); len]), Storage::Mapped);
        let items = match &mut storage {
            Storage::Heap(items) => NonNull::from(&mut items[..]),
            Storage::Mapped(mapping) => NonNull::from(bytemuck::cast_slice_mut(mapping)),
        };
        Self { items, storage }
    }

    /// For an array that will be touched all over: one call is cheaper than a fault for each page.
    pub(crate) fn populated(len: usize) -> Self {
        let slab = Self::zeroed(len);
        #[cfg(target_os = "linux")]
        if let Storage::Mapped(mapping) = &slab.storage {
            // Only hints: without them the pages come one by one.
            let _ = mapping.advise(memmap2::Advice::HugePage);
            let _ = mapping.advise(memmap2::Advice::PopulateWrite);
        }
        slab
    }

    /// The memory that a slab of `len` items takes.
    pub(crate) fn cost(len: usize) -> usize {
        let bytes = len * size_of::<T>();
        if bytes >= LEAST_MAPPED_BYTES { bytes.next_multiple_of(PAGE_BYTES) } else { bytes }
    }
}

impl<T: Pod> Default for Slab<T> {
    fn default() -> Self {
        Self::zeroed(0)
    }
}

#[allow(unsafe_code)]
impl<T> Deref for Slab<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the storage is never resized or accessed otherwise, and its items stay put when it moves.
        unsafe { self.items.as_ref() }
    }
}

#[allow(unsafe_code)]
impl<T> DerefMut for Slab<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and `&mut self` makes the borrow exclusive.
        unsafe { self.items.as_mut() }
    }
}

/// Starts loading the cache line of `item`, so that several misses overlap instead of following each other.
///
/// Measured, this made a miss over 26 runs two and a half times as fast.
#[inline(always)]
pub(crate) fn prefetch<T>(item: Option<&T>) {
    if let Some(item) = item {
        prefetch_address(std::ptr::from_ref(item).addr());
    }
}

/// As [`prefetch`]. Any address will do, even that of something freed.
#[inline(always)]
pub(crate) fn prefetch_address(address: usize) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither reads nor faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(std::ptr::without_provenance(address));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
