//! Rules out the rows of a window that cannot reach a score, by MaxScore.
//!
//! Units whose bounds together stay below the score cannot carry a row there alone. The others are read through
//! and summed; the first are only looked up, for the rows that are still in reach.
//!
//! Invariant: a row that is dropped sums to less than `least`, or has no unit of the pass, or lacks a required one.

use super::judge::Judge;
use super::list::rows_in_window;
use super::plan::{Pass, Share};
use super::reader::{Reader, Scratch};
use crate::score::Ceiling;
use crate::segment::{Buffer, RowSet, Segment, WINDOW, WINDOW_WORDS, count_bits, list_rows, window_has};
use crate::simd::{keep_at_least, vectorized};
use itertools::Itertools;
use std::cell::Cell;
use std::ops::Range;

/// Looking a row up costs about as much as reading this many postings.
const POSTINGS_PER_PROBE: usize = 6;

/// How much of the score to reach the units that are only looked up may bound. Nearer 1, almost every row that is
/// read stays in reach, and looking them all up costs more than reading another unit.
const SPARED_SHARE: f32 = 0.8;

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

    /// Puts the rows in order, and drops those outside the mask. The sums are left behind.
    fn sort(&mut self, mask: Option<&[u64]>, window: usize) {
        if self.rows.len() > 24 {
            let mut marks = [0; WINDOW_WORDS];
            self.rows.iter().for_each(|&row| marks[row as usize % WINDOW / 64] |= 1 << (row % 64));
            marks.iter_mut().zip(mask.unwrap_or_default()).for_each(|(word, mask)| *word &= mask);
            return list_rows(&marks, window, &mut self.rows);
        }
        self.rows
            .iter_mut()
            .filter(|row| mask.is_some_and(|mask| !window_has(mask, **row)))
            .for_each(|row| *row = u32::MAX);
        self.rows.sort_unstable();
        self.rows.truncate(self.rows.partition_point(|&row| row != u32::MAX));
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
    /// The most that it adds in each block of its one list, or at each posting of its pool. Empty if it has more.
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
            for reader in judge.readers_of(share.unit).filter(|&at| share.is_required || !judge.readers[at].is_empty())
            {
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

    /// A sum that `k` rows are likely to reach by a single unit, or 0.
    pub fn guess(&self, k: usize) -> f32 {
        let mut guess = 0.0;
        for source in self.sources.iter().filter(|source| source.parts.len() >= k).sorted_by_key(|own| own.parts.len())
        {
            if source.bounds.iter().any(|&bound| bound > guess) {
                let (len, step) = (source.parts.len(), (source.parts.len() / k / 4).max(1));
                let ranges = (0..len).step_by(step).map(|start| start..len.min(start + step)).collect_vec();
                let mut maxima = maxima(&source.parts, &ranges);
                guess = maxima.select_nth_unstable_by_key(k - 1, |most| !most.to_bits()).1.max(guess);
            }
        }
        // Bounds are rounded up, and are looser where b is not the default.
        guess * 0.95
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
                list_rows(mask.unwrap_or_default(), window, &mut candidates.rows);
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
                touched.truncate(0);
                candidates.rows.truncate(0);
                for &own in several {
                    read(own, batch, tfs, lengths);
                    accumulate(batch, needed(self.below[looked_up]), sums, &mut candidates.rows);
                    touched.extend(&batch.rows[..batch.rows.len().min((WINDOW / 8).saturating_sub(touched.len()))]);
                }
                candidates.sort(mask, window);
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
            if sum + self.present[at].bound < least * SPARED_SHARE && looked_up + 1 < self.present.len() {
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
    let mut ranges = (0..segment.windows()).map(|window| reader.pooled_in(window)).collect_vec();
    let mut parts = vec![0.0; reader.pool.rows.len()];
    for (slope, tfs) in ceiling.slopes.iter().zip(&reader.pool.tfs).filter(|(_, tfs)| !tfs.is_empty()) {
        let (mut column, lengths) = (segment.lengths(slope.field), lengths.reset(parts.len()));
        for (window, own) in ranges.iter().enumerate().filter(|(_, own)| !own.is_empty()) {
            column.window(window).gather_floors(&reader.pool.rows[own.clone()], &mut lengths[own.clone()]);
        }
        slope.add(tfs, 0.5, lengths, &mut parts);
    }
    let mut bounds = maxima(&parts, &ranges);
    for list in &reader.lists {
        parts = list.postings.most(&ceiling.slopes);
        ranges.iter_mut().enumerate().for_each(|(window, range)| *range = list.blocks_in(window));
        // Rounded up, as there may be thousands to add.
        let add = |(sum, most): (&mut f32, f32)| {
            *sum = if most > 0.0 { (*sum + most * list.most_weight()).next_up() } else { *sum }
        };
        bounds.iter_mut().zip(maxima(&parts, &ranges)).for_each(add);
    }
    parts.truncate(if reader.lists.len() + usize::from(!reader.pool.rows.is_empty()) > 1 { 0 } else { usize::MAX });
    [&mut parts, &mut bounds].into_iter().for_each(|xs| ceiling.saturate(xs));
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
        match (reader.pool.rows.is_empty(), &mut reader.lists[..]) {
            (true, [list]) => {
                let decoded = &mut scratch.decoded;
                decoded.clear(reader.fields);
                list.decode(list.blocks_in(window), Some((&self.parts, least)), decoded);
                let within = rows_in_window(&decoded.rows, window);
                into.rows.extend(&decoded.rows[within.clone()]);
                let tfs = decoded.tfs.iter().map(|tfs| &tfs[within.clone()]);
                score(segment, ceiling, window, &into.rows, tfs, list.halves, lengths, &mut into.sums);
            }
            (_, []) => {
                into.rows.extend(&reader.pool.rows[reader.pooled_in(window)]);
                into.sums.extend(&self.parts[reader.pooled_in(window)]);
            }
            _ => {
                let mut marks = [0; WINDOW_WORDS];
                reader.total(window, scratch, &mut marks);
                list_rows(&marks, window, &mut into.rows);
                reader.take_totals(&into.rows, scratch, tfs);
                score(
                    segment,
                    ceiling,
                    window,
                    &into.rows,
                    tfs.chunks(into.rows.len().max(1)),
                    1,
                    lengths,
                    &mut into.sums,
                );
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
        segment.lengths(slope.field).window(window).gather_floors(rows, lengths);
        slope.add(tfs, halves as f32 / 2.0, lengths, xs);
    }
    ceiling.saturate(xs);
}

vectorized! {
    /// Appends the rows whose sum comes to `least` by this batch.
    fn accumulate(batch: &Candidates, least: f32, sums: &mut [f32; WINDOW], arrived: &mut Buffer<u32>) {
        let (start, mut count) = (arrived.len(), 0);
        let room = arrived.grow(batch.rows.len());
        for (&row, &more) in batch.rows.iter().zip(&*batch.sums) {
            let before = sums[row as usize % WINDOW];
            sums[row as usize % WINDOW] = before + more;
            room[count] = row;
            count += usize::from((before < least) & (before + more >= least));
        }
        arrived.truncate(start + count);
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
