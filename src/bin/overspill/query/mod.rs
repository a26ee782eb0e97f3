//! The documents that meet conditions, for `find` and `delete --where`.
//!
//! An index serves the equalities on its first fields and then a range on the next. With one on `origin,dep_delay`,
//! `origin=JFK 'dep_delay>=120' dest=LAX` reads the entries from `JFK 120` on, and checks `dest` in each document.

mod condition;
mod operand;
mod operator;
mod plan;

use overspill::{Collection, DocumentPage, Pages, Scan, StoredDocument, Transaction, TransactionSnapshot};

use self::condition::Condition;
pub use self::condition::has_operator;
use self::operand::Column;
pub use self::operand::Doubt;
use self::operator::Operator;
use self::plan::Probes;
use crate::collection::{Schema, field_names};
use crate::failure::{Result, interrupt};
use crate::output::{counted, quoted, say};

/// It reads a snapshot, so the transaction may change while it runs.
pub struct Query {
    snapshot: TransactionSnapshot,
    collection: Collection,
    conditions: Vec<Condition>,
    probes: Option<Probes>,
}

impl Query {
    /// `doubted` hears of each condition that may not mean what was meant.
    pub fn new(
        transaction: &Transaction,
        collection: Collection,
        texts: &[String],
        mut doubted: impl FnMut(Doubt) -> Result<()>,
    ) -> Result<Self> {
        let fields = field_names(transaction, collection)?;
        let schema = Schema::read(transaction, collection)?.unwrap_or_else(|| Schema::new(0));
        let mut conditions = Vec::new();
        for text in texts {
            let (field, operator, value) = condition::split(text, &fields)?;
            let (values, doubt) = Column::of(transaction, collection, &field, &schema)?.read(operator, value);
            doubt.map(&mut doubted).transpose()?;
            conditions.push(Condition::new(field, operator, values)?);
        }
        let probes = Probes::choose(&collection.indexes(transaction)?, &conditions);
        if probes.is_none() {
            let cause = match conditions.iter().find(|condition| condition.operator != Operator::NotEqual) {
                Some(Condition { field, .. }) => {
                    format!("no index starts with {}; `overspill index` adds one", quoted(field.as_str()))
                }
                None => "`!=` uses no index".to_owned(),
            };
            say(format_args!("note: scanning {}, since {cause}", counted(collection.count(transaction)?, "document")));
        }
        Ok(Self { snapshot: transaction.snapshot()?, collection, conditions, probes })
    }

    pub fn count(&self, limit: u64) -> Result<u64> {
        let Some(Probes { index, tuples, range, exact: true }) = &self.probes else {
            return self.for_each(limit, |_| Ok(()));
        };
        let counts = tuples.iter().map(|tuple| match range {
            Some(range) => self.collection.count_range(&self.snapshot, *index, tuple, range.clone()),
            None => self.collection.count_matches(&self.snapshot, *index, tuple),
        });
        Ok(counts.sum::<overspill::Result<u64>>()?.min(limit))
    }

    /// Visits up to `limit` matches, and returns how many.
    pub fn for_each(&self, limit: u64, mut visit: impl FnMut(&StoredDocument) -> Result<()>) -> Result<u64> {
        let (mut count, mut key) = (0, Vec::new());
        for page in self.candidates().flatten() {
            interrupt::check()?;
            for found in page?.iter() {
                if count < limit && self.conditions.iter().all(|condition| condition.holds(found.document(), &mut key))
                {
                    visit(found)?;
                    count += 1;
                }
            }
            if count == limit {
                break;
            }
        }
        Ok(count)
    }

    fn candidates(&self) -> Box<dyn Iterator<Item = Pages<DocumentPage>> + '_> {
        let Self { snapshot, collection, .. } = self;
        let Some(Probes { index, tuples, range, .. }) = &self.probes else {
            return Box::new(std::iter::once(collection.scan(snapshot, Scan::all())));
        };
        Box::new(tuples.iter().map(move |tuple| match range {
            Some(range) => collection.find_range(snapshot, *index, tuple, range.clone(), Scan::all()),
            None => collection.find(snapshot, *index, tuple, Scan::all()),
        }))
    }
}
