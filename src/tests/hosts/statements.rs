//! The guard that undoes a statement unless it is finished.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{Context, Waker};

use crate::tests::support::{Place, in_both_tiers, total};
use crate::{Budget, ErrorKind, IndexKey, Lookup, Records, Row, RowId, Scan, Table, Uniqueness};

#[test]
fn a_statement_is_undone_unless_it_is_finished() {
    in_both_tiers(|budget, tier| {
        let mut records = Records::new(budget).unwrap();
        records.put("kept", "old").unwrap();
        tier.settle(&mut records);
        for finishes in [false, true] {
            let mut outer = records.statement().unwrap();
            outer.put("kept", "new").unwrap();
            let mut inner = outer.statement().unwrap();
            inner.put("inner", "finished").unwrap();
            inner.finish().unwrap();
            tier.settle(&mut *outer);
            outer.statement().unwrap().delete("kept").unwrap();
            if finishes {
                outer.finish().unwrap()
            } else {
                drop(outer)
            }
            assert_eq!(records.get("kept").unwrap().found().unwrap(), if finishes { b"new" } else { b"old" });
            assert_eq!(records.get("inner").unwrap().is_held(), finishes);
        }
    });
}

#[test]
fn a_cancelled_future_leaves_no_half_statement_in_a_transaction() {
    in_both_tiers(|budget, tier| {
        let place = Place::new();
        let database = place.open(budget);
        let mut transaction = database.begin().unwrap();
        let table = transaction.create_table("t").unwrap();
        let index = table.add_index(&mut transaction, "i", Uniqueness::Unique).unwrap();
        let keys = [IndexKey::new(index, "key")];
        tier.settle(&mut transaction);
        let mut insert = Box::pin(async {
            let mut statement = transaction.statement().unwrap();
            table.put(&mut *statement, RowId::new(1), Row::new("half").with_keys(&keys)).unwrap();
            tier.settle(&mut *statement);
            std::future::pending::<()>().await;
            statement.finish().unwrap();
        });
        assert!(insert.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        drop(insert);

        let mut statement = transaction.statement().unwrap();
        table.put(&mut *statement, RowId::new(2), Row::new("whole").with_keys(&keys)).unwrap();
        statement.finish().unwrap();
        transaction.commit().unwrap();
        let after = database.begin().unwrap();
        assert_eq!((table.count(&after).unwrap(), index.first(&after, "key").unwrap()), (1, Some(RowId::new(2))));
    });
}

#[test]
fn a_panic_undoes_a_statement() {
    let mut records = Records::new(&Budget::default()).unwrap();
    let table = Table::stage(&mut records).unwrap();
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let mut statement = records.statement().unwrap();
        table.append(&mut *statement, Row::new("half")).unwrap();
        std::panic::resume_unwind(Box::new(()));
    }));
    assert!(outcome.is_err());
    assert_eq!(table.count(&records).unwrap(), 0);
}

#[test]
fn a_statement_refuses_older_savepoints_until_it_ends() {
    let mut records = Records::new(&Budget::default()).unwrap();
    let older = records.savepoint().unwrap();
    let mut statement = records.statement().unwrap();
    statement.put("key", "value").unwrap();
    assert!(statement.rollback_to(older).is_err() && statement.release(older).is_err());
    statement.finish().unwrap();
    assert!(records.get("key").unwrap().is_found());
    records.rollback_to(older).unwrap();
    assert_eq!(records.get("key").unwrap(), Lookup::Absent);
}

#[test]
fn a_statement_leaves_alone_a_store_that_took_the_place_of_its_own() {
    let budget = Budget::default();
    let mut records = Records::new(&budget).unwrap();
    let mut statement = records.statement().unwrap();
    *statement = Records::new(&budget).unwrap();
    statement.put("key", "value").unwrap();
    assert_eq!(statement.finish().unwrap_err().kind(), ErrorKind::InvalidHandle);
    assert_eq!(total(records.scan(Scan::all())), 1);
}
