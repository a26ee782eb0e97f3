//! The memory that the process really takes, beside what the budget says.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use overspill::{Budget, Records, Scan};

use crate::{in_own_process, key, total};

/// Thread stacks, zstd's contexts, the page in hand and what the allocator keeps for itself.
const UNCHARGED_BYTES: u64 = 1 << 20;

static HEAP_BYTES: AtomicU64 = AtomicU64::new(0);
static PEAK_HEAP_BYTES: AtomicU64 = AtomicU64::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(unsafe_code)]
// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let bytes = layout.size() as u64;
        PEAK_HEAP_BYTES.fetch_max(HEAP_BYTES.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size() as u64, Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Large arrays are anonymous mappings, which no allocator sees.
fn anonymous_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB")).unwrap();
    kib.trim().parse::<u64>().unwrap() << 10
}

#[test]
fn millions_of_tiny_keys_and_a_hundred_snapshots_stay_within_the_budget() {
    in_own_process("", || {
        let keys = crate::size::size(2_000_000, 20_000_000);
        let budget = Budget::builder().memory(8 << 20).build().unwrap();
        let (at_start, mut peak) = (anonymous_bytes(), 0);
        let (mut records, mut snapshots) = (Records::new(&budget).unwrap(), Vec::new());
        for number in 1..=keys {
            records.put(key(number), []).unwrap();
            if number % 2000 == 0 {
                peak = peak.max(anonymous_bytes());
            }
            if number % (keys / 100) == 0 {
                snapshots.push((records.snapshot().unwrap(), number));
            }
        }
        for (snapshot, last) in &snapshots {
            assert!(snapshot.get(key(*last)).unwrap().is_found() && !snapshot.get(key(last + 1)).unwrap().is_held());
        }
        for (snapshot, last) in [&snapshots[0], &snapshots[99]] {
            assert_eq!(total(snapshot.scan(Scan::all())), *last);
        }
        let (heap, anonymous) = (PEAK_HEAP_BYTES.load(Relaxed), peak.max(anonymous_bytes()) - at_start);
        println!("peak heap {heap}, peak anonymous {anonymous}, {budget:?}");
        assert!(budget.usage().merges() > 0 || budget.usage().spills() > 10);
        assert!(heap.max(anonymous) <= budget.memory_limit_bytes() + UNCHARGED_BYTES);
    });
}

#[test]
fn trimming_lowers_the_resident_memory_of_the_process() {
    in_own_process("", || {
        let budget = Budget::builder().memory(128 << 20).build().unwrap();
        let (at_start, mut records) = (anonymous_bytes(), Records::new(&budget).unwrap());
        (0..200_000).for_each(|number| records.put(key(number), [7; 200]).unwrap());
        let full = anonymous_bytes() - at_start;
        budget.trim().unwrap();
        let trimmed = anonymous_bytes().saturating_sub(at_start);
        assert!(full > 40_000_000 && trimmed <= 2 * UNCHARGED_BYTES, "from {full} to {trimmed} bytes, {budget:?}");
        assert_eq!(total(records.scan(Scan::all())), 200_000);
    });
}
