//! Rules out the rows of a window that cannot reach a score, by MaxScore.
//!
//! Units whose bounds together stay below the score cannot carry a row there alone. The others are read through
//! and summed; the first are only looked up, for the rows that are still in reach.
//!
//! Invariant: a row that is dropped sums to less than `least`, or has no unit of the pass, or lacks a required one.

use super::judge::Judge;
use super::list::{Marks, rows_in_window};
use super::plan::{Pass, Share};
use super::reader::{Reader, Scratch};
use crate::score::Ceiling;
use crate::segment::{Buffer, RowSet, Segment, WINDOW, WINDOW_WORDS, count_bits, window_has};
use crate::simd::{find_ones, keep_at_least, vectorized};
use std::cell::Cell;
use std::ops::Range;

/// Looking a row up costs about as much as reading this many postings.
const POSTINGS_PER_PROBE: usize = 8;

/// Rows of one window, rising, each with a sum.
#[derive(Default)]
pub struct Candidates {
    pub rows: Buffer<u32>,
    pub sums: Buffer<f32>,
}

impl Candidates {
    fn keep_at_least(&mut self, least: f32) {
        let kept = keep_at_least(&mut self.rows, &mut self.sums, least);
        self.rows.truncate(kept);
        self.sums.truncate(kept);
    }

    fn set_rows(&mut self, marks: &[u64], window: usize) {
        let count = count_bits(marks) as usize;
        self.rows.truncate(0);
        find_rows(marks, count, (window * WINDOW) as u32, self.rows.grow(count));
    }
}

/// Buffers that outlive a search.
pub struct Workspace {
    pub candidates: Candidates,
    read: Candidates,
    /// By row of the window. All 0 between uses.
    sums: Box<[f32; WINDOW]>,
    touched: Buffer<u32>,
    tfs: Buffer<u32>,
    lengths: Buffer<u32>,
}

thread_local!(static WORKSPACE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) });

impl Workspace {
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let mut workspace = WORKSPACE.take().unwrap_or_else(|| {
            let (candidates, read, touched, tfs, lengths) = Default::default();
            Box::new(Self { candidates, read, sums: bytemuck::zeroed_box(), touched, tfs, lengths })
        });
        let result = work(&mut workspace);
        WORKSPACE.set(Some(workspace));
        result
    }
}

/// A share of the score with one of its readers.
struct Source<'p> {
    share: &'p Share,
    reader: usize,
    /// For a single term: the most that it adds in each of its blocks, or if it is pooled, at each posting.
    parts: Vec<f32>,
    /// The most that it adds in each window.
    bounds: Vec<f32>,
}

/// A source in the window at hand.
#[derive(Clone, Copy)]
struct Present {
    source: usize,
    bound: f32,
    postings: usize,
    is_required: bool,
}

pub struct Sieve<'a> {
    segment: &'a Segment,
    within: Option<&'a RowSet>,
    sources: Vec<Source<'a>>,
    present: Vec<Present>,
    /// For each of `present`, the sum of the bounds of those before it.
    below: Vec<f32>,
}

impl<'a> Sieve<'a> {
    pub fn new(
        segment: &'a Segment,
        within: Option<&'a RowSet>,
        pass: &'a Pass,
        judges: &[Judge],
        workspace: &mut Workspace,
    ) -> Self {
        let mut sources = Vec::with_capacity(pass.shares.len());
        for share in &pass.shares {
            let judge = &judges[share.scorer];
            for reader in judge.readers_of(share.unit).filter(|&at| share.is_required || judge.readers[at].terms > 0) {
                crate::interrupt::check();
                let (parts, bounds) = bounds(segment, &judge.readers[reader], &share.ceiling, &mut workspace.lengths);
                sources.push(Source { share, reader, parts, bounds });
            }
        }
        Self { segment, within, sources, present: Vec::new(), below: Vec::new() }
    }

