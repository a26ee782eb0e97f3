//! A statement's tokens, counted without the spaces and comments between them.

use std::ops::Range;

use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Whitespace};

pub(super) struct Words {
    tokens: Vec<TokenWithSpan>,
    /// Of each token that is no space, its place and how many brackets are open around it.
    places: Vec<(usize, isize)>,
}

impl Words {
    pub fn new(tokens: Vec<TokenWithSpan>) -> Self {
        let (mut places, mut depth) = (Vec::new(), 0);
        for (place, token) in
            tokens.iter().enumerate().filter(|(_, token)| !matches!(token.token, Token::Whitespace(_)))
        {
            depth -= isize::from(token.token == Token::RParen);
            places.push((place, depth));
            depth += isize::from(token.token == Token::LParen);
        }
        Self { tokens, places }
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn token(&self, at: usize) -> &Token {
        self.places.get(at).map_or(&Token::EOF, |(place, _)| &self.tokens[*place].token)
    }

    pub fn ident(&self, at: usize) -> Option<Ident> {
        let Token::Word(word) = self.token(at) else { return None };
        Some(word.to_ident(self.tokens[self.places[at].0].span))
    }

    /// Whether `keywords` follow one another from `at` on.
    pub fn are(&self, at: usize, keywords: &[&str]) -> bool {
        keywords.iter().zip(at..).all(|(keyword, at)| is_word(self.token(at), keyword))
    }

    /// The first place from `start` on, outside all brackets, at which `keywords` are.
    pub fn find(&self, start: usize, keywords: &[&str]) -> Option<usize> {
        (start..self.len()).find(|&at| self.places[at].1 == 0 && self.are(at, keywords))
    }

    /// The place of the bracket that closes the one at `at`, if one opens there.
    pub fn closing(&self, at: usize) -> Option<usize> {
        let depth = self.places.get(at).filter(|_| *self.token(at) == Token::LParen)?.1;
        (at + 1..self.len()).find(|&later| self.places[later].1 == depth)
    }

    /// The place after a name such as `public.t` that starts at `at`.
    pub fn after_name(&self, mut at: usize) -> usize {
        while *self.token(at + 1) == Token::Period {
            at += 2;
        }
        at + 1
    }

    /// Leaves spaces, so no place changes.
    pub fn take(&mut self, range: Range<usize>) -> Vec<TokenWithSpan> {
        let space = TokenWithSpan::wrap(Token::Whitespace(Whitespace::Space));
        let taken =
            self.places[range].iter().map(|(place, _)| std::mem::replace(&mut self.tokens[*place], space.clone()));
        taken.collect()
    }

    /// How many brackets are open around the token at `at`.
    pub fn depth(&self, at: usize) -> isize {
        self.places[at].1
    }

    /// The name at `at`, as it is in quotes, or else in lower case.
    pub fn name(&self, at: usize) -> Option<String> {
        let Token::Word(word) = self.token(at) else { return None };
        Some(if word.quote_style.is_some() { word.value.clone() } else { word.value.to_lowercase() })
    }

    pub fn replace(&mut self, at: usize, token: Token) {
        self.tokens[self.places[at].0].token = token;
    }

    /// Moves the later tokens on by one. `token` is no bracket.
    pub fn insert(&mut self, at: usize, token: Token) {
        let (place, depth) = self.places[at];
        self.tokens.insert(place, TokenWithSpan::new(token, self.tokens[place].span));
        self.places[at..].iter_mut().for_each(|(later, _)| *later += 1);
        self.places.insert(at, (place, depth));
    }

    pub fn into_tokens(self) -> Vec<TokenWithSpan> {
        self.tokens
    }
}

pub(super) fn is_word(token: &Token, keyword: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(keyword))
}

/// Consumes `keywords` if they all come next. The parser's own call takes only the words that it has a name for.
pub(super) fn accept(parser: &mut datafusion::sql::sqlparser::parser::Parser<'_>, keywords: &[&str]) -> bool {
    let are_next =
        keywords.iter().enumerate().all(|(at, keyword)| is_word(&parser.peek_nth_token_ref(at).token, keyword));
    keywords.iter().filter(|_| are_next).for_each(|_| parser.advance_token());
    are_next
}
