//! Queries as users build them, and their compilation against one index.
//!
//! Invariant: a `Query` is within the limits below and its numbers are in range, however it was made. That bounds
//! every recursion over it.

mod compile;
mod error;
mod forms;
mod search_box;
#[cfg(test)]
mod tests;
mod vocabulary;
mod words;

use serde::{Deserialize, Serialize};

pub use compile::{Context, compile};
pub use error::QueryError;
pub use vocabulary::Vocabulary;

use crate::pattern::MAX_SLOP;

/// Levels of builders, and apart from those, of parentheses in a search box.
pub const MAX_DEPTH: usize = 100;
pub const MAX_BYTES: usize = 16 << 20;
/// Builders in a query, and words once it is compiled.
pub const MAX_PARTS: usize = 100_000;
pub const MAX_TYPOS: i32 = 2;
/// Holds for the product of nested boosts too, so that scores stay finite.
pub const MAX_BOOST: f64 = 1e12;

/// The value of a `bm25query`.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    expr: Expr,
    index: Option<String>,
    statistics: Option<String>,
}

/// Text stays as typed: what its words are depends on the index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Expr {
    Any {
        text: String,
        min_match: i32,
        typos: i32,
    },
    All {
        text: String,
        typos: i32,
    },
    Phrase {
        text: String,
        slop: i32,
    },
    Prefix {
        text: String,
        typos: i32,
    },
    Parse {
        text: String,
        match_all: bool,
        typos: i32,
    },
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    Boost {
        factor: f64,
        query: Box<Expr>,
    },
    Field {
        name: String,
        query: Box<Expr>,
    },
    /// Always matches, and scores if its part does. Only the search box makes one.
    #[serde(skip)]
    Optional(Box<Expr>),
}

impl Query {
    pub fn new(expr: Expr) -> Result<Query, QueryError> {
        Query { expr, index: None, statistics: None }.checked()
    }

    /// Any of the words in `text`. `compile` refuses it if it is too large.
    pub fn plain(text: &str) -> Query {
        Query { expr: Expr::Any { text: text.into(), min_match: 1, typos: 0 }, index: None, statistics: None }
    }

    pub fn and(parts: impl IntoIterator<Item = Query>) -> Result<Query, QueryError> {
        Query::join(parts, Expr::And, |expr| if let Expr::And(nested) = expr { nested } else { vec![expr] })
    }

    pub fn or(parts: impl IntoIterator<Item = Query>) -> Result<Query, QueryError> {
        Query::join(parts, Expr::Or, |expr| if let Expr::Or(nested) = expr { nested } else { vec![expr] })
    }

    /// Flattens, so that adding one part at a time does not run into `MAX_DEPTH`.
    fn join(
        parts: impl IntoIterator<Item = Query>,
        joined: fn(Vec<Expr>) -> Expr,
        operands: fn(Expr) -> Vec<Expr>,
    ) -> Result<Query, QueryError> {
        let (mut exprs, mut index, mut size) = (Vec::new(), None, Size::default());
        for part in parts {
            if part.statistics.is_some() {
                return Err(QueryError::StatisticsInside);
            }
            index = one_index(index, part.index)?;
            part.expr.check(1, &mut size)?;
            exprs.extend(operands(part.expr));
        }
        Query { expr: joined(exprs), index, statistics: None }.checked()
    }

    /// Puts this query inside `Expr::Not`, `Expr::Boost` or `Expr::Field`.
    pub fn wrap(self, outer: impl FnOnce(Box<Expr>) -> Expr) -> Result<Query, QueryError> {
        if self.statistics.is_some() {
            return Err(QueryError::StatisticsInside);
        }
        Query { expr: outer(Box::new(self.expr)), ..self }.checked()
    }

    pub fn using(self, index: String) -> Result<Query, QueryError> {
        Query { index: Some(index), ..self }.checked()
    }

    pub fn without_index(self) -> Query {
        Query { index: None, ..self }
    }

    /// Attaches the statistics to score with, as JSON that this module does not read.
    pub fn with_statistics(self, statistics: String) -> Query {
        Query { statistics: Some(statistics), ..self }
    }

    pub fn index_name(&self) -> Option<&str> {
        self.index.as_deref()
    }

    pub fn statistics(&self) -> Option<&str> {
        self.statistics.as_deref()
    }

    fn checked(self) -> Result<Query, QueryError> {
        let mut size = Size::default();
        self.expr.check(1, &mut size)?;
        self.index.iter().chain(&self.statistics).try_for_each(|text| size.add(text))?;
        Ok(self)
    }
}

fn one_index(first: Option<String>, second: Option<String>) -> Result<Option<String>, QueryError> {
    match (first, second) {
        (Some(first), Some(second)) if first != second => Err(QueryError::TwoIndexes(first, second)),
        (first, second) => Ok(first.or(second)),
    }
}

#[derive(Default)]
struct Size {
    parts: usize,
    bytes: usize,
}

impl Size {
    fn add(&mut self, text: &str) -> Result<(), QueryError> {
        self.parts += 1;
        self.bytes += text.len();
        if self.bytes > MAX_BYTES || self.parts > MAX_PARTS {
            Err(QueryError::TooLarge)
        } else if text.contains('\0') {
            Err(QueryError::Malformed("A text contains a zero byte.".into()))
        } else {
            Ok(())
        }
    }
}

impl Expr {
    fn check(&self, depth: usize, size: &mut Size) -> Result<(), QueryError> {
        if depth > MAX_DEPTH {
            return Err(QueryError::TooDeep);
        }
        let (text, children): (&str, &[Expr]) = match self {
            Expr::Any { text, min_match, typos } => {
                in_range("min_match", *min_match, 1, MAX_PARTS as f64)?;
                in_range("typos", *typos, 0, MAX_TYPOS)?;
                (text, &[])
            }
            Expr::All { text, typos } | Expr::Prefix { text, typos } | Expr::Parse { text, typos, .. } => {
                in_range("typos", *typos, 0, MAX_TYPOS)?;
                (text, &[])
            }
            Expr::Phrase { text, slop } => {
                in_range("slop", *slop, 0, MAX_SLOP)?;
                (text, &[])
            }
            Expr::And(parts) | Expr::Or(parts) if parts.is_empty() => return Err(QueryError::NoOperands),
            Expr::And(parts) | Expr::Or(parts) => ("", parts),
            Expr::Not(query) | Expr::Optional(query) => ("", std::slice::from_ref(query)),
            Expr::Boost { factor, query } => {
                in_range("factor", *factor, 0, MAX_BOOST)?;
                ("", std::slice::from_ref(query))
            }
            Expr::Field { name, query } => (name, std::slice::from_ref(query)),
        };
        size.add(text)?;
        children.iter().try_for_each(|child| child.check(depth + 1, size))
    }
}

fn in_range(name: &'static str, value: impl Into<f64>, least: u8, most: impl Into<f64>) -> Result<(), QueryError> {
    let (value, range) = (value.into(), f64::from(least)..=most.into());
    if range.contains(&value) { Ok(()) } else { Err(QueryError::OutOfRange { name, value, range }) }
}
