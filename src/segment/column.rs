//! An integer for each row, in chunks of one window.
//!
//! A chunk's cells are 1, 2 or 4 bytes: the narrowest that nearly all its values fit. The few others hold the
//! cell's largest value and are listed after the cells.

use super::WINDOW;
use super::codec::Buffer;
use super::io::{Chunk, Input, Output};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

#[derive(Default, Serialize, Deserialize)]
pub struct Column {
    parts: Vec<Part>,
}

#[derive(Serialize, Deserialize)]
struct Part {
    chunk: Chunk,
    len: usize,
    width: usize,
    outliers: usize,
}

fn largest_cell(width: usize) -> u32 {
    u32::MAX >> (32 - 8 * width)
}

impl Column {
    pub fn write(out: &mut Output, mut values: impl Iterator<Item = u32>) -> Self {
        let mut parts = Vec::new();
        loop {
            let values: Vec<u32> = values.by_ref().take(WINDOW).collect();
            if values.is_empty() {
                return Self { parts };
            }
            let outliers = |width| (0u32..).zip(&values).filter(move |&(_, &value)| value >= largest_cell(width));
            let width = [1, 2].into_iter().find(|&width| outliers(width).count() <= values.len() / 32).unwrap_or(4);
            let chunk = out.chunk(|out| {
                values.iter().for_each(|&value| out.extend(&value.min(largest_cell(width)).to_le_bytes()[..width]));
                outliers(width).for_each(|(at, &value)| out.extend([at, value].map(u32::to_le_bytes).as_flattened()));
            });
            parts.push(Part { chunk, len: values.len(), width, outliers: outliers(width).count() });
        }
    }

    #[inline]
    pub fn window(&self, input: &Input, window: usize) -> Cells {
        let part = input.need(self.parts.get(window), "a row number is out of range");
        Cells { bytes: input.chunk(&part.chunk), len: part.len, width: part.width, outliers: part.outliers }
    }

    pub fn reader<'a>(&'a self, input: &'a Input) -> ColumnReader<'a> {
        ColumnReader { column: self, input, current: None }
    }

    pub fn iter<'a>(&'a self, input: &'a Input) -> impl Iterator<Item = u32> {
        (0..self.parts.len()).map(|window| self.window(input, window)).flat_map(|cells| {
            crate::interrupt::check();
            (0..cells.len as u32).map(move |row| cells.get(row))
        })
    }
}

/// Holds on to the window that it read last.
pub struct ColumnReader<'a> {
    column: &'a Column,
    input: &'a Input,
    current: Option<(usize, Cells)>,
}

impl ColumnReader<'_> {
    #[inline]
    pub fn window(&mut self, window: usize) -> &Cells {
        self.current.take_if(|(current, _)| *current != window);
        &self.current.get_or_insert_with(|| (window, self.column.window(self.input, window))).1
    }

    #[inline]
    pub fn get(&mut self, row: u32) -> u32 {
        self.window(row as usize / WINDOW).get(row)
    }
}

/// One window of a column. Rows are taken modulo the window.
#[derive(Clone)]
pub struct Cells {
    bytes: Rc<Vec<u8>>,
    len: usize,
    width: usize,
    outliers: usize,
}

/// Runs `$body` with `$cells` as a slice of cells, whatever their width, and `$value` as the way to read one.
macro_rules! with_cells {
    ($from:expr, |$cells:ident, $value:ident| $body:expr) => {
        match $from.width {
            1 => with_cells!($from, u8, $cells, $value, $body),
            2 => with_cells!($from, u16, $cells, $value, $body),
            _ => with_cells!($from, u32, $cells, $value, $body),
        }
    };
    ($from:expr, $cell:ty, $cells:ident, $value:ident, $body:expr) => {{
        let ($cells, $value) = ($from.bytes.as_chunks().0, <$cell>::from_le_bytes);
        $body
    }};
}

#[allow(clippy::useless_conversion)]
impl Cells {
    #[inline]
    pub fn get(&self, row: u32) -> u32 {
        if self.fits(row) { self.cell(row) } else { self.outlier(self.place(row) as u32) }
    }

    #[inline]
    fn place(&self, row: u32) -> usize {
        (row as usize % WINDOW).min(self.len - 1)
    }

    #[inline]
    fn cell(&self, row: u32) -> u32 {
        with_cells!(self, |cells, value| u32::from(value(cells[self.place(row)])))
    }

    #[cold]
    fn outlier(&self, at: u32) -> u32 {
        let outliers = self.outliers();
        u32::from_le_bytes(outliers[outliers.partition_point(|[own, _]| u32::from_le_bytes(*own) < at)][1])
    }

    fn outliers(&self) -> &[[[u8; 4]; 2]] {
        &self.bytes[self.len * self.width..].as_chunks().0.as_chunks().0[..self.outliers]
    }

    /// Whether `gather_floors` gives the row's very value.
    #[inline]
    pub fn fits(&self, row: u32) -> bool {
        self.cell(row) < largest_cell(self.width)
    }

    /// The rows' values, except that outliers come out too small.
    #[inline]
    pub fn gather_floors(&self, rows: &[u32], out: &mut [u32]) {
        with_cells!(self, |cells, value| {
            let last = cells[..self.len].len().checked_sub(1).expect("no window is empty");
            for (out, &row) in out.iter_mut().zip(rows) {
                *out = u32::from(value(cells[(row as usize % WINDOW).min(last)]));
            }
        });
    }

    /// Replaces `out` by the values of rising rows.
    pub fn gather(&self, rows: &[u32], out: &mut Buffer<u32>) {
        let (out, largest) = (out.reset(rows.len()), largest_cell(self.width));
        self.gather_floors(rows, out);
        let mut outliers = self.outliers().iter().map(|pair| pair.map(u32::from_le_bytes));
        for (out, &row) in out.iter_mut().zip(rows).filter(|(out, _)| **out == largest) {
            *out = outliers.find(|&[at, _]| at as usize == self.place(row)).map_or(largest, |[_, value]| value);
        }
    }
}
