//! The anomalies of Adya's thesis, each with its writes in memory and again with them spilled.

use overspill::{ErrorKind, Keyspace, Transaction};

use crate::support::{commit, in_memory_and_spilled, pairs};

/// A transaction on a keyspace that starts as x = 10, y = 20.
struct Client {
    transaction: Transaction,
    keyspace: Keyspace,
    after_write: fn(&mut Transaction),
}

impl Client {
    fn set(&mut self, key: &str, value: u8) {
        self.transaction.put(self.keyspace, key, [value]).unwrap();
        (self.after_write)(&mut self.transaction);
    }

    fn delete(&mut self, key: &str) {
        self.transaction.delete(self.keyspace, key).unwrap();
        (self.after_write)(&mut self.transaction);
    }

    fn get(&self, key: &str) -> u8 {
        self.transaction.get(self.keyspace, key).unwrap().unwrap()[0]
    }

    fn values(&self) -> Vec<u8> {
        pairs(&self.transaction, self.keyspace).iter().map(|(_, value)| value[0]).collect()
    }

    #[track_caller]
    fn commits(self) {
        self.transaction.commit().unwrap();
    }

    #[track_caller]
    fn conflicts(self) {
        assert_eq!(self.transaction.commit().unwrap_err().kind(), ErrorKind::Conflict);
    }
}

/// Gives `script` two transactions and a way to begin more, and then compares the committed values with `end`.
fn play(end: &[u8], script: impl Fn(Client, Client, &dyn Fn() -> Client)) {
    in_memory_and_spilled(|place, after_write| {
        let database = place.open();
        let keyspace = commit(&database, |transaction| {
            let keyspace = transaction.create_keyspace("k")?;
            transaction.batch(keyspace, [("x", Some([10])), ("y", Some([20]))]).map(|()| keyspace)
        });
        let begin = || Client { transaction: database.begin().unwrap(), keyspace, after_write };
        script(begin(), begin(), &begin);
        assert_eq!(begin().values(), end);
    });
}

#[test]
fn g0_writes_do_not_interleave() {
    play(&[11, 21], |mut a, mut b, _| {
        a.set("x", 11);
        b.set("x", 12);
        b.set("y", 22);
        a.set("y", 21);
        a.commits();
        b.conflicts();
    });
}

#[test]
fn g1a_an_aborted_write_is_never_read() {
    play(&[10, 20], |mut a, b, begin| {
        a.set("x", 101);
        assert_eq!((b.get("x"), begin().get("x")), (10, 10));
        drop(a);
        assert_eq!(b.get("x"), 10);
    });
}

#[test]
fn g1b_an_intermediate_write_is_never_read() {
    play(&[11, 20], |mut a, b, begin| {
        a.set("x", 101);
        assert_eq!((b.get("x"), begin().get("x")), (10, 10));
        a.set("x", 11);
        a.commits();
        assert_eq!(b.get("x"), 10);
    });
}

#[test]
fn g1c_information_does_not_flow_in_a_circle() {
    play(&[11, 22], |mut a, mut b, _| {
        a.set("x", 11);
        b.set("y", 22);
        assert_eq!((a.get("y"), b.get("x")), (20, 10));
        a.commits();
        b.commits();
    });
}

#[test]
fn otv_an_observed_transaction_does_not_vanish() {
    play(&[12, 18], |mut a, _, begin| {
        a.set("x", 11);
        a.set("y", 19);
        a.commits();
        let (mut b, observer) = (begin(), begin());
        b.set("x", 12);
        assert_eq!(observer.get("x"), 11);
        b.set("y", 18);
        b.commits();
        assert_eq!((observer.get("y"), observer.get("x")), (19, 11));
    });
}

#[test]
fn pmp_a_predicate_sees_one_state_in_reads_and_writes() {
    play(&[10, 30, 40], |mut a, mut b, _| {
        assert_eq!(a.values(), [10, 20]);
        b.set("y", 30);
        b.set("z", 40);
        b.commits();
        assert_eq!(a.values(), [10, 20]);
        a.delete("y");
        a.conflicts();
    });
}

#[test]
fn p4_an_update_is_not_lost_even_to_an_equal_value() {
    play(&[11, 20], |mut a, mut b, _| {
        a.set("x", a.get("x") + 1);
        b.set("x", b.get("x") + 1);
        a.commits();
        b.conflicts();
    });
}

#[test]
fn g_single_reads_do_not_skew() {
    play(&[12, 18], |a, mut b, _| {
        assert_eq!(a.get("x"), 10);
        b.set("x", 12);
        b.set("y", 18);
        b.commits();
        assert_eq!(a.get("y"), 20);
        a.commits();
    });
}

#[test]
fn write_skew_is_possible() {
    play(&[0, 0], |mut a, mut b, _| {
        assert!(a.get("y") > 0 && b.get("x") > 0);
        a.set("x", 0);
        b.set("y", 0);
        a.commits();
        b.commits();
    });
}

#[test]
fn a_key_conflicts_when_it_was_deleted_or_changed_and_changed_back() {
    play(&[10], |mut a, mut b, begin| {
        for value in [11, 10] {
            let mut other = begin();
            other.set("x", value);
            other.delete("y");
            other.commits();
        }
        a.set("x", 1);
        b.set("y", 1);
        a.conflicts();
        b.conflicts();
    });
}

#[test]
fn a_deletion_conflicts_inside_a_long_run_of_new_keys_which_all_go_with_it() {
    play(&[10], |mut a, mut b, _| {
        a.delete("y");
        a.commits();
        let keys = (0..600).map(|number| (format!("x{number}"), Some([1])));
        b.transaction.batch(b.keyspace, keys).unwrap();
        b.set("y", 1);
        b.conflicts();
    });
}

#[test]
fn a_write_that_was_rolled_back_does_not_conflict() {
    play(&[11, 22], |mut a, mut b, _| {
        b.set("y", 22);
        let savepoint = b.transaction.savepoint().unwrap();
        b.set("x", 12);
        b.transaction.rollback_to(savepoint).unwrap();
        a.set("x", 11);
        a.commits();
        b.commits();
    });
}
