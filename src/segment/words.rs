//! The occurrences of words in the rows that a builder has taken.
//!
//! They are noted in order of arrival, which touches no memory at random, and grouped by term at the end.

use super::term::Text;
use crate::row::{Document, Lexicon, Row, Sample};
use crate::text::Analyzer;
use smallvec::SmallVec;
use std::cmp::Ordering;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occurrence {
    pub row: u32,
    pub field: u8,
    pub position: u32,
    pub span: u32,
    /// The word's number among those of its term.
    pub word: u32,
}

/// Tokens in a row whose positions rise by one, and whose span is the same.
struct Stretch {
    first_token: u32,
    first: Occurrence,
}

/// An occurrence's row, then the rest of it in `WIDTHS` bits; if that does not fit, `BY_TOKEN` and its token.
type Packed = [u32; 2];

/// Of the field, position, span and word.
const WIDTHS: [u32; 4] = [5, 17, 3, 6];
const BY_TOKEN: u32 = 1 << 31;

#[inline]
fn pack(Occurrence { row, field, position, span, word }: Occurrence, token: u32) -> Packed {
    let parts = || [field.into(), position, span, word].into_iter().zip(WIDTHS);
    let fits = parts().fold(0, |excess, (value, width)| excess | value >> width) == 0;
    [row, if fits { parts().fold(0, |all, (value, width)| all << width | value) } else { BY_TOKEN | token }]
}

pub struct Words {
    lexicon: Lexicon,
    /// Each occurrence's word.
    tokens: Vec<u32>,
    stretches: Vec<Stretch>,
    /// What the next token must be to go on with the last stretch.
    expected: Occurrence,
}

impl Words {
    pub fn new(analyzer: Analyzer) -> Self {
        let (tokens, stretches, expected) = Default::default();
        Self { lexicon: Lexicon::new(analyzer), tokens, stretches, expected }
    }

    /// The most bytes that it holds, from now until the last key is given out. Keys take the room of the lexicon's table.
    pub fn memory(&self) -> usize {
        let (words, tokens) = (self.lexicon.len() * size_of::<Place>(), self.tokens.len() * (4 + size_of::<Packed>()));
        self.lexicon.memory() + words + tokens + self.stretches.len() * (size_of::<Stretch>() + 6)
    }

    /// Sets the fields' lengths.
    pub fn add_document(&mut self, row: u32, document: &Document, lengths: &mut [u32]) {
        document.split(&{ self.lexicon.analyzer }, lengths, |field, word| {
            self.place_next(row, field, word.position, word.span);
            self.lexicon.push_number(word.text, &mut self.tokens);
        });
        self.lexicon.settle(&mut self.tokens);
    }

    pub fn add_analysed(&mut self, row: u32, analysed: &Row) {
        for entry in analysed.entries() {
            let number = self.lexicon.number(entry.word, entry.term);
            for place in entry.places() {
                self.place_next(row, entry.field, place.position, place.span);
                self.tokens.push(number);
            }
        }
    }

    #[inline(always)]
    fn place_next(&mut self, row: u32, field: usize, position: u32, span: u32) {
        let first = Occurrence { row, field: field as u8, position, span, word: 0 };
        if first != self.expected {
            self.stretches.push(Stretch { first_token: self.tokens.len() as u32, first });
        }
        self.expected = Occurrence { position: position.wrapping_add(1), ..first };
    }

