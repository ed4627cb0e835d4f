//! The best k rows. The sieve proposes rows, and only those that can still make it are judged exactly.

use super::best::Best;
use super::judge::Judge;
use super::matching::marks_of;
use super::plan::{Pass, Plan};
use super::scratch::{Scratch, Sums, with_scratch};
use super::sieve::Sieve;
use super::signal::Values;
use super::{Hit, Ranking, Recheck, Selection, View};
use crate::bytes::set_bits;
use crate::pattern::Facts;
use crate::segment::{RowSet, Segment, WINDOW, rows_of};
use itertools::Itertools;
use smallvec::SmallVec;

/// More rows than this never wait to be judged.
const MOST_WAITING: usize = 1 << 17;

/// A bound on a row's score, and the row.
type Proposal = (f32, u32);

impl View {
    /// The best `k` of the selected rows that come after `after`, best first.
    pub fn top(
        &self,
        ranking: &Ranking,
        within: &Selection,
        after: Option<Hit>,
        k: usize,
        recheck: Recheck,
    ) -> Vec<Hit> {
        if k == 0 {
            return Vec::new();
        }
        let plan = Plan::new(&ranking.formula);
        let mut best = Best::new(k, after, plan.passes.len() > 1);
        self.rank_log(ranking, &plan, within, &mut best);
        let segments = self.segments_in(within).sorted_by_key(|(segment, _)| !segment.rows()).collect_vec();
        with_scratch(self, |scratch, sums| {
            let mut search = Search { ranking, plan: &plan, best: &mut best, scratch, sums, recheck };
            for &(segment, rows) in &segments {
                let mut part = Part::new(&search, segment, rows);
                plan.passes.iter().for_each(|pass| search.rank_scored(&mut part, pass));
            }
            if ranking.every_row || plan.may_match_unscored() {
                segments.iter().for_each(|&(segment, rows)| search.rank_unscored(segment, rows));
            }
        });
        best.into_hits()
    }

    fn rank_log(&self, ranking: &Ranking, plan: &Plan, within: &Selection, best: &mut Best) {
        let mut facts =
            self.rows.first().map(|_| plan.scorers.iter().map(|own| Facts::new(own.pattern())).collect_vec());
        for row in self.rows_in(within) {
            let mut is_match = ranking.every_row;
            let mut scores = plan.scorers.iter().zip(facts.iter_mut().flatten()).map(|(scorer, facts)| {
                is_match |= row.evaluate(scorer.pattern(), facts);
                scorer.sum(facts)
            });
            let score = ranking.formula.value(&mut scores);
            if is_match {
                let signal = ranking.signal.as_ref();
                let score = signal.map_or(score, |own| own.apply(score, (own.value)(row.keys_of(own.column).next())));
                best.offer(score, || row.tid());
            }
        }
    }
}

struct Search<'a, 'b> {
    ranking: &'a Ranking<'a>,
    plan: &'a Plan<'a>,
    best: &'b mut Best,
    scratch: &'b mut Scratch,
    sums: &'b mut Sums,
    recheck: Recheck<'b>,
}

/// The search in one segment.
struct Part<'a> {
    segment: &'a Segment,
    within: Option<&'a RowSet>,
    judges: Vec<Judge<'a>>,
    signal: Option<Values<'a>>,
}

impl<'a> Part<'a> {
    fn new(search: &Search<'a, '_>, segment: &'a Segment, within: Option<&'a RowSet>) -> Self {
        let judges = search.plan.scorers.iter().map(|scorer| Judge::new(segment, scorer.pattern())).collect();
        Self { segment, within, judges, signal: search.ranking.signal.as_ref().map(|own| Values::new(own, segment)) }
    }
}

