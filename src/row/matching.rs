//! Matches a pattern against an analysed row.

use super::{Entry, Row};
use crate::pattern::{Admission, Facts, Pattern, Speller, Unit};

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
