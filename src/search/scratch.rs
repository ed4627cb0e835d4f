//! Buffers that outlive a search, as allocating and clearing them would take a good part of its time.

use super::View;
use super::candidates::Candidates;
use super::decoded::Decoded;
use super::totals::{ByRow, Totals};
use crate::segment::{Buffer, WINDOW};
use std::cell::Cell;

pub struct Scratch {
    pub decoded: Decoded,
    /// By row of the window: its place among the rows last given to `want`. The other entries are left over.
    pub slots: ByRow<u16>,
    /// By field.
    pub totals: Vec<Totals<u32>>,
    pub tfs: Buffer<u32>,
    pub lengths: Buffer<u32>,
}

/// What the sieve needs besides.
pub struct Sums {
    pub candidates: Candidates,
    pub batch: Candidates,
    pub totals: Totals<f32>,
}

thread_local!(static KEPT: Cell<Option<Box<(Scratch, Sums)>>> = const { Cell::new(None) });

/// A search that unwinds takes the buffers with it, so none is ever left half cleared.
pub fn with_scratch<T>(view: &View, search: impl FnOnce(&mut Scratch, &mut Sums) -> T) -> T {
    let rows = view.segments.iter().map(|segment| segment.rows() as usize).fold(0, usize::max).min(WINDOW);
    let mut kept = KEPT.take().filter(|kept| kept.0.slots.rows() >= rows).unwrap_or_else(|| {
        let (rows, (decoded, totals, tfs, lengths, candidates, batch)) = (rows.next_power_of_two(), Default::default());
        let scratch = Scratch { decoded, slots: ByRow::new(rows), totals, tfs, lengths };
        let kept = Box::new((scratch, Sums { candidates, batch, totals: Totals::new(rows) }));
        // glibc gives freed memory back to the kernel until it has seen a block this large go. Each search's bitmaps
        // would otherwise be faulted in afresh, which takes a third of a count's time.
        std::hint::black_box(Vec::<u8>::with_capacity(1 << 20));
        kept
    });
    let result = search(&mut kept.0, &mut kept.1);
    KEPT.set(Some(kept));
    result
}

impl Scratch {
    /// Prepares for gathering so many frequencies for each of these rows.
    pub fn want(&mut self, rows: &[u32], frequencies: usize) {
        rows.iter().zip(0..=u16::MAX).for_each(|(&row, slot)| *self.slots.at(row) = slot);
        self.tfs.reset(rows.len() * frequencies).fill(0);
    }
}
