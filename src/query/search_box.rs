//! The search-box syntax. Whatever does not parse is words, so only the limits can refuse a text.
//!
//! ```text
//! sequence = either*                      side by side: any of them, or all with match_all
//! either   = both ("OR" both)*
//! both     = clause ("AND" clause)*
//! clause   = "NOT"* ["+" | "-"] [field ":"] (word | '"' words '"' | "(" sequence ")") ["*"] ["~" [n]] ["^" x]
//! ```

use std::iter::Peekable;
use std::vec;

use super::compile::check_length;
use super::{Context, Expr, MAX_BOOST, MAX_DEPTH, MAX_PARTS, MAX_TYPOS, QueryError};
use crate::interrupt;
use crate::pattern::MAX_SLOP;

const QUOTES: [char; 4] = ['"', '“', '”', '„'];

pub(super) fn parse(text: &str, match_all: bool, typos: i32, context: &Context) -> Result<Expr, QueryError> {
    check_length(text)?;
    let mut tokens = Lexer { rest: text, context }.tokens()?;
    demote_stray_operators(&mut tokens);
    let mut parser = Parser { tokens: tokens.into_iter().peekable(), match_all, depth: 0 };
    Ok(parser.sequence(typos)?.unwrap_or(Expr::Or(Vec::new())))
}

enum Token<'a> {
    Word(Prefix<'a>, &'a str, Suffix),
    Phrase(Prefix<'a>, &'a str, Suffix),
    Open(Prefix<'a>),
    Close(Suffix),
    Operator(&'a str),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Sign {
    #[default]
    None,
    Must,
    MustNot,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Prefix<'a> {
    sign: Sign,
    field: Option<&'a str>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Suffix {
    star: bool,
    /// With its number, if it has one.
    tilde: Option<Option<u32>>,
    boost: Option<f64>,
}

struct Lexer<'a, 'c> {
    rest: &'a str,
    context: &'c Context<'c>,
}

impl<'a> Lexer<'a, '_> {
    /// Leaves out what has no words, and parentheses without a partner.
    fn tokens(mut self) -> Result<Vec<Token<'a>>, QueryError> {
        let (mut tokens, mut open) = (Vec::new(), Vec::new());
        while !self.rest.is_empty() {
            interrupt::check();
            let token = self.token();
            match token {
                Some(Token::Open(_)) => open.push(tokens.len()),
                Some(Token::Close(_)) if open.pop().is_none() => continue,
                Some(Token::Word(_, text, _) | Token::Phrase(_, text, _)) if !self.has_words(text) => continue,
                None => continue,
                _ => {}
            }
            tokens.push(token);
            if tokens.len() > MAX_PARTS {
                return Err(QueryError::TooLarge);
            }
        }
        open.into_iter().for_each(|unclosed| tokens[unclosed] = None);
        Ok(tokens.into_iter().flatten().collect())
    }

    fn has_words(&self, text: &str) -> bool {
        self.context.analyzer.split(text, |_| {}) > 0
    }

    /// Always consumes something.
    fn token(&mut self) -> Option<Token<'a>> {
        let run = self.run();
        if matches!(run, "AND" | "OR" | "NOT") {
            return Some(Token::Operator(run));
        }
        let (prefix, body) = self.prefix(run);
        if !body.is_empty() {
            let (word, suffix) =
                Some(split_suffix(body)).filter(|split| !split.0.is_empty()).unwrap_or((body, Suffix::default()));
            return Some(Token::Word(prefix, word, suffix));
        }
        let mut chars = self.rest.chars();
        let delimiter = chars.next()?;
        self.rest = chars.as_str();
        match delimiter {
            '(' => Some(Token::Open(prefix)),
            ')' => Some(Token::Close(self.suffix())),
            _ if QUOTES.contains(&delimiter) => {
                let phrase;
                (phrase, self.rest) = self.rest.split_once(QUOTES)?;
                Some(Token::Phrase(prefix, phrase, self.suffix()))
            }
            _ => None,
        }
    }

    /// Takes the text up to the next space, parenthesis or quote.
    fn run(&mut self) -> &'a str {
        let end = self.rest.find(|c: char| c.is_whitespace() || matches!(c, '(' | ')') || QUOTES.contains(&c));
        let run;
        (run, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        run
    }

    fn prefix(&self, run: &'a str) -> (Prefix<'a>, &'a str) {
        let (sign, rest) = match run.as_bytes() {
            // "--verbose" is a word.
            [b'+' | b'-', b'+' | b'-', ..] => (Sign::None, run),
            [b'+', ..] => (Sign::Must, &run[1..]),
            [b'-', ..] => (Sign::MustNot, &run[1..]),
            _ => (Sign::None, run),
        };
        let opens_next = self.rest.starts_with(|c| c == '(' || QUOTES.contains(&c));
        match rest.split_once(':') {
            Some((name, body)) if (opens_next || !body.is_empty()) && self.context.fields_named(name).is_some() => {
                (Prefix { sign, field: Some(name) }, body)
            }
            _ => (Prefix { sign, field: None }, rest),
        }
    }

    /// Takes what follows a closing quote or parenthesis, if it is all suffix.
    fn suffix(&mut self) -> Suffix {
        let before = self.rest;
        match split_suffix(self.run()) {
            ("", suffix) => suffix,
            _ => {
                self.rest = before;
                Suffix::default()
            }
        }
    }
}

