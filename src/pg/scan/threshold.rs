//! A bound on a score, such as `bm25_score(...) > 5`.

use std::cmp::Ordering;

use pgrx::pg_sys;

use super::order::float;
use super::source::Source;
use crate::pg::expr::Expr;
use crate::pg::statement::call::Call;
use crate::pg::statement::heap::ranges_of;
use crate::pg::statement::shape::Shape;
use crate::search::Selection;

pub struct Threshold {
    pub call: Call,
    bound: Expr,
    /// How the call's value must compare with the bound.
    side: Ordering,
    is_inclusive: bool,
}

/// Whether a score is within the bound.
pub type ScoreTest = Box<dyn Fn(f64) -> bool>;

impl Threshold {
    pub fn of(expr: Expr, relation: i32, shape: &Shape) -> Option<Self> {
        let (side, is_inclusive) = match expr.get::<pg_sys::OpExpr>()?.opfuncid.to_u32() {
            pg_sys::F_FLOAT8GT => (Ordering::Greater, false),
            pg_sys::F_FLOAT8GE => (Ordering::Greater, true),
            pg_sys::F_FLOAT8LT => (Ordering::Less, false),
            pg_sys::F_FLOAT8LE => (Ordering::Less, true),
            _ => return None,
        };
        let [left, right] = expr.args().try_into().ok()?;
        [(left, right, side), (right, left, side.reverse())].into_iter().find_map(|(score, bound, side)| {
            let call = Call::served(score, relation, shape)?;
            bound.is_fixed_for(relation).then_some(Self { call, bound, side, is_inclusive })
        })
    }

    pub fn test(&self, source: &Source) -> ScoreTest {
        let bound = source.evaluator.value(self.bound).map(|bound| float(bound, pg_sys::FLOAT8OID));
        let (side, is_inclusive, kind) = (self.side, self.is_inclusive, self.call.kind());
        Box::new(move |score| {
            let value = kind.value_of(score);
            // To Postgres, not-a-number is above every number.
            let order = bound.map(|bound| value.partial_cmp(&bound).unwrap_or(Ordering::Less));
            order.is_some_and(|order| order == side || is_inclusive && order.is_eq())
        })
    }

    /// `None` if the query turns out to name another index.
    pub fn select(&self, within: &Selection, source: &Source) -> Option<Selection> {
        let (test, (search, scorer)) = (self.test(source), source.evaluator.scorer(&self.call));
        source.serves(&search).then_some(())?;
        let (keeps_zero, mut unlike_zero) = (test(0.0), Vec::new());
        let note = |tid, score| unlike_zero.extend((test(score) != keeps_zero).then_some(tid));
        source.search(|view, recheck| view.scores(&scorer, within, recheck, note));
        let (mut rows, unlike_zero) = (within.clone(), source.view().select_tids(&ranges_of(unlike_zero)));
        match keeps_zero {
            true => rows.subtract(&unlike_zero),
            false => rows.intersect(&unlike_zero),
        }
        Some(rows)
    }
}
