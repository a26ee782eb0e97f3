//! PostgreSQL's regular expressions, on the engines of the `regex` crate.

use std::ops::Range;

use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use regex_automata::nfa::thompson::pikevm::{Cache, PikeVM};
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input, MatchKind, meta};
use regex_syntax::ast::parse::ParserBuilder;
use regex_syntax::ast::{Ast, RepetitionKind, RepetitionRange};

/// The crate has these for ASCII alone.
const CLASSES: [(&str, &str); 6] = [
    ("[:alpha:]", r"\p{Alphabetic}"),
    ("[:alnum:]", r"[\p{Alphabetic}0-9]"),
    ("[:upper:]", r"\p{Uppercase}"),
    ("[:lower:]", r"\p{Lowercase}"),
    ("[:space:]", r"\s"),
    ("[:word:]", r"\w"),
];

const ESCAPES: [(&str, &str); 12] = [
    (r"\y", r"\b"),
    (r"\Y", r"\B"),
    (r"\m", r"\<"),
    (r"\M", r"\>"),
    (r"\Z", r"\z"),
    (r"\b", r"\x08"),
    (r"\B", r"\\"),
    (r"\e", r"\x1b"),
    (r"\d", "[0-9]"),
    (r"\D", "[^0-9]"),
    (r"\<", "<"),
    (r"\>", ">"),
];

/// Between brackets, the crate has inner brackets and operators on sets.
const IN_BRACKETS: [(&str, &str); 4] = [("[", r"\["), ("&", r"\&"), ("~", r"\~"), ("--", r"-\-")];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LetterCase {
    Counts,
    /// Then the classes of either case take every letter, also one that has no case.
    IsIgnored,
}

/// `pattern` as the crate spells it.
fn respelled(pattern: &str, case: LetterCase) -> String {
    let (mut text, mut rest, mut is_in_brackets) = (String::new(), pattern, false);
    while let Some(first) = rest.chars().next() {
        let starting = |table: &[(&'static str, &'static str)]| {
            table.iter().find(|(written, _)| rest.starts_with(written)).map(|(written, meant)| (written.len(), *meant))
        };
        let kept = |bytes: usize| (bytes, &rest[..bytes]);
        let (read, meant) = match first {
            '\\' => starting(&ESCAPES).unwrap_or(kept(rest.chars().take(2).map(char::len_utf8).sum())),
            '[' if !is_in_brackets => {
                is_in_brackets = true;
                // A closing bracket that comes first stands for itself.
                kept(["[^]", "[]"].into_iter().find(|start| rest.starts_with(start)).map_or(1, str::len))
            }
            '[' if let Some(end) = rest.find(":]").filter(|_| rest.starts_with("[:")) => {
                let is_cased = matches!(&rest[..end], "[:upper" | "[:lower");
                let any_letter = (is_cased && case == LetterCase::IsIgnored).then_some((end + 2, CLASSES[0].1));
                any_letter.or(starting(&CLASSES)).unwrap_or(kept(end + 2))
            }
            _ if is_in_brackets => {
                is_in_brackets = first != ']';
                starting(&IN_BRACKETS).unwrap_or(kept(first.len_utf8()))
            }
            _ => kept(first.len_utf8()),
        };
        text += meant;
        rest = &rest[read..];
    }
    text
}

/// For DataFusion's operators and functions. In PostgreSQL a dot matches the end of a line too.
pub(crate) fn regex_for_datafusion(pattern: &str, case: LetterCase) -> String {
    // PostgreSQL has no flag `u`. So this start also tells that a plan which is typed again has had its turn.
    const FLAGS: &str = "(?su)";
    match respelled(pattern, case) {
        _ if pattern.starts_with(FLAGS) => pattern.to_owned(),
        // DataFusion turns plain text into LIKE, where a backslash would be an escape. An empty group prevents that.
        escaped if escaped.contains('\\') => format!("{FLAGS}{escaped}()"),
        same if same == pattern && !pattern.contains('.') => same,
        other => format!("{FLAGS}{other}"),
    }
}

/// Of the whole match, and then of each group. `None` for a group that took no part.
pub(crate) type Groups = Vec<Option<Range<usize>>>;

/// Of the matches that start first, the crate takes the one whose choices come first, and PostgreSQL the longest.
pub(crate) struct Pattern {
    starts: meta::Regex,
    /// Sees every match that starts at one place.
    ends: PikeVM,
    cache: Cache,
    wants_shortest: bool,
}

impl Pattern {
    pub fn new(written: &str, flags: &str) -> Result<Self> {
        let mut config = syntax::Config::new().dot_matches_new_line(true);
        for flag in flags.chars() {
            config = match flag {
                'g' => config,
                'i' | 'c' => config.case_insensitive(flag == 'i'),
                'm' | 'n' | 'p' | 'w' | 's' => {
                    config.multi_line(!matches!(flag, 'p' | 's')).dot_matches_new_line(matches!(flag, 'w' | 's'))
                }
                'x' => config.ignore_whitespace(true),
                // These two are DataFusion's.
                'R' => config.crlf(true),
                'U' => config.swap_greed(true),
                _ => return exec_err!("a regular expression has no flag {flag:?}"),
            };
        }
        let invalid =
            |cause: &dyn std::fmt::Display| exec_datafusion_err!("{written:?} is no regular expression: {cause}");
        let case = if config.get_case_insensitive() { LetterCase::IsIgnored } else { LetterCase::Counts };
        let pattern = respelled(written, case);
        let tree = ParserBuilder::new().ignore_whitespace(config.get_ignore_whitespace()).build().parse(&pattern);
        let is_greedy = greed(&tree.map_err(|error| invalid(error.kind()))?);
        let starts = meta::Builder::new().syntax(config).build(&pattern).map_err(|error| invalid(&error))?;
        let ends =
            PikeVM::builder().configure(PikeVM::config().match_kind(MatchKind::All)).syntax(config).build(&pattern);
        let ends = ends.map_err(|error| invalid(&error))?;
        Ok(Self {
            starts,
            cache: ends.create_cache(),
            ends,
            wants_shortest: is_greedy == Some(config.get_swap_greed()),
        })
    }

    /// Those that start at the byte `from` or later. As in PostgreSQL, an empty one may follow another at once.
    pub fn matches<'m>(&'m mut self, text: &'m str, from: usize) -> impl Iterator<Item = Groups> + 'm {
        let (mut next, mut groups) = (Some(from), self.ends.create_captures());
        std::iter::from_fn(move || {
            let start = self.starts.find(Input::new(text).range(next?..))?.start();
            let there = Input::new(text).range(start..).anchored(Anchored::Yes).earliest(self.wants_shortest);
            self.ends.search(&mut self.cache, &there, &mut groups);
            let end = groups.get_match()?.end();
            next = if end > start { Some(end) } else { text[end..].chars().next().map(|one| end + one.len_utf8()) };
            Some(groups.iter().map(|group| group.map(|span| span.range())).collect())
        })
    }
}

/// The first part that could match more or less decides for the whole, and a choice among branches is greedy.
fn greed(part: &Ast) -> Option<bool> {
    match part {
        Ast::Alternation(_) => Some(true),
        Ast::Concat(parts) => parts.asts.iter().find_map(greed),
        Ast::Group(group) => greed(&group.ast),
        Ast::Repetition(repeated) => match repeated.op.kind {
            RepetitionKind::Range(RepetitionRange::Exactly(_)) => greed(&repeated.ast),
            _ => Some(repeated.greedy),
        },
        _ => None,
    }
}
