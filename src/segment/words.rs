//! The words of the rows that a builder has taken, each with its occurrences.
//!
//! Occurrences are noted in order of arrival, which touches no memory at random, and grouped by term at the end.

use super::term::Text;
use hashbrown::HashTable;
use smallvec::SmallVec;
use std::hash::BuildHasher;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occurrence {
    pub row: u32,
    pub field: u8,
    pub position: u32,
    pub span: u32,
    /// The word's number among those of its term.
    pub word: u32,
}

/// Where a word and then its term, if that differs, stand in `Words::text`.
struct Word {
    start: usize,
    len: u32,
    term_len: u32,
    occurrences: u32,
}

/// Most words are short enough to be told apart without leaving the hash table.
struct Slot {
    abbreviation: u64,
    number: u32,
    len: u32,
}

/// Tokens in a row whose positions rise by one, and whose span is the same.
struct Stretch {
    first_token: u32,
    first: Occurrence,
}

#[derive(Default)]
pub struct Words {
    table: HashTable<Slot>,
    hasher: foldhash::fast::RandomState,
    words: Vec<Word>,
    text: Vec<u8>,
    /// Each occurrence's word, and the stretch that it belongs to.
    tokens: Vec<u32>,
    stretches: Vec<Stretch>,
    /// What the next token must be to go on with the last stretch.
    expected: Occurrence,
}

impl Word {
    fn written<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        &text[self.start..][..self.len as usize]
    }

    fn stem<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        (self.term_len > 0).then(|| &text[self.start + self.len as usize..][..self.term_len as usize])
    }

    fn term<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        self.stem(text).unwrap_or(self.written(text))
    }
}

/// Together with the length, it tells apart any two words of up to eight bytes.
#[inline]
fn abbreviate(word: &[u8]) -> u64 {
    match (word.first_chunk(), word.last_chunk()) {
        (Some(&first), Some(&last)) => u64::from(u32::from_ne_bytes(first)) << 32 | u64::from(u32::from_ne_bytes(last)),
        _ => word.iter().fold(0, |all, &byte| all << 8 | u64::from(byte)),
    }
}

impl Words {
    /// The most bytes that it holds, from now until the last key is given out.
    pub fn memory(&self) -> usize {
        let words = self.table.capacity() * 20 + self.words.len() * (size_of::<Word>() + 48) + self.text.len();
        // Sorting needs two numbers for each token, and a common term's occurrences are then unpacked.
        words + self.stretches.len() * size_of::<Stretch>() + self.tokens.len() * 14
    }

    #[inline]
    pub fn number(&mut self, word: &[u8], term: impl FnOnce() -> Text) -> u32 {
        let (hash, abbreviation) = (self.hasher.hash_one(word), abbreviate(word));
        let is_it = |slot: &Slot| {
            (slot.abbreviation, slot.len as usize) == (abbreviation, word.len())
                && (word.len() <= 8 || self.words[slot.number as usize].written(&self.text) == word)
        };
        match self.table.find(hash, is_it) {
            Some(slot) => slot.number,
            None => self.insert(hash, word, &term()),
        }
    }

    #[cold]
    fn insert(&mut self, hash: u64, word: &[u8], term: &[u8]) -> u32 {
        crate::interrupt::check();
        let (number, len, stem) = (self.words.len() as u32, word.len() as u32, if term == word { b"" } else { term });
        self.words.push(Word { start: self.text.len(), len, term_len: stem.len() as u32, occurrences: 0 });
        self.text.extend_from_slice(word);
        self.text.extend_from_slice(stem);
        let rehash = |slot: &Slot| self.hasher.hash_one(self.words[slot.number as usize].written(&self.text));
        self.table.insert_unique(hash, Slot { abbreviation: abbreviate(word), number, len }, rehash);
        number
    }

    #[inline]
    pub fn push(&mut self, number: u32, row: u32, field: usize, position: u32, span: u32) {
        let first = Occurrence { row, field: field as u8, position, span, word: 0 };
        if first != self.expected {
            let first_token = self.tokens.len().try_into().expect("a builder is finished long before 2^32 words");
            self.stretches.push(Stretch { first_token, first });
        }
        self.expected = Occurrence { position: position.wrapping_add(1), ..first };
        self.tokens.push(number);
    }