    /// The windows that can have a row, each with its bound, the highest first so that the score to reach rises early.
    pub fn windows(&self) -> Vec<(usize, f32)> {
        let mut windows: Vec<_> = (0..self.segment.windows()).map(|window| (window, 0.0)).collect();
        for source in &self.sources {
            for ((_, sum), &bound) in windows.iter_mut().zip(&source.bounds) {
                *sum += if source.share.is_required && bound == 0.0 { f32::NEG_INFINITY } else { bound };
            }
        }
        windows.retain(|&(_, sum)| sum > 0.0);
        windows.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
        windows
    }

    /// Leaves in `workspace.candidates` the window's rows whose sum is at least `least`, which is above 0.
    pub fn sift(
        &mut self,
        window: usize,
        least: f32,
        judges: &mut [Judge],
        scratch: &mut Scratch,
        workspace: &mut Workspace,
    ) {
        let mask = self.within.map(|rows| rows.window(window));
        let looked_up = self.divide(window, least, mask, judges);
        let total = self.below[self.present.len()];
        // Never 0, which is the sum of a posting that does not count. Rounding here is within the pass's error.
        let needed = |rest: f32| (least - rest).max(f32::MIN_POSITIVE);
        let mut read = |own: Present, into: &mut Candidates, tfs: &mut Buffer<u32>, lengths: &mut Buffer<u32>| {
            let source = &self.sources[own.source];
            let reader = &mut judges[source.share.scorer].readers[source.reader];
            let others = total - own.bound + total * 1e-6;
            source.read(self.segment, reader, window, needed(others), scratch, (tfs, lengths), into);
        };
        let Workspace { candidates, read: batch, sums, touched, tfs, lengths } = workspace;
        match self.present[looked_up..] {
            [] => {
                candidates.set_rows(mask.unwrap_or_default(), window);
                candidates.sums.reset(candidates.rows.len()).fill(0.0);
            }
            [only] => {
                read(only, candidates, tfs, lengths);
                candidates.keep_at_least(needed(self.below[looked_up]));
                if let Some(mask) = mask {
                    let sums = candidates.rows.iter().zip(&mut *candidates.sums);
                    sums.for_each(|(&row, sum)| *sum = if window_has(mask, row) { *sum } else { 0.0 });
                    candidates.keep_at_least(f32::MIN_POSITIVE);
                }
            }
            ref several => {
                let mut marks = [0; WINDOW_WORDS];
                touched.truncate(0);
                for &own in several {
                    read(own, batch, tfs, lengths);
                    accumulate(batch, needed(self.below[looked_up]), sums, &mut marks);
                    touched.extend(&batch.rows[..batch.rows.len().min((WINDOW / 8).saturating_sub(touched.len()))]);
                }
                marks.iter_mut().zip(mask.unwrap_or_default()).for_each(|(word, mask)| *word &= mask);
                candidates.set_rows(&marks, window);
                let own = candidates.sums.reset(candidates.rows.len());
                own.iter_mut().zip(&*candidates.rows).for_each(|(own, &row)| *own = sums[row as usize % WINDOW]);
                match touched.len() < WINDOW / 8 {
                    true => touched.iter().for_each(|&row| sums[row as usize % WINDOW] = 0.0),
                    false => sums.fill(0.0),
                }
            }
        }
        for (nth, own) in self.present[..looked_up].iter().enumerate().rev() {
            let Some(&first) = candidates.rows.first() else { return };
            self.segment.need((first as usize / WINDOW == window && candidates.rows.len() <= WINDOW).then_some(()));
            let source = &self.sources[own.source];
            let reader = &mut judges[source.share.scorer].readers[source.reader];
            look_up(
                self.segment,
                reader,
                &source.share.ceiling,
                &candidates.rows,
                scratch,
                (tfs, lengths),
                &mut batch.sums,
            );
            add(&batch.sums, own.is_required, &mut candidates.sums);
            candidates.keep_at_least(if nth == 0 { least } else { (least - self.below[nth]).max(0.0) });
        }
    }

