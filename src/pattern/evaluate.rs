//! Decides whether one row matches, and which units it scores. Postings and analysed text both come through here.

use super::{Node, Pattern, PhraseFinder, Places};
use crate::bytes::set_bits;

/// What is known of one row. Whoever has the row fills in `tf` and `lengths`; the buffers serve row after row.
pub struct Facts {
    pub lengths: Vec<u32>,
    /// For each unit, its frequency in each field that it searches, and 0 in the others.
    pub tf: Vec<f64>,
    /// After a match: the units that score, in the query's order, each with its boost.
    pub scored: Vec<(usize, f64)>,
    has_sequences: bool,
    phrases: PhraseFinder,
}

impl Facts {
    pub fn new(pattern: &Pattern) -> Self {
        let fields = pattern.field_count();
        Self {
            lengths: vec![0; fields],
            tf: vec![0.0; fields * pattern.units.len()],
            scored: Vec::new(),
            has_sequences: pattern.units.iter().any(|unit| unit.sequences().next().is_some()),
            phrases: PhraseFinder::default(),
        }
    }

    #[inline]
    pub fn tf_of(&self, unit: usize) -> &[f64] {
        &self.tf[unit * self.lengths.len()..][..self.lengths.len()]
    }

    /// Whether the row matches. `tf` must hold single words only: sequences are counted here.
    pub fn evaluate(&mut self, pattern: &Pattern, places: &mut Places) -> bool {
        if self.has_sequences {
            self.count_sequences(pattern, places);
        }
        self.scored.clear();
        self.visit(pattern, &pattern.root, 1.0, places)
    }

    fn count_sequences(&mut self, pattern: &Pattern, places: &mut Places) {
        for (tf, unit) in self.tf.chunks_mut(self.lengths.len()).zip(&pattern.units) {
            for terms in unit.sequences() {
                for field in set_bits(unit.fields) {
                    tf[field] += self.phrases.find(terms.iter().map(String::as_str), 0, field, places) as f64;
                }
            }
        }
    }

    #[inline]
    fn visit(&mut self, pattern: &Pattern, node: &Node, boost: f64, places: &mut Places) -> bool {
        let Node::Unit(unit) = *node else { return self.visit_branch(pattern, node, boost, places) };
        let present = self.tf_of(unit).iter().any(|&tf| tf > 0.0);
        if present {
            self.scored.push((unit, boost));
        }
        present
    }

    fn visit_branch(&mut self, pattern: &Pattern, node: &Node, boost: f64, places: &mut Places) -> bool {
        let before = self.scored.len();
        let matched = match node {
            Node::Unit(_) => self.visit(pattern, node, boost, places),
            Node::Phrase { units, slop } => {
                self.scored.extend(units.iter().map(|&unit| (unit, boost)));
                set_bits(pattern.phrase_fields(units)).any(|field| {
                    units.iter().all(|&unit| self.tf_of(unit)[field] > 0.0)
                        && self.phrases.find(pattern.phrase_terms(units), *slop, field, places) > 0
                })
            }
            Node::AtLeast { count, children } => children.len().checked_sub(*count).is_some_and(|may_miss| {
                children.iter().filter(|child| !self.visit(pattern, child, boost, places)).nth(may_miss).is_none()
            }),
            Node::First(children) => children.iter().any(|child| self.visit(pattern, child, boost, places)),
            Node::Not(child) => !self.visit(pattern, child, boost, places),
            Node::Boost(factor, child) => self.visit(pattern, child, (boost * factor).min(f64::MAX), places),
        };
        if !matched {
            self.scored.truncate(before);
        }
        matched
    }
}
