//! Statements that mean the same in both dialects, on the tables `t` and `s`. Values are few, so that they collide.

use fastrand::Rng;

pub const TABLES: [&str; 2] = ["t", "s"];
const COLUMNS: [&str; 5] = ["k", "a", "b", "c", "d"];
const INTEGERS: [&str; 3] = ["k", "a", "b"];
const TEXTS: [&str; 7] = ["''", "'a'", "'a b'", "'ab'", "'B'", "'é'", "'it''s longer than a view holds'"];
const FLOATS: [&str; 5] = ["-2.5", "0.0", "0.25", "1.0", "7.5"];
const PRIMARY_KEYS: [&str; 4] = ["k", "k", "c, k", ""];
const UNIQUE_KEYS: [&str; 5] = ["a", "a, c", "d, b", "", ""];

pub struct Generator {
    rng: Rng,
    /// For each table, the columns of its primary and unique keys.
    keys: [Vec<&'static str>; 2],
    /// Inside BEGIN, the savepoints.
    savepoints: Option<Vec<u8>>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), keys: Default::default(), savepoints: None }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn list(&mut self, most: usize, mut item: impl FnMut(&mut Self) -> String) -> String {
        Vec::from_iter((0..self.rng.usize(1..=most)).map(|_| item(self))).join(", ")
    }

    pub fn create_table(&mut self, table: usize) -> String {
        let (primary, unique) = (self.pick(&PRIMARY_KEYS), self.pick(&UNIQUE_KEYS));
        // SQLite lets a primary key be NULL unless it is told otherwise.
        let c = if primary.contains('c') { "NOT NULL" } else { "" };
        let mut parts = format!("k BIGINT NOT NULL, a INT, b INT NOT NULL DEFAULT 7, c TEXT {c} DEFAULT 'a', d DOUBLE");
        for (kind, columns) in [("PRIMARY KEY", primary), ("UNIQUE", unique)] {
            if !columns.is_empty() {
                parts += &format!(", {kind} ({columns})");
                self.keys[table].push(columns);
            }
        }
        format!("CREATE TABLE {} ({parts})", TABLES[table])
    }

    /// Makes or drops an index that is not unique, and so changes no answer.
    pub fn plain_index(&mut self) -> String {
        let (table, first, second) = (self.pick(&TABLES), self.rng.usize(..5), self.rng.usize(..8));
        let columns = match COLUMNS.get(second).filter(|_| second != first) {
            Some(second) => format!("{}, {second}", COLUMNS[first]),
            None => COLUMNS[first].to_owned(),
        };
        match self.rng.u8(..5) {
            0 => format!("DROP INDEX IF EXISTS {table}_{first}"),
            _ => format!("CREATE INDEX IF NOT EXISTS {table}_{first} ON {table} ({columns})"),
        }
    }

    pub fn statement(&mut self) -> String {
        let table = self.rng.usize(..2);
        let (name, other) = (TABLES[table], TABLES[1 - table]);
        match self.rng.u8(..100) {
            0..28 => self.insert(table),
            28..44 => self.update(name, other),
            44..49 => format!("DELETE FROM {name} AS x WHERE {} AND {}", self.comparison("x"), self.filter()),
            49..82 => self.query(name, other),
            82 => format!("CREATE UNIQUE INDEX IF NOT EXISTS {name}_u ON {name} (b, {})", self.pick(&["a", "k"])),
            83 => format!("DROP INDEX IF EXISTS {name}_u"),
            _ => self.control(),
        }
    }

    fn control(&mut self) -> String {
        let (choice, name) = (self.rng.u8(..12), self.rng.u8(..3));
        let Some(savepoints) = &mut self.savepoints else {
            self.savepoints = Some(Vec::new());
            return "BEGIN".to_owned();
        };
        let name =
            if choice < 10 && !savepoints.is_empty() { *self.rng.choice(savepoints.iter()).unwrap() } else { name };
        let found = savepoints.iter().rposition(|known| *known == name);
        match choice {
            0..2 => {
                self.savepoints = None;
                ["COMMIT", "ROLLBACK"][usize::from(choice)].to_owned()
            }
            6.. if !savepoints.is_empty() => {
                let is_release = choice % 3 == 0;
                savepoints.truncate(found.map_or(usize::MAX, |found| found + usize::from(!is_release)));
                format!("{} SAVEPOINT p{name}", if is_release { "RELEASE" } else { "ROLLBACK TO" })
            }
            _ => {
                let name = self.rng.u8(..3);
                savepoints.push(name);
                format!("SAVEPOINT p{name}")
            }
        }
    }

    fn literal(&mut self, column: &str) -> String {
        match column {
            _ if self.rng.u8(..if column == "k" || column == "b" { 60 } else { 7 }) == 0 => "NULL".to_owned(),
            "k" => (self.rng.i32(-12..12) * self.pick(&[1, 1, 1, 100])).to_string(),
            "c" => self.pick(&TEXTS).to_owned(),
            "d" => self.pick(&FLOATS).to_owned(),
            _ => self.rng.i32(-4..9).to_string(),
        }
    }

    fn comparison(&mut self, alias: &str) -> String {
        let column = self.pick(&COLUMNS);
        let not = self.pick(&["", "", "NOT "]);
        let test = match self.rng.u8(..10) {
            0 => format!("IS {not}NULL"),
            1 | 2 => format!("{not}IN ({})", self.list(6, |this| this.literal(column))),
            3 => format!("{not}BETWEEN {} AND {}", self.literal(column), self.literal(column)),
            4 if column != "c" => format!("{} {}", self.pick(&["<", ">=", "="]), self.pick(&FLOATS)),
            _ => format!("{} {}", self.pick(&["=", "=", "<>", "<", "<=", ">", ">="]), self.literal(column)),
        };
        format!("{alias}.{column} {test}")
    }

    fn condition(&mut self, alias: &str) -> String {
        match self.rng.u8(..8) {
            0 | 1 => format!("({} AND {})", self.condition(alias), self.comparison(alias)),
            2 | 3 => format!("({} OR {})", self.condition(alias), self.comparison(alias)),
            4 => format!("NOT ({})", self.comparison(alias)),
            _ => self.comparison(alias),
        }
    }

    /// About the row `x`.
    fn filter(&mut self) -> String {
        let (own, theirs) = (self.pick(&INTEGERS), self.pick(&INTEGERS));
        let (not, from) =
            (self.pick(&["", "NOT "]), format!("{} AS y WHERE {}", self.pick(&TABLES), self.condition("y")));
        match self.rng.u8(..9) {
            0 => format!("x.{own} {not}IN (SELECT y.{theirs} FROM {from})"),
            1 => format!("{not}EXISTS (SELECT 1 FROM {from} AND y.{theirs} = x.{own})"),
            2 => format!("x.{own} < (SELECT max(y.{theirs}) FROM {from})"),
            3 => format!("({} OR x.{own} {not}IN (SELECT y.{theirs} FROM {from}))", self.comparison("x")),
            _ => self.condition("x"),
        }
    }

    pub fn insert(&mut self, table: usize) -> String {
        let columns = self.pick(&[&COLUMNS[..], &COLUMNS[..], &["d", "k"], &["c", "a", "k"]]);
        let rows = match self.rng.u8(..4) {
            0 => {
                let values = columns.iter().map(|&column| match column {
                    "k" => format!("x.k + {}", self.rng.u8(..4)),
                    other => format!("x.{other}"),
                });
                let (values, from, filter) = (Vec::from_iter(values).join(", "), self.pick(&TABLES), self.filter());
                format!("SELECT {values} FROM {from} AS x WHERE {filter} ORDER BY {} LIMIT 9", self.total_order())
            }
            _ => {
                let row = |this: &mut Self| Vec::from_iter(columns.iter().map(|c| this.literal(c))).join(", ");
                format!("VALUES {}", self.list(7, |this| format!("({})", row(this))))
            }
        };
        format!("INSERT INTO {} ({}) {rows}{}", TABLES[table], columns.join(", "), self.on_conflict(table))
    }

    fn on_conflict(&mut self, table: usize) -> String {
        let name = TABLES[table];
        match (self.rng.u8(..8), self.rng.choice(self.keys[table].clone())) {
            (0 | 1, _) => String::new(),
            (2, Some(key)) => format!(" ON CONFLICT ({key}) DO NOTHING"),
            (3..6, Some(key)) => {
                let set =
                    self.pick(&["b = (b * 3 + excluded.b) % 9", "a = excluded.a, d = 1.0", "k = k + 1", "c = NULL"]);
                let filter = if self.rng.bool() { String::new() } else { format!(" WHERE {}", self.condition(name)) };
                format!(" ON CONFLICT ({key}) DO UPDATE SET {set}{filter}")
            }
            _ => " ON CONFLICT DO NOTHING".to_owned(),
        }
    }

    fn update(&mut self, name: &str, other: &str) -> String {
        let (column, integer, filter) = (self.pick(&COLUMNS), self.pick(&INTEGERS), self.filter());
        let (set, from) = match self.rng.u8(..8) {
            0 => (format!("{integer} = x.{integer} + 1"), String::new()),
            1 => ("a = x.b, b = coalesce(x.a, 0)".to_owned(), String::new()),
            2 => (format!("a = (SELECT min(y.b) FROM {other} AS y WHERE y.{column} = x.{column})"), String::new()),
            5 => {
                let groups = format!("SELECT {column} AS g, max(b) AS top FROM {other} GROUP BY {column}");
                (format!("a = (SELECT y.top FROM ({groups}) AS y WHERE y.g = x.{column})"), String::new())
            }
            3 => {
                let groups = format!("SELECT {column} AS g, count(*) AS n FROM {other} GROUP BY {column}");
                (format!("{integer} = x.b - z.n"), format!("FROM ({groups}) AS z WHERE z.g = x.{column} AND"))
            }
            4 => ("b = x.b - 1".to_owned(), format!("FROM {other} AS z WHERE z.{column} = x.{column} AND")),
            _ => (format!("{column} = {}", self.literal(column)), String::new()),
        };
        format!("UPDATE {name} AS x SET {set} {} {filter}", if from.is_empty() { "WHERE" } else { &from })
    }

    fn direction(&mut self) -> &'static str {
        self.pick(&[
            "NULLS LAST",
            "NULLS LAST",
            "DESC NULLS FIRST",
            "DESC NULLS FIRST",
            "NULLS FIRST",
            "DESC NULLS LAST",
        ])
    }

    fn total_order(&mut self) -> String {
        let mut columns = COLUMNS;
        self.rng.shuffle(&mut columns);
        columns.map(|column| format!("x.{column} {}", self.direction())).join(", ")
    }

    fn query(&mut self, name: &str, other: &str) -> String {
        let (column, filter) = (self.pick(&COLUMNS), self.filter());
        let limit = self.pick(&["", "", " LIMIT 1", " LIMIT 4", " LIMIT 3 OFFSET 2"]);
        match self.rng.u8(..6) {
            0 => format!("SELECT count(*), sum(x.a), min(x.c), max(x.d) FROM {name} AS x WHERE {filter}"),
            1 => format!(
                "SELECT count(*), sum(z.b) FROM {name} AS x LEFT JOIN {other} AS z ON z.{column} = x.{column} WHERE {filter}"
            ),
            2 => format!("SELECT * FROM {name} AS x WHERE {filter} ORDER BY {}{limit}", self.total_order()),
            // Orders that an index can give. Ties do not show, since the columns are those that are sorted.
            3 => {
                let (second, direction) = (self.pick(&COLUMNS), self.direction());
                let order = format!("x.{column} {direction}, x.{second} {direction}");
                format!(
                    "SELECT x.{column} AS p, x.{second} AS q FROM {name} AS x WHERE {filter} ORDER BY {order}{limit}"
                )
            }
            _ => format!("SELECT x.{column} FROM {name} AS x WHERE {filter} ORDER BY 1 {}{limit}", self.direction()),
        }
    }
}
