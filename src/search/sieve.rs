//! Rules out the rows of a window that cannot reach a score, by MaxScore.
//!
//! Units whose bounds together stay below the score cannot carry a row there alone. The others are read through
//! and summed; the first are only looked up, for the rows that are still in reach.
//!
//! Invariant: a row that is dropped sums to less than `least`, or has no unit of the pass, or lacks a required one.

use super::judge::Judge;
use super::plan::Pass;
use super::scratch::{Scratch, Sums};
use super::source::Source;
use super::totals::sort_rows;
use crate::segment::{RowSet, Segment, WINDOW, count_bits, list_rows};

/// Looking a row up costs about as much as reading this many postings.
const POSTINGS_PER_PROBE: usize = 6;

/// How much of the score to reach the units that are only looked up may bound. Nearer 1, almost every row that is
/// read stays in reach, and looking them all up costs more than reading another unit.
const SPARED_SHARE: f32 = 0.8;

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
        scratch: &mut Scratch,
    ) -> Self {
        let mut sources = Vec::with_capacity(pass.shares.len());
        for share in &pass.shares {
            let judge = &judges[share.scorer];
            for at in judge.readers_of(share.unit).filter(|&at| share.is_required || !judge.readers[at].is_empty()) {
                crate::interrupt::check();
                sources.push(Source::new(segment, share, at, &judge.readers[at], scratch));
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

    /// A sum that `k` of the rows are likely to reach by one unit alone, or 0.
    pub fn guess(&self, k: usize) -> f32 {
        if self.sources.len() > 1 && self.sources.iter().any(|source| source.share.is_required) {
            return 0.0;
        }
        let (rows, selected) = (self.segment.rows(), self.within.map_or(self.segment.rows(), RowSet::count));
        let k = k.saturating_mul(if selected < rows { 2 * (rows / selected.max(1)) as usize } else { 1 });
        // Bounds are rounded up, and are looser where b is not the default.
        self.sources.iter().fold(0.0, |guess, source| source.guess(k, guess)) * 0.95
    }

    /// Leaves in `sums.candidates` the window's rows whose sum is at least `least`, which is above 0.
    pub fn sift(&mut self, window: usize, least: f32, judges: &mut [Judge], scratch: &mut Scratch, sums: &mut Sums) {
        let mask = self.within.map(|rows| rows.window(window));
        let looked_up = self.divide(window, least, mask, judges);
        if looked_up < self.present.len() {
            self.read_through(looked_up, window, least, judges, scratch, sums);
            mask.inspect(|mask| sums.candidates.keep_within(mask));
        } else {
            list_rows(mask.unwrap_or_default(), window, &mut sums.candidates.rows);
            sums.candidates.sums.reset(sums.candidates.rows.len()).fill(0.0);
        }
        let Sums { candidates, batch, .. } = sums;
        for (nth, own) in self.present[..looked_up].iter().enumerate().rev() {
            let Some(&first) = candidates.rows.first() else { return };
            self.segment.need((first as usize / WINDOW == window && candidates.rows.len() <= WINDOW).then_some(()));
            self.sources[own.source].look_up(&candidates.rows, judges, scratch, &mut batch.sums);
            candidates.add(&batch.sums, own.is_required);
            candidates.keep_at_least((least - self.below[nth]).max(0.0));
        }
    }

    /// Sums the sources from `first` on, and keeps the rows that those before could bring to `least`.
    fn read_through(
        &self,
        first: usize,
        window: usize,
        least: f32,
        judges: &mut [Judge],
        scratch: &mut Scratch,
        sums: &mut Sums,
    ) {
        let Sums { candidates, batch, totals } = sums;
        // Never 0, which is the sum of a posting that does not count.
        let needed = |rest: f32| (least - rest).max(f32::MIN_POSITIVE);
        // Raised by its rounding error, which one large bound can make large beside the others.
        let total = self.below[self.present.len()] * (1.0 + 2.0 * f32::EPSILON * self.present.len() as f32);
        let mut read = |own: &Present, into: &mut _| {
            self.sources[own.source].read(window, needed(total - own.bound), judges, scratch, into);
        };
        if let [only] = &self.present[first..] {
            read(only, candidates);
            return candidates.keep_at_least(needed(self.below[first]));
        }
        candidates.rows.truncate(0);
        candidates.sums.truncate(0);
        for own in &self.present[first..] {
            read(own, batch);
            totals.add(&batch.rows, batch.sums.iter().copied(), needed(self.below[first]), &mut candidates.rows);
        }
        sort_rows(&mut candidates.rows, window);
        totals.take(&candidates.rows, &mut candidates.sums);
    }

    /// Orders the window's sources: first those to look up, the last of them first, then those to read through.
    /// Returns how many to look up: all of them if it is cheapest to start from the mask.
    fn divide(&mut self, window: usize, least: f32, mask: Option<&[u64]>, judges: &[Judge]) -> usize {
        self.present.clear();
        let sources = self.sources.iter().enumerate().filter(|(_, source)| source.bounds[window] > 0.0);
        self.present.extend(sources.map(|(at, source)| Present {
            source: at,
            bound: source.bounds[window],
            postings: source.postings_in(window, judges),
            is_required: source.share.is_required,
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