    /// Orders the window's sources: first those to look up, the last of them first, then those to read through.
    /// Returns how many to look up: all of them if it is cheapest to start from the mask.
    fn divide(&mut self, window: usize, least: f32, mask: Option<&[u64]>, judges: &[Judge]) -> usize {
        self.present.clear();
        let sources = self.sources.iter().enumerate().filter(|(_, source)| source.bounds[window] > 0.0);
        self.present.extend(sources.map(|(at, Source { share, reader, bounds, .. })| {
            let postings = judges[share.scorer].readers[*reader].postings_in(window);
            Present { source: at, bound: bounds[window], postings, is_required: share.is_required }
        }));
        // Sparing a source is worth its postings and costs its bound.
        let price = |own: &Present| own.bound / own.postings as f32;
        self.present.sort_unstable_by(|a, b| price(a).total_cmp(&price(b)));
        let (mut looked_up, mut sum) = (0, 0.0);
        for at in 0..self.present.len() {
            if sum + self.present[at].bound < least && looked_up + 1 < self.present.len() {
                sum += self.present[at].bound;
                self.present.swap(looked_up, at);
                looked_up += 1;
            }
        }
        let mut postings: usize = self.present[looked_up..].iter().map(|own| own.postings).sum();
        let required = self.present.iter().enumerate().filter(|(_, own)| own.is_required);
        if let Some((rarest, own)) = required.min_by_key(|(_, own)| own.postings) {
            // Reading several through would not tell which rows have them all.
            (looked_up, postings) = (self.present.len() - 1, own.postings);
            self.present.swap(rarest, looked_up);
            self.present[..looked_up].sort_unstable_by_key(|own| (own.is_required, !own.postings));
        }
        let read = self.present.len() - looked_up;
        if mask.is_some_and(|mask| count_bits(mask) as usize * read * POSTINGS_PER_PROBE < postings) {
            looked_up = self.present.len();
        }
        self.below.clear();
        self.below.push(0.0);
        self.present.iter().for_each(|own| self.below.push(self.below[self.below.len() - 1] + own.bound));
        looked_up
    }
}

/// The `parts` and `bounds` of a source.
fn bounds(segment: &Segment, reader: &Reader, ceiling: &Ceiling, lengths: &mut Buffer<u32>) -> (Vec<f32>, Vec<f32>) {
    let windows = 0..segment.windows();
    let mut parts;
    let ranges: Vec<Range<usize>> = match (reader.terms, &reader.lists[..]) {
        (1, [list]) => {
            parts = list.postings.most(&ceiling.slopes);
            windows.map(|window| list.blocks_in(window)).collect()
        }
        (1, _) => {
            parts = vec![0.0; reader.pool.rows.len()];
            let ranges: Vec<_> = windows.map(|window| reader.pooled_in(window)).collect();
            for (slope, tfs) in ceiling.slopes.iter().zip(&reader.pool.tfs) {
                let (mut column, lengths) = (segment.lengths(slope.field), lengths.reset(parts.len()));
                for (window, own) in ranges.iter().enumerate().filter(|(_, own)| !own.is_empty()) {
                    column.window(window).gather(&reader.pool.rows[own.clone()], &mut lengths[own.clone()]);
                }
                slope.add(tfs, 0.5, lengths, &mut parts);
            }
            ranges
        }
        _ => {
            let bound = |window| if reader.postings_in(window) > 0 { ceiling.at(f32::MAX) } else { 0.0 };
            return (Vec::new(), windows.map(bound).collect());
        }
    };
    ceiling.saturate(&mut parts);
    let bounds = maxima(&parts, &ranges);
    (parts, bounds)
}

impl Source<'_> {
    /// The source's rows in the window, with what it adds to each. Those below `least` may be left out.
    #[allow(clippy::too_many_arguments)]
    fn read(
        &self,
        segment: &Segment,
        reader: &mut Reader,
        window: usize,
        least: f32,
        scratch: &mut Scratch,
        (tfs, lengths): (&mut Buffer<u32>, &mut Buffer<u32>),
        into: &mut Candidates,
    ) {
        let ceiling = &self.share.ceiling;
        into.rows.truncate(0);
        into.sums.truncate(0);
        match (reader.terms, &mut reader.lists[..]) {
            (1, [list]) => {
                let decoded = &mut scratch.decoded;
                decoded.clear(reader.fields);
                list.decode(list.blocks_in(window), Some((&self.parts, least)), decoded);
                let within = rows_in_window(&decoded.rows, window);
                into.rows.extend(&decoded.rows[within.clone()]);
                let tfs = decoded.tfs.iter().map(|tfs| &tfs[within.clone()]);
                score(segment, ceiling, window, &into.rows, tfs, list.halves, lengths, &mut into.sums);
            }
            (1, _) => {
                into.rows.extend(&reader.pool.rows[reader.pooled_in(window)]);
                into.sums.extend(&self.parts[reader.pooled_in(window)]);
            }
            _ => {
                let mut marks = [0; WINDOW_WORDS];
                reader.mark(window, scratch, &mut marks);
                into.set_rows(&marks, window);
                if !into.rows.is_empty() {
                    look_up(segment, reader, ceiling, &into.rows, scratch, (tfs, lengths), &mut into.sums);
                }
            }
        }
    }
}

