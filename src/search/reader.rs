//! All the postings of one unit in one segment, a window at a time.
//!
//! A unit can expand to thousands of terms, most of them rare. Those are decoded at once into one pool.

use super::decoded::{Decoded, Marks, Wanted};
use super::list::List;
use super::scratch::Scratch;
use super::totals::{Totals, sort_rows};
use crate::pattern::{Admission, Fields};
use crate::segment::{BLOCK, Buffer, Expansion, Listing, RowSet, Segment, WINDOW};
use smallvec::SmallVec;
use std::ops::Range;

/// Terms with up to this many postings are pooled: their blocks span several windows, each of which would decode them.
const RARE: u64 = if cfg!(test) { 200 } else { 1024 };

pub struct Reader<'a> {
    pub lists: Vec<List<'a>>,
    /// In halves. In order, with one posting for each row.
    pub pool: Decoded,
    /// Where each window starts in the pool, and where the last one ends. Empty if the pool is.
    pool_starts: SmallVec<[u32; 4]>,
}

impl<'a> Reader<'a> {
    /// `rare` keeps buffers from one rare term to the next.
    pub fn new(segment: &'a Segment, found: &Expansion, fields: Fields, rare: &mut Option<List<'a>>) -> Self {
        let (lists, pool, pool_starts) = Default::default();
        let mut reader = Self { lists, pool, pool_starts };
        reader.pool.clear(fields);
        let mut add = |term: Listing, halves: &[u32]| {
            crate::interrupt::check();
            if term.rows > RARE {
                return reader.lists.push(List::new(segment, term, halves, fields).with_windows());
            }
            rare.iter_mut().for_each(|list| list.reopen(term, halves, fields));
            rare.get_or_insert_with(|| List::new(segment, term, halves, fields)).pour(&mut reader.pool);
        };
        found.terms.iter().for_each(|own| add(own.term.listing(), &own.halves().collect::<SmallVec<[_; 8]>>()));
        found.unnamed.iter().for_each(|&term| add(term, &[Admission::Exact.halves()]));
        if !reader.pool.rows.is_empty() {
            reader.merge_pool(segment);
        }
        reader
    }

    /// Puts the pool in order, with one posting for each row.
    fn merge_pool(&mut self, segment: &Segment) {
        let Decoded { rows, tfs } = &mut self.pool;
        segment.need(rows.iter().max().filter(|&&row| row < segment.rows()));
        if !rows.is_sorted_by(|a, b| a < b) {
            let mut set = RowSet::empty(segment.rows());
            rows.iter().for_each(|&row| set.insert(row));
            let (count, mut places) = (set.count() as usize, rows.to_vec());
            set.rank(&mut places);
            let mut spare = Buffer::default();
            spare.reset(count);
            rows.iter().zip(&places).for_each(|(&row, &at)| spare[at as usize] = row);
            std::mem::swap(rows, &mut spare);
            for tfs in tfs {
                let sums = spare.reset(count);
                sums.fill(0);
                tfs.iter().zip(&places).for_each(|(&tf, &at)| sums[at as usize] = sums[at as usize].wrapping_add(tf));
                std::mem::swap(tfs, &mut spare);
            }
        }
        let start = |window| rows.partition_point(|&row| (row as usize) < window * WINDOW) as u32;
        self.pool_starts.extend((0..=segment.windows()).map(start));
    }

    pub fn is_empty(&self) -> bool {
        self.lists.is_empty() && self.pool.rows.is_empty()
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
        self.pool.mark_counted(self.pooled_in(window), marks);
        self.lists.iter_mut().for_each(|list| list.mark(window, &mut scratch.decoded, marks));
    }

    /// Lists the window's rows that have at least `least` halves in some field, and puts their frequencies in
    /// `scratch.tfs`.
    pub fn total(&mut self, window: usize, least: u32, scratch: &mut Scratch, rows: &mut Buffer<u32>) {
        let Scratch { decoded, totals, tfs, slots, .. } = scratch;
        totals.resize_with(totals.len().max(self.pool.tfs.len()), || Totals::new(slots.rows()));
        let totals = &mut totals[..self.pool.tfs.len()];
        let mut add = |postings: &Decoded, range: Range<usize>, halves: u32| {
            for (totals, tfs) in totals.iter_mut().zip(&postings.tfs) {
                let more = tfs[range.clone()].iter().map(|tf| tf.wrapping_mul(halves));
                totals.add(&postings.rows[range.clone()], more, least, rows);
            }
        };
        add(&self.pool, self.pooled_in(window), 1);
        for list in &mut self.lists {
            list.decode(list.blocks_in(window), None, decoded);
            add(decoded, decoded.within(window), list.halves);
        }
        sort_rows(rows, window);
        tfs.truncate(0);
        totals.iter_mut().for_each(|totals| totals.take(rows, tfs));
    }

    /// Adds the frequencies, in halves and by field, to `scratch.tfs` from `start` on. The rows are those that it was
    /// last told to want: at least one, rising, and all in one window.
    pub fn gather(&mut self, rows: &[u32], scratch: &mut Scratch, start: usize) {
        crate::interrupt::check();
        let mut wanted = Wanted { rows, slots: &scratch.slots, tfs: &mut scratch.tfs[start..] };
        wanted.add(&self.pool, self.pooled_in(rows[0] as usize / WINDOW));
        self.lists.iter_mut().for_each(|list| list.gather(&mut wanted, &mut scratch.decoded));
    }
}
