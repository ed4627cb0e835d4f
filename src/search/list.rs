//! One term's postings, as a unit counts them: in its fields, and only the words that it admits.

use super::Work;
use crate::bytes::set_bits;
use crate::pattern::Fields;
use crate::segment::{BLOCK, Block, Buffer, Found, Postings, Segment, WINDOW};
use crate::simd::{add_found, vectorized};
use smallvec::SmallVec;
use std::ops::Range;

/// Up to this many rows are looked up in a block one by one, without decoding it.
const FEW: usize = 6;

/// Postings with a frequency for each of a unit's fields. All of a posting's may be 0.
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
}

/// Some rows of one window, rising, and the frequencies that have been gathered for them.
pub struct Wanted<'a> {
    pub rows: &'a [u32],
    /// Where each of the rows stands in `rows`. The other entries are left over.
    pub slots: &'a [u16; WINDOW],
    /// In halves, by field of the unit and then by row.
    pub tfs: &'a mut [u32],
}

impl Wanted<'_> {
    /// Like `add`, for up to a block of postings that are in order, and that only these slots can want.
    #[inline(always)]
    fn add_block(&mut self, slots: Range<usize>, postings: &Decoded, range: Range<usize>, halves: u32) {
        if slots.len() > 3 * range.len() + 16 {
            return self.add(postings, range, halves);
        }
        let (keys, wanted) = (&postings.rows[range.clone()], &self.rows[slots.clone()]);
        for (field, tfs) in postings.tfs.iter().enumerate() {
            add_found(
                keys,
                &tfs[range.clone()],
                halves,
                wanted,
                &mut self.tfs[field * self.rows.len()..][slots.clone()],
            );
        }
    }

    /// Like `add`, for postings that are in order.
    pub fn add_sorted(&mut self, postings: &Decoded, range: Range<usize>) {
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

    /// Adds those of the postings in `range` that are wanted, each count as so many halves.
    #[inline(always)]
    pub fn add(&mut self, postings: &Decoded, range: Range<usize>, halves: u32) {
        const STRIDE: usize = 128;
        for start in range.clone().step_by(STRIDE) {
            let (mut hits, mut count) = ([(0u16, 0u16); STRIDE], 0);
            for (&row, nth) in postings.rows[start..range.end.min(start + STRIDE)].iter().zip(0..) {
                let slot = self.slots[row as usize % WINDOW].min((self.rows.len() - 1) as u16);
                hits[count % STRIDE] = (slot, nth);
                count += usize::from(self.rows[usize::from(slot)] == row);
            }
            for (sums, tfs) in self.tfs.chunks_mut(self.rows.len()).zip(&postings.tfs) {
                for &(slot, nth) in &hits[..count] {
                    let sum = &mut sums[usize::from(slot)];
                    *sum = sum.wrapping_add(tfs[start + usize::from(nth)].wrapping_mul(halves));
                }
            }
        }
    }
}

pub struct List<'a> {
    pub postings: Postings<'a>,
    fields: Fields,
    /// What a decoded count of 1 adds to tf, in halves.
    pub halves: u32,
    /// Where the term's words count differently: the halves of each, and room to tell them apart.
    by_word: Option<Box<(Vec<u32>, Block)>>,
    /// Whether no posting has only frequencies of 0.
    is_whole: bool,
    /// For each window and one more, the first block that reaches it.
    starts: Vec<u32>,
}

impl<'a> List<'a> {
    pub fn new(segment: &'a Segment, found: &Found, fields: Fields) -> Self {
        let postings = Postings::new(segment, &found.term);
        let mut list = Self { postings, fields, halves: 0, by_word: None, is_whole: false, starts: Vec::new() };
        list.admit(found);
        list
    }

    /// Turns to another term, keeping the buffers.
    pub fn reopen(&mut self, found: &Found) {
        self.postings.open(&found.term);
        self.admit(found);
    }

    fn admit(&mut self, found: &Found) {
        let alike = found.halves().max().filter(|&most| found.halves().all(|halves| halves == most));
        let block = || Block::new(self.postings.segment().schema().fields);
        self.by_word = alike.is_none().then(|| Box::new((found.halves().collect(), block())));
        self.halves = alike.unwrap_or(1);
        let rows = &found.term.counts.term;
        self.is_whole = alike.is_some() && rows.rows_in(self.fields) == rows.rows();
        Work::note(|work| work.blocks += self.blocks() as u64);
    }

    /// Prepares for reading by window.
    pub fn with_windows(mut self) -> Self {
        let (last_rows, mut block) = (self.postings.last_rows(), 0);
        self.starts.extend((0..=self.postings.segment().windows()).map(|window| {
            let reach = &last_rows[block..last_rows.len().min(block + WINDOW / BLOCK + 1)];
            block += reach.partition_point(|&last| (last as usize) < window * WINDOW);
            block as u32
        }));
        self
    }

    /// The most that an occurrence adds to tf.
    pub fn most_weight(&self) -> f32 {
        self.by_word.as_ref().map_or(self.halves, |by_word| by_word.0.iter().copied().fold(0, u32::max)) as f32 / 2.0
    }

    pub fn blocks(&self) -> usize {
        self.postings.last_rows().len()
    }

    /// The blocks that may have rows of the window.
    #[inline]
    pub fn blocks_in(&self, window: usize) -> Range<usize> {
        self.starts[window] as usize..self.blocks().min(self.starts[window + 1] as usize + 1)
    }

    /// Appends the postings of those blocks that are `wanted`.
    pub fn decode(&mut self, blocks: Range<usize>, wanted: Option<(&[f32], f32)>, into: &mut Decoded) {
        decode(self, blocks, wanted, into);
    }

