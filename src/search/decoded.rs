//! Postings in memory, and how they are matched with the rows that a search wants.

use super::totals::ByRow;
use crate::pattern::Fields;
use crate::segment::{BLOCK, Buffer, WINDOW, WINDOW_WORDS};
use crate::simd::add_found;
use smallvec::SmallVec;
use std::ops::Range;

/// A bit for each row of a window.
pub type Marks = [u64; WINDOW_WORDS];

/// Rising rows, with a frequency for each of a unit's fields. All of a row's may be 0.
#[derive(Default)]
pub struct Decoded {
    pub rows: Buffer<u32>,
    pub tfs: SmallVec<[Buffer<u32>; 2]>,
}

impl Decoded {
    #[inline]
    pub fn clear(&mut self, fields: Fields) {
        self.rows.truncate(0);
        self.tfs.resize_with(fields.count_ones() as usize, Buffer::default);
        self.tfs.iter_mut().for_each(|tfs| tfs.truncate(0));
    }

    /// The postings that are in a window.
    #[inline(always)]
    pub fn within(&self, window: usize) -> Range<usize> {
        let (rows, window_of) = (&self.rows, |row: &u32| *row as usize / WINDOW);
        if rows.first().map(window_of) == Some(window) && rows.last().map(window_of) == Some(window) {
            return 0..rows.len();
        }
        let start = rows.partition_point(|row| window_of(row) < window);
        start..start + rows[start..].partition_point(|row| window_of(row) == window)
    }

    /// Marks those of these postings that have a frequency.
    #[inline(always)]
    pub fn mark_counted(&self, range: Range<usize>, marks: &mut Marks) {
        for tfs in &self.tfs {
            for (&row, &tf) in self.rows[range.clone()].iter().zip(&tfs[range.clone()]) {
                marks[row as usize % WINDOW / 64] |= u64::from(tf > 0) << (row % 64);
            }
        }
    }
}

/// Some rows of one window, rising, and the frequencies that have been gathered for them.
pub struct Wanted<'a> {
    pub rows: &'a [u32],
    pub slots: &'a ByRow<u16>,
    /// In halves, by field of the unit and then by row.
    pub tfs: &'a mut [u32],
}

impl Wanted<'_> {
    /// Adds those of these postings that are wanted.
    pub fn add(&mut self, postings: &Decoded, range: Range<usize>) {
        let mut at = 0;
        for start in range.clone().step_by(BLOCK) {
            let block = start..range.end.min(start + BLOCK);
            let slots = at..at + self.rows[at..].partition_point(|&row| row <= postings.rows[block.end - 1]);
            at = slots.end;
            if !slots.is_empty() {
                self.add_block(slots, postings, block, 1);
            }
        }
    }

    /// The same for up to a block of them that only these slots can want, each count as so many halves. It goes
    /// through whichever side is the quicker.
    #[inline(always)]
    pub fn add_block(&mut self, slots: Range<usize>, postings: &Decoded, block: Range<usize>, halves: u32) {
        let keys = &postings.rows[block.clone()];
        let fields = self.tfs.chunks_mut(self.rows.len()).zip(postings.tfs.iter().map(|tfs| &tfs[block.clone()]));
        if slots.len() <= 3 * keys.len() + 16 {
            let wanted = &self.rows[slots.clone()];
            return fields.for_each(|(sums, tfs)| add_found(keys, tfs, halves, wanted, &mut sums[slots.clone()]));
        }
        for (sums, tfs) in fields {
            for (row, &tf) in keys.iter().zip(tfs) {
                let slot = usize::from(self.slots.get(*row));
                if self.rows.get(slot) == Some(row) {
                    sums[slot] = sums[slot].wrapping_add(tf.wrapping_mul(halves));
                }
            }
        }
    }
}
