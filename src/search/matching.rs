//! Finds all the rows that match, by combining bitmaps a window at a time, and scores rows that are given.

use super::decoded::Marks;
use super::judge::Judge;
use super::scratch::{Scratch, with_scratch};
use super::{Recheck, Selection, View};
use crate::pattern::{Facts, Node, Pattern};
use crate::row::Tid;
use crate::score::Scorer;
use crate::segment::{RowSet, Segment, WINDOW, WINDOW_WORDS, count_bits, rows_of};

/// Evaluating a row costs about as much, for each unit, as marking this many postings.
const MARKS_PER_PROBE: usize = 30;

impl View {
    pub fn matching(&self, pattern: &Pattern, within: &Selection, recheck: Recheck) -> Selection {
        let mut facts = Facts::new(pattern);
        with_scratch(self, |scratch, _| {
            let in_segment =
                |segment: &Segment, rows: Option<&RowSet>| matching(segment, pattern, rows, scratch, recheck);
            self.select(within, in_segment, |row| row.evaluate(pattern, &mut facts))
        })
    }

    /// Gives the score of each of these rows that matches, in no order.
    pub fn scores(&self, scorer: &Scorer, within: &Selection, recheck: Recheck, mut each: impl FnMut(Tid, f64)) {
        with_scratch(self, |scratch, _| {
            for (segment, rows) in self.segments_in(within) {
                let (mut cover, mut tids) = (Cover::new(segment, scorer.pattern(), scratch), segment.tids());
                for window in 0..segment.windows() {
                    let possible = cover.possible(window, rows).0;
                    let rows: Vec<u32> = rows_of(&*possible, (window * WINDOW) as u32).collect();
                    let each = |nth, facts: &Facts| each(tids.tid(rows[nth]), scorer.sum(facts));
                    cover.judge.evaluate(&rows, cover.scratch, recheck, each);
                }
            }
        });
        let mut facts = Facts::new(scorer.pattern());
        for row in self.rows_in(within) {
            if row.evaluate(scorer.pattern(), &mut facts) {
                each(row.tid(), scorer.sum(&facts));
            }
        }
    }
}

fn matching(
    segment: &Segment,
    pattern: &Pattern,
    within: Option<&RowSet>,
    scratch: &mut Scratch,
    recheck: Recheck,
) -> RowSet {
    let (mut cover, mut matches) = (Cover::new(segment, pattern, scratch), RowSet::empty(segment.rows()));
    let needs_places = pattern.needs_places();
    for (window, words) in matches.windows_mut().enumerate() {
        let (mut possible, is_covered) = cover.possible(window, within);
        if is_covered && !needs_places {
            words.copy_from_slice(&possible[..words.len()]);
            continue;
        }
        if is_covered {
            let sure = cover.of(&pattern.root, window, false);
            words.iter_mut().zip(&*sure).zip(&*possible).for_each(|((word, sure), possible)| *word = sure & possible);
            possible.iter_mut().zip(&*sure).for_each(|(word, sure)| *word &= !sure);
        }
        let rows: Vec<u32> = rows_of(&*possible, (window * WINDOW) as u32).collect();
        let each = |nth: usize, _: &Facts| words[rows[nth] as usize % WINDOW / 64] |= 1 << (rows[nth] % 64);
        cover.judge.evaluate(&rows, cover.scratch, recheck, each);
    }
    matches
}

/// What bitmaps can tell of a pattern: all of it, but for the order of words.
struct Cover<'a, 's> {
    segment: &'a Segment,
    pattern: &'a Pattern,
    judge: Judge<'a>,
    scratch: &'s mut Scratch,
}

impl<'a, 's> Cover<'a, 's> {
    fn new(segment: &'a Segment, pattern: &'a Pattern, scratch: &'s mut Scratch) -> Self {
        Self { segment, pattern, judge: Judge::new(segment, pattern), scratch }
    }

