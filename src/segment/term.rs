//! The head of a dictionary entry: what is known of a term without reading its postings.
//!
//! A key may be a term, or a word as written whose term differs from it, or both.

use super::io::Span;
use crate::bytes::{Reader, put_difference, put_pair, put_size, put_varint};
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

    /// The count, if no row has another field.
    fn rows_of_first_field(&self) -> Option<u32> {
        if let [(1, rows)] = self.0[..] { Some(rows) } else { None }
    }

    #[inline(always)]
    fn of_first_field(rows: u64) -> Option<Self> {
        Some(Self(SmallVec::from_buf_and_len([(1, rows.try_into().ok()?); 3], 1)))
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        if let Some(rows) = self.rows_of_first_field() {
            return put_varint(out, u64::from(rows) << 1 | 1);
        }
        put_size(out, self.0.len() << 1);
        self.0.iter().flat_map(|&(fields, rows)| [fields, rows]).for_each(|number| put_varint(out, number));
    }

    pub fn read(reader: &mut Reader) -> Option<Self> {
        let first = reader.varint()?;
        if first & 1 == 1 {
            return Self::of_first_field(first >> 1);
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
        Self::read_words(Tally::read(reader)?, reader, words)
    }

    #[inline(always)]
    fn read_words(term: Tally, reader: &mut Reader, words: usize) -> Option<Self> {
        let words =
            if words > 1 { (0..words).map(|_| Tally::read(reader)).collect::<Option<_>>()? } else { Vec::new() };
        Some(Self { term, words })
    }
}

/// A text is whole, or else just the number of bytes that it shares with the key.
#[derive(Clone, Debug)]
pub struct Term<T = Text> {
    pub text: T,
    /// The words as written that have this term, the commonest first. Occurrences refer to them by number.
    pub words: SmallVec<[T; 1]>,
    pub counts: Counts,
    /// Occurrences, then blocks of postings, then the skip table.
    pub body: Span,
    pub occurrences_len: u64,
}

/// All that it takes to read a list of postings.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Listing {
    pub rows: u64,
    pub fields: Fields,
    pub words: usize,
    pub body: Span,
    pub occurrences_len: u64,
}

impl<T> Term<T> {
    #[inline]
    pub fn listing(&self) -> Listing {
        let (&Self { body, occurrences_len, .. }, rows) = (self, &self.counts.term);
        Listing { rows: rows.rows(), fields: rows.fields(), words: self.words.len(), body, occurrences_len }
    }
}

pub struct Head<T = Text> {
    /// The term of the key as a word, if that is another.
    pub stem: Option<T>,
    pub term: Option<Term<T>>,
}

impl Head {
    /// Whatever is usual is left out: most keys take one byte.
    pub fn write(&self, key: &[u8], out: &mut Vec<u8>) {
        if let Some(term) = &self.term {
            let rows = term.counts.term.rows_of_first_field();
            put_pair(out, [rows.map_or(0, u64::from), term.occurrences_len]);
            if rows.is_none() {
                term.counts.term.write(out);
            }
            let words = if matches!(&term.words[..], [word] if **word == *key) { &[] } else { &term.words[..] };
            if !words.is_empty() || self.stem.is_some() {
                put_size(out, words.len());
            }
            words.iter().for_each(|word| put_difference(out, key, word));
            term.counts.words.iter().for_each(|tally| tally.write(out));
        }
        self.stem.iter().for_each(|stem| put_difference(out, key, stem));
    }
}

impl<T> Head<T> {
    /// `text` is given the beginning of the key that a text shares, and the rest.
    #[inline(always)]
    pub fn read(key: &[u8], body: Span, bytes: &[u8], text: impl Fn(&[u8], &[u8]) -> T) -> Option<Self> {
        let (reader, mut term) = (&mut Reader(bytes), None);
        let next_text = |reader: &mut Reader| {
            let (shared, rest) = reader.difference()?;
            Some(text(key.get(..shared)?, rest))
        };
        if body.len > 0 {
            let [rows, occurrences_len] = reader.pair().filter(|pair| pair[1] < body.len)?;
            let tally = if rows == 0 { Tally::read(reader)? } else { Tally::of_first_field(rows)? };
            let words = match if reader.0.is_empty() { 0 } else { reader.size()? } {
                0 => SmallVec::from_buf([text(key, b"")]),
                1 => SmallVec::from_buf([next_text(reader)?]),
                count => (0..count).map(|_| next_text(reader)).collect::<Option<_>>()?,
            };
            let counts = Counts::read_words(tally, reader, words.len())?;
            term = Some(Term { text: text(key, b""), words, counts, body, occurrences_len });
        }
        Some(Self { term, stem: if reader.0.is_empty() { None } else { Some(next_text(reader)?) } })
    }
}
