//! TPC-H's 22 queries give the same rows from stored tables as from DataFusion's `MemTable`.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatchReader;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::datasource::MemTable;
use datafusion::prelude::{SessionConfig, SessionContext};
use tpchgen::distribution::Distributions;
use tpchgen::generators::*;
use tpchgen::text::TextPool;
use tpchgen_arrow::*;

use crate::support::{Fixture, MIB, RUNTIME, texts};

/// For each query, the values of its `:1`, `:2` and so on.
const PARAMETERS: [&str; 22] = [
    "90",
    "15,BRASS,EUROPE",
    "BUILDING,1995-03-15",
    "1993-07-01",
    "ASIA,1994-01-01",
    "1994-01-01,0.06,24",
    "FRANCE,GERMANY",
    "BRAZIL,AMERICA,ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY,0.0001",
    "MAIL,SHIP,1994-01-01",
    "special,requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45,MEDIUM POLISHED,49,14,23,45,19,3,36,9",
    "Brand#13,JUMBO PKG",
    "300",
    "Brand#12,Brand#23,Brand#34,1,10,20",
    "forest,1994-01-01,CANADA",
    "SAUDI ARABIA",
    "13,31,23,29,30,18,17",
];

fn query(number: usize) -> String {
    let mut sql = tpchgen::q_and_a::queries::query(number as i32).unwrap().replace("day (3)", "day");
    for (position, value) in Vec::from_iter(PARAMETERS[number - 1].split(',')).iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", position + 1), value);
    }
    let sql = sql.trim().trim_end_matches(';');
    match number {
        // Their own orders have ties.
        3 | 10 | 11 => format!("{sql}, 1"),
        18 => format!("{sql}, 3"),
        15 => {
            let sql = sql.replace("revenue:s", "revenue");
            let [view, select, _] = Vec::from_iter(sql.split(';'))[..] else { panic!("{sql}") };
            format!("{}) {select}", view.replacen("create view", "with", 1).replacen("select", "(select", 1))
        }
        _ => sql.to_owned(),
    }
}

/// Each table's name, primary key and rows.
fn tables(scale: f64) -> [(&'static str, &'static str, Box<dyn RecordBatchReader>); 8] {
    // The usual pool of comments is 300 MiB at any scale.
    let values = Distributions::static_default();
    let text: &TextPool = Box::leak(Box::new(TextPool::new((scale * 300.0 * MIB as f64) as i32, values)));
    macro_rules! rows {
        ($arrow:ident, $generator:ident $(, $scale:expr)?) => {
            Box::new($arrow::new($generator::new_with_distributions_and_text_pool($($scale, 1, 1,)? values, text)))
        };
    }
    [
        ("region", "r_regionkey", rows!(RegionArrow, RegionGenerator)),
        ("nation", "n_nationkey", rows!(NationArrow, NationGenerator)),
        ("part", "p_partkey", rows!(PartArrow, PartGenerator, scale)),
        ("supplier", "s_suppkey", rows!(SupplierArrow, SupplierGenerator, scale)),
        (
            "partsupp",
            "ps_partkey, ps_suppkey",
            Box::new(PartSuppArrow::new(PartSuppGenerator::new_with_text_pool(scale, 1, 1, text))),
        ),
        ("customer", "c_custkey", rows!(CustomerArrow, CustomerGenerator, scale)),
        ("orders", "o_orderkey", rows!(OrderArrow, OrderGenerator, scale)),
        ("lineitem", "l_orderkey, l_linenumber", rows!(LineItemArrow, LineItemGenerator, scale)),
    ]
}

fn columns(schema: &Schema) -> String {
    let columns = schema.fields().iter().map(|field| {
        let sql_type = match field.data_type() {
            DataType::Int32 => "INT",
            DataType::Int64 => "BIGINT",
            DataType::Decimal128(15, 2) => "DECIMAL(15, 2)",
            DataType::Date32 => "DATE",
            _ => "TEXT",
        };
        format!("{} {sql_type} NOT NULL", field.name())
    });
    Vec::from_iter(columns).join(", ")
}

/// DataFusion cuts a quotient short, where ours goes on.
fn extends(cell: &str, expected: &str) -> bool {
    let has_more_places = expected.contains('.') && expected.parse::<f64>().is_ok() && cell.starts_with(expected);
    cell == expected || has_more_places
}

fn compare(scale: f64, memory_bytes: u64) {
    let exact_constants = SessionConfig::new().set_bool("datafusion.sql_parser.parse_float_as_decimal", true);
    let (fixture, model) = (Fixture::with_memory(memory_bytes), SessionContext::new_with_config(exact_constants));
    let mut ours = fixture.connect();
    ours.run("BEGIN");
    for (name, key, rows) in tables(scale) {
        let schema = rows.schema();
        let rows = Arc::new(MemTable::try_new(schema.clone(), vec![rows.map(Result::unwrap).collect()]).unwrap());
        model.register_table(name, rows.clone()).unwrap();
        ours.connection.context().register_table(format!("new_{name}"), rows).unwrap();
        ours.run(&format!("CREATE TABLE {name} ({}, PRIMARY KEY ({key}))", columns(&schema)));
        ours.run(&format!("INSERT INTO {name} SELECT * FROM new_{name}"));
    }
    ours.run_all("CREATE INDEX ON orders (o_orderdate); CREATE INDEX ON part (p_brand, p_container); COMMIT");
    for number in 1..=22 {
        let sql = query(number);
        let expected = texts(&RUNTIME.block_on(async { model.sql(&sql).await?.collect().await }).unwrap());
        assert!(expected.iter().flatten().any(|cell| cell != "NULL"), "query {number} finds nothing");
        let rows = ours.rows(&sql);
        assert_eq!(rows.len(), expected.len(), "query {number}");
        for (cell, expected) in rows.iter().flatten().zip(expected.iter().flatten()) {
            assert!(extends(cell, expected), "query {number} gives {cell} for {expected}");
        }
        println!("query {number}: {} rows agree", expected.len());
    }
    assert!(fixture.budget().usage().peak_memory_bytes() <= memory_bytes);
}

#[test]
fn at_a_hundredth_of_scale_1() {
    compare(0.01, 32 * MIB);
}

#[test]
#[ignore = "takes minutes: cargo test --release -- --ignored"]
fn at_scale_1() {
    compare(1.0, 256 * MIB);
}
