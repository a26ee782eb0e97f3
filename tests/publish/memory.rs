//! Results far larger than the budget.

use overspill::publish::ResultStore;
use overspill::{Budget, Lookup, Records, Scan};

use crate::heap;
use crate::place::{Place, budget, name, noise};
use crate::processes::{Process, as_child};
use crate::records::{numbered, pages};

const VALUE_BYTES: usize = 1000;

/// Counts the heap too, in a process of its own, since the budget's figures cannot show what it was never told about.
#[test]
fn ten_times_the_budget_is_written_and_read_within_it() {
    as_child(|builder| {
        let budget = budget();
        let store = builder.open(&budget).unwrap();
        store.register(name(1, "a").execution()).unwrap();
        let heap_before = heap::restart_peak();
        write_and_read(&store, &budget);
        let usage = budget.usage();
        let (peak_heap, limit) = (heap::peak_bytes() - heap_before, budget.memory_limit_bytes());
        assert!(usage.peak_memory_bytes() <= limit && peak_heap as u64 <= limit, "{usage:?}, heap {peak_heap}");
        println!("answer: {} {}", usage.memory_bytes(), usage.temp_bytes());
    });
    for place in [Place::folder(), Place::minio()] {
        assert_eq!(Process::start(&place, &[]).answer(), "0 0");
    }
}

fn write_and_read(store: &ResultStore, budget: &Budget) {
    let count = 10 * budget.memory_limit_bytes() / VALUE_BYTES as u64;
    let mut records = Records::new(budget).unwrap();
    (0..count).for_each(|id| records.put(id.to_be_bytes(), noise(id, VALUE_BYTES)).unwrap());
    let location = store.publish_records(&name(1, "a"), &records.snapshot().unwrap()).unwrap();
    assert!(location.size_bytes() > 10 * budget.memory_limit_bytes());

    let result = store.read(&name(1, "a")).unwrap();
    let mut source = records.scan(Scan::all());
    assert!(result.scan(Scan::all()).all(|page| page.unwrap() == source.next().unwrap().unwrap()));
    assert!(source.next().is_none());
    assert!(result.get(7_u64.to_be_bytes()).unwrap() == Lookup::Found(noise(7, VALUE_BYTES)));
}

#[test]
fn idle_scans_give_way_and_then_go_on() {
    let (place, source) = (Place::folder(), numbered(1000, 100));
    let store = place.open();
    store.publish_records(&name(1, "a"), &source).unwrap();
    let result = store.read(&name(1, "a")).unwrap();
    // Their cursors together would take several budgets.
    let mut scans: Vec<_> = (0..40).map(|_| result.scan(Scan::all().reverse())).collect();
    for expected in pages(source.scan(Scan::all().reverse())) {
        assert!(scans.iter_mut().all(|scan| scan.next().unwrap().unwrap() == expected));
    }
}