    /// Gives each key of the dictionary in order, with its stem if it is a word that has another, and its words and
    /// occurrences if it is a term. `rows` renumbers the rows.
    pub fn for_each_key(
        mut self,
        rows: &[u32],
        mut each: impl FnMut(&[u8], Option<Text>, SmallVec<[Text; 1]>, Occurrences<'_>),
    ) {
        assert!(self.tokens.len() < BY_TOKEN as usize, "a builder is finished long before it has 2^31 words");
        self.lexicon.drop_table();
        let keys = self.sorted_keys();
        let of_one_key = || keys.chunk_by(|_, next| !next.is_first);

        // A counting sort by term. The first word of each term keeps the place of its next occurrence.
        let (mut places, mut total) = (vec![Place::default(); self.lexicon.len()], 0);
        for alike in of_one_key() {
            let mut first_word = None;
            for (nth, key) in (0..).zip(alike.iter().filter(|key| !key.is_written)) {
                places[key.word as usize] = Place { first_word: *first_word.get_or_insert(key.word), nth, next: total };
                total += key.occurrences;
            }
        }
        let mut sorted = vec![[0; 2]; self.tokens.len()];
        let mut order: Vec<u32> = (0..self.stretches.len() as u32).collect();
        order.sort_by_key(|&nth| rows[self.stretches[nth as usize].first.row as usize]);
        for nth in order {
            crate::interrupt::check();
            let Stretch { first_token, first } = self.stretches[nth as usize];
            let end = self.stretches.get(nth as usize + 1).map_or(self.tokens.len() as u32, |next| next.first_token);
            let row = rows[first.row as usize];
            for (token, &number) in (first_token..).zip(&self.tokens[first_token as usize..end as usize]) {
                let Place { first_word, nth: word, .. } = places[number as usize];
                let (next, position) = (&mut places[first_word as usize].next, first.position + (token - first_token));
                sorted[*next as usize] = pack(Occurrence { row, position, word, ..first }, token);
                *next += 1;
            }
        }

        let (mut rest, mut of_row) = (&sorted[..], Vec::new());
        for alike in of_one_key() {
            let stem = alike.iter().find(|key| key.is_written).and_then(|key| self.lexicon.stem(key.word));
            let of_term = || alike.iter().filter(|key| !key.is_written);
            let words = of_term().map(|key| Text::from_slice(self.lexicon.written(key.word))).collect();
            let packed =
                rest.split_off(..of_term().map(|key| key.occurrences as usize).sum()).expect("all were counted");
            let occurrences = Occurrences { packed, words: &self, places: &places, of_row: &mut of_row };
            each(self.text_of(&alike[0]), stem.map(Text::from_slice), words, occurrences);
        }
    }

    #[cold]
    fn look_up(&self, token: u32, places: &[Place]) -> Occurrence {
        let Stretch { first_token, first } =
            self.stretches[self.stretches.partition_point(|stretch| stretch.first_token <= token) - 1];
        let word = places[self.tokens[token as usize] as usize].nth;
        Occurrence { position: first.position + (token - first_token), word, ..first }
    }

    fn text_of(&self, key: &Key) -> &[u8] {
        if key.is_written { self.lexicon.written(key.word) } else { self.lexicon.term(key.word) }
    }

    /// Each word under its term, the commonest first, and under itself if that differs.
    fn sorted_keys(&self) -> Vec<Key> {
        let (mut counts, mut keys) = (vec![0; self.lexicon.len()], Vec::with_capacity(2 * self.lexicon.len()));
        self.tokens.iter().for_each(|&number| counts[number as usize] += 1);
        for (word, occurrences) in (0..).zip(counts) {
            let mut add = |text, is_written| {
                keys.push(Key { sample: Sample::of(text), is_written, is_first: true, occurrences, word });
            };
            add(self.lexicon.term(word), false);
            self.lexicon.stem(word).inspect(|_| add(self.lexicon.written(word), true));
        }
        let compare = |a: &Key, b: &Key| match a.sample.cmp(&b.sample) {
            Ordering::Equal if !a.sample.is_whole() => self.text_of(a).cmp(self.text_of(b)),
            order => order,
        };
        let mut compared = 0u16;
        keys.sort_unstable_by(|a, b| {
            compared = compared.wrapping_add(1);
            if compared == 0 {
                crate::interrupt::check();
            }
            compare(a, b).then_with(|| (b.occurrences, a.word).cmp(&(a.occurrences, b.word)))
        });
        for at in 1..keys.len() {
            keys[at].is_first = compare(&keys[at - 1], &keys[at]).is_ne();
        }
        keys
    }
}

struct Key {
    sample: Sample,
    /// The key is the word as written, not its term.
    is_written: bool,
    /// Of those with the same text.
    is_first: bool,
    occurrences: u32,
    word: u32,
}

/// Where a word stands among those of its term.
#[derive(Clone, Copy, Default)]
struct Place {
    first_word: u32,
    nth: u32,
    next: u32,
}

/// Those of one term.
pub struct Occurrences<'a> {
    packed: &'a [Packed],
    words: &'a Words,
    places: &'a [Place],
    of_row: &'a mut Vec<Occurrence>,
}

impl Occurrences<'_> {
    pub fn count(&self) -> u64 {
        self.packed.len() as u64
    }

    /// Gives the rows in order, each with its occurrences in order.
    #[inline]
    pub fn for_each_row(self, mut each: impl FnMut(&[Occurrence])) {
        let unpack = |&[row, rest]: &Packed| {
            if rest & BY_TOKEN != 0 {
                return Occurrence { row, ..self.words.look_up(rest - BY_TOKEN, self.places) };
            }
            let part = |nth: usize| rest >> WIDTHS[nth + 1..].iter().sum::<u32>() & ((1 << WIDTHS[nth]) - 1);
            Occurrence { row, field: part(0) as u8, position: part(1), span: part(2), word: part(3) }
        };
        for alike in self.packed.chunk_by(|a, b| a[0] == b[0]) {
            if let [only] = alike {
                each(&[unpack(only)]);
            } else {
                self.of_row.clear();
                self.of_row.extend(alike.iter().map(unpack));
                self.of_row.sort_unstable();
                each(self.of_row);
            }
        }
    }
}
