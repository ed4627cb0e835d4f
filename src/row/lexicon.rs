//! Numbers distinct words in order of arrival, and stems each once.
//!
//! Most of the time goes to waiting for memory. So a lookup touches one cache line, where a general hash table would
//! touch three, and lookups wait in a queue while their lines are fetched.

use crate::text::Analyzer;
use std::hash::BuildHasher;

/// A word shorter than this is all in its sample.
const SAMPLE: usize = 12;
const QUEUE: usize = 64;
const EMPTY: u32 = u32::MAX;

/// A word's first bytes, padded with zeros, which no word has.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sample([u32; 3]);

impl Sample {
    /// Compares as the words do, or equal.
    #[inline(always)]
    pub fn of(word: &[u8]) -> Self {
        let (len, mut all) = (word.len().min(SAMPLE), 0);
        if len >= 4 {
            for at in [0, (len - 4) / 2, len - 4] {
                let four = u32::from_le_bytes(*word[at..].first_chunk().expect("four bytes are left"));
                all |= u128::from(four) << (8 * at);
            }
        } else if len > 0 {
            all = [0, len / 2, len - 1].iter().fold(0, |all, &at| all | u32::from(word[at]) << (8 * at)).into();
        }
        Self([all as u32, (all >> 32) as u32, (all >> 64) as u32].map(u32::swap_bytes))
    }

    #[inline(always)]
    pub fn is_whole(self) -> bool {
        self.0[2] as u8 == 0
    }
}

/// Where a word and then its term, if that differs, stand in `Lexicon::text`.
struct Word {
    start: usize,
    len: u32,
    term_len: u32,
}

#[derive(Clone, Copy)]
struct Slot {
    sample: Sample,
    number: u32,
}

#[derive(Clone, Copy)]
struct Probe {
    sample: Sample,
    hash: u32,
}

pub struct Lexicon {
    pub analyzer: Analyzer,
    /// Open addressing, at most half full.
    slots: Vec<Slot>,
    hasher: foldhash::fast::RandomState,
    words: Vec<Word>,
    text: Vec<u8>,
    /// Short words, each with the place where its number is owed.
    queue: Vec<(Probe, usize)>,
}

