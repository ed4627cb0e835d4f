//! Where the words of a text stand, kept as the bit masks that they were found by.

use std::ops::Range;

use super::plain::Plain;
use crate::simd::select;

/// Has the words of span 1. Neither their starts nor their ends ever fall.
pub struct Outline {
    runs: Vec<Run>,
    count: usize,
}

/// Words that follow each other, with a bit for each one's start and end.
struct Run {
    first_word: usize,
    /// What the lowest bits stand for.
    origin: Range<usize>,
    starts: u64,
    ends: u64,
}

impl Default for Outline {
    fn default() -> Self {
        Outline { runs: Vec::with_capacity(24), count: 0 }
    }
}

impl Outline {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn clear(&mut self) {
        self.runs.clear();
        self.count = 0;
    }

    /// The bytes of a word, which must be there.
    pub fn word(&self, number: usize) -> Range<usize> {
        let run = &self.runs[self.runs.partition_point(|run| run.first_word <= number) - 1];
        let place = |bits| select(bits, (number - run.first_word) as u32) as usize;
        run.origin.start + place(run.starts)..run.origin.end + place(run.ends)
    }

    #[inline(always)]
    pub(super) fn push_plain(&mut self, plain: &Plain) {
        let &Plain { offset, starts, ends, .. } = plain;
        if starts != 0 {
            self.runs.push(Run { first_word: self.count, origin: offset..offset, starts, ends });
            self.count += plain.count() as usize;
        }
    }

    pub(super) fn push(&mut self, word: Range<usize>) {
        // Past the end of a mask, this gives no bit.
        let bit = |place: usize| 1u64.unbounded_shl(place.min(64) as u32);
        let bits = |run: &Run| (bit(word.start - run.origin.start), bit(word.end - run.origin.end));
        match self.runs.last_mut().map(|run| (bits(run), run)) {
            Some(((start, end), run)) if start > run.starts && end > run.ends => {
                (run.starts, run.ends) = (run.starts | start, run.ends | end);
            }
            _ => self.runs.push(Run { first_word: self.count, origin: word, starts: 1, ends: 1 }),
        }
        self.count += 1;
    }
}