impl<'a> Search<'a, '_> {
    /// A value of the formula below which a row is lost, if its signal is at most `most`.
    fn needed(&self, most: f64) -> f64 {
        let signal = self.ranking.signal.as_ref();
        self.best.worst().map_or(0.0, |worst| signal.map_or(worst.score, |signal| signal.needed(worst.score, most)))
    }

    /// The same for a sum in single precision.
    fn least(&self, pass: &Pass, most: f64) -> f32 {
        let needed = if pass.is_bounded { self.needed(most) * (1.0 - pass.error) } else { 0.0 };
        (needed as f32).clamp(f32::MIN_POSITIVE, f32::MAX)
    }

    /// The rows that have a unit that scores.
    fn rank_scored(&mut self, part: &mut Part<'a>, pass: &Pass) {
        let mut sieve = Sieve::new(part.segment, part.within, pass, &part.judges, self.scratch);
        // Starting from a guess spares the first windows. If it proves too high, the search is done again.
        let mut floor = if self.is_tight(pass) && self.best.worst().is_none() { sieve.guess(self.best.k) } else { 0.0 };
        if floor > 0.0 {
            let before = self.best.clone();
            self.sift_windows(part, pass, &mut sieve, floor);
            let reached = self.least(pass, 0.0);
            if reached >= floor {
                return;
            }
            (*self.best, floor) = (before, reached);
        }
        self.sift_windows(part, pass, &mut sieve, floor);
    }

    /// Whether sums are as good as scores, so that the k-th best of them rules rows out, and judging can wait.
    fn is_tight(&self, pass: &Pass) -> bool {
        pass.is_tight && self.ranking.signal.is_none() && self.best.after.is_none()
    }

    /// Leaves out rows whose sum is below `floor`.
    fn sift_windows(&mut self, part: &mut Part<'a>, pass: &Pass, sieve: &mut Sieve, mut floor: f32) {
        let (k, most) = (self.best.k, part.signal.as_ref().map_or(0.0, |signal| signal.most));
        let (mut waiting, mut loose, mut next_cut) = (Vec::<Proposal>::new(), Vec::<Proposal>::new(), k);
        for (window, bound) in sieve.windows() {
            let least = self.least(pass, most).max(floor);
            if bound < least {
                break;
            }
            sieve.sift(window, least, &mut part.judges, self.scratch, self.sums);
            let candidates = &self.sums.candidates;
            if candidates.rows.is_empty() {
                continue;
            }
            if !self.is_tight(pass) {
                waiting.extend(candidates.iter());
                self.judge_best_first(part, pass, &mut waiting);
                continue;
            }
            // The sieve takes the odd very long row for shorter than it is.
            let fields = set_bits(self.plan.scorers[0].pattern().fields);
            let lengths: SmallVec<[_; 2]> =
                fields.map(|field| part.segment.lengths(field).window(window).clone()).collect();
            for proposal in candidates.iter() {
                if lengths.iter().all(|lengths| lengths.fits(proposal.1)) { &mut waiting } else { &mut loose }
                    .push(proposal);
            }
            if waiting.len() >= next_cut {
                floor = floor.max((f64::from(nth_best(&mut waiting, k - 1)) * (1.0 - 2.0 * pass.error)) as f32);
                [&mut waiting, &mut loose].into_iter().for_each(|proposals| proposals.retain(|&(sum, _)| sum >= floor));
                next_cut = k.max(waiting.len() + waiting.len() / 4);
            }
            if waiting.len() + loose.len() > MOST_WAITING.max(k.saturating_mul(2)) {
                waiting.append(&mut loose);
                self.judge_best_first(part, pass, &mut waiting);
                next_cut = k;
            }
        }
        waiting.append(&mut loose);
        self.judge_best_first(part, pass, &mut waiting);
    }

    /// Empties `waiting`. Each batch may raise the score to reach above much of the rest.
    fn judge_best_first(&mut self, part: &mut Part<'a>, pass: &Pass, waiting: &mut Vec<Proposal>) {
        let mut batch = self.best.k.max(8);
        while !waiting.is_empty() {
            match &mut part.signal {
                Some(signal) => waiting.retain(|&(sum, row)| sum >= self.least(pass, signal.most_of(row))),
                None => {
                    let least = self.least(pass, 0.0);
                    waiting.retain(|&(sum, _)| sum >= least);
                }
            }
            let count = if waiting.len() / 2 > batch { batch } else { waiting.len() };
            (count < waiting.len()).then(|| nth_best(waiting, count));
            let rows = waiting.drain(..count).map(|(_, row)| row).sorted_unstable().collect_vec();
            self.judge(part, &rows, true);
            batch = batch.saturating_mul(4);
        }
    }

    /// The rows that score 0 for want of any unit that scores.
    fn rank_unscored(&mut self, segment: &'a Segment, within: Option<&'a RowSet>) {
        if self.ranking.signal.is_none() && self.needed(0.0) > 0.0 {
            return;
        }
        let (mut part, mut tids) = (Part::new(self, segment, within), segment.tids());
        // With no signal they all tie, so they come in the order of their rows.
        let after = self.best.after.filter(|after| part.signal.is_none() && after.score == 0.0);
        let first = after.map_or(0, |after| tids.row(after.tid).unwrap_or_else(|next| next));
        for window in first as usize / WINDOW..segment.windows() {
            let marks = marks_of(segment, within, window);
            let rows = rows_of(&*marks, (window * WINDOW) as u32).filter(|&row| row >= first);
            for batch in &rows.chunks(256) {
                crate::interrupt::check();
                let mut rows = batch.collect_vec();
                match &mut part.signal {
                    Some(signal) => rows.retain(|&row| self.needed(signal.most_of(row)) == 0.0),
                    None if self
                        .best
                        .worst()
                        .is_some_and(|worst| worst < Hit { tid: tids.tid(rows[0]), score: 0.0 }) =>
                    {
                        return;
                    }
                    None => {}
                }
                self.judge(&mut part, &rows, false);
            }
        }
    }

    /// Offers those of the rising rows that are to be ranked, and that have a unit that scores, or have none.
    fn judge(&mut self, part: &mut Part<'a>, rows: &[u32], scored: bool) {
        let (scorers, mut tids) = (&self.plan.scorers, part.segment.tids());
        let mut scores = vec![0.0; rows.len() * scorers.len()];
        let mut verdicts = vec![(self.ranking.every_row, false); rows.len()];
        for (number, (judge, scorer)) in part.judges.iter_mut().zip(scorers).enumerate() {
            judge.evaluate(rows, self.scratch, self.recheck, |nth, facts| {
                scores[nth * scorers.len() + number] = scorer.sum(facts);
                verdicts[nth] = (true, verdicts[nth].1 || !facts.scored.is_empty());
            });
        }
        for ((&row, scores), verdict) in rows.iter().zip(scores.chunks(scorers.len())).zip(verdicts) {
            if verdict == (true, scored) {
                let score = self.ranking.formula.value(&mut scores.iter().copied());
                self.best
                    .offer(part.signal.as_mut().map_or(score, |signal| signal.apply(score, row)), || tids.tid(row));
            }
        }
    }
}

/// Moves the `nth` best to its place, with the better ones before it, and returns its sum.
fn nth_best(proposals: &mut [Proposal], nth: usize) -> f32 {
    proposals.select_nth_unstable_by_key(nth, |(sum, _)| !sum.to_bits()).1.0
}
