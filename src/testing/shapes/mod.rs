//! Work of any shape in a small budget: every answer against a model, and every refusal and cost against the laws.
//!
//! The other models shrink the engine's sizes to reach its corners. This one leaves them as a user has them, and
//! varies the work instead: one seed writes 16 KiB keys to one table, and the next keeps snapshots of 36 stores.

mod contents;
mod laws;
mod operator;
mod reads;
mod shape;

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use self::contents::{Contents, Edit, TableContents, Versions};
use self::laws::Needs;
use self::operator::Operator;
use self::shape::{Room, Shape, mix};
use super::{Choices, assert_unused};
use crate::{Records, Result, RowId, Savepoint, Snapshot, Usage};

const MOST_SNAPSHOTS: usize = 12;
const MOST_FORKS: usize = 6;

struct Store {
    records: Records,
    contents: Contents,
    savepoints: Vec<(Savepoint, Contents)>,
}

struct Work {
    shape: Shape,
    room: Room,
    needs: Needs,
    stores: Vec<Store>,
    snapshots: Vec<(Snapshot, Contents)>,
    operator: Option<Operator>,
    has_forked: bool,
    /// Of the newest write.
    version: u64,
    next_rising_id: u64,
}

/// Runs work of a random shape, and panics where the model disagrees or a law is broken.
pub fn check_shapes(choices: &mut Choices<'_>) -> Usage {
    let mut work = Work::new(Shape::choose(choices), Room::choose(choices));
    while choices.go_on() {
        work.step(choices);
    }
    work.finish()
}

impl Drop for Room {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (threads, memory, quota) =
                (self.root.settings().background_threads, self.memory_bytes, self.quota_bytes);
            eprintln!("{threads} threads, {memory} bytes of memory, a quota of {quota:?}, under {:?}", self.root);
        }
    }
}

impl Work {
    fn new(shape: Shape, room: Room) -> Self {
        let store = |_| {
            let mut records = Records::new(&room.budget).unwrap();
            let tables =
                (0..shape.tables).map(|_| TableContents::stage(&mut records, &shape).unwrap().into()).collect();
            Store { records, contents: Contents { tables, ..Contents::default() }, savepoints: Vec::new() }
        };
        let (stores, needs) = ((0..shape.stores).map(store).collect(), Needs::default());
        let (snapshots, operator) = Default::default();
        Self { shape, room, needs, stores, snapshots, operator, has_forked: false, version: 0, next_rising_id: 0 }
    }

    /// Comes before a step that writes up to `records` rows or bare keys.
    fn expect(&mut self, records: usize) {
        let shape = &self.shape;
        let saved = self.stores.iter().flat_map(|store| &store.savepoints).map(|(_, contents)| contents);
        let held = self.stores.iter().map(|store| &store.contents).chain(saved.clone());
        let coming_bytes = records as u64 * shape.row_bytes().max(shape.bare_bytes());
        let bytes = held.map(|contents| contents.stored_bytes(shape)).sum::<u64>() + coming_bytes;
        let bytes = bytes + self.operator.as_ref().map_or(0, Operator::stored_bytes);
        self.needs.expect(bytes, self.has_forked || !self.snapshots.is_empty(), saved.count() > 0);
    }

    fn step(&mut self, choices: &mut Choices<'_>) {
        let (at, table) = (choices.below(self.stores.len()), choices.below(self.shape.tables));
        self.expect(0);
        match choices.below(42) {
            0..=14 => self.write(at, table, choices),
            15..=18 => self.run_statement(at, table, choices),
            19..=21 if self.shape.indexes > 0 => self.work_off_queue(at, table, choices),
            22..=23 => self.empty_tables(at, table, choices),
            24..=28 => self.read(at, table, choices),
            29 if choices.one_in(2) => _ = self.needs.judge(&self.room, self.room.budget.trim()),
            30..=39 if self.shape.keeps_history => self.use_history(at, table, choices),
            40..=41 => self.start_or_end_operator(choices),
            _ => {}
        }
        self.needs.check_disk(&self.room);
        for store in &self.stores {
            store.records.check_invariants();
            laws::check_layers(&store.records, &self.room);
        }
    }

