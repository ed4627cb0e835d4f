//! The exact statistics of a pattern, over the rows of some views.

use super::{Selection, View};
use crate::bytes::set_bits;
use crate::pattern::{Form, Node, Pattern, Unit};
use crate::score::{Statistics, UnitStatistics};
use crate::segment::{Expansion, RowSet, Segment};
use itertools::izip;
use smallvec::SmallVec;
use std::rc::Rc;

/// With more words than this that may be a unit's commonest, all its words are counted.
const MOST_CONTENDERS: usize = 64;

/// Views, each with the rows of it that count, unless those are all the live ones.
pub struct Population<'a>(pub Vec<(&'a View, Option<&'a Selection>)>);

impl Population<'_> {
    /// With every word that the units expand to, so that those of other rows can be added.
    pub fn statistics(&self, pattern: &Pattern) -> Statistics {
        self.count(pattern, |segment, rows, units| {
            for (counts, unit) in units.iter_mut().zip(&pattern.units) {
                add_unit(counts, unit, &segment.find_naming(unit, Some(0)), segment, rows);
            }
        })
    }

    /// They give the same scores, but may lack words that are not their unit's commonest.
    pub fn final_statistics(&self, pattern: &Rc<Pattern>) -> Statistics {
        // For each unit, the most rows of any one word that unnamed terms can hide.
        let mut hidden = SmallVec::<[u64; 8]>::from_elem(0, pattern.units.len());
        let mut statistics = self.count(pattern, |segment, rows, units| {
            let all: Vec<_> = segment.find_all(pattern).collect();
            for (counts, unit, found, hidden) in izip!(units, &pattern.units, &all, &mut hidden) {
                add_unit(counts, unit, found, segment, rows);
                *hidden += found.most_unnamed_rows;
            }
            segment.keep_found(pattern.clone(), all);
        });
        for (counts, unit, mut hidden) in izip!(&mut statistics.units, &pattern.units, hidden) {
            // Where few of the rows count, as under row security, the commonest word can be among rarer terms.
            if commonest(counts) < hidden {
                let segments: u64 = self.0.iter().map(|(view, _)| view.segments.len() as u64).sum();
                hidden = self.recount_words(counts, unit, commonest(counts) / (4 * segments));
            }
            if hidden > 0 {
                self.recount_words(counts, &contenders(unit, counts, hidden), 0);
            }
        }
        statistics
    }

    /// Passes over terms in no more rows than `floor`, and returns the most rows of a word that those can hide.
    fn recount_words(&self, counts: &mut UnitStatistics, unit: &Unit, floor: u64) -> u64 {
        let (alone, mut hidden) = (Pattern { units: vec![unit.clone()], root: Node::Unit(0), fields: unit.fields }, 0);
        let mut statistics = self.count(&alone, |segment, rows, units| {
            let found = segment.find_naming(unit, Some(floor));
            add_unit(&mut units[0], unit, &found, segment, rows);
            hidden += found.most_unnamed_rows;
        });
        counts.words = statistics.units.remove(0).words;
        hidden
    }

    fn count(
        &self,
        pattern: &Pattern,
        mut add_units: impl FnMut(&Segment, Option<&RowSet>, &mut [UnitStatistics]),
    ) -> Statistics {
        let mut statistics = Statistics::new(pattern);
        for &(view, within) in &self.0 {
            let all = view.all();
            for (segment, rows) in view.segments_in(within.unwrap_or(&all)) {
                let totals = segment.totals(within.and(rows));
                let rows_in = |fields| totals.of(|totals| totals.rows.rows_in(fields));
                statistics.rows += rows_in(pattern.fields);
                for field in set_bits(pattern.fields) {
                    statistics.fields[field].rows += rows_in(1 << field);
                    statistics.fields[field].words += totals.of(|totals| totals.words[field]);
                }
                for (counts, unit) in statistics.units.iter_mut().zip(&pattern.units) {
                    counts.rows += rows_in(unit.fields);
                }
                add_units(segment, within.and(rows), &mut statistics.units);
            }
            view.rows_in(within.unwrap_or(&all)).for_each(|row| statistics.add_row(pattern, row));
        }
        statistics
    }
}

fn commonest(counts: &UnitStatistics) -> u64 {
    counts.words.values().copied().max().unwrap_or(0)
}

/// A unit that admits the commonest of this one's words, given counts that are each up to `hidden` short, of
/// which the highest is at least `hidden`.
fn contenders(unit: &Unit, counts: &UnitStatistics, hidden: u64) -> Unit {
    let most = commonest(counts);
    let words = counts.words.iter().filter(|&(_, &df)| df + hidden >= most).take(MOST_CONTENDERS + 1);
    let forms: Vec<_> = words.map(|(word, _)| Form::Written { word: word.clone(), typos: 0, prefix: false }).collect();
    if forms.len() > MOST_CONTENDERS { unit.clone() } else { Unit { label: String::new(), fields: unit.fields, forms } }
}

fn add_unit(counts: &mut UnitStatistics, unit: &Unit, found: &Expansion, segment: &Segment, rows: Option<&RowSet>) {
    crate::interrupt::check();
    let Expansion { terms, unnamed, .. } = found;
    for (df, text) in counts.terms.iter_mut().zip(unit.counted_terms().map(str::as_bytes)) {
        let known = terms.binary_search_by(|found| found.term.text[..].cmp(text)).ok().map(|at| &terms[at].term);
        let may_be_there = known.is_none() && (!unnamed.is_empty() || unit.terms().all(|own| own.as_bytes() != text));
        if let Some(term) = known.or(may_be_there.then(|| segment.term(text)).flatten().as_ref()) {
            *df += segment.counts(term, rows, false).of(|counts| counts.term.rows_in(unit.fields));
        }
    }
    counts.words.reserve(terms.iter().map(|found| found.spelled.len()).sum());
    for found in terms.iter().filter(|found| found.spelled.iter().any(Option::is_some)) {
        let of_words = segment.counts(&found.term, rows, true);
        for (number, word) in found.term.words.iter().enumerate().filter(|(at, _)| found.spelled[*at].is_some()) {
            let df = of_words.of(|counts| counts.word(number).rows_in(unit.fields));
            if df > 0 {
                *counts.words.entry(String::from_utf8_lossy(word).into_owned()).or_default() += df;
            }
        }
    }
}
