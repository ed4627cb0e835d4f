//! What one reader adds to the rows' sums, in single precision, and the most that it can add.

use super::candidates::Candidates;
use super::judge::Judge;
use super::plan::Share;
use super::reader::Reader;
use super::scratch::Scratch;
use crate::segment::{Buffer, Segment, WINDOW};
use crate::simd::vectorized;
use itertools::Itertools;
use smallvec::SmallVec;
use std::ops::Range;

pub struct Source<'a> {
    segment: &'a Segment,
    pub share: &'a Share,
    reader: usize,
    /// The most that it adds in each block of its one list, or at each posting of its pool. Empty if it has more.
    parts: Vec<f32>,
    /// The most that it adds in each window.
    pub bounds: Vec<f32>,
}

impl<'a> Source<'a> {
    pub fn new(segment: &'a Segment, share: &'a Share, number: usize, reader: &Reader, scratch: &mut Scratch) -> Self {
        let (pool, ceiling) = (&reader.pool, &share.ceiling);
        let mut ranges: SmallVec<[_; 2]> = (0..segment.windows()).map(|window| reader.pooled_in(window)).collect();
        let mut parts = vec![0.0; pool.rows.len()];
        for (slope, tfs) in ceiling.slopes.iter().zip(&pool.tfs).filter(|(_, tfs)| !tfs.is_empty()) {
            let (mut column, lengths) = (segment.lengths(slope.field), scratch.lengths.reset(parts.len()));
            for (window, own) in ranges.iter().enumerate().filter(|(_, own)| !own.is_empty()) {
                column.window(window).gather_floors(&pool.rows[own.clone()], &mut lengths[own.clone()]);
            }
            slope.add(tfs, 0.5, lengths, &mut parts);
        }
        let mut bounds = maxima(&parts, &ranges);
        for list in &reader.lists {
            parts = list.postings.most(&ceiling.slopes);
            ranges.iter_mut().enumerate().for_each(|(window, range)| *range = list.blocks_in(window));
            let (maxima, weight) = (maxima(&parts, &ranges), list.most_weight());
            // Rounded up, as there may be thousands to add.
            let sums = bounds.iter_mut().zip(maxima).filter(|&(_, most)| most > 0.0);
            sums.for_each(|(sum, most)| *sum = (*sum + most * weight).next_up());
        }
        if reader.lists.len() + usize::from(!pool.rows.is_empty()) > 1 {
            parts = Vec::new();
        }
        [&mut parts, &mut bounds].into_iter().for_each(|xs| ceiling.saturate(xs));
        Self { segment, share, reader: number, parts, bounds }
    }

    pub fn postings_in(&self, window: usize, judges: &[Judge]) -> usize {
        judges[self.share.scorer].readers[self.reader].postings_in(window)
    }

    /// About what it adds to the `k`-th best of its rows, if that is known and above `known`.
    pub fn guess(&self, k: usize, known: f32) -> f32 {
        let (len, step) = (self.parts.len(), (self.parts.len() / k / 4).max(1));
        if len < k || self.bounds.iter().all(|&bound| bound <= known) {
            return known;
        }
        let ranges = (0..len).step_by(step).map(|start| start..len.min(start + step)).collect_vec();
        maxima(&self.parts, &ranges).select_nth_unstable_by_key(k - 1, |most| !most.to_bits()).1.max(known)
    }

    /// Its rows in the window, with what it adds to each. Those below `least` may be left out.
    pub fn read(&self, window: usize, least: f32, judges: &mut [Judge], scratch: &mut Scratch, into: &mut Candidates) {
        let reader = &mut judges[self.share.scorer].readers[self.reader];
        into.rows.truncate(0);
        into.sums.truncate(0);
        match (reader.pool.rows.is_empty(), &mut reader.lists[..]) {
            (true, [list]) => {
                let Scratch { decoded, lengths, .. } = scratch;
                list.decode(list.blocks_in(window), Some((&self.parts, least)), decoded);
                let within = decoded.within(window);
                into.rows.extend(&decoded.rows[within.clone()]);
                let tfs = decoded.tfs.iter().map(|tfs| &tfs[within.clone()]);
                self.score(&into.rows, tfs, list.halves, lengths, &mut into.sums);
            }
            (_, []) => {
                into.rows.extend(&reader.pool.rows[reader.pooled_in(window)]);
                into.sums.extend(&self.parts[reader.pooled_in(window)]);
            }
            _ => {
                reader.total(window, self.share.ceiling.halves_to_reach(least), scratch, &mut into.rows);
                self.score_halves(&into.rows, scratch, &mut into.sums);
            }
        }
    }

    /// What it adds to each of some rows of a window.
    pub fn look_up(&self, rows: &[u32], judges: &mut [Judge], scratch: &mut Scratch, into: &mut Buffer<f32>) {
        scratch.want(rows, self.share.ceiling.slopes.len());
        judges[self.share.scorer].readers[self.reader].gather(rows, scratch, 0);
        self.score_halves(rows, scratch, into);
    }

    fn score_halves(&self, rows: &[u32], scratch: &mut Scratch, into: &mut Buffer<f32>) {
        self.score(rows, scratch.tfs.chunks(rows.len().max(1)), 1, &mut scratch.lengths, into);
    }

    fn score<'t>(
        &self,
        rows: &[u32],
        tfs: impl Iterator<Item = &'t [u32]>,
        halves: u32,
        lengths: &mut Buffer<u32>,
        into: &mut Buffer<f32>,
    ) {
        let (xs, lengths) = (into.reset(rows.len()), lengths.reset(rows.len()));
        xs.fill(0.0);
        for (slope, tfs) in self.share.ceiling.slopes.iter().zip(tfs).filter(|(_, tfs)| tfs.iter().any(|&tf| tf > 0)) {
            self.segment.lengths(slope.field).window(rows[0] as usize / WINDOW).gather_floors(rows, lengths);
            slope.add(tfs, halves as f32 / 2.0, lengths, xs);
        }
        self.share.ceiling.saturate(xs);
    }
}

vectorized! {
    fn maxima(values: &[f32], ranges: &[Range<usize>]) -> Vec<f32> {
        // Floats that are not negative order as their bits do, and integer maxima vectorise.
        let mut maxima = Vec::with_capacity(ranges.len());
        for range in ranges {
            maxima.push(f32::from_bits(values[range.clone()].iter().fold(0, |most, own| own.to_bits().max(most))));
        }
        maxima
    }
}
