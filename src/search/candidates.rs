//! The rows of one window that are still in reach, and what they sum to so far.

use crate::segment::{Buffer, WINDOW, WINDOW_WORDS, list_rows, window_has};
use crate::simd::{keep_at_least, vectorized};

/// More rows than this are sorted by way of a bitmap.
const FEW: usize = 24;

#[derive(Default)]
pub struct Candidates {
    pub rows: Buffer<u32>,
    pub sums: Buffer<f32>,
}

impl Candidates {
    pub fn iter(&self) -> impl Iterator<Item = (f32, u32)> {
        self.sums.iter().copied().zip(self.rows.iter().copied())
    }

    pub fn keep_at_least(&mut self, least: f32) {
        let kept = keep_at_least(&mut self.rows, &mut self.sums, least);
        self.rows.truncate(kept);
        self.sums.truncate(kept);
    }

    pub fn keep_within(&mut self, mask: &[u64]) {
        let sums = self.rows.iter().zip(&mut *self.sums);
        sums.for_each(|(&row, sum)| *sum = if window_has(mask, row) { *sum } else { -1.0 });
        self.keep_at_least(0.0);
    }

    /// Adds to each sum. Where the addition is 0 and `is_required`, the sum becomes one that nothing keeps.
    pub fn add(&mut self, more: &[f32], is_required: bool) {
        add(more, if is_required { f32::NEG_INFINITY } else { 0.0 }, &mut self.sums);
    }

    /// Adds a batch to the window's sums, and takes in the rows that come to `least` by it, without their sums.
    pub fn take_arrivals(&mut self, batch: &Self, least: f32, by_row: &mut [f32; WINDOW]) {
        let (start, mut count) = (self.rows.len(), 0);
        let room = self.rows.grow(batch.rows.len());
        for (more, row) in batch.iter() {
            let before = by_row[row as usize % WINDOW];
            by_row[row as usize % WINDOW] = before + more;
            room[count] = row;
            count += usize::from((before < least) & (before + more >= least));
        }
        self.rows.truncate(start + count);
    }

    /// Puts the arrivals in order and gives them their sums.
    pub fn settle(&mut self, window: usize, by_row: &[f32; WINDOW]) {
        if self.rows.len() > FEW {
            let mut marks = [0; WINDOW_WORDS];
            self.rows.iter().for_each(|&row| marks[row as usize % WINDOW / 64] |= 1 << (row % 64));
            list_rows(&marks, window, &mut self.rows);
        } else {
            self.rows.sort_unstable();
        }
        let sums = self.sums.reset(self.rows.len());
        sums.iter_mut().zip(&*self.rows).for_each(|(sum, &row)| *sum = by_row[row as usize % WINDOW]);
    }
}

vectorized! {
    fn add(more: &[f32], absent: f32, sums: &mut [f32]) {
        sums.iter_mut().zip(more).for_each(|(sum, &more)| *sum += if more > 0.0 { more } else { absent });
    }
}