/// What a reader adds to each of some rows.
fn look_up(
    segment: &Segment,
    reader: &mut Reader,
    ceiling: &Ceiling,
    rows: &[u32],
    scratch: &mut Scratch,
    (tfs, lengths): (&mut Buffer<u32>, &mut Buffer<u32>),
    into: &mut Buffer<f32>,
) {
    let tfs = tfs.reset(rows.len() * ceiling.slopes.len());
    tfs.fill(0);
    scratch.want(rows);
    reader.gather(rows, scratch, tfs);
    score(segment, ceiling, rows[0] as usize / WINDOW, rows, tfs.chunks(rows.len()), 1, lengths, into);
}

#[allow(clippy::too_many_arguments)]
fn score<'t>(
    segment: &Segment,
    ceiling: &Ceiling,
    window: usize,
    rows: &[u32],
    tfs: impl Iterator<Item = &'t [u32]>,
    halves: u32,
    lengths: &mut Buffer<u32>,
    into: &mut Buffer<f32>,
) {
    let (xs, lengths) = (into.reset(rows.len()), lengths.reset(rows.len()));
    xs.fill(0.0);
    for (slope, tfs) in ceiling.slopes.iter().zip(tfs).filter(|(_, tfs)| tfs.iter().any(|&tf| tf > 0)) {
        segment.lengths(slope.field).window(window).gather(rows, lengths);
        slope.add(tfs, halves as f32 / 2.0, lengths, xs);
    }
    ceiling.saturate(xs);
}

vectorized! {
    fn find_rows(marks: &[u64], count: usize, first: u32, rows: &mut [u32]) {
        if count > marks.len() {
            find_ones(bytemuck::cast_slice(marks), count, rows);
            return rows[..count].iter_mut().for_each(|row| *row += first);
        }
        let mut rows = rows.iter_mut();
        for (group, start) in marks.chunks(64).zip((first..).step_by(64 * 64)) {
            let used = group.iter().enumerate().fold(0u64, |used, (nth, &word)| used | u64::from(word != 0) << nth);
            for nth in crate::bytes::set_bits(used) {
                let bits = crate::bytes::set_bits(group[nth]);
                bits.zip(&mut rows).for_each(|(bit, row)| *row = start + (nth * 64 + bit) as u32);
            }
        }
    }

    /// Marks the rows whose sum comes to `least`.
    fn accumulate(batch: &Candidates, least: f32, sums: &mut [f32; WINDOW], marks: &mut Marks) {
        for (&row, &more) in batch.rows.iter().zip(&*batch.sums) {
            let at = row as usize % WINDOW;
            sums[at] += more;
            if sums[at] >= least {
                marks[at / 64] |= 1 << (at % 64);
            }
        }
    }

    fn add(more: &[f32], is_required: bool, sums: &mut [f32]) {
        let absent = if is_required { f32::NEG_INFINITY } else { 0.0 };
        sums.iter_mut().zip(more).for_each(|(sum, &more)| *sum += if more > 0.0 { more } else { absent });
    }

    fn maxima(values: &[f32], ranges: &[Range<usize>]) -> Vec<f32> {
        // Floats that are not negative order as their bits do, and integer maxima vectorise.
        let mut maxima = Vec::with_capacity(ranges.len());
        for range in ranges {
            maxima.push(f32::from_bits(values[range.clone()].iter().fold(0, |most, own| own.to_bits().max(most))));
        }
        maxima
    }
}
