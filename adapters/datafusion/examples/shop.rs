//! A small shop: two migrations, orders in transactions that are run again after a conflict, and a report.
//!
//! ```sh
//! cargo run --example shop
//! ```

use std::path::Path;

use datafusion_overspill::datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion_overspill::datafusion::arrow::datatypes::Int64Type;
use datafusion_overspill::datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion_overspill::datafusion::error::Result;
use datafusion_overspill::datafusion::scalar::ScalarValue;
use datafusion_overspill::{Connection, Engine, Prepared, error_kind, violation};
use overspill::{Budget, Database, ErrorKind};

const MIGRATIONS: [&[&str]; 2] = [
    &[
        "CREATE TABLE customers (id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, email TEXT NOT NULL)",
        "CREATE UNIQUE INDEX one_account ON customers (lower(email))",
        "CREATE TABLE products (sku TEXT PRIMARY KEY, price DECIMAL(8, 2) NOT NULL,
             stock INT NOT NULL CONSTRAINT in_stock CHECK (stock >= 0))",
        "CREATE TABLE orders (id BIGSERIAL PRIMARY KEY, customer BIGINT NOT NULL REFERENCES customers ON DELETE CASCADE)",
        "CREATE TABLE lines (order_id BIGINT REFERENCES orders ON DELETE CASCADE, sku TEXT REFERENCES products,
             amount INT NOT NULL CHECK (amount > 0), price DECIMAL(8, 2) NOT NULL, PRIMARY KEY (order_id, sku))",
        "INSERT INTO products VALUES ('tea', 4.50, 10), ('pot', 19.99, 2)",
    ],
    &[
        "ALTER TABLE orders ADD COLUMN status TEXT NOT NULL DEFAULT 'open' CHECK (status IN ('open', 'sent'))",
        "ALTER TABLE lines RENAME COLUMN price TO unit_price",
        "ALTER TABLE lines ADD COLUMN total DECIMAL(10, 2) GENERATED ALWAYS AS (amount * unit_price) STORED",
        "CREATE VIEW spending AS SELECT email, count(DISTINCT o.id) AS orders, sum(total) AS spent
             FROM customers c JOIN orders o ON o.customer = c.id JOIN lines ON order_id = o.id GROUP BY email",
    ],
];

struct Shop {
    connection: Connection,
    sign_up: Prepared,
    open_order: Prepared,
    take_stock: Prepared,
    add_line: Prepared,
}

fn first_cell(batches: &[RecordBatch]) -> Result<ScalarValue> {
    match batches.iter().find(|batch| batch.num_rows() > 0) {
        Some(batch) => ScalarValue::try_from_array(batch.column(0), 0),
        None => Ok(ScalarValue::Null),
    }
}

impl Shop {
    fn new(engine: &Engine) -> Result<Self> {
        let connection = engine.connect();
        Ok(Self {
            sign_up: connection.prepare(
                "INSERT INTO customers (email) VALUES ($1)
                 ON CONFLICT (lower(email)) DO UPDATE SET email = customers.email RETURNING id",
            )?,
            open_order: connection.prepare("INSERT INTO orders (customer) VALUES ($1) RETURNING id")?,
            take_stock: connection.prepare("UPDATE products SET stock = stock - $2 WHERE sku = $1 RETURNING price")?,
            add_line: connection.prepare("INSERT INTO lines VALUES ($1, $2, $3, $4)")?,
            connection,
        })
    }

    /// Each migration is one transaction, so it is applied whole or not at all.
    async fn migrate_to(&mut self, version: usize) -> Result<()> {
        let connection = &mut self.connection;
        connection.execute("CREATE TABLE IF NOT EXISTS migrations (number SERIAL PRIMARY KEY)").await?;
        let applied = connection.execute("SELECT count(*) FROM migrations").await?.collect().await?;
        for migration in &MIGRATIONS[applied[0].column(0).as_primitive::<Int64Type>().value(0) as usize..version] {
            for sql in [&["BEGIN"], *migration, &["INSERT INTO migrations DEFAULT VALUES", "COMMIT"]].concat() {
                connection.execute(sql).await?;
            }
        }
        Ok(())
    }

    async fn order(&mut self, email: &str, items: &[(&str, i32)]) -> Result<()> {
        loop {
            self.connection.execute("BEGIN").await?;
            if let Err(error) = self.write_order(email, items).await {
                self.connection.execute("ROLLBACK").await?;
                return Err(error);
            }
            match self.connection.execute("COMMIT").await {
                Err(error) if error_kind(&error) == Some(ErrorKind::Conflict) => {}
                outcome => return outcome.map(drop),
            }
        }
    }

    async fn write_order(&mut self, email: &str, items: &[(&str, i32)]) -> Result<()> {
        let Self { connection, sign_up, open_order, take_stock, add_line } = self;
        let mut run = async |statement: &Prepared, values: Vec<ScalarValue>| {
            first_cell(&connection.execute_prepared(statement, values).await?.collect().await?)
        };
        let customer = run(sign_up, vec![email.into()]).await?;
        let order = run(open_order, vec![customer]).await?;
        for &(sku, amount) in items {
            let price = run(take_stock, vec![sku.into(), amount.into()]).await?;
            run(add_line, vec![order.clone(), sku.into(), amount.into(), price]).await?;
        }
        Ok(())
    }
}

async fn run(path: &Path) -> Result<String, Box<dyn std::error::Error>> {
    let engine = Engine::new(Database::open(path, &Budget::default())?)?;
    let (mut shop, mut other_till) = (Shop::new(&engine)?, Shop::new(&engine)?);
    shop.migrate_to(1).await?;
    shop.order("ada@example.com", &[("tea", 2), ("pot", 1)]).await?;

    // The old orders get the new columns, and the prepared statements go on working.
    shop.migrate_to(2).await?;
    tokio::try_join!(shop.order("ADA@example.com", &[("tea", 1)]), other_till.order("bob@example.com", &[("tea", 3)]))?;

    let refusal = shop.order("cy@example.com", &[("tea", 1), ("pot", 5)]).await.err();
    let broken = refusal.as_ref().and_then(violation).map_or("nothing", |violation| violation.name());
    let spending = shop.connection.execute("SELECT * FROM spending ORDER BY email").await?.collect().await?;
    Ok(format!("Five pots are refused by {broken}.\n{}", pretty_format_batches(&spending)?))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    println!("{}", run(&folder.path().join("shop.db")).await?);
    Ok(())
}

#[tokio::test]
async fn the_report_has_every_order_that_was_in_stock() {
    let folder = tempfile::tempdir().unwrap();
    let report = run(&folder.path().join("shop.db")).await.unwrap();
    let words = Vec::from_iter(report.split([' ', '\n', '|', '+', '-']).filter(|word| !word.is_empty()));
    assert_eq!(
        words.join(" "),
        "Five pots are refused by in_stock. email orders spent ada@example.com 2 33.49 bob@example.com 1 13.50"
    );
}
