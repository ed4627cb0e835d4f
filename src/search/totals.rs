//! A running total for each row of a window.

use crate::segment::{Buffer, WINDOW, WINDOW_WORDS, list_rows};

/// With more additions than this, it is quicker to clear all the totals.
const MOST_TOUCHED: usize = WINDOW / 8;
/// More rows than this are sorted by way of a bitmap.
const FEW: usize = 24;

/// Its default is 0.
pub trait Amount: bytemuck::Pod + Default + PartialOrd {
    fn plus(self, more: Self) -> Self;
}

impl Amount for f32 {
    fn plus(self, more: Self) -> Self {
        self + more
    }
}

impl Amount for u32 {
    /// Only damaged postings can overflow.
    fn plus(self, more: Self) -> Self {
        self.wrapping_add(more)
    }
}

/// A value for each row of a window. It is no larger than the segments need, as a connection's first search pays for
/// every page of it.
pub struct ByRow<T>(Box<[T]>);

impl<T: bytemuck::Pod> ByRow<T> {
    /// `rows` is a power of two.
    pub fn new(rows: usize) -> Self {
        Self(bytemuck::zeroed_slice_box(rows))
    }

    pub fn rows(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn get(&self, row: u32) -> T {
        self.0[row as usize & (self.0.len() - 1)]
    }

    #[inline(always)]
    pub fn at(&mut self, row: u32) -> &mut T {
        &mut self.0[row as usize & (self.0.len() - 1)]
    }
}

/// All 0 between uses.
pub struct Totals<T> {
    by_row: ByRow<T>,
    touched: Buffer<u32>,
}

impl<T: Amount> Totals<T> {
    pub fn new(rows: usize) -> Self {
        Self { by_row: ByRow::new(rows), touched: Buffer::default() }
    }

    /// Appends to `arrivals` the rows that come to `least` by these additions.
    #[inline]
    pub fn add(&mut self, rows: &[u32], more: impl Iterator<Item = T>, least: T, arrivals: &mut Buffer<u32>) {
        let (start, mut count) = (arrivals.len(), 0);
        let room = arrivals.grow(rows.len());
        for (&row, more) in rows.iter().zip(more) {
            let total = self.by_row.at(row);
            let before = std::mem::replace(total, total.plus(more));
            room[count] = row;
            count += usize::from((before < least) & (*total >= least));
        }
        arrivals.truncate(start + count);
        self.touched.extend(&rows[..rows.len().min(MOST_TOUCHED - self.touched.len())]);
    }

    /// Appends the totals of these rows, and clears all.
    pub fn take(&mut self, rows: &[u32], into: &mut Buffer<T>) {
        let totals = into.grow(rows.len()).iter_mut().zip(rows);
        totals.for_each(|(total, &row)| *total = self.by_row.get(row));
        match self.touched.len() {
            MOST_TOUCHED => self.by_row.0.fill(T::default()),
            _ => self.touched.iter().for_each(|&row| *self.by_row.at(row) = T::default()),
        }
        self.touched.truncate(0);
    }
}

/// Puts rows of a window in order, each once.
pub fn sort_rows(rows: &mut Buffer<u32>, window: usize) {
    if rows.len() <= FEW {
        rows.sort_unstable();
        if rows.is_sorted_by(|a, b| a < b) {
            return;
        }
    }
    let (mut marks, mut highest) = ([0; WINDOW_WORDS], 0);
    for &row in rows.iter() {
        marks[row as usize % WINDOW / 64] |= 1 << (row % 64);
        highest |= row as usize % WINDOW / 64;
    }
    list_rows(&marks[..=highest], window, rows);
}