fn split_suffix(mut text: &str) -> (&str, Suffix) {
    let mut suffix = Suffix::default();
    if let Some((before, factor)) = text.rsplit_once('^')
        && factor.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        && let Ok(factor @ ..=MAX_BOOST) = factor.parse()
    {
        (text, suffix.boost) = (before, Some(factor));
    }
    if let Some((before, number)) = text.rsplit_once('~')
        && number.bytes().all(|byte| byte.is_ascii_digit())
    {
        (text, suffix.tilde) = (before, Some((!number.is_empty()).then(|| number.parse().unwrap_or(u32::MAX))));
    }
    suffix.star = text.ends_with('*');
    (text.trim_end_matches('*'), suffix)
}

/// Makes a word of each operator that lacks an operand.
fn demote_stray_operators(tokens: &mut [Token]) {
    for at in (0..tokens.len()).rev() {
        let Token::Operator(name) = tokens[at] else { continue };
        let has_right = !matches!(tokens.get(at + 1), None | Some(Token::Close(_) | Token::Operator("AND" | "OR")));
        let has_left = !matches!(tokens[..at].last(), None | Some(Token::Open(_)));
        if !has_right || !(has_left || name == "NOT") {
            tokens[at] = Token::Word(Prefix::default(), name, Suffix::default());
        }
    }
}

enum Clause<'a> {
    /// A word with no syntax, which may form a synonym with its neighbours.
    Bare(&'a str),
    Signed(Sign, Expr),
}

impl Clause<'_> {
    fn into_operand(self, typos: i32) -> Expr {
        match self {
            Clause::Bare(text) => Expr::All { text: text.into(), typos },
            Clause::Signed(Sign::MustNot, expr) => Expr::Not(Box::new(expr)),
            Clause::Signed(_, expr) => expr,
        }
    }
}

