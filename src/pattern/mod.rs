//! A query compiled against one index: the words to look for, and the logic that joins them.

use serde::{Deserialize, Serialize};

/// The most words that may stand between those of a phrase.
pub const MAX_SLOP: u32 = 1000;

/// A set of an index's text fields; bit `n` is field `n`.
pub type Fields = u32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pattern {
    pub units: Vec<Unit>,
    pub root: Node,
    /// The fields of the searched document. Every unit's fields are among them.
    pub fields: Fields,
}

/// What scores as one term: a typed word and all that it expands to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unit {
    /// Names the unit in explanations.
    pub label: String,
    pub fields: Fields,
    /// An occurrence that several forms admit counts once.
    pub forms: Vec<Form>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Form {
    /// Every word with this stem.
    Term(String),
    /// Words as written within `typos` edits of `word`, or with a beginning that is, if `prefix`.
    Written { word: String, typos: u8, prefix: bool },
    /// Adjacent terms, such as a synonym of several words. Its df is that of its rarest term.
    Sequence(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    /// An index into `Pattern::units`. A unit that stands twice counts twice.
    Unit(usize),
    /// These units in order, in one value of one field. Each has the same fields and one `Form::Term`.
    Phrase { units: Vec<usize>, slop: u32 },
    /// Matches when `count` children do, and scores those that do. One of none is never; none of none is always.
    AtLeast { count: usize, children: Vec<Node> },
    /// Alternative spellings: matches when a child does, and scores only the first that does.
    First(Vec<Node>),
    /// Scores nothing.
    Not(Box<Node>),
    /// The factor is finite and not negative.
    Boost(f64, Box<Node>),
}
