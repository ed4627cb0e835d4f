//! The rows of one window that are still in reach, and what they sum to so far.

use crate::segment::{Buffer, window_has};
use crate::simd::{keep_at_least, vectorized};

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
        spoil_others(mask, &self.rows, &mut self.sums);
        self.keep_at_least(0.0);
    }

    /// Adds to each sum. Where the addition is 0 and `is_required`, the sum becomes one that nothing keeps.
    pub fn add(&mut self, more: &[f32], is_required: bool) {
        add(more, if is_required { f32::NEG_INFINITY } else { 0.0 }, &mut self.sums);
    }
}

vectorized! {
    /// Makes the sums of rows outside the mask negative, with no branch on that.
    fn spoil_others(mask: &[u64], rows: &[u32], sums: &mut [f32]) {
        for (&row, sum) in rows.iter().zip(sums) {
            *sum = [-1.0, *sum][usize::from(window_has(mask, row))];
        }
    }

    fn add(more: &[f32], absent: f32, sums: &mut [f32]) {
        sums.iter_mut().zip(more).for_each(|(sum, &more)| *sum += if more > 0.0 { more } else { absent });
    }
}
