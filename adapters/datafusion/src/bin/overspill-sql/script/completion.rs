//! What Tab offers: commands, files inside quotes, and otherwise tables, columns and keywords.

use datafusion_overspill::command::Scanner;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::{Context, Helper, highlight, hint, validate};

use crate::commands;
use crate::dump::quoted_name;

const KEYWORDS: &str = "ALTER AND BEGIN BETWEEN BIGINT BOOLEAN CASCADE CASE CAST CHECK COLUMN COMMIT CONFLICT CONSTRAINT \
    COPY CREATE CROSS DATE DECIMAL DEFAULT DELETE DESC DESCRIBE DISTINCT DOUBLE DROP ELSE END EXCEPT EXISTS EXPLAIN \
    EXTERNAL FOREIGN FROM GENERATED GROUP HAVING IDENTITY INDEX INSERT INTEGER INTERSECT INTERVAL INTO JOIN KEY LEFT \
    LIKE LIMIT LOCATION MERGE NOT NOTHING NULL OFFSET OPTIONS ORDER OVER PARTITION PRIMARY REFERENCES RELEASE RENAME \
    RETURNING ROLLBACK SAVEPOINT SELECT SET SHOW STORED TABLE TEXT THEN TIMESTAMP TRUNCATE UNION UNIQUE UPDATE USING \
    VALUES VIEW WHEN WHERE WITH";

/// Those of the tables and their columns.
#[derive(Default)]
pub struct Names(pub Vec<String>);

impl Completer for Names {
    type Candidate = Pair;

    fn complete(&self, line: &str, end: usize, context: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        let (before, mut scanner, mut at, mut last) = (&line[..end], Scanner::default(), 0, end..end);
        while let Some(piece) = scanner.next_piece(before, &mut at) {
            last = piece;
        }
        let is_word = last.end == end && before.ends_with(|c: char| c.is_alphanumeric() || c == '_');
        let (start, mut found): (_, Vec<String>) = match &before[last.clone()] {
            _ if before.starts_with('.') && !before.contains(' ') => {
                (0, commands::names().filter(|name| name.starts_with(before)).map(str::to_owned).collect())
            }
            "'" if !scanner.is_in_code() => return FilenameCompleter::new().complete(line, end, context),
            "\"" if !scanner.is_in_code() => {
                let names = self.0.iter().filter(|name| name.starts_with(&before[last.end..]));
                (last.start, names.map(|name| quoted_name(name)).collect())
            }
            word if is_word => (last.start, self.words(word)),
            _ => (end, self.0.iter().map(|name| as_typed(name)).collect()),
        };
        found.sort();
        found.dedup();
        // A name may hold anything, and the editor would send it to the terminal as it is.
        found.retain(|text| !text.contains(char::is_control));
        Ok((start, found.into_iter().map(|text| Pair { display: text.clone(), replacement: text }).collect()))
    }
}

impl Names {
    /// Keywords are in the case of what was typed.
    fn words(&self, start: &str) -> Vec<String> {
        let (lower, is_lower) = (start.to_lowercase(), start.starts_with(char::is_lowercase));
        let fits = |word: &str| word.to_lowercase().starts_with(&lower);
        let keywords = KEYWORDS.split(' ').filter(|word| fits(word));
        let keywords = keywords.map(|word| if is_lower { word.to_lowercase() } else { word.to_owned() });
        self.0.iter().filter(|name| fits(name)).map(|name| as_typed(name)).chain(keywords).collect()
    }
}

fn as_typed(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    if is_plain && !name.starts_with(|c: char| c.is_ascii_digit()) { name.to_owned() } else { quoted_name(name) }
}

impl hint::Hinter for Names {
    type Hint = String;
}

impl highlight::Highlighter for Names {}

impl validate::Validator for Names {}

impl Helper for Names {}