    /// Sets the bits of the window's rows that count.
    pub fn mark(&mut self, window: usize, decoded: &mut Decoded, marks: &mut Marks) {
        mark(self, window, decoded, marks);
    }

    pub fn gather(&mut self, wanted: &mut Wanted, decoded: &mut Decoded) {
        gather(self, wanted, decoded);
    }

    #[inline(always)]
    fn decode_block(&mut self, block: usize, with_tfs: bool, into: &mut Decoded) {
        Work::note(|work| work.blocks_decoded += 1);
        if self.by_word.is_some() {
            return self.decode_by_word(block, into);
        }
        self.postings.load(block..block + 1);
        let (packed, segment) = (self.postings.packed(block), self.postings.segment());
        segment.need(packed.rows.rows(packed.base, &mut into.rows));
        if with_tfs {
            for (field, tfs) in set_bits(self.fields).zip(&mut into.tfs) {
                let run = segment.need(packed.tf(field));
                segment.need(run.counts(tfs));
            }
        }
    }

    fn decode_by_word(&mut self, number: usize, into: &mut Decoded) {
        let Some((halves, block)) = self.by_word.as_deref_mut() else { return };
        self.postings.unpack(number, false, block);
        into.rows.extend(&block.rows);
        for (field, tfs) in set_bits(self.fields).zip(&mut into.tfs) {
            // Running totals first, so that no branch depends on a frequency. They take the room of the positions.
            let field = &mut block.fields[field];
            let (totals, mut total) = (field.steps.reset(field.words.len() + 1), 0u32);
            totals[0] = 0;
            for (sum, &word) in totals[1..].iter_mut().zip(&*field.words) {
                total = total.wrapping_add(halves[word as usize]);
                *sum = total;
            }
            let mut at = 0;
            for (tf, &count) in tfs.grow(field.tf.len()).iter_mut().zip(&*field.tf) {
                *tf = totals[at + count as usize].wrapping_sub(totals[at]);
                at += count as usize;
            }
        }
    }
}

/// A bit for each row of a window.
pub type Marks = [u64; crate::segment::WINDOW_WORDS];

/// Marks those of the postings in `range` that are in the window and have a frequency.
#[inline(always)]
pub fn mark_counted(postings: &Decoded, range: Range<usize>, window: usize, marks: &mut Marks) {
    for tfs in &postings.tfs {
        for (&row, &tf) in postings.rows[range.clone()].iter().zip(&tfs[range.clone()]) {
            marks[row as usize % WINDOW / 64] |= u64::from(tf > 0 && row as usize / WINDOW == window) << (row % 64);
        }
    }
}

vectorized! {
    fn decode(list: &mut List, blocks: Range<usize>, wanted: Option<(&[f32], f32)>, into: &mut Decoded) {
        for block in blocks {
            if wanted.is_none_or(|(bounds, least)| bounds[block] >= least) {
                list.decode_block(block, true, into);
            }
        }
    }

    fn mark(list: &mut List, window: usize, decoded: &mut Decoded, marks: &mut Marks) {
        let blocks = list.blocks_in(window);
        list.postings.load(blocks.clone());
        for block in blocks {
            decoded.clear(list.fields);
            list.decode_block(block, !list.is_whole, decoded);
            if !list.is_whole {
                mark_counted(decoded, 0..decoded.rows.len(), window, marks);
                continue;
            }
            let within = rows_in_window(&decoded.rows, window);
            // Neighbours share a word, so taking them in turn would make each wait for the last.
            let (early, late) = decoded.rows[within.clone()].split_at(within.len() / 2);
            let mut set = |row: u32| marks[row as usize % WINDOW / 64] |= 1 << (row % 64);
            for (&early, &late) in early.iter().zip(late) {
                set(early);
                set(late);
            }
            late.last().copied().map(set);
        }
    }

    fn gather(list: &mut List, wanted: &mut Wanted, decoded: &mut Decoded) {
        let (rows, segment, mut at) = (wanted.rows, list.postings.segment(), 0);
        for block in list.blocks_in(rows[0] as usize / WINDOW) {
            let (start, last) = (at, list.postings.last_rows()[block]);
            match rows.get(at) {
                None => break,
                Some(&row) if row > last => continue,
                Some(_) => at += rows[at..].iter().take(FEW + 1).take_while(|&&row| row <= last).count(),
            }
            if at - start > FEW || list.by_word.is_some() {
                at += rows[at..].partition_point(|&row| row <= last);
                decoded.clear(list.fields);
                list.decode_block(block, true, decoded);
                wanted.add_block(start..at, decoded, 0..decoded.rows.len(), list.halves);
                continue;
            }
            list.postings.load(block..block + 1);
            let packed = list.postings.packed(block);
            for (slot, row) in (start..at).zip(&rows[start..at]) {
                let Some(nth) = packed.rows.find_row(row.wrapping_sub(packed.base)) else { continue };
                for (field, at) in set_bits(list.fields).zip((slot..).step_by(rows.len())) {
                    let tf = segment.need(packed.tf(field)).count_at(nth);
                    wanted.tfs[at] = wanted.tfs[at].wrapping_add(tf.wrapping_mul(list.halves));
                }
            }
        }
    }
}

/// Which of some rising rows are in a window.
#[inline(always)]
pub fn rows_in_window(rows: &[u32], window: usize) -> Range<usize> {
    let window_of = |row: &u32| *row as usize / WINDOW;
    if rows.first().map(window_of) == Some(window) && rows.last().map(window_of) == Some(window) {
        return 0..rows.len();
    }
    let start = rows.partition_point(|row| window_of(row) < window);
    start..start + rows[start..].partition_point(|row| window_of(row) == window)
}
