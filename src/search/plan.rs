//! What a ranking's shape tells about which rows can be ruled out, before any postings are read.

use super::Formula;
use crate::pattern::{Node, Pattern};
use crate::score::{Ceiling, Scorer};

/// One unit's share of the bound on a score.
pub struct Share {
    pub scorer: usize,
    pub unit: usize,
    pub ceiling: Ceiling,
    /// Whether every row that the pass is for has the unit.
    pub is_required: bool,
}

/// A sum that bounds the formula, for the rows where this part of it is the greatest.
pub struct Pass {
    pub shares: Vec<Share>,
    /// False where single precision cannot bound the scores.
    pub is_bounded: bool,
    /// Whether a row with the required units matches, and scores its shares' sum but for rounding.
    pub is_tight: bool,
    /// The most by which a sum of shares can be off, as a part of it.
    pub error: f64,
}

pub struct Plan<'a> {
    pub scorers: Vec<&'a Scorer>,
    pub passes: Vec<Pass>,
}

impl<'a> Plan<'a> {
    pub fn new(formula: &'a Formula) -> Self {
        let mut plan = Self { scorers: Vec::new(), passes: Vec::new() };
        plan.add(formula, 1.0);
        let is_alone = plan.scorers.len() == 1;
        plan.passes.iter_mut().for_each(|pass| pass.is_tight &= is_alone);
        plan
    }

    fn add(&mut self, formula: &'a Formula, times: f64) {
        match formula {
            Formula::Times(factor, part) => self.add(part, times * factor),
            Formula::Greatest(parts) => parts.iter().for_each(|part| self.add(part, times)),
            _ => {
                let mut pass = Pass { shares: Vec::new(), is_bounded: true, is_tight: true, error: 0.0 };
                let first = self.scorers.len();
                formula.for_each_scorer(times, &mut |scorer, times| {
                    pass.add(self.scorers.len(), scorer, times);
                    self.scorers.push(scorer);
                });
                pass.shares.iter_mut().for_each(|share| share.is_required &= self.scorers.len() == first + 1);
                pass.error = 1e-5 + 2.5e-7 * pass.shares.len() as f64;
                self.passes.push(pass);
            }
        }
    }

    /// Whether a row can match with no unit that scores.
    pub fn may_match_unscored(&self) -> bool {
        self.scorers.iter().any(|scorer| may_match_unscored(&scorer.pattern().root))
    }
}

impl Pass {
    fn add(&mut self, number: usize, scorer: &Scorer, times: f64) {
        let pattern = scorer.pattern();
        let (mut boosts, mut required) = (vec![None::<f64>; pattern.units.len()], vec![false; pattern.units.len()]);
        pattern.root.for_each_scoring(1.0, &mut |node, boost| {
            node.units().iter().for_each(|&unit| *boosts[unit].get_or_insert(0.0) += boost);
        });
        require(pattern, &pattern.root, &mut required);
        self.is_tight &= !pattern.needs_places() && is_tight(&pattern.root);
        for (unit, boost) in boosts.into_iter().enumerate().filter_map(|(unit, boost)| Some((unit, boost?))) {
            let ceiling = scorer.ceiling(unit, boost * times);
            self.is_bounded &= ceiling.is_some();
            self.is_tight &= ceiling.as_ref().is_some_and(Ceiling::is_tight);
            let ceiling = ceiling.unwrap_or_else(|| Ceiling::presence(pattern.units[unit].fields));
            self.shares.push(Share { scorer: number, unit, ceiling, is_required: required[unit] });
        }
    }
}

/// Flags the units that a row must have, as single words, to match.
fn require(pattern: &Pattern, node: &Node, required: &mut [bool]) {
    node.units().iter().for_each(|&unit| required[unit] |= pattern.units[unit].sequences().next().is_none());
    if needs_all(node) {
        node.children().iter().for_each(|child| require(pattern, child, required));
    }
}

fn needs_all(node: &Node) -> bool {
    match node {
        Node::AtLeast { count, children } => *count == children.len(),
        Node::First(children) => children.len() == 1,
        _ => matches!(node, Node::Boost(..)),
    }
}

/// Whether the node is some units that must all be there, and others that score if they are.
fn is_tight(node: &Node) -> bool {
    match node {
        Node::Unit(_) => true,
        Node::Boost(_, child) => is_tight(child),
        Node::AtLeast { count: 1, children } if children.len() > 1 => children.iter().all(is_any),
        _ => is_all(node),
    }
}

fn is_all(node: &Node) -> bool {
    match node {
        Node::Unit(_) => true,
        Node::AtLeast { count: 0, children } => children.iter().all(is_any),
        _ => needs_all(node) && node.children().iter().all(is_all),
    }
}

/// Whether every unit under the node scores whenever it is there.
fn is_any(node: &Node) -> bool {
    matches!(node, Node::Unit(_) | Node::Boost(..) | Node::AtLeast { count: 0 | 1, .. })
        && node.children().iter().all(is_any)
}

fn may_match_unscored(node: &Node) -> bool {
    let unscored = || node.children().iter().filter(|child| may_match_unscored(child)).count();
    match node {
        Node::Unit(_) | Node::Phrase { .. } => false,
        Node::Not(_) => true,
        Node::AtLeast { count, .. } => unscored() >= *count,
        Node::First(_) | Node::Boost(..) => unscored() > 0,
    }
}
