//! Running a statement here and in PostgreSQL, and judging the two outcomes.

use bigdecimal::BigDecimal;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion_overspill::{Output, as_text, has_own_text};

use crate::postgres::{Failure, Reply, Server, Session};
use crate::support::{Client, Fixture, RUNTIME, Staging};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errors {
    /// The statement is sound, whatever the rows.
    Never,
    /// If it fails in one, it must in the other.
    Alike,
    /// Either may leave out a part that fails, as in `NULL + 1 / 0`.
    MayBeSkipped,
}

/// Our refusals of values that PostgreSQL holds. The README lists them.
const LIMITS: [&str; 5] = [
    "NaN is out of range for NUMERIC",
    "Infinity is out of range for NUMERIC",
    "for NUMERIC, which has 36 decimal places",
    "more decimal places than the 36",
    "is out of range for NUMERIC$",
];
/// These give any one of some equal values, or equal values in any order.
const CHOICES: [&str; 9] = [
    "GROUP BY",
    "DISTINCT",
    "UNION",
    "INTERSECT",
    "EXCEPT",
    "WITHIN GROUP",
    "NATURAL",
    "SELECT x.span FROM",
    "SELECT span FROM",
];
/// What a part that PostgreSQL skipped may fail with.
const DATA_ERRORS: [&str; 8] = [
    "out of range",
    "Divide by zero",
    "is no valid",
    "is too long",
    "negative",
    "must be at least 1",
    "must not be zero",
    "the format \"",
];

pub struct Pair {
    ours: Client,
    fixture: Fixture,
    theirs: Session,
    history: String,
    faults: Vec<String>,
    /// The statements that succeeded alike.
    pub answers: usize,
}

/// A value's type and text.
type Cell = (DataType, Option<String>);

