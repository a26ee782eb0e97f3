//! What a host needs: a budget for each query, its own pool behind them, spill files, statements and reads for joins.

mod children;
mod joins;
mod pool;
mod reservations;
mod spill_files;
mod statements;

use super::support::{noise, scattered, total};
use crate::{Budget, Records, Result, Scan};

const MIB: u64 = 1 << 20;
const VALUE_BYTES: usize = 1000;

fn put(records: &mut Records, number: u64) -> Result<()> {
    records.put(scattered(number), noise(number, VALUE_BYTES))
}

/// A store with so many records of about a kilobyte, which do not compress.
fn filled(budget: &Budget, len: u64) -> Records {
    let mut records = Records::new(budget).unwrap();
    (0..len).for_each(|number| put(&mut records, number).unwrap());
    records
}

fn assert_filled(records: &Records, len: u64) {
    assert_eq!(total(records.scan(Scan::all())), len);
    for number in (0..len).step_by(37) {
        assert!(records.get(scattered(number)).unwrap().found() == Some(noise(number, VALUE_BYTES)), "{number}");
    }
}
