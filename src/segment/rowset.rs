//! Sets of a segment's rows.

use super::codec::Buffer;
use crate::bytes::set_bits;
use crate::simd::{find_ones, vectorized};
use std::ops::Range;

/// Searches and columns take a segment's rows this many at a time. Unit tests cross windows with fewer rows.
pub const WINDOW: usize = if cfg!(test) { 1 << 10 } else { 1 << 15 };
pub const WINDOW_WORDS: usize = WINDOW / 64;

/// A bitmap. Bits past the last row are never set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowSet {
    words: Vec<u64>,
}

impl RowSet {
    pub fn empty(rows: u32) -> Self {
        Self { words: vec![0; rows.div_ceil(64) as usize] }
    }

    pub fn full(rows: u32) -> Self {
        let mut words = vec![!0; rows as usize / 64];
        words.extend((!rows.is_multiple_of(64)).then(|| !(!0 << (rows % 64))));
        Self { words }
    }

    /// `None` if the bytes are not those of a set of so many rows.
    pub fn from_bytes(rows: u32, bytes: &[u8]) -> Option<Self> {
        let (words, []) = bytes.as_chunks() else { return None };
        let set = Self { words: words.iter().copied().map(u64::from_ne_bytes).collect() };
        let fits = set.words.len() == rows.div_ceil(64) as usize;
        (fits && set.words.get(rows as usize / 64).is_none_or(|last| last >> (rows % 64) == 0)).then_some(set)
    }

    pub fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }

    #[inline]
    pub fn insert(&mut self, row: u32) {
        self.words[row as usize / 64] |= 1 << (row % 64);
    }

    pub fn insert_range(&mut self, Range { start, end }: Range<u32>) {
        for word in start / 64..if start < end { end.div_ceil(64) } else { 0 } {
            let (from, to) = (start.saturating_sub(word * 64), (end - word * 64).min(64));
            self.words[word as usize] |= !0 >> (64 - to) & !0 << from;
        }
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        self.words.get(row as usize / 64).is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    pub fn count(&self) -> u32 {
        count_bits(&self.words)
    }

    /// Replaces each of these rows by the number of the set's rows below it.
    pub fn rank(&self, rows: &mut [u32]) {
        rank(&self.words, rows);
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        rows_of(&self.words, 0)
    }

    pub fn intersect(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= other);
    }

    pub fn unite(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word |= other);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= !other);
    }

    pub(crate) fn window(&self, window: usize) -> &[u64] {
        self.words.chunks(WINDOW_WORDS).nth(window).unwrap_or_default()
    }

    pub(crate) fn windows_mut(&mut self) -> impl Iterator<Item = &mut [u64]> {
        self.words.chunks_mut(WINDOW_WORDS)
    }
}

/// The rows of a bitmap whose first bit is row `first`.
#[inline(always)]
pub fn rows_of(words: &[u64], first: u32) -> impl Iterator<Item = u32> {
    (first..).step_by(64).zip(words).flat_map(|(start, &word)| set_bits(word).map(move |bit| start + bit as u32))
}

/// Whether the bitmap of a row's window holds it.
#[inline(always)]
pub fn window_has(words: &[u64], row: u32) -> bool {
    words.get(row as usize % WINDOW / 64).is_some_and(|word| word >> (row % 64) & 1 == 1)
}

vectorized! {
    /// Replaces `into` by the rows of a window's bitmap.
    pub fn list_rows(marks: &[u64], window: usize, into: &mut Buffer<u32>) {
        let (count, first) = (count_bits(marks) as usize, (window * WINDOW) as u32);
        into.truncate(0);
        let rows = into.grow(count);
        if count > 3 * marks.len() {
            find_ones(bytemuck::cast_slice(marks), count, rows);
            return rows[..count].iter_mut().for_each(|row| *row += first);
        }
        // Two rows are written for each word whether it has them or not, which spares most branches.
        let mut found = 0;
        for (mut word, start) in marks.iter().copied().zip((first..).step_by(64)) {
            let end = found + word.count_ones() as usize;
            loop {
                for row in &mut rows[found..found + 2] {
                    *row = start + word.trailing_zeros();
                    word &= word.wrapping_sub(1);
                }
                found += 2;
                if word == 0 {
                    break;
                }
            }
            found = end;
        }
    }

    fn rank(words: &[u64], rows: &mut [u32]) {
        let (mut before, mut total) = (vec![0; words.len()], 0);
        for (before, word) in before.iter_mut().zip(words) {
            (*before, total) = (total, total + word.count_ones());
        }
        for row in rows {
            let at = *row as usize / 64;
            *row = before[at] + (words[at] & !(!0 << (*row % 64))).count_ones();
        }
    }

    pub fn count_bits(words: &[u64]) -> u32 {
        words.iter().map(|word| u64::from(word.count_ones())).sum::<u64>() as u32
    }
}
