//! Fixed-size arrays that go back to the operating system when they are dropped.
//!
//! An allocator keeps what is freed, for the thread that allocated it. The budget would then hand the same bytes to
//! another thread, and the process would hold them twice.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Zeroable;
use memmap2::MmapMut;

const PAGE_BYTES: usize = 4 << 10;
const HUGE_PAGE_BYTES: usize = 2 << 20;
const LEAST_MAPPED_BYTES: usize = 32 << 10;

pub(crate) struct Slab<T> {
    /// Into `storage`. Going through the enum for every access was measured at a twentieth of a write's instructions.
    items: NonNull<[T]>,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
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

impl<T: Zeroable> Slab<T> {
    /// Pages that are never touched take no memory.
    pub(crate) fn zeroed(len: usize) -> Self {
        const { assert!(align_of::<T>() <= PAGE_BYTES && !std::mem::needs_drop::<T>()) };
        let bytes = len.checked_mul(size_of::<T>()).expect("a slab's size was reserved");
        // Linux aligns a mapping for huge pages only if its length is a multiple of theirs.
        let mapped_bytes = if bytes > HUGE_PAGE_BYTES { bytes.next_multiple_of(HUGE_PAGE_BYTES) } else { bytes };
        let mapping = (bytes >= LEAST_MAPPED_BYTES).then(|| MmapMut::map_anon(mapped_bytes).ok()).flatten();
        let mut storage =
            mapping.map_or_else(|| Storage::Heap((0..len).map(|_| T::zeroed()).collect()), Storage::Mapped);
        let items = match &mut storage {
            Storage::Heap(items) => NonNull::from(&mut items[..]),
            Storage::Mapped(mapping) => NonNull::slice_from_raw_parts(NonNull::from(&mut mapping[..]).cast(), len),
        };
        let slab = Self { items, storage };
        // A huge page would reach past the items, into memory that nobody is charged for.
        #[cfg(target_os = "linux")]
        if let (Storage::Mapped(mapping), true) = (&slab.storage, mapped_bytes > bytes) {
            let start = mapped_bytes - HUGE_PAGE_BYTES;
            let _ = mapping.advise_range(memmap2::Advice::NoHugePage, start, HUGE_PAGE_BYTES);
        }
        slab
    }

    /// For an array that will be touched all over: one call is cheaper than a fault for each page.
    pub(crate) fn populated(len: usize) -> Self {
        Self::zeroed(len).with_populated(len)
    }

    /// As [`Slab::populated`], for the first `len` items alone.
    ///
    /// Huge pages matter most to prefetching, which stalls until the processor has found the page.
    pub(crate) fn with_populated(self, len: usize) -> Self {
        #[cfg(target_os = "linux")]
        if let Storage::Mapped(mapping) = &self.storage {
            let bytes = len * size_of::<T>();
            // Only hints: without them the pages come one by one.
            if bytes >= HUGE_PAGE_BYTES {
                let _ = mapping.advise_range(memmap2::Advice::HugePage, 0, bytes - bytes % HUGE_PAGE_BYTES);
            }
            let _ = mapping.advise_range(memmap2::Advice::PopulateWrite, 0, bytes);
        }
        #[cfg(not(target_os = "linux"))]
        let _ = len;
        self
    }

    /// The memory that a slab of `len` items takes.
    pub(crate) fn cost(len: usize) -> usize {
        let bytes = len * size_of::<T>();
        if bytes >= LEAST_MAPPED_BYTES { bytes.next_multiple_of(PAGE_BYTES) } else { bytes }
    }
}

impl<T: Zeroable> Default for Slab<T> {
    fn default() -> Self {
        Self::zeroed(0)
    }
}

#[allow(unsafe_code)]
impl<T> Deref for Slab<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the storage is never resized or accessed otherwise, and its items stay put when it moves. A mapping
        // is long enough, is aligned to a page, and began as zeros, which are valid items.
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

/// As [`prefetch_address`], for a line that will be written, and that another processor may have read.
#[inline(always)]
pub(crate) fn prefetch_for_write(address: usize) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: a prefetch neither reads nor faults, and an x86-64 processor without this one passes over it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, nomem, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