/// Its methods give `None` for empty parentheses.
struct Parser<'a> {
    tokens: Peekable<vec::IntoIter<Token<'a>>>,
    match_all: bool,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn sequence(&mut self, typos: i32) -> Result<Option<Expr>, QueryError> {
        let (mut required, mut excluded, mut plain) = (Vec::new(), Vec::new(), Vec::new());
        let mut follows_bare = false;
        while !matches!(self.tokens.peek(), None | Some(Token::Close(_))) {
            let Some(clause) = self.chain("OR", typos)? else { continue };
            let extends = std::mem::replace(&mut follows_bare, matches!(clause, Clause::Bare(_)));
            match (clause, plain.last_mut()) {
                (Clause::Bare(word), Some(Expr::Any { text, .. } | Expr::All { text, .. })) if extends => {
                    text.extend([" ", word]);
                }
                (Clause::Bare(word), _) => plain.push(self.plain_words(word, typos)),
                (Clause::Signed(Sign::None, expr), _) => plain.push(expr),
                (Clause::Signed(Sign::Must, expr), _) => required.push(expr),
                (negated, _) => excluded.push(negated.into_operand(typos)),
            }
        }
        if self.match_all {
            required.extend(plain);
        } else if let Some(any) = joined(plain, Expr::Or) {
            required.push(if required.is_empty() { any } else { Expr::Optional(Box::new(any)) });
        }
        required.extend(excluded);
        Ok(joined(required, Expr::And))
    }

    fn plain_words(&self, text: &str, typos: i32) -> Expr {
        let text = text.into();
        if self.match_all { Expr::All { text, typos } } else { Expr::Any { text, min_match: 1, typos } }
    }

    /// Operands with `operator` between them.
    fn chain(&mut self, operator: &str, typos: i32) -> Result<Option<Clause<'a>>, QueryError> {
        let mut operands = Vec::new();
        loop {
            operands.extend(if operator == "OR" { self.chain("AND", typos)? } else { self.clause(typos)? });
            if !self.take_operator(operator) {
                break;
            }
        }
        if operands.len() < 2 {
            return Ok(operands.pop());
        }
        let operands = operands.into_iter().map(|operand| operand.into_operand(typos)).collect();
        Ok(Some(Clause::Signed(Sign::None, if operator == "OR" { Expr::Or(operands) } else { Expr::And(operands) })))
    }

    fn take_operator(&mut self, operator: &str) -> bool {
        self.tokens.next_if(|token| matches!(token, Token::Operator(name) if *name == operator)).is_some()
    }

    fn clause(&mut self, typos: i32) -> Result<Option<Clause<'a>>, QueryError> {
        let mut negated = false;
        while self.take_operator("NOT") {
            negated = !negated;
        }
        let Some(token) = self.tokens.next() else { return Ok(None) };
        let (Token::Word(prefix, ..) | Token::Phrase(prefix, ..) | Token::Open(prefix)) = token else {
            return Ok(None);
        };
        let sign = match (negated, prefix.sign) {
            (false, sign) => sign,
            (true, Sign::MustNot) => Sign::Must,
            (true, _) => Sign::MustNot,
        };
        // "-cat" must not rule out "car".
        let typos = if sign == Sign::MustNot { 0 } else { typos };
        let is_unmarked = sign == Sign::None && prefix.field.is_none();
        let (mut expr, suffix) = match token {
            Token::Word(_, text, suffix) if is_unmarked && suffix == Suffix::default() => {
                return Ok(Some(Clause::Bare(text)));
            }
            Token::Word(_, text, suffix) => {
                let typos = suffix.tilde.map_or(typos, |most| most.unwrap_or(u32::MAX).min(MAX_TYPOS as u32) as i32);
                let expr = match text.into() {
                    text if suffix.star => Expr::Prefix { text, typos },
                    _ if is_unmarked => self.plain_words(text, typos),
                    text => Expr::All { text, typos },
                };
                (expr, suffix)
            }
            Token::Phrase(_, text, suffix) => (
                Expr::Phrase { text: text.into(), slop: suffix.tilde.flatten().unwrap_or(0).min(MAX_SLOP) as i32 },
                suffix,
            ),
            _ => match (self.group(typos)?, self.tokens.next()) {
                (Some(expr), Some(Token::Close(suffix))) => (expr, suffix),
                _ => return Ok(None),
            },
        };
        if let Some(name) = prefix.field {
            expr = Expr::Field { name: name.into(), query: Box::new(expr) };
        }
        if let Some(factor) = suffix.boost {
            expr = Expr::Boost { factor, query: Box::new(expr) };
        }
        Ok(Some(Clause::Signed(sign, expr)))
    }

    fn group(&mut self, typos: i32) -> Result<Option<Expr>, QueryError> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(QueryError::TooDeep);
        }
        let inside = self.sequence(typos);
        self.depth -= 1;
        inside
    }
}

fn joined(mut parts: Vec<Expr>, join: fn(Vec<Expr>) -> Expr) -> Option<Expr> {
    if parts.len() < 2 { parts.pop() } else { Some(join(parts)) }
}
