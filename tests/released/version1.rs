//! The databases of format version 1 that releases wrote, and what each holds. `54d2084/write.sh` made all but one.

use overspill::{Database, Document, Scan, Value};

use crate::stores::{self, Contents, contents_of};

pub struct Released {
    pub name: &'static str,
    /// Returns how many records and index entries there must be.
    compare: fn(&Database) -> (u64, u64),
}

pub const FILES: [Released; 5] = [
    Released { name: "d859318/stores/database", compare: |database| stores::database::compare(database, 0) },
    Released { name: "54d2084/collection", compare: people },
    Released { name: "54d2084/killed", compare: people },
    Released { name: "54d2084/keyspace", compare: values },
    Released { name: "54d2084/sql", compare: orders },
];

impl Released {
    pub fn bytes(&self) -> Vec<u8> {
        std::fs::read(crate::stored(self.name)).unwrap()
    }

    /// Returns the number of the last commit.
    pub fn assert_is_whole(&self, database: &Database) -> u64 {
        let report = database.check().unwrap();
        assert_eq!((report.records(), report.index_entries()), (self.compare)(database), "{}", self.name);
        report.commit_number()
    }
}

fn people(database: &Database) -> (u64, u64) {
    let transaction = &database.begin().unwrap();
    let people = transaction.collection("people").unwrap();
    let found = |index, values: &[Value]| -> Vec<_> {
        let pages = people.find(transaction, people.index(transaction, index).unwrap(), values, Scan::all());
        pages.flat_map(|page| page.unwrap().into_documents()).map(|stored| stored.into_document()).collect()
    };
    let email = |number| format!("{number}@example.com");
    let person = |n: i64| Document::new().with("id", format!("p{n}")).with("email", email(n)).with("team", n % 7);
    for number in 0..301 {
        let expected = (number < 300 && number % 7 != 3).then(|| person(number));
        let stored = people.get(transaction, &format!("p{number}")).unwrap();
        assert_eq!(stored.map(|stored| stored.into_document()), expected);
        assert_eq!(found("email", &[email(number).into()]), Vec::from_iter(expected));
    }
    assert_eq!([0, 3, 6].map(|team| found("team,id", &[team.into()]).len()), [43, 0, 42]);
    assert_eq!(people.count(transaction).unwrap(), 257);
    assert!(people.metadata(transaction).unwrap().starts_with(br#"{"overspill_load":{"version":1,"id":["id"]"#));
    (257, 514)
}

fn values(database: &Database) -> (u64, u64) {
    let lines = (1..=25_000).map(|number| format!("{number}\n")).collect();
    let others = [("empty", String::new()), ("replaced", "small".into()), ("lines", lines)];
    let mut expected = Contents::from(others.map(|(key, value)| (key.to_owned(), value)));
    expected.extend([32_768, 32_769, 3_000_000].map(|len| (format!("zeros {len}"), "\0".repeat(len))));

    let transaction = database.begin().unwrap();
    let keyspace = transaction.keyspace("values").unwrap();
    assert!(contents_of(transaction.scan(keyspace, Scan::all())) == expected);
    assert_eq!(transaction.count(keyspace).unwrap(), 6);
    (6, 0)
}

/// To the engine, a table of SQL is rows of bytes under the primary key, with its definition as metadata.
fn orders(database: &Database) -> (u64, u64) {
    let transaction = &database.begin().unwrap();
    let (orders, mut rows) = (transaction.table("orders").unwrap(), Vec::new());
    for page in orders.scan(transaction, Scan::all()) {
        rows.extend(
            page.unwrap().iter().map(|(id, row)| (id.get(), String::from_utf8_lossy(row.unwrap().data()).into_owned())),
        );
    }
    assert!(rows.iter().map(|(id, _)| (id ^ (1 << 63)) as i64).eq([-1].into_iter().chain(1..=90)));
    assert!(rows[0].1.contains("Zürich") && (1..=90).all(|id| rows[id].1.contains(&format!("c{id}"))));
    assert!(orders.metadata(transaction).unwrap().starts_with(br#"{"overspill_sql":{"version":1,"#));
    (91, 182)
}
