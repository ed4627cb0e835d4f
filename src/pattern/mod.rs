//! A query compiled against one index: the words to look for, and the logic that joins them.

mod evaluate;
mod phrase;
pub mod sketch;
mod spelling;
#[cfg(test)]
mod tests;

pub use evaluate::Facts;
pub use phrase::{PhraseFinder, Place, Places};
pub use spelling::{Admission, Speller, State};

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

impl Pattern {
    /// One more than the highest searched field.
    pub fn field_count(&self) -> usize {
        self.fields.max(1).ilog2() as usize + 1
    }

    pub fn phrase_fields(&self, units: &[usize]) -> Fields {
        units.first().map_or(0, |&unit| self.units[unit].fields)
    }

    pub fn phrase_terms(&self, units: &[usize]) -> impl Iterator<Item = &str> {
        units.iter().flat_map(|&unit| self.units[unit].terms())
    }

    /// Whether it takes positions to tell a match.
    pub fn needs_places(&self) -> bool {
        fn has_phrase(node: &Node) -> bool {
            matches!(node, Node::Phrase { .. }) || node.children().iter().any(has_phrase)
        }
        has_phrase(&self.root) || self.units.iter().any(|unit| unit.sequences().next().is_some())
    }
}

impl Unit {
    /// The stems of its `Form::Term`s.
    pub fn terms(&self) -> impl Iterator<Item = &str> {
        self.forms.iter().filter_map(|form| if let Form::Term(term) = form { Some(term.as_str()) } else { None })
    }

    /// An automaton for each `Form::Written`.
    pub fn spellers(&self) -> impl Iterator<Item = Speller> {
        self.forms.iter().filter_map(|form| match form {
            Form::Written { word, typos, prefix } => Some(Speller::new(word, *typos, *prefix)),
            _ => None,
        })
    }

    /// Its sequences, less those that hold one of its own terms, which has counted the occurrence already.
    pub fn sequences(&self) -> impl Iterator<Item = &[String]> {
        self.forms.iter().filter_map(|form| match form {
            Form::Sequence(terms) if !self.terms().any(|own| terms.iter().any(|term| term == own)) => Some(&terms[..]),
            _ => None,
        })
    }

    /// The terms whose document frequencies count toward the unit's: its own, then those of its sequences.
    pub fn counted_terms(&self) -> impl Iterator<Item = &str> {
        self.terms().chain(self.sequences().flatten().map(String::as_str))
    }
}

impl Node {
    pub fn children(&self) -> &[Node] {
        match self {
            Self::Unit(_) | Self::Phrase { .. } => &[],
            Self::AtLeast { children, .. } | Self::First(children) => children,
            Self::Not(child) | Self::Boost(_, child) => std::slice::from_ref(child),
        }
    }

    /// Calls `each` with every unit and phrase that can score, and its boost.
    pub fn for_each_scoring(&self, boost: f64, each: &mut impl FnMut(&Node, f64)) {
        match self {
            Self::Unit(_) | Self::Phrase { .. } => each(self, boost),
            Self::Not(_) => {}
            Self::Boost(factor, child) => child.for_each_scoring(boost * factor, each),
            _ => self.children().iter().for_each(|child| child.for_each_scoring(boost, each)),
        }
    }

    /// The units that stand in this very node.
    pub fn units(&self) -> &[usize] {
        match self {
            Self::Unit(unit) => std::slice::from_ref(unit),
            Self::Phrase { units, .. } => units,
            _ => &[],
        }
    }
}
