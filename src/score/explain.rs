//! A score with all that it takes to redo the sum by hand.

use super::{Scorer, Variant};
use crate::pattern::Facts;
use crate::row::Row;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Explanation<'a> {
    score: f64,
    rows: u64,
    /// JSON has no number for infinity.
    k1: serde_json::Value,
    variant: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    delta: Option<f64>,
    terms: Vec<Term<'a>>,
}

#[derive(Debug, Serialize)]
struct Term<'a> {
    term: &'a str,
    /// Differs from the whole's where the term is confined to one field.
    rows: u64,
    df: u64,
    idf: f64,
    boost: f64,
    score: f64,
    fields: Vec<Field<'a>>,
}

#[derive(Debug, Serialize)]
struct Field<'a> {
    field: &'a str,
    tf: f64,
    length: u32,
    average_length: f64,
    weight: f64,
    b: f64,
}

impl Scorer {
    /// `names` are those of the index's fields.
    pub fn explain<'a>(&'a self, row: &Row, names: &'a [impl AsRef<str>]) -> Explanation<'a> {
        let mut facts = Facts::new(&self.pattern);
        row.evaluate(&self.pattern, &mut facts);
        let field = |(at, &tf): (usize, &f64)| Field {
            field: names[at].as_ref(),
            tf,
            length: facts.lengths[at],
            average_length: self.fields[at].average_length.unwrap_or(facts.lengths[at].into()),
            weight: self.fields[at].weight,
            b: self.parameters.b[at],
        };
        let term = |&(unit, boost): &(usize, f64)| Term {
            term: &self.pattern.units[unit].label,
            rows: self.units[unit].rows,
            df: self.units[unit].df,
            idf: self.units[unit].idf,
            boost,
            score: self.unit_score(&facts, unit, boost),
            fields: facts.tf_of(unit).iter().enumerate().filter(|(_, tf)| **tf > 0.0).map(field).collect(),
        };
        let (k1, variant) = (self.parameters.k1, self.parameters.variant);
        Explanation {
            score: self.sum(&facts),
            rows: self.rows,
            k1: if k1.is_finite() { k1.into() } else { "Infinity".into() },
            variant: match variant {
                Variant::Bm25 => "bm25",
                Variant::Plus => "bm25+",
                Variant::L => "bm25l",
            },
            delta: (variant != Variant::Bm25).then_some(self.parameters.delta),
            terms: facts.scored.iter().map(term).collect(),
        }
    }
}
