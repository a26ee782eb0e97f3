//! PostgreSQL's other spellings, most of which pg_dump writes, turned into those that the parser knows.
//!
//! Words go that say only how PostgreSQL stores or locks a table. What is left has the same rows and rules.
//!
//! ```text
//! CREATE INDEX CONCURRENTLY i ON ONLY t USING "btree" ("lower"(a::"text") text_pattern_ops) WITH (fillfactor = 70)
//! CREATE INDEX              i ON      t USING  btree  ( lower (a:: text )                 )
//! ```

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::words::Words;

/// Those that `--quote-all-identifiers` puts in quotes.
const TYPES: [&str; 7] = ["bpchar", "bytea", "date", "json", "jsonb", "text", "uuid"];
/// They compare bytes, as we always do.
const COLLATIONS: [&str; 4] = ["C", "POSIX", "ucs_basic", "default"];
const OPERATOR_CLASSES: [&str; 3] = ["text_pattern_ops", "varchar_pattern_ops", "bpchar_pattern_ops"];
/// The starts of their names.
const STORAGE_PARAMETERS: [&str; 7] =
    ["autovacuum_", "deduplicate_items", "fillfactor", "log_autovacuum_", "parallel_workers", "toast", "vacuum_"];

pub(super) fn respell(words: Words) -> Words {
    let mut respelled = Respelling(words);
    respelled.statement();
    let mut at = 0;
    while at < respelled.0.len() {
        respelled.expression(at);
        at += 1;
    }
    // This closes the gaps.
    Words::new(respelled.0.into_tokens())
}

struct Respelling(Words);

impl Respelling {
    fn is_among(&self, at: usize, names: &[&str]) -> bool {
        self.0.name(at).is_some_and(|name| names.contains(&&*name))
    }

    fn follows(&self, at: usize, token: &Token) -> bool {
        at > 0 && self.0.token(at - 1) == token
    }

    fn unquote(&mut self, at: usize) {
        if let Some(name) = self.0.name(at) {
            self.0.replace(at, Token::make_word(&name, None));
        }
    }

    fn drop_word(&mut self, at: usize, keyword: &str) {
        if self.0.are(at, &[keyword]) {
            self.0.take(at..at + 1);
        }
    }

    fn statement(&mut self) {
        let words = &self.0;
        let is_any = |starts: &[&[&str]]| starts.iter().any(|start| words.are(0, start));
        let is_index = is_any(&[&["CREATE", "INDEX"], &["CREATE", "UNIQUE", "INDEX"], &["DROP", "INDEX"]]);
        let table = words.find(1, &["TABLE"]).filter(|&at| at <= 3 && is_any(&[&["CREATE"], &["ALTER"]]));
        let action = words.after_name(if words.are(2, &["IF", "EXISTS"]) { 4 } else { 2 });
        if words.are(0, &["ALTER", "VIEW"]) && words.are(action, &["RENAME"]) && !words.are(action + 1, &["TO"]) {
            return self.0.replace(1, Token::make_keyword("TABLE"));
        }
        if words.are(0, &["CREATE", "UNLOGGED"]) {
            self.drop_word(1, "UNLOGGED");
        }
        if self.0.are(0, &["COPY"]) {
            self.copy_options();
        }
        if is_index {
            self.index();
        }
        if let Some(at) = table.filter(|_| self.0.are(0, &["CREATE"])) {
            let name = if self.0.are(at + 1, &["IF", "NOT", "EXISTS"]) { at + 4 } else { at + 1 };
            self.column_types(self.0.after_name(name));
        }
        if is_index || table.is_some() {
            (0..self.0.len()).for_each(|at| self.storage(at));
        }
    }

    /// `TO 'f' WITH (FORMAT csv, HEADER)` becomes `TO 'f' OPTIONS (FORMAT csv, HEADER true)`.
    fn copy_options(&mut self) {
        let Some(after_file) = self.0.find(1, &["TO"]).map(|at| at + 2) else { return };
        let start = after_file + usize::from(self.0.are(after_file, &["WITH"]));
        let Some(end) = self.0.closing(start) else { return };
        for at in (start + 1..end).rev() {
            let is_first = at == start + 1 || self.follows(at, &Token::Comma);
            if is_first && (at + 1 == end || *self.0.token(at + 1) == Token::Comma) {
                self.0.insert(at + 1, Token::make_keyword("TRUE"));
            }
        }
        self.0.take(after_file..start);
        self.0.insert(start, Token::make_keyword("OPTIONS"));
    }

    fn index(&mut self) {
        for (before, word) in [("INDEX", "CONCURRENTLY"), ("ON", "ONLY")] {
            self.0.find(0, &[before, word]).into_iter().for_each(|at| self.drop_word(at + 1, word));
        }
        self.0.find(0, &["USING"]).into_iter().for_each(|at| self.unquote(at + 1));
        for at in 1..self.0.len() {
            let follows_a_key = matches!(self.0.token(at - 1), Token::Word(_) | Token::RParen);
            if self.0.depth(at) == 1 && follows_a_key && self.is_among(at, &OPERATOR_CLASSES) {
                self.0.take(at..at + 1);
            }
        }
    }

    /// In the list of columns that opens at `start`, a type is the second word of an item.
    fn column_types(&mut self, start: usize) {
        for at in start + 2..self.0.closing(start).unwrap_or(0) {
            let is_second = at == start + 2 || *self.0.token(at - 2) == Token::Comma;
            if is_second && self.0.depth(at) == 1 && self.is_among(at, &TYPES) {
                self.unquote(at);
            }
        }
    }

