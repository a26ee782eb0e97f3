//! Ranges of values in a collection's index.

use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use overspill::{Collection, Document, DocumentPage, ErrorKind, Index, Pages, Scan, Transaction, Uniqueness, Value};

use crate::support::{Place, in_memory_and_spilled, kind_of};

/// The values of each type, rising.
fn types() -> [Vec<Value>; 4] {
    let low = [f64::NEG_INFINITY.into(), i64::MIN.into(), (-0.5).into(), 0.into(), 255.into(), 255.5.into()];
    [
        vec![false.into(), true.into()],
        low.into_iter().chain([256.into(), u64::MAX.into(), f64::INFINITY.into()]).collect(),
        ["", "120", "a", "a\0", "ab"].map(Value::from).into(),
        vec![vec![0_u8].into(), vec![0xff_u8].into()],
    ]
}

/// Under each of three groups, a document for every value, and for NaN and null. IDs are `group type rank`.
fn fill(transaction: &mut Transaction, uniqueness: Uniqueness) -> (Collection, Index) {
    let collection = transaction.create_collection("c").unwrap();
    let fields = ["group", "v", "last"].map(|name| name.parse().unwrap());
    let index = collection.add_index(transaction, "i", uniqueness, &fields).unwrap();
    for group in 0..3 {
        for (kind, values) in types().into_iter().chain([vec![f64::NAN.into(), Value::Null]]).enumerate() {
            for (rank, value) in values.into_iter().enumerate().rev() {
                let document = Document::new().with("group", group).with("v", value);
                let document = document.with("last", (rank % 2 == 0).then_some(true));
                collection.insert(transaction, &format!("{group} {kind} {rank}"), &document).unwrap();
            }
        }
    }
    (collection, index)
}

fn ids(pages: Pages<DocumentPage>) -> Vec<String> {
    pages.flat_map(|page| page.unwrap().into_documents()).map(|found| found.external_id().to_owned()).collect()
}

fn bounds(ranks: usize) -> impl Iterator<Item = Bound<usize>> {
    (0..ranks).flat_map(|rank| [Included(rank), Excluded(rank)]).chain([Unbounded])
}

#[test]
fn a_range_holds_the_values_of_its_type_between_its_bounds() {
    in_memory_and_spilled(|place, after_write| {
        for uniqueness in [Uniqueness::Plain, Uniqueness::Unique] {
            let mut transaction = place.open().begin().unwrap();
            let (collection, index) = fill(&mut transaction, uniqueness);
            after_write(&mut transaction);
            for (kind, values) in types().iter().enumerate() {
                let pairs = bounds(values.len()).flat_map(|low| bounds(values.len()).map(move |high| (low, high)));
                for ranks in pairs.filter(|ranks| *ranks != (Unbounded, Unbounded)) {
                    let range = (ranks.0.map(|rank| &values[rank]), ranks.1.map(|rank| &values[rank]));
                    let within = (0..values.len()).filter(|rank| ranks.contains(rank));
                    let expected: Vec<_> = within.map(|rank| format!("1 {kind} {rank}")).collect();
                    let found = collection.find_range(&transaction, index, &[1.into()], range, Scan::all());
                    assert_eq!(ids(found), expected, "{range:?}");
                    let count = collection.count_range(&transaction, index, &[1.into()], range).unwrap();
                    assert_eq!(count, expected.len() as u64, "{range:?}");
                }
            }
            let all_but_null = types().concat().len() as u64 + 1;
            assert_eq!(collection.count_range(&transaction, index, &[1.into()], ..).unwrap(), all_but_null);
        }
    });
}

#[test]
fn a_committed_range_pages_backwards() {
    let place = Place::new();
    let database = place.open();
    let mut transaction = database.begin().unwrap();
    let (collection, index) = fill(&mut transaction, Uniqueness::Plain);
    transaction.commit().unwrap();

    let transaction = database.begin().unwrap();
    let find =
        |scan: Scan| collection.find_range(&transaction, index, &[2.into()], Value::from(255.0).., scan.reverse());
    let first = find(Scan::all().limit(2)).next().unwrap().unwrap();
    assert!(first.iter().map(|found| found.external_id()).eq(["2 1 8", "2 1 7"]));
    assert_eq!(ids(find(Scan::all().after(first.resume().unwrap()))), ["2 1 6", "2 1 5", "2 1 4"]);
}

#[test]
fn a_range_needs_one_type_and_a_field() {
    let place = Place::new();
    let mut transaction = place.open().begin().unwrap();
    let (collection, index) = fill(&mut transaction, Uniqueness::Plain);
    let three = [1.into(), 1.into(), 1.into()];
    for (values, range) in [
        (&[][..], Value::from(1)..Value::from("a")),
        (&[], Value::from(1)..Value::Null),
        (&[], Value::from(f64::NAN)..Value::from(1)),
        (&three, Value::from(1)..Value::from(2)),
    ] {
        let count = collection.count_range(&transaction, index, values, range.clone());
        let page = collection.find_range(&transaction, index, values, range, Scan::all()).next().unwrap();
        assert_eq!([kind_of(count), kind_of(page)], [ErrorKind::InvalidInput; 2]);
    }
}
