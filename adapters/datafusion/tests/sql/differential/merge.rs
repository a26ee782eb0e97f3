//! MERGE, against the UPDATE, DELETE and INSERT that it stands for.

use fastrand::Rng;

use super::seeds;
use super::sqlite::Sqlite;
use crate::support::{Answer, Fixture, Staging};

#[derive(Clone, Copy)]
enum Action {
    Delete,
    /// The new `k` and `v`.
    Update(&'static str, &'static str),
    Insert(&'static str, &'static str),
}

struct Clause {
    when: &'static str,
    /// What `when` means for a row of the full join.
    applies: &'static str,
    condition: &'static str,
    action: Action,
}

impl Clause {
    fn random(rng: &mut Rng) -> Self {
        use Action::{Delete, Insert, Update};
        let (when, applies, conditions, actions) = match rng.u8(..5) {
            0 | 1 => (
                "MATCHED",
                "t.rowid NOTNULL AND s.rowid NOTNULL",
                ["true", "s.v > t.v", "s.v IS NULL OR t.k > 4"],
                [Delete, Update("t.k", "t.v + s.v"), Update("t.k + 1", "s.v")],
            ),
            2 | 3 => (
                "NOT MATCHED",
                "t.rowid ISNULL",
                ["s.k IS NOT NULL", "s.v > 2", "true"],
                [Insert("s.k", "s.v"), Insert("s.k", "coalesce(s.v, 0)"), Insert("s.k + 1", "0")],
            ),
            _ => (
                "NOT MATCHED BY SOURCE",
                "s.rowid ISNULL",
                ["true", "t.v < 3", "t.k % 2 = 0"],
                [Delete, Update("t.k", "-t.v"), Update("t.k - 1", "t.v")],
            ),
        };
        Self { when, applies, condition: rng.choice(conditions).unwrap(), action: rng.choice(actions).unwrap() }
    }

    fn sql(&self) -> String {
        let action = match self.action {
            Action::Delete => "DELETE".to_owned(),
            Action::Update(k, v) => format!("UPDATE SET k = {k}, v = {v}"),
            Action::Insert(k, v) => format!("INSERT VALUES ({k}, {v})"),
        };
        format!("WHEN {} AND {} THEN {action}", self.when, self.condition)
    }
}

/// `None` is a refusal.
fn merge_in_steps(sqlite: &Sqlite, on: &str, clauses: &[Clause]) -> Option<Answer> {
    let case = |result: fn(Action) -> &'static str| {
        let arms =
            clauses.iter().map(|c| format!("WHEN {} AND ({}) THEN {}", c.applies, c.condition, result(c.action)));
        format!("CASE {} END", Vec::from_iter(arms).join(" "))
    };
    let verb = case(|action| match action {
        Action::Delete => "'delete'",
        Action::Update(..) => "'update'",
        Action::Insert(..) => "'insert'",
    });
    let k = case(|action| if let Action::Update(k, _) | Action::Insert(k, _) = action { k } else { "NULL" });
    let v = case(|action| if let Action::Update(_, v) | Action::Insert(_, v) = action { v } else { "NULL" });
    let steps = format!("SELECT t.k AS old, {verb} AS verb, {k} AS k, {v} AS v FROM t FULL JOIN s ON {on}");
    sqlite.run(&format!("DROP TABLE IF EXISTS steps; CREATE TABLE steps AS {steps} WHERE verb NOTNULL")).unwrap();
    if !sqlite.rows("SELECT 1 FROM steps WHERE old NOTNULL GROUP BY old HAVING count(*) > 1").unwrap().is_empty() {
        return None;
    }
    let answer = sqlite.by_end_state("t", || {
        sqlite.run("DELETE FROM loose WHERE k IN (SELECT old FROM steps WHERE verb = 'delete')")?;
        sqlite.run("UPDATE loose SET k = steps.k, v = steps.v FROM steps WHERE old = loose.k AND verb = 'update'")?;
        sqlite.run("INSERT INTO loose SELECT k, v FROM steps WHERE verb = 'insert'")?;
        Ok(Answer::Changed(sqlite.rows("SELECT 1 FROM steps")?.len() as u64))
    });
    answer.inspect_err(|error| assert!(error.to_string().contains("constraint failed"), "{error}")).ok()
}

#[test]
fn merge_does_what_its_equivalent_statements_do() {
    let (mut refusals, mut changed_rows) = (0, 0);
    for seed in seeds(0..4) {
        let (mut rng, sqlite) = (Rng::with_seed(seed), Sqlite::new());
        let fixture = Fixture::staging([Staging::InMemory, Staging::Spilled][seed as usize % 2]);
        let mut ours = fixture.connect();
        let key = ["PRIMARY KEY", "UNIQUE"][seed as usize / 2 % 2];
        let mut script =
            format!("BEGIN; CREATE TABLE t (k INT NOT NULL {key}, v INT NOT NULL); CREATE TABLE s (k INT, v INT)");
        for _ in 0..25 {
            let mut value = |end| if rng.u8(..15) == 0 { "NULL".to_owned() } else { rng.u8(..end).to_string() };
            let source = Vec::from_iter((0..5).map(|_| format!("({}, {})", value(24), value(6)))).join(", ");
            script += &format!("; DELETE FROM s; INSERT INTO s VALUES {source}");
            script += "; INSERT INTO t SELECT k + 2, 3 FROM s WHERE k > 0 ON CONFLICT DO NOTHING";
            sqlite.run(&script).unwrap();
            ours.run_all(&script);
            script = "SAVEPOINT round".to_owned();

            let on = rng.choice(["t.k = s.k", "t.k = s.k", "t.k = s.k AND s.v > 1", "t.k BETWEEN s.k AND s.k + 1"]);
            let clauses = Vec::from_iter((0..rng.u8(1..5)).map(|_| Clause::random(&mut rng)));
            let whens = Vec::from_iter(clauses.iter().map(Clause::sql)).join(" ");
            let sql = format!("MERGE INTO t USING s ON {} {whens}", on.unwrap());
            let is_due = |message: &str| ["duplicate key", "NOT NULL", "twice"].iter().any(|why| message.contains(why));
            let answer = ours.try_run(&sql).inspect_err(|error| assert!(is_due(&error.to_string()), "{sql}\n{error}"));
            match answer {
                Ok(Answer::Changed(rows)) => changed_rows += rows,
                _ => refusals += 1,
            }
            assert_eq!(answer.ok(), merge_in_steps(&sqlite, on.unwrap(), &clauses), "seed {seed}: {sql}");
            let all = "SELECT * FROM t ORDER BY k";
            assert_eq!(ours.rows(all), sqlite.rows(all).unwrap(), "seed {seed}: {sql}");
        }
    }
    assert!(refusals > 5 && changed_rows > 100, "{refusals} {changed_rows}");
}
