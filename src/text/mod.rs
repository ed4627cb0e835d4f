//! Text to terms: fold, split, stem.
//!
//! What comes out is part of the stored format. Unicode tables therefore come from pinned crates, never from
//! `char`'s own methods, which change with the compiler.

mod fold;
mod language;
mod outline;
mod packed;
mod plain;
mod skim;
mod split;
mod stem;
#[cfg(test)]
pub(crate) mod tests;

use std::borrow::Cow;
use std::ops::Range;

use fold::Class;
pub use fold::is_unspaced;
pub use language::Language;
pub use outline::Outline;
pub use packed::Packed;
pub use skim::Beginnings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Analyzer {
    pub language: Language,
    pub keep_accents: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word<'a> {
    /// Folded, not stemmed. Never empty, of any length, with no control characters.
    pub text: &'a str,
    pub position: u32,
    /// The positions covered. Above 1 for a hyphen-joined form or a pair of clusters, which add nothing to a length.
    pub span: u32,
    /// Bytes of the original text. Words that come out of one character (`½`) share them.
    pub range: Range<usize>,
}

impl Analyzer {
    /// Gives the words of one value, from position 0, and returns how many have a span of 1.
    ///
    /// Positions never fall, and at one position spans rise.
    pub fn split(&self, text: &str, each: impl FnMut(Word<'_>)) -> u32 {
        split::split(*self, text, 0, each)
    }

    /// The indexed term for a `Word::text`. Never empty. Slow enough to be worth caching.
    pub fn term<'a>(&self, word: &'a str) -> Cow<'a, str> {
        stem::stem(*self, word)
    }

    /// What every word with this term begins with, so that others need not be stemmed to rule them out.
    pub fn root<'a>(&self, term: &'a str) -> &'a str {
        stem::root(self.language, term)
    }

    /// The terms that a value is indexed under, in order.
    pub fn terms(&self, text: &str) -> Vec<String> {
        let mut terms = Vec::new();
        self.split(text, |word| terms.push(self.term(word.text).into_owned()));
        terms
    }
}

/// The most edits that may correct a `Word::text`: one from three letters, two from six, none with a digit.
pub fn typos_allowed(word: &str) -> u8 {
    let is_spelled = word.chars().all(|c| matches!(fold::class(c), Class::Letter | Class::Mark));
    if is_spelled { (word.chars().count() / 3).min(2) as u8 } else { 0 }
}