    fn storage(&mut self, at: usize) {
        let words = &self.0;
        if words.are(at, &["COLLATE"]) {
            let end = words.after_name(at + 1);
            if self.is_among(end - 1, &COLLATIONS) {
                self.0.take(at..end);
            }
        } else if let Some(end) = words.closing(at + 1).filter(|_| words.are(at, &["WITH"])) {
            let is_known = |name: String| STORAGE_PARAMETERS.iter().any(|start| name.starts_with(start));
            let mut names = (at + 2..end).filter(|&name| name == at + 2 || self.follows(name, &Token::Comma));
            if names.all(|name| words.name(name).is_some_and(is_known)) {
                self.0.take(at..end + 1);
            }
        }
    }

    fn expression(&mut self, at: usize) {
        let words = &self.0;
        match (words.token(at), words.token(at + 1)) {
            (Token::DoubleColon, _) => self.cast(at),
            (Token::Word(_), Token::LParen) => self.call(at),
            // A function's or a type's schema. Elsewhere it may be a table's name.
            (Token::Word(_), Token::Period) if *words.token(at + 3) == Token::LParen => {
                let is_extension = self.is_among(at + 2, &["uuid_generate_v4", "gen_random_uuid"]);
                if self.is_among(at, &["pg_catalog"]) || (is_extension && self.is_among(at, &["public"])) {
                    self.0.take(at..at + 2);
                }
            }
            // No table inherits from another.
            (Token::Word(word), Token::Word(_))
                if matches!(word.keyword, Keyword::FROM | Keyword::JOIN | Keyword::UPDATE)
                    && matches!(words.token(at + 2), Token::Word(_)) =>
            {
                self.drop_word(at + 1, "ONLY");
            }
            _ => {}
        }
    }

    /// `at` is the `::`.
    fn cast(&mut self, at: usize) {
        if self.is_among(at + 1, &["regclass"]) {
            // A sequence is named by plain text here.
            self.0.take(at..at + 2);
        } else if let Some(Token::SingleQuotedString(text)) = at.checked_sub(1).map(|before| self.0.token(before))
            && self.is_among(at + 1, &["bpchar"])
            && *self.0.token(at + 2) != Token::LParen
        {
            // A CHAR of any length, whose padding we drop.
            self.0.replace(at - 1, Token::SingleQuotedString(text.trim_end_matches(' ').to_owned()));
            self.0.replace(at + 1, Token::make_keyword("TEXT"));
        } else if self.is_among(at + 1, &TYPES) {
            self.unquote(at + 1);
        }
    }

    /// In `ROLLUP ((a + b) * 2)`, the parser would take the first brackets for the whole key. A plus changes nothing.
    fn grouping_keys(&mut self, start: usize) {
        for at in (start + 1..self.0.closing(start).unwrap_or(0)).rev() {
            let is_first = at == start + 1 || self.follows(at, &Token::Comma);
            let goes_on = |end: usize| !matches!(self.0.token(end + 1), Token::Comma | Token::RParen);
            if is_first && self.0.depth(at) == self.0.depth(start) + 1 && self.0.closing(at).is_some_and(goes_on) {
                self.0.insert(at, Token::Plus);
            }
        }
    }

    /// The same, for a list that starts with a subquery, as in `IN ((SELECT 1) * 2, 3)`.
    fn list_after_in(&mut self, start: usize) {
        let words = &self.0;
        let first_other = |from: usize, bracket: Token| (from..words.len()).find(|&at| *words.token(at) != bracket);
        let is_any = |at: usize, keywords: &[&str]| keywords.iter().any(|keyword| words.are(at, &[keyword]));
        if let Some(query) = first_other(start, Token::LParen).filter(|&at| is_any(at, &["SELECT", "WITH"]))
            && let Some(next) = words.closing(query - 1).and_then(|end| first_other(end, Token::RParen))
            && Some(next) < words.closing(start)
            && !is_any(next, &["UNION", "INTERSECT", "EXCEPT", "ORDER", "LIMIT", "OFFSET", "FETCH"])
        {
            self.0.insert(query - 1, Token::Plus);
        }
    }

    /// A bracket follows the word at `at`.
    fn call(&mut self, at: usize) {
        let Some(name) = self.0.name(at) else { return };
        let is_negated = self.follows(at, &Token::ExclamationMarkTilde);
        match &*name {
            "trim" if ["BOTH", "LEADING", "TRAILING"].iter().any(|end| self.0.are(at + 2, &[end])) => {
                self.drop_word(at + 3, "FROM");
            }
            // As in `SET (a, b) = ROW(1, 2)`.
            "row" if self.follows(at, &Token::Eq) && self.follows(at - 1, &Token::RParen) => self.drop_word(at, "ROW"),
            "in" => self.list_after_in(at + 1),
            "rollup" | "cube" | "sets" => self.grouping_keys(at + 1),
            "uuid_generate_v4" => self.0.replace(at, Token::make_word("gen_random_uuid", None)),
            "similar_to_escape" if is_negated || self.follows(at, &Token::Tilde) => {
                self.0.replace(at - 1, Token::make_keyword("SIMILAR"));
                self.0.replace(at, Token::make_keyword("TO"));
                if is_negated {
                    self.0.insert(at - 1, Token::make_keyword("NOT"));
                }
            }
            // These are known by their text.
            "nextval" | "currval" | "generate_series" => self.unquote(at),
            _ => {}
        }
    }
}
