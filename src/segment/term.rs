//! The head of a dictionary entry: what is known of a term without reading its postings.
//!
//! A key may be a term, or a word as written whose term differs from it, or both.

use super::io::Span;
use crate::bytes::{Reader, put_difference, put_size, put_varint};
use crate::pattern::Fields;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub type Text = SmallVec<[u8; 24]>;

/// Rows counted by their set of fields, which gives the count for any choice of searched fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally(SmallVec<[(Fields, u32); 3]>);

impl Tally {
    #[inline]
    pub fn add(&mut self, fields: Fields, rows: u32) {
        match self.0.binary_search_by_key(&fields, |entry| entry.0) {
            Ok(at) => self.0[at].1 += rows,
            Err(at) if fields != 0 && rows != 0 => self.0.insert(at, (fields, rows)),
            Err(_) => {}
        }
    }

    /// The rows that have any of these fields.
    pub fn rows_in(&self, fields: Fields) -> u64 {
        self.0.iter().filter(|entry| entry.0 & fields != 0).map(|entry| u64::from(entry.1)).sum()
    }

    pub fn rows(&self) -> u64 {
        self.rows_in(!0)
    }

    pub fn fields(&self) -> Fields {
        self.0.iter().fold(0, |fields, entry| fields | entry.0)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        if let [(1, rows)] = self.0[..] {
            return put_varint(out, u64::from(rows) << 1 | 1);
        }
        put_size(out, self.0.len() << 1);
        self.0.iter().flat_map(|&(fields, rows)| [fields, rows]).for_each(|number| put_varint(out, number));
    }

    pub fn read(reader: &mut Reader) -> Option<Self> {
        let first = reader.varint()?;
        if first & 1 == 1 {
            return Some(Self(smallvec::smallvec![(1, (first >> 1).try_into().ok()?)]));
        }
        (0..first >> 1).map(|_| Some((reader.u32()?, reader.u32()?))).collect::<Option<_>>().map(Self)
    }
}

/// The rows that have a term, and those that have each of its words as written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts {
    pub term: Tally,
    /// Empty if the term has one word, whose rows are the term's.
    pub words: Vec<Tally>,
}

impl Counts {
    pub fn word(&self, number: usize) -> &Tally {
        self.words.get(number).unwrap_or(&self.term)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        std::iter::once(&self.term).chain(&self.words).for_each(|tally| tally.write(out));
    }

    pub fn read(reader: &mut Reader, words: usize) -> Option<Self> {
        let term = Tally::read(reader)?;
        let words = (0..if words > 1 { words } else { 0 }).map(|_| Tally::read(reader)).collect::<Option<_>>()?;
        Some(Self { term, words })
    }
}

#[derive(Clone, Debug)]
pub struct Term {
    pub text: Text,
    /// The words as written that have this term, the commonest first. Occurrences refer to them by number.
    pub words: SmallVec<[Text; 1]>,
    pub counts: Counts,
    /// Occurrences, then blocks of postings, then the skip table.
    pub body: Span,
    pub occurrences_len: u64,
}

#[derive(Default)]
pub struct Head {
    /// The term of the key as a word, if that is another.
    pub stem: Option<Text>,
    pub term: Option<Term>,
}

const HAS_STEM: u8 = 1;
const IS_TERM: u8 = 2;
/// The term has words other than itself.
const HAS_WORDS: u8 = 4;

impl Head {
    pub fn write(&self, key: &[u8], out: &mut Vec<u8>) {
        let has_words = self.term.as_ref().is_some_and(|term| !matches!(&term.words[..], [word] if **word == *key));
        let flags = [(self.stem.is_some(), HAS_STEM), (self.term.is_some(), IS_TERM), (has_words, HAS_WORDS)];
        out.push(flags.iter().map(|&(is_set, flag)| u8::from(is_set) * flag).sum());
        self.stem.iter().for_each(|stem| put_difference(out, key, stem));
        let Some(term) = &self.term else { return };
        if has_words {
            put_size(out, term.words.len());
            term.words.iter().for_each(|word| put_difference(out, key, word));
        }
        term.counts.write(out);
        put_varint(out, term.occurrences_len);
    }

    pub fn read(key: &[u8], body: Span, bytes: &[u8]) -> Option<Self> {
        let reader = &mut Reader(bytes);
        let text = |reader: &mut Reader| {
            let [shared, rest] = reader.difference(key)?;
            let mut text = Text::from_slice(shared);
            text.extend_from_slice(rest);
            Some(text)
        };
        let flags = reader.byte()?;
        let stem = if flags & HAS_STEM != 0 { Some(text(reader)?) } else { None };
        if flags & IS_TERM == 0 {
            return Some(Self { stem, term: None });
        }
        let words: SmallVec<_> = match flags & HAS_WORDS {
            0 => SmallVec::from_buf([Text::from_slice(key)]),
            _ => (0..reader.size()?).map(|_| text(reader)).collect::<Option<_>>()?,
        };
        let counts = Counts::read(reader, words.len())?;
        let occurrences_len = reader.varint().filter(|&len| len < body.len && !words.is_empty())?;
        Some(Self { stem, term: Some(Term { text: Text::from_slice(key), words, counts, body, occurrences_len }) })
    }
}
