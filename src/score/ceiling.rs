//! The formula in single precision, many postings at a time, to rule rows out. It never yields a score.

use super::Scorer;
use crate::bytes::set_bits;
use crate::simd::vectorized;

/// Within this range no step overflows or underflows in `f32`, so the error stays relative and small.
const TAME: std::ops::RangeInclusive<f64> = 1e-7..=1e7;

/// A field adds `tf / (flat + per_word * length)` to x.
#[derive(Clone, Copy)]
pub struct Slope {
    pub field: usize,
    pub flat: f32,
    pub per_word: f32,
}

/// What one unit can add to a score.
#[derive(Clone)]
pub struct Ceiling {
    pub slopes: smallvec::SmallVec<[Slope; 2]>,
    factor: f32,
    shift: f32,
    flat: f32,
    slope: f32,
    floor: f32,
}

impl Scorer {
    /// For a unit that is scored `times` over. `None` where the parameters are too extreme for single precision.
    pub fn ceiling(&self, unit: usize, times: f64) -> Option<Ceiling> {
        let curve = self.curve;
        let slope = |field: usize| {
            let own = &self.fields[field];
            let (flat, per_word) = ((own.flat / own.weight) as f32, (own.per_word / own.weight) as f32);
            TAME.contains(&own.weight).then_some(Slope { field, flat, per_word })
        };
        [times, curve.shift, curve.floor].iter().all(|value| value <= TAME.end()).then_some(Ceiling {
            slopes: set_bits(self.pattern.units[unit].fields).map(slope).collect::<Option<_>>()?,
            factor: (times * self.units[unit].idf).max(*TAME.start()) as f32,
            shift: curve.shift as f32,
            flat: curve.flat as f32,
            slope: curve.slope as f32,
            floor: curve.floor as f32,
        })
    }
}

impl Ceiling {
    /// Tells presence alone, for a search that rules nothing out by score.
    pub fn presence(fields: crate::pattern::Fields) -> Self {
        let slopes = set_bits(fields).map(|field| Slope { field, flat: 1.0, per_word: 0.0 }).collect();
        Self { slopes, factor: 1.0, shift: 0.0, flat: 0.0, slope: 1.0, floor: 0.0 }
    }

    /// Whether it is the score but for rounding, and not just above it.
    pub fn is_tight(&self) -> bool {
        f64::from(self.factor) > 2.0 * TAME.start()
    }

    /// Above 0 exactly where x is. It does not fall as x rises.
    #[inline(always)]
    pub fn at(&self, x: f32) -> f32 {
        let shifted = x.min(1e22) + self.shift;
        let score = self.factor * (shifted / (self.flat + self.slope * shifted) + self.floor);
        if x > 0.0 { score } else { 0.0 }
    }

    /// A row that adds `least` has at least so many halves of tf in some field, however short it is.
    pub fn halves_to_reach(&self, least: f32) -> u32 {
        const MOST: u32 = 64;
        // Raised by far more than its rounding error.
        let x_of_half: f32 = self.slopes.iter().map(|slope| 0.501 / (slope.flat + slope.per_word)).sum();
        (1..MOST).find(|&halves| self.at(halves as f32 * x_of_half) * 1.001 >= least).unwrap_or(MOST)
    }

    /// Replaces each x by its score.
    pub fn saturate(&self, values: &mut [f32]) {
        saturate(self, values);
    }
}

impl Slope {
    /// Adds this field's share to each x. Frequencies are in units of `scale`.
    pub fn add(&self, tfs: &[u32], scale: f32, lengths: &[u32], xs: &mut [f32]) {
        add(self.flat / scale, self.per_word / scale, tfs, lengths, xs);
    }
}

vectorized! {
    fn saturate(ceiling: &Ceiling, values: &mut [f32]) {
        for value in values {
            *value = ceiling.at(*value);
        }
    }

    fn add(flat: f32, per_word: f32, tfs: &[u32], lengths: &[u32], xs: &mut [f32]) {
        for ((x, &tf), &length) in xs.iter_mut().zip(tfs).zip(lengths) {
            *x += tf as f32 / (flat + per_word * length.max(1) as f32);
        }
    }
}