impl Lexicon {
    pub fn new(analyzer: Analyzer) -> Self {
        let (hasher, words, text, queue) = Default::default();
        let mut lexicon = Self { analyzer, slots: Vec::new(), hasher, words, text, queue };
        lexicon.resize_table(256);
        lexicon
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// With the table at its emptiest.
    pub fn memory(&self) -> usize {
        self.words.len() * (size_of::<Word>() + 4 * size_of::<Slot>()) + self.text.len()
    }

    /// No word can be added after this.
    pub fn drop_table(&mut self) {
        self.slots = Vec::new();
    }

    pub fn written(&self, number: u32) -> &[u8] {
        let word = &self.words[number as usize];
        &self.text[word.start..][..word.len as usize]
    }

    /// The word's term, if that is another.
    pub fn stem(&self, number: u32) -> Option<&[u8]> {
        let word = &self.words[number as usize];
        (word.term_len > 0).then(|| &self.text[word.start + word.len as usize..][..word.term_len as usize])
    }

    pub fn term(&self, number: u32) -> &[u8] {
        self.stem(number).unwrap_or_else(|| self.written(number))
    }

    /// For a word whose term is known.
    pub fn number(&mut self, word: &[u8], term: &[u8]) -> u32 {
        self.find(self.probe(word), word).unwrap_or_else(|_| self.insert(word, term))
    }

    /// Appends the word's number, which is right only after `settle`.
    #[inline(always)]
    pub fn push_number(&mut self, word: &str, numbers: &mut Vec<u32>) {
        let probe = self.probe(word.as_bytes());
        if !probe.sample.is_whole() {
            return numbers.push(self.find(probe, word.as_bytes()).unwrap_or_else(|_| self.learn(word)));
        }
        crate::simd::prefetch(&self.slots[probe.hash as usize & (self.slots.len() - 1)]);
        self.queue.push((probe, numbers.len()));
        numbers.push(EMPTY);
        if self.queue.len() == QUEUE {
            self.settle(numbers);
        }
    }

    pub fn settle(&mut self, numbers: &mut [u32]) {
        for nth in 0..self.queue.len() {
            let (probe, place) = self.queue[nth];
            numbers[place] = self.find(probe, b"").unwrap_or_else(|_| {
                let bytes = probe.sample.0.map(u32::to_be_bytes);
                let padded = str::from_utf8(bytes.as_flattened()).expect("a whole sample is text");
                self.learn(padded.trim_end_matches('\0'))
            });
        }
        self.queue.clear();
    }

    #[inline(always)]
    fn probe(&self, word: &[u8]) -> Probe {
        let sample @ Sample([first, second, third]) = Sample::of(word);
        let hash = match sample.is_whole() {
            true => self.hasher.hash_one((first, second, third)),
            false => self.hasher.hash_one(word),
        };
        Probe { sample, hash: hash as u32 }
    }

    /// The word's number, or else the slot where it belongs. `word` is needed only if the sample is not whole.
    #[inline(always)]
    fn find(&self, Probe { sample, hash }: Probe, word: &[u8]) -> Result<u32, usize> {
        let mut at = hash as usize;
        loop {
            at &= self.slots.len() - 1;
            let slot = self.slots[at];
            if slot.number == EMPTY {
                return Err(at);
            }
            if slot.sample == sample && (sample.is_whole() || self.written(slot.number) == word) {
                return Ok(slot.number);
            }
            at += 1;
        }
    }

    #[cold]
    fn learn(&mut self, word: &str) -> u32 {
        self.insert(word.as_bytes(), self.analyzer.term(word).as_bytes())
    }

    fn insert(&mut self, word: &[u8], term: &[u8]) -> u32 {
        crate::interrupt::check();
        if 2 * self.words.len() >= self.slots.len() {
            self.resize_table(2 * self.slots.len());
        }
        let (number, stem) = (self.words.len() as u32, if term == word { b"" } else { term });
        self.words.push(Word { start: self.text.len(), len: word.len() as u32, term_len: stem.len() as u32 });
        self.text.extend_from_slice(word);
        self.text.extend_from_slice(stem);
        self.enter(number);
        number
    }

    fn enter(&mut self, number: u32) {
        let probe = self.probe(self.written(number));
        let at = self.find(probe, self.written(number)).expect_err("a word is entered once");
        self.slots[at] = Slot { sample: probe.sample, number };
    }

    fn resize_table(&mut self, size: usize) {
        self.drop_table();
        self.slots = vec![Slot { sample: Sample::default(), number: EMPTY }; size];
        // In order of arrival, so that common words keep their own slots.
        (0..self.words.len() as u32).for_each(|number| self.enter(number));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::Language;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_word_has_one_number_and_its_own_term(words in prop::collection::vec("(runnings|aaaaaaaaa)?[abé]{1,6}", 1..600)) {
            let analyzer = Analyzer { language: Language::English, keep_accents: true };
            let (mut lexicon, mut numbers) = (Lexicon::new(analyzer), Vec::new());
            words.iter().for_each(|word| lexicon.push_number(word, &mut numbers));
            lexicon.settle(&mut numbers);
            prop_assert_eq!(lexicon.len(), words.iter().collect::<std::collections::HashSet<_>>().len());
            for (word, number) in words.iter().zip(numbers) {
                let term = analyzer.term(word);
                prop_assert_eq!((lexicon.written(number), lexicon.term(number)), (word.as_bytes(), term.as_bytes()));
                prop_assert_eq!(lexicon.number(word.as_bytes(), term.as_bytes()), number);
            }
        }
    }
}
