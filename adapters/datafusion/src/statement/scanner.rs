//! Telling a statement's code from its quoted text and comments, without making tokens.
//!
//! The parser's tokens take some 40 times the memory of their text. So scripts are cut into statements, and long lists
//! of rows into pieces, before they are parsed.

/// Takes a text a line at a time, or whole.
#[derive(Clone, Debug, Default)]
pub struct Scanner {
    within: Within,
    has_comment_with_bare_cr: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Within {
    #[default]
    Code,
    Quotes(u8),
    /// `E'...'`, where a backslash escapes.
    EscapedText,
    /// `$tag$...$tag$`.
    Dollars(Vec<u8>),
    Comments {
        depth: usize,
    },
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$') || !byte.is_ascii()
}

impl Scanner {
    /// Whether no quote or comment is open.
    pub fn is_in_code(&self) -> bool {
        self.within == Within::Code
    }

    /// The parser ends a `--` comment only at LF, so it would silently take in the lines after a CR.
    pub fn has_comment_with_bare_cr(&self) -> bool {
        self.has_comment_with_bare_cr
    }

    /// Moves `at` past the next piece of code, and returns where that is. A piece is a word, a number, a mark, or the
    /// quote that opens a text.
    pub fn next_piece(&mut self, text: &str, at: &mut usize) -> Option<std::ops::Range<usize>> {
        let bytes = text.as_bytes();
        while *at < bytes.len() {
            let (start, rest) = (*at, &bytes[*at..]);
            if !self.is_in_code() {
                *at += self.pass_inside(rest);
                continue;
            }
            let (len, is_piece) = match rest {
                [b'-', b'-', ..] => {
                    let comment = rest.split(|byte| *byte == b'\n').next().unwrap_or(rest);
                    self.has_comment_with_bare_cr |= comment.trim_ascii_end().contains(&b'\r');
                    (comment.len(), false)
                }
                [b'/', b'*', ..] => (self.enter(Within::Comments { depth: 1 }, 2), false),
                [b'e' | b'E', b'\'', ..] => (self.enter(Within::EscapedText, 2), true),
                [quote @ (b'\'' | b'"' | b'`'), ..] => (self.enter(Within::Quotes(*quote), 1), true),
                [b'$', ..] if let Some(tag) = dollar_tag(rest) => {
                    (self.enter(Within::Dollars(tag.to_vec()), tag.len()), true)
                }
                [first, ..] if is_in_word(*first) => (rest.iter().take_while(|byte| is_in_word(**byte)).count(), true),
                _ => (1, !rest[0].is_ascii_whitespace()),
            };
            *at += len;
            if is_piece {
                return Some(start..*at);
            }
        }
        None
    }

    fn enter(&mut self, within: Within, len: usize) -> usize {
        self.within = within;
        len
    }

    /// Says how many bytes of a quoted text or a comment it has passed.
    fn pass_inside(&mut self, rest: &[u8]) -> usize {
        match (&mut self.within, rest) {
            (Within::Quotes(quote), _) => match rest.iter().position(|byte| byte == quote) {
                Some(end) => self.enter(Within::Code, end + 1),
                None => rest.len(),
            },
            (Within::EscapedText, [b'\\', _, ..] | [b'\'', b'\'', ..]) => 2,
            (Within::EscapedText, [b'\'', ..]) => self.enter(Within::Code, 1),
            (Within::Dollars(tag), _) if rest.starts_with(tag) => {
                let len = tag.len();
                self.enter(Within::Code, len)
            }
            (Within::Comments { depth: 1 }, [b'*', b'/', ..]) => self.enter(Within::Code, 2),
            (Within::Comments { depth }, [first @ b'*', b'/', ..] | [first @ b'/', b'*', ..]) => {
                *depth = if *first == b'/' { *depth + 1 } else { *depth - 1 };
                2
            }
            _ => 1,
        }
    }
}

/// The pieces of a whole text, each with its place.
pub fn pieces(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let (mut scanner, mut at) = (Scanner::default(), 0);
    std::iter::from_fn(move || scanner.next_piece(text, &mut at).map(|piece| (piece.start, &text[piece])))
}

/// `$$` or `$name$`, but not the `$1` of a parameter.
fn dollar_tag(text: &[u8]) -> Option<&[u8]> {
    let name = text[1..].iter().take_while(|byte| is_in_word(**byte) && **byte != b'$').count();
    text.get(..name + 2).filter(|tag| tag.ends_with(b"$") && !tag[1].is_ascii_digit())
}
