//! Filling the holes of templates.

use std::collections::HashMap;

use super::ROWS;
use super::columns::{COLUMNS, Column, ODD_CONSTANTS, OTHER_TYPES, constants};
use super::expressions::{PATTERNS, SMALL_NUMBERS, fallible, safe};
use super::pair::Errors;
use super::queries::{AGGREGATES, CHANGES, CONDITIONS, CORPUS_STYLE, RELATIONS, VALUES, WINDOWED};

pub struct Writer {
    pub random: fastrand::Rng,
    /// The aliases in scope.
    aliases: Vec<char>,
    /// How many more levels an expression may have.
    depth: usize,
    may_fail: bool,
    /// Then `g` and `id` may be large.
    has_changed_rows: bool,
    /// The statement's expressions so far, for later holes to repeat.
    written: Vec<Written>,
}

struct Written {
    kind: char,
    /// Those that it may refer to.
    aliases: Vec<char>,
    sql: String,
}

/// What is chosen once for all the holes of a template.
struct Choices {
    first: &'static Column,
    second: &'static Column,
    /// The text of each hole that starts with `@`.
    kept: HashMap<String, String>,
}

impl Writer {
    pub fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            aliases: Vec::new(),
            depth: 0,
            may_fail: false,
            has_changed_rows: false,
            written: Vec::new(),
        }
    }

    pub fn pick<'a, T>(&mut self, all: &'a [T]) -> &'a T {
        &all[self.random.usize(..all.len())]
    }

    fn one_of(&mut self, between_bars: &'static str) -> &'static str {
        self.pick::<&str>(&Vec::from_iter(between_bars.split('|')))
    }

    fn value_for(&mut self, column: &Column) -> &'static str {
        if self.random.u8(..7) == 0 { "NULL" } else { self.one_of(column.values) }
    }

    pub fn row(&mut self) -> String {
        Vec::from_iter(COLUMNS.iter().map(|column| self.value_for(column))).join(", ")
    }

    fn statement(&mut self, template: &str, depth: usize, may_fail: bool) -> String {
        (self.aliases, self.depth, self.may_fail) = (vec!['x'], depth, may_fail);
        self.written.clear();
        self.fill(template)
    }

    /// One expression of one row.
    pub fn computation(&mut self) -> (String, Errors) {
        let (id, kind) = (self.random.usize(1..=ROWS), *self.pick(&Vec::from_iter("iiidddffssbbDttzTvuy".chars())));
        let (expression, errors) = match self.random.u8(..10) {
            0 | 1 => {
                let declared = if self.random.bool() { self.one_of(OTHER_TYPES) } else { self.pick(&COLUMNS).declared };
                (format!("CAST({} AS {declared})", self.odd_value(declared)), Errors::Alike)
            }
            2..=5 => {
                let template = self.pick(fallible(kind));
                (self.statement(template, 0, true), Errors::Alike)
            }
            _ => (self.statement(&format!("{{{kind}}}"), 3, true), Errors::MayBeSkipped),
        };
        (format!("SELECT {expression} FROM t x WHERE id = {id}"), errors)
    }

    /// Of any type, but for what the README lists as different.
    fn odd_value(&mut self, declared: &str) -> String {
        loop {
            let value = match self.random.u8(..3) {
                0 => format!("x.{}", self.pick(&COLUMNS).name),
                _ => format!("({})", self.one_of(ODD_CONSTANTS)),
            };
            let is_text = declared == "TEXT" || declared.starts_with("VARCHAR");
            let has_own_scale = ["x.free", "(1e300)", "(1e-300)", "(1e39)"].contains(&&*value);
            let is_uuid_and_bytes = [("x.tag", "BYTEA"), ("x.bytes", "UUID")].contains(&(&*value, declared));
            // It casts booleans to and from INT alone, and DuckDB to and from any integer.
            let is_boolean_and_wide = (["x.flag", "(true)"].contains(&&*value)
                && ["SMALLINT", "BIGINT"].contains(&declared))
                || (["x.small", "x.big"].contains(&&*value) && declared == "BOOLEAN");
            if !(is_boolean_and_wide || is_text && has_own_scale || is_uuid_and_bytes) {
                return value;
            }
        }
    }

    /// Some read a subquery in the place of a table.
    pub fn query(&mut self, templates: &[&str]) -> String {
        let (mut template, depth) = (self.pick(templates).to_string(), self.random.usize(1..=2));
        for (table, subquery) in [(" t x", " {R} x"), (" u y", " {R} y")] {
            if self.random.u8(..3) == 0 {
                template = template.replace(table, subquery);
            }
        }
        self.statement(&template, depth, false)
    }

    pub fn change(&mut self) -> (String, Errors) {
        let (id, column) = (self.random.usize(1..=ROWS), self.pick(&COLUMNS));
        let name = column.name;
        self.has_changed_rows = true;
        let sql = match self.random.u8(..6) {
            0 | 1 => {
                let template = self.pick(CHANGES);
                return (self.statement(template, 1, false), Errors::Never);
            }
            2 => {
                let template = if "idf".contains(column.kind) { "{n}" } else { &format!("{{{}}}", column.kind) };
                return (
                    self.statement(&format!("UPDATE t x SET {name} = {template} WHERE id = {id}"), 1, true),
                    Errors::MayBeSkipped,
                );
            }
            // PostgreSQL parses only a constant for a column of another type, and we any text.
            _ => loop {
                match self.odd_value(column.declared) {
                    value if ["x.s", "x.code"].contains(&&*value) && column.kind != 's' => {}
                    value if !value.starts_with('x') && self.random.u8(..3) == 0 => {
                        break format!(
                            "INSERT INTO t (id, {name}) VALUES ({}, {})",
                            self.random.u32(100..1 << 30),
                            &value[1..value.len() - 1]
                        );
                    }
                    value if value.starts_with('x') || self.random.bool() => {
                        break format!("UPDATE t x SET {name} = {value} WHERE id = {id}");
                    }
                    value => {
                        break format!(
                            "INSERT INTO t (id, {name}) VALUES ({}, {value}), (-{id}, NULL) ON CONFLICT DO NOTHING",
                            id + ROWS
                        );
                    }
                }
            },
        };
        (sql, Errors::Alike)
    }

    fn column_of(&mut self, kind: char) -> Option<&'static Column> {
        let columns = Vec::from_iter(COLUMNS.iter().filter(|column| column.kind == kind));
        (!columns.is_empty()).then(|| *self.pick(&columns))
    }

    fn fill(&mut self, template: &str) -> String {
        let first = self.pick(&COLUMNS);
        let family = ["idf", "Dtz"].into_iter().find(|family| family.contains(first.kind));
        let kind = family.map_or(first.kind, |family| *self.pick(&Vec::from_iter(family.chars())));
        let second = if self.random.u8(..3) == 0 { first } else { self.column_of(kind).unwrap() };
        self.fill_with(template, &mut Choices { first, second, kept: HashMap::new() })
    }

    fn fill_with(&mut self, mut template: &str, choices: &mut Choices) -> String {
        let mut sql = String::new();
        while let Some((before, rest)) = template.split_once('{') {
            let (hole, after) = rest.split_at(outside_braces(rest, '}').next().unwrap());
            sql += before;
            sql += &self.hole(hole, choices);
            template = &after[1..];
        }
        sql + template
    }

    fn hole(&mut self, hole: &str, choices: &mut Choices) -> String {
        let in_brackets = |writer: &mut Self, templates: &[&str]| {
            let template = writer.pick(templates);
            format!("({})", writer.fill(template))
        };
        match Vec::from_iter(hole.chars())[..] {
            ['[', .., ']'] => {
                let words = &hole[1..hole.len() - 1];
                let ends = Vec::from_iter(outside_braces(words, ',').chain([words.len()]));
                let chosen = self.random.usize(..ends.len());
                self.fill_with(
                    &words[chosen.checked_sub(1).map_or(0, |before| ends[before] + 1)..ends[chosen]],
                    choices,
                )
            }
            ['@', ..] => self.kept(hole, choices),
            ['~', ..] => self.kept(&hole.replacen('~', "@", 1), choices).replace("x.", ""),
            ['r'] => format!("'{}'", self.pick(PATTERNS)),
            ['R'] => self.relation(),
            ['*'] => self.all_columns(),
            ['j'] => self.repeated_or('j', Self::small_number),
            ['p'] => self.fill("{b} {[AND,OR]} {b}"),
            [','] => ", ".to_owned(),
            ['g'] => ", 'g'".to_owned(),
            ['A'] => self.one_of(r#"'{1,2}'|'{}'|'{ 0 , NULL}'|'{"7"}'|NULL"#).to_owned(),
            ['J'] => self
                .one_of(
                    r#"'{"a": 1.50, "b": [null, "x\"y"], "a": { "c" : 1 }}'|' [1, [2] ,null]'|'{"\u00e9":"\n"}'|'7'"#,
                )
                .to_owned(),
            ['='] => self.one_of("=|=|<>|<|<=|>|>=").to_owned(),
            ['o'] => self.one_of("|DESC|NULLS FIRST|DESC NULLS LAST").to_owned(),
            ['k'] => self.one_of("0|1|2|3|5|(-1)|(-2)").to_owned(),
            ['q'] => self.one_of(choices.first.values).to_owned(),
            ['s', 'e', 't'] => choices.first.name.to_owned(),
            ['+', alias] => {
                self.aliases.push(alias);
                String::new()
            }
            ['-'] => self.aliases.pop().map(|_| String::new()).unwrap(),
            [alias @ ('c' | 'x' | 'y' | 'z'), number] => {
                let column = if number == '1' { choices.first } else { choices.second };
                let alias = if alias == 'c' {
                    self.aliases.get(self.random.usize(..self.aliases.len().max(1))).copied()
                } else {
                    Some(alias)
                };
                alias.map_or_else(
                    || format!("CAST(NULL AS {})", column.declared),
                    |alias| format!("{alias}.{}", column.name),
                )
            }
            ['C'] => self.repeated_or('C', Self::in_corpus_style),
            ['a'] => in_brackets(self, AGGREGATES),
            ['S'] => in_brackets(self, CONDITIONS),
            ['V'] => in_brackets(self, VALUES),
            ['w'] => {
                let template = self.pick(WINDOWED);
                self.fill(template)
            }
            ['1'] => self.expression(choices.first.kind),
            ['2'] => self.expression(choices.second.kind),
            ['e'] => self.hole("[{i},{d}]", choices),
            ['n'] => self.hole("[{i},{d},{f}]", choices),
            ['m'] => self.hole("[{D},{t},{z}]", choices),
            [kind] => self.expression(kind),
            _ => panic!("there is no hole {hole}"),
        }
    }

    /// It names a column, since a constant would stand for a position in GROUP BY and ORDER BY.
    fn kept(&mut self, hole: &str, choices: &mut Choices) -> String {
        while !choices.kept.get(hole).is_some_and(|sql| sql.contains("x.")) {
            let sql = self.hole(hole.trim_start_matches('@'), choices);
            choices.kept.insert(hole.to_owned(), sql);
        }
        choices.kept[hole].clone()
    }

    fn repeated_or(&mut self, kind: char, write: impl FnOnce(&mut Self) -> String) -> String {
        let fits = |earlier: &&Written| earlier.kind == kind && self.aliases.starts_with(&earlier.aliases);
        let earlier = Vec::from_iter(self.written.iter().filter(fits));
        if !earlier.is_empty() && self.random.u8(..4) == 0 {
            return earlier[self.random.usize(..earlier.len())].sql.clone();
        }
        let sql = write(self);
        // Products of longer ones could overflow.
        if !"jC".contains(kind) || sql.matches('*').count() < 2 {
            self.written.push(Written { kind, aliases: self.aliases.clone(), sql: sql.clone() });
        }
        sql
    }

    /// Fills one of `templates`, with one level less.
    fn deeper(&mut self, templates: &[&str]) -> String {
        self.depth -= 1;
        let template = self.pick(templates);
        let sql = self.fill(template);
        self.depth += 1;
        sql
    }

    fn relation(&mut self) -> String {
        if self.depth == 0 || self.random.u8(..5) == 0 {
            return self.one_of("t|t|u|some_rows").to_owned();
        }
        let outer = std::mem::replace(&mut self.aliases, vec!['x']);
        let query = self.deeper(RELATIONS);
        self.aliases = outer;
        format!("({query})")
    }

    /// Those of a table, of which some are constants, computed, or the same as another.
    fn all_columns(&mut self) -> String {
        let items = COLUMNS.iter().map(|column| {
            let (name, declared) = (column.name, column.declared);
            let value = match self.random.u8(..16) {
                0 | 1 => format!("CAST({} AS {declared})", self.value_for(column)),
                2 => format!("coalesce(x.{name}, CAST({} AS {declared}))", self.value_for(column)),
                3 => format!("CASE WHEN x.id % 3 > 0 THEN x.{name} END"),
                4..=7 if column.kind == 'i' => self.one_of("x.g|x.id % 4").to_owned(),
                _ => return format!("x.{name}"),
            };
            format!("{value} AS {name}")
        });
        format!("x.id, {}", Vec::from_iter(items).join(", "))
    }

    fn small_number(&mut self) -> String {
        if self.depth > 0 && self.random.u8(..5) > 0 {
            return self.deeper(SMALL_NUMBERS);
        }
        match self.random.choice(&self.aliases).filter(|_| self.random.u8(..5) > 0) {
            Some(alias) if self.has_changed_rows => format!("({alias}.id % 5)"),
            Some(&alias) => format!("{alias}.{}", self.one_of("g|g|id")),
            None => self.one_of("0|1|2|3").to_owned(),
        }
    }

    fn in_corpus_style(&mut self) -> String {
        let sign = self.one_of("|||+ |- |- - |+ - ");
        if self.depth == 0 || self.random.u8(..4) == 0 {
            return sign.to_owned() + &self.fill("{[x.g,x.id,g,7,42,CAST(NULL AS INTEGER)]}");
        }
        sign.to_owned() + &self.deeper(CORPUS_STYLE)
    }

    fn expression(&mut self, kind: char) -> String {
        self.repeated_or(kind, |writer| writer.new_expression(kind))
    }

    fn new_expression(&mut self, kind: char) -> String {
        let templates = [safe(kind), if self.may_fail { fallible(kind) } else { &[] }].concat();
        if self.depth > 0 && !templates.is_empty() && (kind == 'b' || self.random.u8(..3) > 0) {
            return format!("({})", self.deeper(&templates));
        }
        match self.column_of(kind).filter(|_| !self.aliases.is_empty() && self.random.u8(..4) > 0) {
            Some(column) => format!("{}.{}", self.aliases[self.random.usize(..self.aliases.len())], column.name),
            None => format!("({})", self.one_of(constants(kind))),
        }
    }
}

/// The places of `wanted` that are in no inner hole.
fn outside_braces(text: &str, wanted: char) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    text.char_indices().filter_map(move |(at, c)| {
        let is_found = depth == 0 && c == wanted;
        depth += i32::from(c == '{') - i32::from(c == '}');
        is_found.then_some(at)
    })
}
