//! The BM25F formula. Every score that a user sees comes from `Scorer::sum`, whatever plan found the row.

mod ceiling;
mod explain;
mod statistics;

pub use ceiling::{Ceiling, Slope};
pub use explain::Explanation;
pub use statistics::{FieldStatistics, Statistics, UnitStatistics};

use crate::pattern::{Facts, Pattern};
use crate::row::Row;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Variant {
    #[default]
    Bm25,
    Plus,
    L,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    /// 0 or more; infinity is the limit with no saturation.
    pub k1: f64,
    pub variant: Variant,
    /// Finite, 0 or more. `Variant::Bm25` has no use for it.
    pub delta: f64,
    /// By index field; finite and above 0.
    pub weights: Vec<f64>,
    /// By index field; 0 to 1.
    pub b: Vec<f64>,
}

/// Scores rows for one pattern, with fixed statistics and parameters.
pub struct Scorer {
    pattern: Rc<Pattern>,
    parameters: Parameters,
    rows: u64,
    fields: Vec<FieldWeight>,
    units: Vec<UnitWeight>,
    curve: Curve,
}

/// A field adds `weight * tf / (flat + per_word * length)` to x.
struct FieldWeight {
    weight: f64,
    flat: f64,
    per_word: f64,
    average_length: Option<f64>,
}

struct UnitWeight {
    rows: u64,
    df: u64,
    idf: f64,
}

/// Saturation, as `(x + shift) / (flat + slope * (x + shift)) + floor`: a form that holds for any k1, infinity too.
#[derive(Clone, Copy)]
struct Curve {
    shift: f64,
    flat: f64,
    slope: f64,
    floor: f64,
}

impl Curve {
    fn new(&Parameters { k1, variant, delta, .. }: &Parameters) -> Self {
        Self {
            shift: if variant == Variant::L { delta } else { 0.0 },
            flat: if k1.is_finite() { k1 / (k1 + 1.0) } else { 1.0 },
            slope: 1.0 / (k1 + 1.0),
            floor: if variant == Variant::Plus { delta } else { 0.0 },
        }
    }

    #[inline]
    fn at(&self, x: f64) -> f64 {
        // Extreme weights must not end in 0 / 0 or infinity / infinity.
        let x = (x + self.shift).clamp(f64::MIN_POSITIVE, f64::MAX);
        x / (self.flat + self.slope * x) + self.floor
    }
}

impl Scorer {
    /// `statistics` must have the shape of `Statistics::new(&pattern)`.
    pub fn new(pattern: Rc<Pattern>, statistics: &Statistics, parameters: &Parameters) -> Self {
        let field = |((totals, &weight), &b): ((&FieldStatistics, &f64), &f64)| {
            let average_length = (totals.rows > 0).then(|| (totals.words as f64 / totals.rows as f64).max(1.0));
            let (flat, per_word) = average_length.map_or((1.0, 0.0), |average| (1.0 - b, b / average));
            FieldWeight { weight, flat, per_word, average_length }
        };
        let unit = |(counts, unit): (&UnitStatistics, _)| {
            let (rows, df) = (counts.rows, counts.df(unit));
            UnitWeight { rows, df, idf: (((rows - df) as f64 + 0.5) / (df as f64 + 0.5)).ln_1p() }
        };
        Self {
            rows: statistics.rows,
            fields: statistics.fields.iter().zip(&parameters.weights).zip(&parameters.b).map(field).collect(),
            units: statistics.units.iter().zip(&pattern.units).map(unit).collect(),
            curve: Curve::new(parameters),
            parameters: parameters.clone(),
            pattern,
        }
    }

    pub fn pattern(&self) -> &Rc<Pattern> {
        &self.pattern
    }

    /// 0 for a row that does not match.
    pub fn score(&self, row: &Row) -> f64 {
        let mut facts = Facts::new(&self.pattern);
        row.evaluate(&self.pattern, &mut facts);
        self.sum(&facts)
    }

    /// The score of a row whose facts have been evaluated.
    #[inline]
    pub fn sum(&self, facts: &Facts) -> f64 {
        facts.scored.iter().fold(0.0, |sum, &(unit, boost)| sum + self.unit_score(facts, unit, boost))
    }

    #[inline]
    fn unit_score(&self, facts: &Facts, unit: usize, boost: f64) -> f64 {
        let mut x = 0.0;
        for ((&tf, &length), field) in facts.tf_of(unit).iter().zip(&facts.lengths).zip(&self.fields) {
            if tf > 0.0 {
                x += field.weight * tf / (field.flat + field.per_word * f64::from(length));
            }
        }
        boost * (self.units[unit].idf * self.curve.at(x)).min(f64::MAX)
    }
}