    /// Rising, neighbouring or scattered IDs, for one table, for all in turn or for bare keys.
    fn choose_edits(&mut self, table: usize, choices: &mut Choices<'_>) -> Vec<Edit> {
        let (count, ids) = (1 + choices.below(self.shape.burst()) as u64, self.shape.ids as u64);
        let (target, order, deletes_in_8) = (choices.below(6), choices.below(3), choices.pick(&[0, 0, 0, 2, 8]));
        let start = if order == 0 { self.next_rising_id } else { choices.below(self.shape.ids) as u64 };
        self.next_rising_id += if order == 0 { count } else { 0 };
        self.version += 1;
        let edit = |number: u64| {
            let random = mix(self.version << 32 | number);
            let in_turn = (table + number as usize) % self.shape.tables;
            Edit {
                table: (target > 0).then_some(if target > 2 { in_turn } else { table }),
                id: if order == 2 { random >> 8 } else { start + number } % ids,
                version: (random % 8 >= deletes_in_8).then_some(self.version),
            }
        };
        let edits: Vec<_> = (0..count).map(edit).collect();
        self.expect(edits.len());
        edits
    }

    /// To one store, or to all in turn.
    fn write(&mut self, at: usize, table: usize, choices: &mut Choices<'_>) {
        let (edits, writers) = (self.choose_edits(table, choices), choices.pick(&[1, self.stores.len()]));
        let written = edits.into_iter().enumerate().try_for_each(|(number, edit)| {
            let position = (at + number % writers) % self.stores.len();
            let store = &mut self.stores[position];
            store.contents.apply(&mut store.records, &self.shape, edit)
        });
        self.needs.judge(&self.room, written);
    }

    fn run_statement(&mut self, at: usize, table: usize, choices: &mut Choices<'_>) {
        let edits = self.choose_edits(table, choices);
        let (store, shape) = (&mut self.stores[at], &self.shape);
        let Some(mut statement) = self.needs.judge(&self.room, store.records.statement()) else { return };
        let mut contents = store.contents.clone();
        let written = edits.into_iter().try_for_each(|edit| contents.apply(&mut statement, shape, edit));
        if choices.one_in(3) {
            contents.tables[table].sample(&*statement, shape, choices);
        }
        if self.needs.judge(&self.room, written).is_some() && choices.one_in(2) {
            statement.finish().unwrap();
            store.contents = contents;
        }
    }

    /// Takes the first row of the first index again and again, and deletes it or gives it the last key.
    fn work_off_queue(&mut self, at: usize, table: usize, choices: &mut Choices<'_>) {
        let count = 1 + choices.below(self.shape.burst());
        self.expect(count);
        self.version = self.version.next_multiple_of(4) + 3;
        let (Store { records, contents, .. }, shape) = (&mut self.stores[at], &self.shape);
        let (index, version) = (contents.tables[table].indexes[0], choices.pick(&[None, Some(self.version)]));
        let mut jobs = contents.tables[table].entries(0).into_iter().filter(|(number, _)| *number < 3).take(count);
        let worked = jobs.try_for_each(|(number, id)| {
            assert_eq!(index.first(records, shape.key(number, shape.key_bytes)).unwrap(), Some(RowId::new(id)));
            contents.apply(records, shape, Edit { table: Some(table), id, version })
        });
        self.needs.judge(&self.room, worked);
        laws::check_short_reads(records, &contents.tables[table], shape, &self.room);
    }

