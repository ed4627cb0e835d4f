//! For each letter that very many terms begin with, the postings of the rarer ones, added up into one list.
//!
//! A prefix of one letter then reads that list and a few dozen terms, where it would read tens of thousands.

use super::Segment;
use super::block::Block;
use super::io::Chunk;
use super::term::{Listing, Term, Text};
use serde::{Deserialize, Serialize};

/// Smaller segments, and letters with fewer terms to pool, are quick enough without.
const LEAST_ROWS: u32 = if cfg!(test) { 200 } else { 1 << 16 };
const LEAST_TERMS: usize = if cfg!(test) { 3 } else { 2048 };
/// A term is rare if it is in at most one row of this many. Pooling commoner ones would store much and spare little.
const RARITY: u32 = if cfg!(test) { 16 } else { 192 };
/// The most that a byte of `Pooler::tfs` holds.
const FULL: u8 = if cfg!(test) { 2 } else { u8::MAX };
/// After this come the scripts that have thousands of letters, and are not typed a letter at a time.
const LAST_LETTER: char = '\u{2fff}';

#[derive(Serialize, Deserialize)]
pub struct Initial {
    pub letter: char,
    /// Has a `Pool`.
    pub chunk: Chunk,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Pool {
    /// Postings as a term has them, but with no occurrences.
    pub listing: Listing,
    /// In order, the terms that are left out though they, or a word of theirs, begin with the letter.
    pub others: Vec<Text>,
    /// No word in the pool is in more rows.
    pub most_rows: u64,
}

fn first_letter(word: &[u8]) -> Option<char> {
    word[..word.len().min(4)].utf8_chunks().next()?.valid().chars().next()
}

impl Segment {
    /// If the prefix is one letter, and that has a pool.
    pub(super) fn pool_of(&self, prefix: &str) -> Option<Pool> {
        let initial = self.memo.initials.iter().find(|initial| prefix.chars().eq([initial.letter]))?;
        Some(self.input.need(postcard::from_bytes(&self.input.chunk(&initial.chunk)).ok(), "a pool is unreadable"))
    }
}

/// Adds up the terms of one letter while a segment is written.
#[derive(Default)]
pub struct Pooler {
    /// `None` while nothing is pooled.
    letter: Option<char>,
    pool: Pool,
    terms: usize,
    has_open_term: bool,
    rows: u32,
    fields: usize,
    /// By row, then field. What a byte cannot hold is in `excess`.
    tfs: Vec<u8>,
    excess: foldhash::HashMap<usize, u32>,
}

impl Pooler {
    pub fn new(rows: u32, fields: usize) -> Self {
        Self { rows, fields, ..Self::default() }
    }

    /// The letter under which the key would be pooled.
    fn letter_of(&self, key: &[u8]) -> Option<char> {
        (self.rows >= LEAST_ROWS).then(|| first_letter(key))?.filter(|&letter| letter <= LAST_LETTER)
    }

    /// Whether the keys of a letter that is worth storing end before this one, which is empty after the last.
    pub fn is_due_before(&self, key: &[u8]) -> bool {
        self.terms >= LEAST_TERMS && self.letter != self.letter_of(key)
    }

    /// `rows` need only be about right.
    pub fn begin_term(&mut self, key: &[u8], words: &[Text], rows: u64) {
        let letter = self.letter_of(key);
        if letter != self.letter {
            *self = Self { letter, ..Self::new(self.rows, self.fields) };
        }
        self.has_open_term = letter.is_some()
            && rows <= (self.rows / RARITY).into()
            && words.iter().all(|word| first_letter(word) == letter);
    }

    pub fn add_block(&mut self, block: &Block) {
        if !self.has_open_term {
            return;
        }
        self.tfs.resize(self.rows as usize * self.fields, 0);
        for (at, field) in block.fields.iter().enumerate() {
            for (&row, &tf) in block.rows.iter().zip(&*field.tf) {
                let place = row as usize * self.fields + at;
                let sum = tf.wrapping_add(self.tfs[place].into());
                self.tfs[place] = if sum <= FULL.into() {
                    sum as u8
                } else {
                    let excess = self.excess.entry(place).or_default();
                    *excess = excess.wrapping_add(sum - u32::from(FULL));
                    FULL
                };
            }
        }
    }

    pub fn end_key(&mut self, key: &[u8], term: Option<&Term>, stem: Option<&Text>) {
        match term {
            _ if self.letter.is_none() => return,
            Some(term) if self.has_open_term => {
                let rows = (0..term.words.len()).map(|word| term.counts.word(word).rows());
                self.pool.most_rows = rows.fold(self.pool.most_rows, u64::max);
                self.terms += 1;
            }
            Some(_) => self.pool.others.push(Text::from_slice(key)),
            None => {}
        }
        self.pool.others.extend(stem.filter(|stem| first_letter(stem) != self.letter).cloned());
    }

    /// Gives each row that has a pooled term, with its frequency in each field. The pool still lacks its postings.
    pub fn finish(self, mut each: impl FnMut(u32, &mut dyn Iterator<Item = u32>)) -> (char, Pool) {
        let Self { letter, mut pool, fields, tfs, excess, .. } = self;
        for (row, own) in tfs.chunks(fields).enumerate().filter(|(_, own)| own.iter().any(|&tf| tf > 0)) {
            let whole = |(at, &tf): (usize, &u8)| match tf {
                FULL => excess.get(&(row * fields + at)).unwrap_or(&0).wrapping_add(tf.into()),
                _ => tf.into(),
            };
            each(row as u32, &mut own.iter().enumerate().map(whole));
        }
        pool.others.sort_unstable();
        pool.others.dedup();
        (letter.expect("terms are pooled under a letter"), pool)
    }
}
