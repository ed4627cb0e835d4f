//! One term's postings, as a unit counts them: in its fields, and only the words that it admits.

use super::Work;
use super::decoded::{Decoded, Marks, Wanted};
use crate::bytes::set_bits;
use crate::pattern::Fields;
use crate::segment::{BLOCK, Block, Listing, Postings, Segment, WINDOW};
use crate::simd::vectorized;
use itertools::Itertools;
use std::ops::Range;

/// Up to this many rows are looked up in a block one by one, without decoding it.
const FEW: usize = 6;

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
    /// `halves` has what each of the term's words adds to tf, or one number for all.
    pub fn new(segment: &'a Segment, term: Listing, halves: &[u32], fields: Fields) -> Self {
        let postings = Postings::new(segment, term);
        let mut list = Self { postings, fields, halves: 0, by_word: None, is_whole: false, starts: Vec::new() };
        list.admit(term, halves);
        list
    }

    /// Turns to another term, keeping the buffers.
    #[inline]
    pub fn reopen(&mut self, term: Listing, halves: &[u32], fields: Fields) {
        self.fields = fields;
        self.postings.open(term);
        self.admit(term, halves);
    }

    #[inline]
    fn admit(&mut self, term: Listing, halves: &[u32]) {
        let alike = halves.iter().copied().all_equal_value().ok();
        let block = || Block::new(self.postings.segment().schema().fields);
        self.by_word = alike.is_none().then(|| Box::new((halves.to_vec(), block())));
        self.halves = alike.unwrap_or(1);
        self.is_whole = alike.is_some() && term.fields & !self.fields == 0;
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

    fn blocks(&self) -> usize {
        self.postings.last_rows().len()
    }

    /// The blocks that may have rows of the window.
    #[inline]
    pub fn blocks_in(&self, window: usize) -> Range<usize> {
        self.starts[window] as usize..self.blocks().min(self.starts[window + 1] as usize + 1)
    }

    /// The postings of these blocks, or of those whose bound is at least the one `wanted`.
    pub fn decode(&mut self, blocks: Range<usize>, wanted: Option<(&[f32], f32)>, into: &mut Decoded) {
        into.clear(self.fields);
        decode(self, blocks, wanted, into);
    }

    /// Appends all the postings, with their frequencies in halves.
    pub fn pour(&mut self, into: &mut Decoded) {
        let start = into.rows.len();
        decode(self, 0..self.blocks(), None, into);
        into.tfs.iter_mut().flat_map(|tfs| &mut tfs[start..]).for_each(|tf| *tf = tf.wrapping_mul(self.halves));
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
                decoded.mark_counted(decoded.within(window), marks);
                continue;
            }
            let within = decoded.within(window);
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
            let is_there = |list: &mut List| {
                list.postings.load(block..block + 1);
                let packed = list.postings.packed(block);
                rows[start..at].iter().any(|row| packed.rows.find_row(row.wrapping_sub(packed.base)).is_some())
            };
            if at - start > FEW || list.by_word.is_some() && is_there(list) {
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
