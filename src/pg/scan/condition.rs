//! Conditions that an index can answer: matches, bounds on a score, comparisons of filter columns, and `AND` and `OR`.

use pgrx::pg_sys::{self, BoolExprType, NullTestType};

use super::source::Source;
use super::threshold::Threshold;
use crate::pg::expr::{Expr, make};
use crate::pg::statement::Search;
use crate::pg::statement::binding::Kind;
use crate::pg::statement::call::Call;
use crate::pg::statement::filter::{Filter, intersection, union};
use crate::pg::statement::shape::Shape;
use crate::search::Selection;

pub enum Condition {
    Match {
        call: Call,
        is_negated: bool,
    },
    /// `doc @@@ ANY (queries)`.
    MatchAny {
        call: Call,
        queries: Expr,
    },
    Threshold(Threshold),
    Filter(Filter),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

/// The rows for which a condition holds.
pub struct Answer {
    pub rows: Selection,
    /// It may also have rows whose document is NULL, which the index cannot tell from empty.
    pub has_nulls: bool,
}

impl Answer {
    fn exact(rows: Selection) -> Self {
        Self { rows, has_nulls: false }
    }

    fn of_any(source: &Source, mut answers: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        answers.try_fold(Self::exact(source.view().select_tids(&[])), |any, answer| {
            let Self { rows, has_nulls } = answer?;
            Some(Self { rows: union(any.rows, rows), has_nulls: any.has_nulls || has_nulls })
        })
    }

    fn of_match(call: &Call, search: &Search, is_negated: bool, within: &Selection, source: &Source) -> Option<Self> {
        source.serves(search).then_some(())?;
        let mut rows = source.search(|view, recheck| view.matching(search.pattern(), within, recheck));
        if is_negated {
            let matching = std::mem::replace(&mut rows, within.clone());
            rows.subtract(&matching);
        }
        let can_be_null = call.document().get::<pg_sys::RowExpr>().is_none();
        Some(Self { rows, has_nulls: can_be_null && search.matches_empty() != is_negated })
    }
}

impl Condition {
    pub fn of(expr: Expr, relation: i32, shape: &Shape) -> Option<Self> {
        let operands = || expr.args().iter().map(|&arg| Self::of(arg, relation, shape)).collect::<Option<_>>();
        if expr.is_boolean(BoolExprType::AND_EXPR) {
            return operands().map(Self::All);
        }
        if expr.is_boolean(BoolExprType::OR_EXPR) {
            return operands().map(Self::Any);
        }
        let match_in = |expr| Call::served(expr, relation, shape).filter(|call| call.kind() == Kind::Match);
        let is_negated = expr.is_boolean(BoolExprType::NOT_EXPR);
        if let Some(call) = match_in(if is_negated { expr.args()[0] } else { expr }) {
            return Some(Self::Match { call, is_negated });
        }
        if expr.get::<pg_sys::ScalarArrayOpExpr>().is_some_and(|node| node.useOr)
            && let [document, queries] = expr.args()[..]
            && let Some(call) = match_in(document)
        {
            return queries.is_fixed_for(relation).then_some(Self::MatchAny { call, queries });
        }
        let filter = Filter::of(expr, relation, shape).map(Self::Filter);
        filter.or_else(|| Threshold::of(expr, relation, shape).map(Self::Threshold))
    }

    fn any_leaf(&self, test: fn(&Self) -> bool) -> bool {
        match self {
            Self::All(operands) | Self::Any(operands) => operands.iter().any(|operand| operand.any_leaf(test)),
            leaf => test(leaf),
        }
    }

    pub fn has_match(&self) -> bool {
        self.any_leaf(|leaf| !matches!(leaf, Self::Filter(_)))
    }

    pub fn has_filter(&self) -> bool {
        self.any_leaf(|leaf| matches!(leaf, Self::Filter(_)))
    }

    /// The rows of `within` that it holds for. `None` if a query turns out to name another index.
    pub fn answer(&self, within: &Selection, source: &Source) -> Option<Answer> {
        let (view, evaluator) = (source.view(), &source.evaluator);
        match self {
            Self::Filter(filter) => {
                let operand = filter.operand().and_then(|operand| evaluator.value(operand));
                // SAFETY: the value is the operand's.
                Some(Answer::exact(intersection(unsafe { filter.select(&source.part, operand) }, within.clone())))
            }
            Self::Match { call, is_negated } => match evaluator.search(call) {
                Some(search) => Answer::of_match(call, &search, *is_negated, within, source),
                None => Some(Answer::exact(view.select_tids(&[]))),
            },
            Self::MatchAny { call, queries } => {
                let searches = evaluator.searches(call, *queries);
                Answer::of_any(
                    source,
                    searches.iter().map(|search| Answer::of_match(call, search, false, within, source)),
                )
            }
            Self::Threshold(threshold) => threshold.select(within, source).map(Answer::exact),
            Self::All(operands) => operands.iter().try_fold(Answer::exact(within.clone()), |all, operand| {
                let answer = operand.answer(&all.rows, source)?;
                Some(Answer { has_nulls: all.has_nulls || answer.has_nulls, ..answer })
            }),
            Self::Any(operands) => {
                Answer::of_any(source, operands.iter().map(|operand| operand.answer(within, source)))
            }
        }
    }

    /// What tells the rows of an answer that has NULLs apart. `expr` is what the condition was made of.
    pub fn recheck(&self, expr: Expr) -> Expr {
        let (Self::Match { call, .. } | Self::MatchAny { call, .. }) = self else { return expr };
        let test = make::<pg_sys::NullTest>();
        (test.arg, test.nulltesttype) = (call.document().raw(), NullTestType::IS_NOT_NULL);
        // SAFETY: the node is complete.
        unsafe { Expr::at(test) }
    }
}