impl Pair {
    pub fn new(server: &Server, staging: Staging) -> Self {
        let (fixture, mut theirs) = (Fixture::staging(staging), server.connect());
        theirs.run("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
        Self { ours: fixture.connect(), fixture, theirs, history: String::new(), faults: Vec::new(), answers: 0 }
    }

    #[track_caller]
    pub fn set_up(&mut self, sql: &str) {
        self.history += &format!("{sql};\n");
        self.theirs.run(sql);
        self.ours.run(sql);
    }

    /// Only here, since a failure would end PostgreSQL's transaction.
    pub fn begin_ours(&mut self) {
        self.ours.run("BEGIN");
    }

    fn run_ours(&mut self, sql: &str) -> Result<(Vec<Vec<Cell>>, Option<u64>)> {
        self.ours.spill();
        let batches = RUNTIME.block_on(async {
            Ok::<_, datafusion::error::DataFusionError>(match self.ours.connection.execute(sql).await? {
                Output::Changed(rows) => (Vec::new(), Some(rows)),
                other => (other.collect().await?, None),
            })
        });
        let (batches, changed) = batches?;
        let mut rows = Vec::new();
        for batch in batches {
            rows.extend(self.cells(&batch)?);
        }
        Ok((rows, changed))
    }

    fn cells(&mut self, batch: &RecordBatch) -> Result<Vec<Vec<Cell>>> {
        let texts: Vec<ArrayRef> = batch.columns().iter().map(as_text).collect::<Result<_>>()?;
        let cell = |row: usize, (text, column): (&ArrayRef, &ArrayRef)| {
            (column.data_type().clone(), text.is_valid(row).then(|| text.as_string_view().value(row).to_owned()))
        };
        Ok((0..batch.num_rows())
            .map(|row| texts.iter().zip(batch.columns()).map(|pair| cell(row, pair)).collect())
            .collect())
    }

    /// Says whether both databases are still the same.
    pub fn compare(&mut self, sql: &str, errors: Errors) -> bool {
        let (ours, theirs) = (self.run_ours(sql), self.theirs.try_run(sql));
        let are_same = ours.is_ok() == theirs.is_ok();
        if !sql.starts_with(['S', 'W']) {
            self.history += &format!("{sql};\n");
        }
        let has = |error: &str, words: &[&str]| words.iter().any(|words| format!("{error}$").contains(words));
        let fault = match (ours, theirs) {
            (Ok(ours), Ok(theirs)) => self.difference(sql, ours, theirs),
            (Err(ours), _) if ours.to_string().contains("Internal error") => Some(ours.to_string()),
            // It has no answer to compare with.
            (Ok(_), Err(theirs)) if theirs.message.starts_with("FULL JOIN is only supported") => None,
            (_, Err(Failure { code, message }))
                if errors == Errors::Never || (errors == Errors::MayBeSkipped && !code.starts_with("22")) =>
            {
                Some(format!("the template is at fault: {message}"))
            }
            (Err(_), Err(_)) => None,
            // We convert a value only for a row that takes it.
            (Ok((_, Some(0))), Err(_)) => return true,
            (Ok(_), Err(_)) if errors == Errors::MayBeSkipped => None,
            (Ok((rows, _)), Err(theirs)) => Some(format!("we give {}, and it: {}", shown(&rows), theirs.message)),
            (Err(ours), Ok(_)) if has(&ours.to_string(), &LIMITS) => None,
            (Err(ours), Ok(_))
                if errors == Errors::MayBeSkipped && has(&ours.to_string(), &DATA_ERRORS) && may_skip(sql) =>
            {
                None
            }
            (Err(ours), Ok(theirs)) => Some(format!("it gives {:.80}, and we: {ours}", format!("{:?}", theirs.rows))),
        };
        let Some(fault) = fault else { return are_same };
        let operands = self.operands(sql);
        self.faults.push(format!("{sql}{operands}\n{fault}"));
        false
    }

    fn difference(
        &mut self,
        sql: &str,
        (rows, changed): (Vec<Vec<Cell>>, Option<u64>),
        theirs: Reply,
    ) -> Option<String> {
        let count = changed.unwrap_or(rows.len() as u64);
        if count != theirs.count && (changed.is_some() || rows.len() != theirs.rows.len()) {
            return Some(format!("we have {count} rows, and it {}", theirs.count));
        }
        for (ours, theirs) in rows.iter().zip(&theirs.rows) {
            if ours.len() != theirs.len() {
                return Some(format!("we have {} columns, and it {}", ours.len(), theirs.len()));
            } else if let Some(at) = ours.iter().zip(theirs).position(|(ours, theirs)| !self.is_same(sql, ours, theirs))
            {
                let (key, column) = (&theirs[0], at + 1);
                return Some(format!(
                    "in column {column} of the row {key:?}, we give {:?}, and it {:?}",
                    ours[at].1, theirs[at]
                ));
            }
        }
        self.answers += 1;
        None
    }

    fn is_same(&mut self, sql: &str, (data_type, ours): &Cell, theirs: &Option<String>) -> bool {
        let (Some(ours), Some(theirs)) = (ours, theirs) else { return ours == theirs };
        let is_near = |tolerance: f64| {
            let (Ok(ours), Ok(theirs)) = (ours.parse::<f64>(), theirs.parse::<f64>()) else { return false };
            ours == theirs || (ours - theirs).abs() <= theirs.abs() * tolerance
        };
        let in_postgres = |session: &mut Session, name| {
            session.run(&format!("SELECT '{ours}'::{name} = '{theirs}'")).rows[0][0].as_deref() == Some("t")
        };
        match data_type {
            _ if ours == theirs => true,
            DataType::Boolean => ours[..1] == *theirs,
            // We print it in UTC here.
            DataType::Timestamp(_, Some(_)) => in_postgres(&mut self.theirs, "TIMESTAMPTZ"),
            // Which of `1 day` and `24 hours` stands for both is left open.
            DataType::Interval(_) if sql.contains("span") && CHOICES.iter().any(|word| sql.contains(word)) => {
                in_postgres(&mut self.theirs, "INTERVAL")
            }
            // As outside an array, either zero may stand for both.
            DataType::List(item) if *item.data_type() == DataType::Float64 => in_postgres(&mut self.theirs, "FLOAT8[]"),
            DataType::Float32 => ours.parse::<f32>().ok() == theirs.parse().ok(),
            DataType::Float64 => is_near(1e-14),
            // A quotient's last digit depends on the scales of its operands, which PostgreSQL keeps for each value.
            _ if data_type.is_numeric() => {
                ours.parse::<BigDecimal>().ok() == theirs.parse().ok()
                    || (has_own_text(data_type)
                        && (sql.contains('/') || sql.contains("avg(") || theirs.len() > 36)
                        && is_near(1e-15))
            }
            _ => false,
        }
    }

    /// For a statement on one row, the columns that it names.
    fn operands(&mut self, sql: &str) -> String {
        let Some((expression, id)) = sql.rsplit_once(" WHERE id = ").filter(|(_, id)| id.parse::<u8>().is_ok()) else {
            return String::new();
        };
        let names =
            expression.split("x.").skip(1).filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphabetic()).next());
        let list = Vec::from_iter(names.map(|name| format!(", '{name}=' || quote_nullable({name})"))).concat();
        let reply = self.theirs.run(&format!("SELECT ' --'{list} FROM t WHERE id = {id}"));
        Vec::from_iter(reply.rows.into_iter().flatten().flatten()).join(" ")
    }

    /// Each fault names a file with the statements that led to it.
    pub fn finish(self, seed: u64) -> Vec<String> {
        self.fixture.database().check().unwrap();
        let test = std::thread::current().name().unwrap_or_default().rsplit(':').next().unwrap_or_default().to_owned();
        let path = format!("{}/{test}-{seed}.sql", env!("CARGO_TARGET_TMPDIR"));
        if !self.faults.is_empty() {
            std::fs::write(&path, &self.history).unwrap();
        }
        self.faults.into_iter().map(|fault| format!("{fault}\nafter {path}")).collect()
    }
}

/// PostgreSQL drops the other operands of a constant NULL, and those after one that decides.
fn may_skip(sql: &str) -> bool {
    let may_give_null = ["NULL", "nullif", "::JSON ->", "regexp_substr(", "substring("];
    let may_decide = [" AND ", " OR ", " IN (", " ANY (", " ALL (", "BETWEEN", "CASE", "coalesce", ") = (", ", x."];
    may_give_null.iter().chain(&may_decide).any(|word| sql.contains(word))
}

fn shown(rows: &[Vec<Cell>]) -> String {
    format!("{:?}", Vec::from_iter(rows.iter().take(3).flatten().map(|(_, text)| text)))
}
