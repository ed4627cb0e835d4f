//! All the postings of one unit in one segment, a window at a time.
//!
//! A unit can expand to thousands of terms, most of them rare. Those are decoded at once into one pool.

use super::list::{Decoded, List, Marks, Wanted, mark_counted};
use crate::pattern::{Fields, Unit};
use crate::segment::{BLOCK, Segment, WINDOW};
use std::cell::Cell;
use std::ops::Range;

/// Terms with up to this many postings are pooled.
const RARE: u64 = 4 * BLOCK as u64;

pub struct Reader<'a> {
    pub fields: Fields,
    pub lists: Vec<List<'a>>,
    /// In halves. Grouped by window, and in order if there is only one term.
    pub pool: Decoded,
    /// Where each window starts in the pool, and where the last one ends. Empty if the pool is.
    pool_starts: Vec<u32>,
    pub terms: usize,
    pub postings: u64,
}

/// Buffers that outlive a search, as clearing them would take a good part of its time.
pub struct Scratch {
    pub decoded: Decoded,
    slots: Box<[u16; WINDOW]>,
}

thread_local!(static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) });

impl Scratch {
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let new = || Box::new(Self { decoded: Decoded::default(), slots: bytemuck::zeroed_box() });
        let mut scratch = SCRATCH.take().unwrap_or_else(new);
        let result = work(&mut scratch);
        SCRATCH.set(Some(scratch));
        result
    }

    /// Prepares for gathering these rows.
    pub fn want(&mut self, rows: &[u32]) {
        rows.iter().zip(0..=u16::MAX).for_each(|(&row, slot)| self.slots[row as usize % WINDOW] = slot);
    }
}

impl<'a> Reader<'a> {
    pub fn new(segment: &'a Segment, unit: &Unit) -> Self {
        let (found, fields) = (segment.find(unit), unit.fields);
        let (lists, pool, pool_starts) = Default::default();
        let mut reader = Self { fields, lists, pool, pool_starts, terms: found.len(), postings: 0 };
        let mut rare = None::<List>;
        reader.pool.clear(fields);
        for found in &found {
            crate::interrupt::check();
            reader.postings += found.term.counts.term.rows();
            if found.term.counts.term.rows() > RARE {
                reader.lists.push(List::new(segment, found, fields).with_windows());
                continue;
            }
            rare.iter_mut().for_each(|list| list.reopen(found));
            let (list, start) = (rare.get_or_insert_with(|| List::new(segment, found, fields)), reader.pool.rows.len());
            list.decode(0..list.blocks(), None, &mut reader.pool);
            let tfs = reader.pool.tfs.iter_mut().flat_map(|tfs| &mut tfs[start..]);
            tfs.for_each(|tf| *tf = tf.wrapping_mul(list.halves));
        }
        if rare.is_some() {
            reader.group_pool(segment);
        }
        reader
    }

    fn group_pool(&mut self, segment: &Segment) {
        let Decoded { rows, tfs } = &mut self.pool;
        segment.need(rows.iter().max().filter(|&&row| row < segment.rows()));
        if rows.is_sorted() {
            let start = |window| rows.partition_point(|&row| (row as usize) < window * WINDOW) as u32;
            return self.pool_starts.extend((0..=segment.windows()).map(start));
        }
        self.pool_starts.resize(segment.windows() + 1, 0);
        rows.iter().for_each(|&row| self.pool_starts[row as usize / WINDOW] += 1);
        (1..self.pool_starts.len()).for_each(|window| self.pool_starts[window] += self.pool_starts[window - 1]);
        let mut place = |&row: &u32| {
            let end = &mut self.pool_starts[row as usize / WINDOW];
            *end -= 1;
            *end
        };
        let places: Vec<u32> = rows.iter().map(&mut place).collect();
        for values in tfs.iter_mut().chain([rows]) {
            values.to_vec().into_iter().zip(&places).for_each(|(value, &place)| values[place as usize] = value);
        }
    }

    #[inline]
    pub fn pooled_in(&self, window: usize) -> Range<usize> {
        self.pool_starts.get(window..window + 2).map_or(0..0, |ends| ends[0] as usize..ends[1] as usize)
    }

    /// About how many postings the window has.
    pub fn postings_in(&self, window: usize) -> usize {
        self.pooled_in(window).len() + self.lists.iter().map(|list| list.blocks_in(window).len() * BLOCK).sum::<usize>()
    }

    /// Sets the bits of the window's rows that have the unit.
    pub fn mark(&mut self, window: usize, scratch: &mut Scratch, marks: &mut Marks) {
        crate::interrupt::check();
        mark_counted(&self.pool, self.pooled_in(window), window, marks);
        self.lists.iter_mut().for_each(|list| list.mark(window, &mut scratch.decoded, marks));
    }

    /// Adds the frequencies, in halves and by field, of the rows that `scratch` was last told to want: at least one,
    /// rising, and all in one window.
    pub fn gather(&mut self, rows: &[u32], scratch: &mut Scratch, tfs: &mut [u32]) {
        crate::interrupt::check();
        let mut wanted = Wanted { rows, slots: &scratch.slots, tfs };
        wanted.add(&self.pool, self.pooled_in(rows[0] as usize / WINDOW), 1);
        self.lists.iter_mut().for_each(|list| list.gather(&mut wanted, &mut scratch.decoded));
    }
}
