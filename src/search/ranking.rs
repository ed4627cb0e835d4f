//! What rows are ordered by.

use super::Signal;
use crate::score::Scorer;
use std::rc::Rc;

pub struct Ranking<'a> {
    pub formula: Formula,
    pub signal: Option<Signal<'a>>,
    /// Whether to rank all the selected rows, or only those that one of the scorers' patterns matches.
    pub every_row: bool,
}

/// Evaluated in the order of its tree, so that it gives the same bits as the SQL expression.
#[derive(Clone)]
pub enum Formula {
    Score(Rc<Scorer>),
    Sum(Box<Formula>, Box<Formula>),
    /// The factor is finite and not negative.
    Times(f64, Box<Formula>),
    /// Of one or more.
    Greatest(Vec<Formula>),
}

impl Formula {
    /// Each scorer, from left to right, with the most times that it counts.
    pub(super) fn for_each_scorer<'a>(&'a self, times: f64, each: &mut impl FnMut(&'a Scorer, f64)) {
        match self {
            Self::Score(scorer) => each(scorer, times),
            Self::Sum(left, right) => [left, right].into_iter().for_each(|part| part.for_each_scorer(times, each)),
            Self::Times(factor, part) => part.for_each_scorer(times * factor, each),
            Self::Greatest(parts) => parts.iter().for_each(|part| part.for_each_scorer(times, each)),
        }
    }

    /// Takes the scorers' scores from left to right.
    #[inline]
    pub(super) fn value(&self, scores: &mut impl Iterator<Item = f64>) -> f64 {
        match self {
            Self::Score(_) => scores.next().unwrap_or(0.0),
            Self::Sum(left, right) => left.value(scores) + right.value(scores),
            Self::Times(factor, part) => factor * part.value(scores),
            Self::Greatest(parts) => parts.iter().map(|part| part.value(scores)).fold(0.0, f64::max),
        }
    }
}
