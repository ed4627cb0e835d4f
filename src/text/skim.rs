//! Reads a text for a few words. The others are ruled out by their first letters, a block at a time, and only counted.

use smallvec::SmallVec;

use super::plain::{BLOCK, Plain};
use super::split::{Sink, split};
use super::{Analyzer, Outline, Packed, Word};
use crate::simd::{mask_of, vectorized, word_at};

/// With more, looking up every word is faster than comparing it with them all.
const MOST_BEGINNINGS: usize = 32;

/// Admits the folded words that start as one of some texts does. Only the first eight bytes count.
#[derive(Clone, Default)]
pub struct Beginnings(SmallVec<[Beginning; 8]>);

#[derive(Clone, Copy, Default)]
struct Beginning {
    bytes: u64,
    /// Covers the bytes that it has.
    mask: u64,
}

impl Beginnings {
    pub fn add(&mut self, text: &str) {
        let mask = !u64::MAX.unbounded_shl(8 * text.len().min(8) as u32);
        self.0.push(Beginning { bytes: word_at(text.as_bytes(), 0), mask });
        if self.0.len() > MOST_BEGINNINGS {
            self.0 = [Beginning::default()].into_iter().collect();
        }
    }

    pub fn admits(&self, word: &str) -> bool {
        let bytes = word_at(word.as_bytes(), 0);
        self.0.iter().fold(false, |any, own| any | (bytes & own.mask == own.bytes))
    }

    /// A bit for each byte of the block where the first three letters of one of them stand.
    #[inline(always)]
    fn glance(&self, plain: &Plain) -> u64 {
        let (mut least, [first, second, third]) = ([u8::MAX; BLOCK], &plain.lowered);
        for own in &self.0 {
            let ([a, b, c, ..], [has_a, has_b, has_c, ..]) = (own.bytes.to_le_bytes(), own.mask.to_le_bytes());
            for at in 0..BLOCK {
                least[at] = least[at].min((first[at] ^ a) & has_a | (second[at] ^ b) & has_b | (third[at] ^ c) & has_c);
            }
        }
        mask_of(least.map(|difference| difference == 0))
    }
}

impl Analyzer {
    /// Splits the value `text[from..]`, and adds all its words to the outline. Gives only those that `wanted` admits,
    /// and a few others. Their bytes are those of the whole text.
    pub fn skim(
        self,
        text: &str,
        from: usize,
        wanted: &Beginnings,
        outline: &mut Outline,
        each: impl FnMut(Word<'_>, Option<Packed>),
    ) {
        skim(self, text, from, Skimmer { text: text.as_bytes(), outline, wanted, each });
    }
}

vectorized! {
    fn skim<F: FnMut(Word<'_>, Option<Packed>)>(analyzer: Analyzer, text: &str, from: usize, skimmer: Skimmer<'_, F>) {
        split(analyzer, text, from, skimmer);
    }
}

struct Skimmer<'a, F> {
    text: &'a [u8],
    outline: &'a mut Outline,
    wanted: &'a Beginnings,
    each: F,
}

impl<F: FnMut(Word<'_>, Option<Packed>)> Sink for Skimmer<'_, F> {
    fn word(&mut self, word: Word<'_>) {
        if word.span == 1 {
            self.outline.push(word.range.clone());
        }
        if self.wanted.admits(word.text) {
            let packed = Packed::of(word.text);
            (self.each)(word, packed);
        }
    }

    #[inline(always)]
    fn plain(&mut self, plain: &Plain) {
        self.outline.push_plain(plain);
        for word in plain.words_at(self.wanted.glance(plain)) {
            let packed = Packed::of_plain(&self.text[word.range.start..], word.text.len());
            (self.each)(word, packed);
        }
    }
}