    /// Gives each key of the dictionary in order, with its stem if it is a word that has another, and its words
    /// and sorted occurrences if it is a term. `rows` renumbers the rows.
    pub fn for_each_key(
        mut self,
        rows: &[u32],
        mut each: impl FnMut(&[u8], Option<Text>, SmallVec<[Text; 1]>, &[Occurrence]),
    ) {
        self.table = HashTable::new();
        self.tokens.iter().for_each(|&number| self.words[number as usize].occurrences += 1);
        let keys = self.sorted_keys();
        let of_one_key = || keys.chunk_by(|a, b| a.abbreviation == b.abbreviation && self.key(a) == self.key(b));

        // A counting sort by term, which leaves each term's tokens in order of arrival.
        let (mut terms, mut ends, mut total) = (vec![(0, 0); self.words.len()], Vec::new(), 0);
        for alike in of_one_key() {
            ends.push(total);
            for (nth, key) in (0..).zip(alike.iter().filter(|key| !key.is_written)) {
                terms[key.word as usize] = (ends.len() as u32 - 1, nth);
                total += self.words[key.word as usize].occurrences;
            }
        }
        let mut sorted = vec![[0u32; 2]; self.tokens.len()];
        let stretch_ends = self.stretches.iter().skip(1).map(|next| next.first_token).chain([self.tokens.len() as u32]);
        for ((nth, stretch), end) in (0..).zip(&self.stretches).zip(stretch_ends) {
            crate::interrupt::check();
            for token in stretch.first_token..end {
                let end = &mut ends[terms[self.tokens[token as usize] as usize].0 as usize];
                sorted[*end as usize] = [token, nth];
                *end += 1;
            }
        }

        let (mut start, mut occurrences) = (0, Vec::new());
        for (alike, end) in of_one_key().zip(ends) {
            let word_of = |key: &Key| &self.words[key.word as usize];
            let stem = alike.iter().find(|key| key.is_written).and_then(|key| word_of(key).stem(&self.text));
            let words = alike.iter().filter(|key| !key.is_written).map(|key| word_of(key).written(&self.text));
            let words: SmallVec<_> = words.map(Text::from_slice).collect();
            occurrences.clear();
            occurrences.extend(sorted[start..end as usize].iter().map(|&[token, stretch]| {
                let Stretch { first_token, first } = self.stretches[stretch as usize];
                let word = if words.len() > 1 { terms[self.tokens[token as usize] as usize].1 } else { 0 };
                Occurrence {
                    row: rows[first.row as usize],
                    position: first.position + (token - first_token),
                    word,
                    ..first
                }
            }));
            occurrences.sort_unstable();
            each(self.key(&alike[0]), stem.map(Text::from_slice), words, &occurrences);
            start = end as usize;
        }
    }

    fn key(&self, key: &Key) -> &[u8] {
        let word = &self.words[key.word as usize];
        if key.is_written { word.written(&self.text) } else { word.term(&self.text) }
    }

    /// Each word under its term, the commonest first, and under itself if that differs.
    fn sorted_keys(&self) -> Vec<Key> {
        let mut keys = Vec::with_capacity(self.words.len());
        for (number, word) in (0..).zip(&self.words) {
            let mut add = |text, is_written| {
                keys.push(Key { abbreviation: super::dictionary::abbreviate(text), word: number, is_written });
            };
            add(word.term(&self.text), false);
            word.stem(&self.text).inspect(|_| add(word.written(&self.text), true));
        }
        let rank = |key: &Key| (self.key(key), !self.words[key.word as usize].occurrences, key.word);
        let mut compared = 0u16;
        keys.sort_unstable_by(|a, b| {
            compared = compared.wrapping_add(1);
            if compared == 0 {
                crate::interrupt::check();
            }
            a.abbreviation.cmp(&b.abbreviation).then_with(|| rank(a).cmp(&rank(b)))
        });
        keys
    }
}

struct Key {
    abbreviation: u64,
    word: u32,
    /// The key is the word as written, not its term.
    is_written: bool,
}
