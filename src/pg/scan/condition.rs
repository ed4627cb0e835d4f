//! Conditions that an index can answer: matches, comparisons of filter columns, and `AND` and `OR` of those.

use pgrx::pg_sys::{self, BoolExprType, NullTestType};

use super::source::Source;
use crate::pg::statement::binding::{Call, Kind};
use crate::pg::statement::catalog::Shape;
use crate::pg::statement::expr::{Expr, make};
use crate::pg::statement::filter::{Filter, intersection, union};
use crate::search::Selection;

pub enum Condition {
    Match { call: Call, is_negated: bool },
    Filter(Filter),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

/// The rows for which a condition holds.
pub struct Answer {
    pub rows: Selection,
    /// Documents that have yet to be found not NULL, which the index cannot tell from empty.
    pub unless_null: Vec<Expr>,
}

impl Condition {
    pub fn of(expr: Expr, relation: i32, shape: &Shape) -> Option<Self> {
        let operands = || expr.args().into_iter().map(|arg| Self::of(arg, relation, shape)).collect::<Option<_>>();
        if expr.is_boolean(BoolExprType::AND_EXPR) {
            return operands().map(Self::All);
        }
        if expr.is_boolean(BoolExprType::OR_EXPR) {
            return operands().map(Self::Any);
        }
        let is_negated = expr.is_boolean(BoolExprType::NOT_EXPR);
        match Call::served(if is_negated { expr.args()[0] } else { expr }, relation, shape) {
            Some(call) if call.kind() == Kind::Match => Some(Self::Match { call, is_negated }),
            _ => Filter::of(expr, relation, shape).map(Self::Filter),
        }
    }

    pub fn any_leaf(&self, test: &impl Fn(&Self) -> bool) -> bool {
        match self {
            Self::All(operands) | Self::Any(operands) => operands.iter().any(|operand| operand.any_leaf(test)),
            leaf => test(leaf),
        }
    }

    pub fn has_match(&self) -> bool {
        self.any_leaf(&|leaf| matches!(leaf, Self::Match { .. }))
    }

    /// The rows of `within` that it holds for. `None` if a query turns out to name another index.
    pub fn answer(&self, within: &Selection, source: &Source) -> Option<Answer> {
        let (view, evaluator) = (source.view(), &source.evaluator);
        let exact = |rows| Answer { rows, unless_null: Vec::new() };
        match self {
            Self::Filter(filter) => {
                let operand = filter.operand().and_then(|operand| evaluator.value(operand));
                // SAFETY: the value is the operand's.
                Some(exact(intersection(unsafe { filter.select(view, operand) }, within.clone())))
            }
            Self::Match { call, is_negated } => {
                let Some(search) = evaluator.search(call) else { return Some(exact(view.select_tids(&[]))) };
                source.serves(&search).then_some(())?;
                let mut rows = source.search(|view, recheck| view.matching(search.pattern(), within, recheck));
                if *is_negated {
                    let matching = std::mem::replace(&mut rows, within.clone());
                    rows.subtract(&matching);
                }
                let is_doubtful =
                    search.matches_empty() != *is_negated && call.document().get::<pg_sys::RowExpr>().is_none();
                Some(Answer { rows, unless_null: is_doubtful.then(|| call.document()).into_iter().collect() })
            }
            Self::All(operands) => operands.iter().try_fold(exact(within.clone()), |mut all, operand| {
                let Answer { rows, unless_null } = operand.answer(&all.rows, source)?;
                all.unless_null.extend(unless_null);
                Some(Answer { rows, ..all })
            }),
            Self::Any(operands) => operands.iter().try_fold(exact(view.select_tids(&[])), |mut any, operand| {
                let Answer { rows, unless_null } = operand.answer(within, source)?;
                any.unless_null.extend(unless_null);
                Some(Answer { rows: union(any.rows, rows), ..any })
            }),
        }
    }

    /// What must still be checked on each row of an answer, if anything. `expr` is what the condition was made of.
    pub fn recheck(&self, expr: Expr, answer: &Answer) -> Option<Expr> {
        let document = *answer.unless_null.first()?;
        if !matches!(self, Self::Match { .. }) {
            return Some(expr);
        }
        let test = make::<pg_sys::NullTest>();
        (test.arg, test.nulltesttype) = (document.raw(), NullTestType::IS_NOT_NULL);
        // SAFETY: the node is complete.
        Some(unsafe { Expr::at(test) })
    }
}
