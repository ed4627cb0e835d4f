//! What a score needs to know of the collection, for one pattern. Statistics of parts add up to those of the whole.

use crate::bytes::set_bits;
use crate::pattern::{Pattern, Unit};
use crate::row::Row;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    /// Rows with a word in any searched field.
    pub rows: u64,
    /// By index field; zeros for those not searched.
    pub fields: Vec<FieldStatistics>,
    pub units: Vec<UnitStatistics>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FieldStatistics {
    /// Rows with a word in the field.
    pub rows: u64,
    pub words: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UnitStatistics {
    /// Rows with a word in any of the unit's fields.
    pub rows: u64,
    /// The df of each of `Unit::counted_terms`.
    pub terms: Vec<u64>,
    /// The df of each word as written that the unit expands to. Parts must be added before the largest is taken.
    pub words: foldhash::HashMap<String, u64>,
}

impl Statistics {
    /// Those of no rows.
    pub fn new(pattern: &Pattern) -> Self {
        let unit = |unit: &Unit| UnitStatistics { terms: vec![0; unit.counted_terms().count()], ..Default::default() };
        Self {
            rows: 0,
            fields: vec![FieldStatistics::default(); pattern.field_count()],
            units: pattern.units.iter().map(unit).collect(),
        }
    }

    /// Whether the two could be for the same pattern. Check this of statistics that come from outside.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        self.fields.len() == other.fields.len()
            && self.units.iter().map(|unit| unit.terms.len()).eq(other.units.iter().map(|unit| unit.terms.len()))
    }

    pub fn add(&mut self, other: &Self) {
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        add(&mut self.rows, other.rows);
        for (field, more) in self.fields.iter_mut().zip(&other.fields) {
            add(&mut field.rows, more.rows);
            add(&mut field.words, more.words);
        }
        for (unit, more) in self.units.iter_mut().zip(&other.units) {
            add(&mut unit.rows, more.rows);
            unit.terms.iter_mut().zip(&more.terms).for_each(|(df, &more)| add(df, more));
            more.words.iter().for_each(|(word, &more)| add(unit.words.entry(word.clone()).or_default(), more));
        }
    }

    pub fn add_row(&mut self, pattern: &Pattern, row: &Row) {
        let fields = row.fields() & pattern.fields;
        self.rows += u64::from(fields != 0);
        for field in set_bits(fields) {
            self.fields[field].rows += 1;
            self.fields[field].words += u64::from(row.lengths()[field]);
        }
        for (counts, unit) in self.units.iter_mut().zip(&pattern.units) {
            counts.rows += u64::from(fields & unit.fields != 0);
            for (df, term) in counts.terms.iter_mut().zip(unit.counted_terms()) {
                *df += u64::from(row.entries_of(term).any(|entry| entry.is_in(unit)));
            }
            let mut previous = "";
            for word in row.spelled(unit).map(|(entry, _)| entry.written()) {
                if std::mem::replace(&mut previous, word) != word {
                    *counts.words.entry(word.into()).or_default() += 1;
                }
            }
        }
    }
}

impl UnitStatistics {
    /// The largest df of all that the unit expands to.
    pub fn df(&self, unit: &Unit) -> u64 {
        let mut terms = self.terms.iter().copied();
        let own = terms.by_ref().take(unit.terms().count()).max();
        let sequences = unit.sequences().filter_map(|sequence| terms.by_ref().take(sequence.len()).min());
        sequences.chain(own).chain(self.words.values().copied()).max().unwrap_or(0).min(self.rows)
    }
}
