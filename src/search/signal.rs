//! A function of a filter column that the score is multiplied by or added to, such as popularity.

use crate::segment::{Keys, Segment};

/// A segment's keys are bounded in at most this many runs.
const STEPS: u32 = 256;
/// Scores of hits, in the order of `f64::total_cmp`, which puts a NaN above or below all numbers by its sign.
const NOT_A_NUMBER: f64 = f64::from_bits(0x7ff8 << 48);
const NULL_FIRST: f64 = f64::from_bits(0x7ffc << 48);
const NULL_LAST: f64 = f64::from_bits(0xfffc << 48);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    Times,
    Plus,
}

/// Gives the value for a key; `None` is NULL on both sides.
pub type KeyFunction<'a> = dyn Fn(Option<&[u8]>) -> Option<f64> + 'a;

pub struct Signal<'a> {
    /// Not an array column.
    pub column: usize,
    pub combine: Combine,
    /// It may be asked of any key in the index, also of rows that are dead or not selected.
    pub value: Box<KeyFunction<'a>>,
    /// Whether the value for a key lies between those for any lower and higher key, where both of those are numbers.
    pub is_monotone: bool,
    pub nulls_first: bool,
}

impl Signal<'_> {
    pub(super) fn apply(&self, score: f64, value: Option<f64>) -> f64 {
        match value.map(|value| if self.combine == Combine::Times { score * value } else { score + value }) {
            None if self.nulls_first => NULL_FIRST,
            None => NULL_LAST,
            Some(result) if result.is_nan() => NOT_A_NUMBER,
            Some(result) => result + 0.0, // not -0
        }
    }

    /// A score below which no row with a value of at most `most` reaches the target.
    pub(super) fn needed(&self, target: f64, most: f64) -> f64 {
        match self.combine {
            _ if most == f64::INFINITY || target.total_cmp(&f64::MIN).is_lt() => 0.0,
            _ if target.is_nan() => f64::INFINITY,
            Combine::Times if target <= 0.0 => 0.0,
            Combine::Times if most <= 0.0 => f64::INFINITY,
            Combine::Times if target < 1e-290 => 0.0,
            Combine::Times => target.min(f64::MAX) / most,
            // The sum is rounded, so a score a little below the difference can still reach it.
            Combine::Plus => {
                let (target, most) = (target.min(f64::MAX), most.max(f64::MIN));
                (target - most - target.abs().max(most.abs()) * 1e-15).max(0.0)
            }
        }
    }

    /// A bound to give to `needed`.
    fn most(&self, value: Option<f64>) -> f64 {
        match value {
            None if !self.nulls_first => f64::MIN,
            Some(value) if value.is_finite() => value,
            _ => f64::INFINITY,
        }
    }
}

/// A signal's values in one segment.
pub struct Values<'a> {
    signal: &'a Signal<'a>,
    keys: Keys<'a>,
    known: foldhash::HashMap<u32, Option<f64>>,
    /// A bound for NULL, and then for each run of `1 << shift` keys.
    steps: Vec<f64>,
    shift: u32,
    pub most: f64,
}

impl<'a> Values<'a> {
    pub fn new(signal: &'a Signal<'a>, segment: &'a Segment) -> Self {
        let keys = segment.keys(signal.column);
        let count = keys.code_count() - 1;
        let shift = count.div_ceil(STEPS).next_power_of_two().ilog2();
        let mut values = Self { signal, keys, known: Default::default(), steps: Vec::new(), shift, most: 0.0 };
        let has_nulls = segment.keys(signal.column).select(&super::Condition::Null).count() > 0;
        let mut steps = vec![if has_nulls { signal.most(values.of_code(0)) } else { f64::MIN }];
        steps.extend((1..=count).step_by(1 << shift).map(|first| match shift {
            0 => signal.most(values.of_code(first)),
            _ if !signal.is_monotone => f64::INFINITY,
            _ => {
                let ends = [first, count.min(first + (1 << shift) - 1)].map(|code| values.of_code(code));
                ends.map(|end| signal.most(end.or(Some(f64::NAN)))).into_iter().fold(f64::MIN, f64::max)
            }
        }));
        Self { most: steps.iter().copied().fold(f64::MIN, f64::max), steps, ..values }
    }

    fn of_code(&mut self, code: u32) -> Option<f64> {
        if self.known.len() > 256 * STEPS as usize {
            self.known.clear();
        }
        *self.known.entry(code).or_insert_with(|| (self.signal.value)(self.keys.key(code)))
    }

    pub fn apply(&mut self, score: f64, row: u32) -> f64 {
        let code = self.keys.code(row);
        self.signal.apply(score, self.of_code(code))
    }

    /// A bound on the row's value.
    #[inline]
    pub fn most_of(&mut self, row: u32) -> f64 {
        self.steps[self.keys.code(row).div_ceil(1 << self.shift) as usize]
    }
}
