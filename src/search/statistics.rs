//! The exact statistics of a pattern, over the rows of some views.

use super::{Selection, View};
use crate::bytes::set_bits;
use crate::pattern::{Form, Node, Pattern, Unit};
use crate::score::{Statistics, UnitStatistics};
use crate::segment::{Expansion, RowSet, Segment};

/// With more words than this that may be a unit's commonest, all its words are counted.
const MOST_CONTENDERS: usize = 64;

/// Views, each with the rows of it that count, unless those are all the live ones.
pub struct Population<'a>(pub Vec<(&'a View, Option<&'a Selection>)>);

impl Population<'_> {
    /// With every word that the units expand to, so that those of other rows can be added.
    pub fn statistics(&self, pattern: &Pattern) -> Statistics {
        self.count(pattern, |segment, _, counts, unit, rows| {
            add_unit(counts, unit, &segment.find_by_name(unit), segment, rows);
        })
    }

    /// They give the same scores, but may lack words that are not their unit's commonest.
    pub fn final_statistics(&self, pattern: &Pattern) -> Statistics {
        self.0.iter().flat_map(|(view, _)| &view.segments).for_each(Segment::forget_found);
        // For each unit, the most rows of any one word that unnamed terms can hide.
        let mut hidden = vec![0; pattern.units.len()];
        let mut statistics = self.count(pattern, |segment, number, counts, unit, rows| {
            let found = segment.find(unit);
            add_unit(counts, unit, &found, segment, rows);
            hidden[number] += found.most_unnamed_rows;
            segment.keep_found(unit, found);
        });
        for ((counts, unit), hidden) in statistics.units.iter_mut().zip(&pattern.units).zip(hidden) {
            if hidden > 0 {
                let units = vec![contenders(unit, counts, hidden)];
                let narrowed = Pattern { units, root: Node::Unit(0), fields: pattern.fields };
                counts.words = self.statistics(&narrowed).units.remove(0).words;
            }
        }
        statistics
    }

    fn count(
        &self,
        pattern: &Pattern,
        mut add_unit: impl FnMut(&Segment, usize, &mut UnitStatistics, &Unit, Option<&RowSet>),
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
                for (number, (counts, unit)) in statistics.units.iter_mut().zip(&pattern.units).enumerate() {
                    crate::interrupt::check();
                    counts.rows += rows_in(unit.fields);
                    add_unit(segment, number, counts, unit, within.and(rows));
                }
            }
            view.rows_in(within.unwrap_or(&all)).for_each(|row| statistics.add_row(pattern, row));
        }
        statistics
    }
}

/// A unit that admits the commonest of this one's words, given counts of them that are each up to `hidden` short.
fn contenders(unit: &Unit, counts: &UnitStatistics, hidden: u64) -> Unit {
    let Some(least) = counts.words.values().max().and_then(|most| most.checked_sub(hidden)) else {
        return unit.clone();
    };
    let words = counts.words.iter().filter(|&(_, &df)| df >= least).take(MOST_CONTENDERS + 1);
    let forms: Vec<_> = words.map(|(word, _)| Form::Written { word: word.clone(), typos: 0, prefix: false }).collect();
    if forms.len() > MOST_CONTENDERS { unit.clone() } else { Unit { label: String::new(), fields: unit.fields, forms } }
}

fn add_unit(counts: &mut UnitStatistics, unit: &Unit, found: &Expansion, segment: &Segment, rows: Option<&RowSet>) {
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
