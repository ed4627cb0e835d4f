//! Matches a pattern against an analysed row.

use super::{Entry, Row};
use crate::bytes::set_bits;
use crate::pattern::{Admission, Facts, Node, Pattern, PhraseFinder, Place, Speller, Unit};

/// A word that a query asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    pub field: usize,
    pub place: Place,
    pub unit: usize,
}

impl Row {
    pub fn matches(&self, pattern: &Pattern) -> bool {
        self.evaluate(pattern, &mut Facts::new(pattern))
    }

    /// Fills in `facts`, and tells whether the row matches.
    pub fn evaluate(&self, pattern: &Pattern, facts: &mut Facts) -> bool {
        facts.lengths.iter_mut().zip(self.lengths()).for_each(|(length, own)| *length = *own);
        facts.tf.fill(0.0);
        for (tf, unit) in facts.tf.chunks_mut(facts.lengths.len()).zip(&pattern.units) {
            self.for_each_admitted(unit, |entry, admission| {
                tf[entry.field] += f64::from(entry.count) * f64::from(admission.halves()) / 2.0;
            });
        }
        facts.evaluate(pattern, &mut |term, field, out| self.places(term, field, out))
    }

    /// The words to highlight, in order, whether or not the whole pattern matches. Negated words are left out, and
    /// so are a phrase's words where they stand outside it.
    pub fn marks(&self, pattern: &Pattern) -> Vec<Mark> {
        let (mut marks, mut finder) = (Vec::new(), PhraseFinder::default());
        let places = &mut |term: &str, field, out: &mut Vec<Place>| self.places(term, field, out);
        pattern.root.for_each_scoring(1.0, &mut |node, _| match *node {
            Node::Phrase { ref units, slop } => {
                for field in set_bits(pattern.phrase_fields(units)) {
                    finder.find(pattern.phrase_terms(units), slop, field, places);
                    let words = finder.matches().flat_map(|words| words.zip(units.iter().rev()));
                    marks.extend(words.map(|(place, &unit)| Mark { field, place, unit }));
                }
            }
            _ => {
                let unit = node.units()[0];
                self.for_each_admitted(&pattern.units[unit], |entry, _| {
                    marks.extend(entry.places().map(|place| Mark { field: entry.field, place, unit }));
                });
                for terms in pattern.units[unit].sequences() {
                    for field in set_bits(pattern.units[unit].fields) {
                        finder.find(terms.iter().map(String::as_str), 0, field, places);
                        marks.extend(finder.matches().flatten().map(|place| Mark { field, place, unit }));
                    }
                }
            }
        });
        marks.sort_unstable();
        marks.dedup();
        marks
    }

    /// Gives each entry that a unit's single words admit, once.
    fn for_each_admitted(&self, unit: &Unit, mut each: impl FnMut(Entry<'_>, Admission)) {
        crate::interrupt::check();
        for (nth, term) in unit.terms().enumerate() {
            if !unit.terms().take(nth).any(|earlier| earlier == term) {
                self.entries_of(term).filter(|entry| entry.is_in(unit)).for_each(|entry| each(entry, Admission::Exact));
            }
        }
        for (entry, admission) in self.spelled(unit) {
            if !unit.terms().any(|term| term.as_bytes() == entry.term) {
                each(entry, admission);
            }
        }
    }

    /// The entries that a unit's `Form::Written`s admit.
    pub fn spelled(&self, unit: &Unit) -> impl Iterator<Item = (Entry<'_>, Admission)> {
        let spellers: Vec<Speller> = unit.spellers().collect();
        let entries = self.entries().take(if spellers.is_empty() { 0 } else { usize::MAX });
        entries.filter(|entry| entry.is_in(unit)).filter_map(move |entry| {
            Some((entry, spellers.iter().filter_map(|speller| speller.admits(entry.written())).max()?))
        })
    }
}

impl Entry<'_> {
    pub fn is_in(&self, unit: &Unit) -> bool {
        unit.fields >> self.field & 1 == 1
    }
}
