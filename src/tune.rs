//! Searching for better scoring parameters, and estimating honestly what they gain.
//!
//! Invariant: a query counts towards the estimate only under a setting that was chosen without it.

use std::ops::Range;

const FOLDS: usize = 5;
/// Two for each fold: the least from which a gain and its error can be estimated at all.
pub const FEWEST_QUERIES: usize = 2 * FOLDS;
const MOST_PASSES: usize = 3;
/// A smaller gain is rounding, not a reason to move.
const LEAST_GAIN: f64 = 1e-9;

const K1_STEPS: [f64; 9] = [0.3, 0.6, 0.9, 1.2, 1.5, 2.0, 3.0, 5.0, 8.0];
const B_STEPS: [f64; 8] = [0.0, 0.2, 0.4, 0.5, 0.6, 0.75, 0.9, 1.0];
const WEIGHT_STEPS: [f64; 8] = [0.1, 0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0];

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub k1: f64,
    /// `None` keeps an index's own values, where it has one for each field.
    pub b: Option<f64>,
    pub weights: Vec<f64>,
}

impl Setting {
    /// A single field has no weight to tune: scaling it does what `k1` does.
    fn axes(&self) -> usize {
        2 + if self.weights.len() > 1 { self.weights.len() } else { 0 }
    }

    /// The settings that differ from this one in a single parameter.
    fn along(&self, axis: usize) -> Vec<Self> {
        let changed = |change: &dyn Fn(&mut Self)| {
            let mut setting = self.clone();
            change(&mut setting);
            setting
        };
        match axis.checked_sub(2) {
            None if axis == 0 => B_STEPS.map(|b| changed(&|setting| setting.b = Some(b))).into(),
            None => K1_STEPS.map(|k1| changed(&|setting| setting.k1 = k1)).into(),
            Some(field) => WEIGHT_STEPS.map(|weight| changed(&|setting| setting.weights[field] = weight)).into(),
        }
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// Tuned on all the queries.
    pub best: Setting,
    /// The mean quality at the starting setting.
    pub before: f64,
    /// The mean quality of held-out queries.
    pub after: f64,
    /// Of `after - before`, from the differences query by query.
    pub standard_error: f64,
}

impl Outcome {
    pub fn gain(&self) -> Option<f64> {
        Some(self.after - self.before).filter(|&gain| gain > LEAST_GAIN)
    }
}

/// Coordinate ascent from `start`, cross-validated. `measure` gives the quality of each query under a setting, always
/// in the same order, and is asked about a setting once. Returns `None` if there are too few queries.
///
/// A fold is a run of neighbours, so that sorted queries which are nearly the same are held out together.
pub fn tune(start: &Setting, measure: impl FnMut(&Setting) -> Vec<f64>) -> Option<Outcome> {
    let mut trials = Trials { measure, measured: Vec::new() };
    let before = trials.quality(start).to_vec();
    let count = before.len();
    if count < FEWEST_QUERIES {
        return None;
    }
    let mut after = Vec::with_capacity(count);
    for fold in 0..FOLDS {
        let held_out = fold * count / FOLDS..(fold + 1) * count / FOLDS;
        let chosen = trials.climb(start, &held_out);
        after.extend_from_slice(&trials.quality(&chosen)[held_out]);
    }
    let gain = mean(&after) - mean(&before);
    let squares: f64 = after.iter().zip(&before).map(|(after, before)| (after - before - gain).powi(2)).sum();
    Some(Outcome {
        best: trials.climb(start, &(0..0)),
        before: mean(&before),
        after: mean(&after),
        standard_error: (squares / (count * (count - 1)) as f64).sqrt(),
    })
}

struct Trials<F> {
    measure: F,
    measured: Vec<(Setting, Vec<f64>)>,
}

impl<F: FnMut(&Setting) -> Vec<f64>> Trials<F> {
    fn quality(&mut self, setting: &Setting) -> &[f64] {
        let position = self.measured.iter().position(|(known, _)| known == setting).unwrap_or_else(|| {
            self.measured.push((setting.clone(), (self.measure)(setting)));
            self.measured.len() - 1
        });
        &self.measured[position].1
    }

    fn total_without(&mut self, setting: &Setting, held_out: &Range<usize>) -> f64 {
        let quality = self.quality(setting);
        quality[..held_out.start].iter().chain(&quality[held_out.end..]).sum()
    }

    fn climb(&mut self, start: &Setting, held_out: &Range<usize>) -> Setting {
        let mut best = (start.clone(), self.total_without(start, held_out));
        for axis in (0..start.axes()).cycle().take(MOST_PASSES * start.axes()) {
            for candidate in best.0.along(axis) {
                crate::interrupt::check();
                let total = self.total_without(&candidate, held_out);
                if total > best.1 + LEAST_GAIN {
                    best = (candidate, total);
                }
            }
        }
        best.0
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start() -> Setting {
        Setting { k1: 1.2, b: Some(0.75), weights: vec![1.0, 1.0] }
    }

    #[test]
    fn finds_the_peak_and_measures_each_setting_once() {
        let peak = Setting { k1: 3.0, b: Some(0.2), weights: vec![5.0, 1.0] };
        let mut asked = Vec::new();
        let outcome = tune(&start(), |setting| {
            assert!(!asked.contains(setting));
            asked.push(setting.clone());
            let misses = [setting.k1 != peak.k1, setting.b != peak.b, setting.weights != peak.weights];
            vec![1.0 - 0.25 * misses.iter().filter(|&&miss| miss).count() as f64; 12]
        });
        let outcome = outcome.unwrap();
        assert_eq!((&outcome.best, outcome.gain(), outcome.standard_error), (&peak, Some(0.75), 0.0));
    }

    #[test]
    fn a_gain_on_one_fold_alone_is_not_reported() {
        let outcome = tune(&start(), |setting| {
            let (first_fold, rest) = if setting.k1 == 8.0 { (1.0, 0.49) } else { (0.5, 0.5) };
            (0..10).map(|query| if query < 2 { first_fold } else { rest }).collect()
        });
        let outcome = outcome.unwrap();
        assert_eq!((outcome.best.k1, outcome.gain()), (8.0, None));
        assert!((outcome.after - 0.492).abs() < 1e-12);
        assert!((outcome.standard_error - 0.004 / 3.0).abs() < 1e-12);
    }

    #[test]
    fn too_few_queries_give_nothing() {
        assert!(tune(&start(), |_| vec![0.5; FEWEST_QUERIES - 1]).is_none());
    }
}
