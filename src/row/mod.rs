//! One analysed row, as a byte string that is searched in place.
//!
//! The pending log stores these, and a score outside a scan reads one. The bytes are: a checksum of the rest; the
//! TID; the fields' lengths; the filter keys; a table of (hash of a term, offset of its entry) in order of hash; and
//! an entry for each word as written and field.

mod analyze;
mod document;
mod lexicon;
mod matching;

pub use document::{Document, MAX_VALUES, Schema};
pub(crate) use lexicon::{Lexicon, Sample};

use crate::bytes::Reader;
use crate::pattern::{Fields, Place};
use std::ops::Range;

/// A heap position: `block << 16 | offset`.
pub type Tid = u64;

const SOUND: &str = "the row's checksum matched";

#[derive(Clone, Debug)]
pub struct Row {
    bytes: Vec<u8>,
    tid: Tid,
    lengths: smallvec::SmallVec<[u32; 4]>,
    keys: Range<usize>,
    table: Range<usize>,
}

/// The occurrences of one word as written in one field.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub term: &'a [u8],
    pub word: &'a [u8],
    pub field: usize,
    pub count: u32,
    places: Reader<'a>,
}

impl Row {
    /// `None` if the bytes are not those of a row.
    pub fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        let (checksum, rest) = bytes.split_first_chunk()?;
        (crc32fast::hash(rest) == u32::from_le_bytes(*checksum)).then_some(bytes).and_then(Self::parse)
    }

    fn parse(bytes: Vec<u8>) -> Option<Self> {
        let mut reader = Reader(bytes.get(4..)?);
        let tid = reader.varint()?;
        let lengths = (0..reader.size()?).map(|_| reader.u32()).collect::<Option<_>>()?;
        let mut section = || {
            let len = reader.string()?.len();
            let end = bytes.len() - reader.0.len();
            Some(end - len..end)
        };
        let (keys, table) = (section()?, section()?);
        Some(Self { bytes, tid, lengths, keys, table })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn tid(&self) -> Tid {
        self.tid
    }

    pub fn lengths(&self) -> &[u32] {
        &self.lengths
    }

    /// The fields that have a word.
    pub fn fields(&self) -> Fields {
        self.lengths.iter().rev().fold(0, |fields, &length| fields << 1 | Fields::from(length > 0))
    }

    /// Each filter key with its column.
    pub fn keys(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let mut reader = Reader(&self.bytes[self.keys.clone()]);
        std::iter::from_fn(move || Some((reader.size()?, reader.string()?)))
    }

    pub fn keys_of(&self, column: usize) -> impl Iterator<Item = &[u8]> {
        self.keys().filter(move |key| key.0 == column).map(|key| key.1)
    }

    /// Entries of one word as written are next to each other.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.slots().iter().map(|slot| self.entry(slot).expect(SOUND))
    }

    pub fn entries_of<'a>(&'a self, term: &'a str) -> impl Iterator<Item = Entry<'a>> {
        let (slots, hash) = (self.slots(), term_hash(term.as_bytes()));
        let first = slots.partition_point(|slot| u32::from_le_bytes(slot[0]) < hash);
        let alike = slots[first..].iter().take_while(move |slot| u32::from_le_bytes(slot[0]) == hash);
        alike.map(|slot| self.entry(slot).expect(SOUND)).filter(move |entry| entry.term == term.as_bytes())
    }

    /// Appends the places of a term in a field, rising.
    pub fn places(&self, term: &str, field: usize, out: &mut Vec<Place>) {
        out.extend(self.entries_of(term).filter(|entry| entry.field == field).flat_map(Entry::places));
        out.sort_unstable();
    }

    fn slots(&self) -> &[[[u8; 4]; 2]] {
        self.bytes[self.table.clone()].as_chunks().0.as_chunks().0
    }

    fn entry(&self, slot: &[[u8; 4]; 2]) -> Option<Entry<'_>> {
        let mut reader = Reader(self.bytes.get(self.table.end + u32::from_le_bytes(slot[1]) as usize..)?);
        let term = reader.string()?;
        let word = Some(reader.string()?).filter(|word| !word.is_empty()).unwrap_or(term);
        Some(Entry { term, word, field: reader.size()?, count: reader.u32()?, places: reader })
    }
}

impl<'a> Entry<'a> {
    pub fn written(&self) -> &'a str {
        str::from_utf8(self.word).expect(SOUND)
    }

    pub fn places(self) -> impl Iterator<Item = Place> {
        let (mut reader, mut position) = (self.places, 0);
        (0..self.count).map(move |_| {
            let step = reader.varint().expect(SOUND);
            position += (step >> 1) as u32;
            Place { position, span: if step & 1 == 1 { reader.u32().expect(SOUND) } else { 1 } }
        })
    }
}

/// FNV-1a. It is stored, so it must never change.
fn term_hash(term: &[u8]) -> u32 {
    term.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