    /// Clears tables, or drops them for new ones.
    fn empty_tables(&mut self, at: usize, first: usize, choices: &mut Choices<'_>) {
        let (Store { records, contents, .. }, is_drop) = (&mut self.stores[at], choices.one_in(2));
        let mut tables = contents.tables.iter_mut().skip(first).take(choices.pick(&[1, 100]));
        let emptied = tables.try_for_each(|old| -> Result<()> {
            *old = Rc::new(if is_drop {
                records.transact(|records| {
                    old.table.unstage(records)?;
                    TableContents::stage(records, &self.shape)
                })?
            } else {
                old.table.clear(records)?;
                TableContents { table: old.table, indexes: old.indexes.clone(), rows: Versions::default() }
            });
            Ok(())
        });
        self.needs.judge(&self.room, emptied);
    }

    fn read(&self, at: usize, table: usize, choices: &mut Choices<'_>) {
        let Store { records, contents, .. } = &self.stores[at];
        contents.tables[table].sample(records, &self.shape, choices);
        contents.sample_bare(&records.snapshot().unwrap(), &self.shape, choices);
        laws::check_short_reads(records, &contents.tables[table], &self.shape, &self.room);
    }

    fn start_or_end_operator(&mut self, choices: &mut Choices<'_>) {
        if let Some(operator) = self.operator.take() {
            return operator.check(choices);
        }
        self.operator = Some(Operator::choose(choices));
        self.expect(0);
        let (needs, room) = (&self.needs, &self.room);
        self.operator.take_if(|operator| needs.judge(room, operator.start(room)).is_none());
    }

    fn use_history(&mut self, at: usize, table: usize, choices: &mut Choices<'_>) {
        let Store { records, contents, savepoints } = &mut self.stores[at];
        let depth = choices.below(savepoints.len().max(1));
        match choices.below(12) {
            0..=2 => {
                let savepoint = self.needs.judge(&self.room, records.savepoint());
                savepoints.extend(savepoint.map(|savepoint| (savepoint, contents.clone())));
            }
            3..=4 if !savepoints.is_empty() => {
                records.rollback_to(savepoints[depth].0).unwrap();
                savepoints.truncate(depth + 1);
                contents.clone_from(&savepoints[depth].1);
            }
            5 if !savepoints.is_empty() => {
                records.release(savepoints[depth].0).unwrap();
                savepoints.truncate(depth);
            }
            6..=7 => {
                self.snapshots.push((records.snapshot().unwrap(), contents.clone()));
                if self.snapshots.len() > MOST_SNAPSHOTS {
                    self.snapshots.swap_remove(choices.below(MOST_SNAPSHOTS));
                }
            }
            8..=9 if !self.snapshots.is_empty() => {
                let (snapshot, contents) = &self.snapshots[choices.below(self.snapshots.len())];
                contents.tables[table].sample(snapshot, &self.shape, choices);
                contents.sample_bare(snapshot, &self.shape, choices);
            }
            10 => {
                let Some(records) = self.needs.judge(&self.room, records.fork()) else { return };
                let fork = Store { records, contents: contents.clone(), savepoints: Vec::new() };
                self.stores.push(fork);
                self.has_forked = true;
                if self.stores.len() > self.shape.stores + MOST_FORKS || choices.one_in(3) {
                    self.stores.swap_remove(at);
                }
            }
            11 if choices.one_in(2) => self.snapshots.clear(),
            _ => {}
        }
    }

    fn finish(self) -> Usage {
        let Self { shape, room, stores, snapshots, operator, .. } = self;
        drop(operator);
        snapshots.into_iter().take(2).for_each(|(snapshot, contents)| contents.check_all(&snapshot, &shape));
        stores.into_iter().for_each(|store| store.contents.check_all(&store.records.snapshot().unwrap(), &shape));
        room.root.wait_for_background();
        [&room.budget, &room.root].into_iter().for_each(assert_unused);
        let (usage, pool) = (room.budget.usage(), room.pool.clone());
        drop(room);
        assert_eq!(pool.lent_bytes.load(Relaxed), 0, "the pool was not repaid");
        usage
    }
}