    /// Those of the rows that may match, and whether the postings were asked: for a few rows that does not pay.
    fn possible(&mut self, window: usize, within: Option<&RowSet>) -> (Box<Marks>, bool) {
        let mut rows = marks_of(self.segment, within, window);
        let postings: usize = self.judge.readers.iter().map(|reader| reader.postings_in(window)).sum();
        let count = count_bits(&*rows) as usize;
        if count == 0 || count * self.judge.readers.len() * MARKS_PER_PROBE < postings {
            return (rows, false);
        }
        let possible = self.of(&self.pattern.root, window, true);
        rows.iter_mut().zip(&*possible).for_each(|(word, possible)| *word &= possible);
        (rows, true)
    }

    /// The rows that may match if `is_hopeful`, and else those that are sure to.
    fn of(&mut self, node: &Node, window: usize, is_hopeful: bool) -> Box<Marks> {
        let mut marks = bytemuck::zeroed_box();
        self.add(node, window, is_hopeful, &mut marks);
        marks
    }

    fn add(&mut self, node: &Node, window: usize, is_hopeful: bool, marks: &mut Marks) {
        let mut add = |more: &Marks| marks.iter_mut().zip(more).for_each(|(word, more)| *word |= more);
        match node {
            Node::Unit(unit) => {
                for reader in self.judge.readers_of(*unit).take(if is_hopeful { usize::MAX } else { 1 }) {
                    self.judge.readers[reader].mark(window, self.scratch, marks);
                }
            }
            Node::Phrase { .. } if !is_hopeful => {}
            Node::Phrase { units, .. } => {
                let words: Vec<_> = units.iter().map(|&unit| Node::Unit(unit)).collect();
                add(&self.at_least(words.len(), &words, window, true));
            }
            Node::AtLeast { count: 1, .. } | Node::First(_) | Node::Boost(..) => {
                node.children().iter().for_each(|child| self.add(child, window, is_hopeful, marks));
            }
            Node::AtLeast { count, children } => add(&self.at_least(*count, children, window, is_hopeful)),
            Node::Not(child) => {
                let mut others = self.of(child, window, !is_hopeful);
                others.iter_mut().for_each(|word| *word = !*word);
                add(&others);
            }
        }
    }

    fn at_least(&mut self, count: usize, children: &[Node], window: usize, is_hopeful: bool) -> Box<Marks> {
        let Some(may_miss) = children.len().checked_sub(count) else { return bytemuck::zeroed_box() };
        let mut alive = Box::new([!0; WINDOW_WORDS]);
        // How many more children each row may miss, in binary, with a bitmap for each digit.
        let digit = |nth: u32| [if may_miss >> nth & 1 == 1 { !0u64 } else { 0 }; WINDOW_WORDS];
        let mut digits: Vec<Marks> = (0..usize::BITS - may_miss.leading_zeros()).map(digit).collect();
        for child in children.iter().take(if count == 0 { 0 } else { usize::MAX }) {
            let mut borrows = self.of(child, window, is_hopeful);
            borrows.iter_mut().for_each(|word| *word = !*word);
            for digit in &mut digits {
                digit
                    .iter_mut()
                    .zip(&mut *borrows)
                    .for_each(|(own, less)| (*own, *less) = (*own ^ *less, *less & !*own));
            }
            alive.iter_mut().zip(&*borrows).for_each(|(word, spent)| *word &= !spent);
            if count_bits(&*alive) == 0 {
                break;
            }
        }
        alive
    }
}

/// These rows, or else all of the segment's, in one window.
pub fn marks_of(segment: &Segment, rows: Option<&RowSet>, window: usize) -> Box<Marks> {
    let mut marks: Box<Marks> = bytemuck::zeroed_box();
    let full = rows.is_none().then(|| RowSet::full((segment.rows() as usize - window * WINDOW).min(WINDOW) as u32));
    let words = rows.map(|rows| rows.window(window)).or(full.as_ref().map(|full| full.window(0))).unwrap_or_default();
    marks[..words.len()].copy_from_slice(words);
    marks
}
