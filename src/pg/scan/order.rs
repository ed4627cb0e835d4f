//! Sort keys that an index can rank by: scores, their sums, multiples and greatest, and those with a signal.

use std::rc::Rc;

use pgrx::pg_sys::{self, MinMaxOp};

use super::request::Direction;
use super::signal::SignalExpr;
use super::source::Source;
use crate::pg::expr::Expr;
use crate::pg::statement::Search;
use crate::pg::statement::binding::Kind;
use crate::pg::statement::call::Call;
use crate::pg::statement::shape::Shape;
use crate::search::{Combine, Formula, Ranking};

pub struct Order {
    scores: Scores,
    signal: Option<SignalExpr>,
}

/// An expression that is never below 0, or minus one.
enum Scores {
    Call(Call),
    Sum(Box<Scores>, Box<Scores>),
    Times(Expr, Box<Scores>),
    Greatest(Vec<Scores>),
}

impl Order {
    pub fn of(key: Expr, direction: Direction, relation: i32, shape: &Shape) -> Option<Self> {
        let scores_in = |expr| Scores::of(expr, !direction.is_descending, relation, shape);
        if let Some(scores) = scores_in(key) {
            return Some(Self { scores, signal: None });
        }
        let (combine, operands) = arithmetic(key).filter(|_| direction.is_descending)?;
        operands.into_iter().find_map(|(scores, signal)| {
            let signal = SignalExpr::of(signal, combine, direction.nulls_first, relation, shape)?;
            Some(Self { scores: scores_in(scores)?, signal: Some(signal) })
        })
    }

    /// The call whose score a hit carries, if the order is by nothing else.
    pub fn only_call(&self) -> Option<&Call> {
        match (&self.scores, &self.signal) {
            (Scores::Call(call), None) => Some(call),
            _ => None,
        }
    }

    /// With the searches that it scores by. `None` if a value known only now is beyond the index.
    pub fn ranking(&self, source: &Source) -> Option<(Ranking<'static>, Vec<Rc<Search>>)> {
        let mut searches = Vec::new();
        let formula = self.scores.formula(source, &mut searches)?;
        let signal = self.signal.as_ref().map(|signal| signal.bind(source));
        Some((Ranking { formula, signal, every_row: true }, searches))
    }
}

impl Scores {
    fn of(expr: Expr, is_negative: bool, relation: i32, shape: &Shape) -> Option<Self> {
        let part = |expr| Self::of(expr, is_negative, relation, shape).map(Box::new);
        if let Some(call) = Call::served(expr, relation, shape) {
            return (call.kind() == if is_negative { Kind::Distance } else { Kind::Score }).then_some(Self::Call(call));
        }
        if let Some(node) = expr.get::<pg_sys::MinMaxExpr>() {
            (node.op == if is_negative { MinMaxOp::IS_LEAST } else { MinMaxOp::IS_GREATEST }).then_some(())?;
            return expr.args().iter().map(|&arg| Some(*part(arg)?)).collect::<Option<_>>().map(Self::Greatest);
        }
        if expr.get::<pg_sys::OpExpr>()?.opfuncid.to_u32() == pg_sys::F_FLOAT8UM {
            return Self::of(expr.args()[0], !is_negative, relation, shape);
        }
        match arithmetic(expr)? {
            (Combine::Plus, [(left, right), _]) => Some(Self::Sum(part(left)?, part(right)?)),
            (Combine::Times, operands) => operands.into_iter().find_map(|(factor, scores)| {
                factor.is_fixed_for(relation).then(|| Some(Self::Times(factor, part(scores)?)))?
            }),
        }
    }

    fn formula(&self, source: &Source, searches: &mut Vec<Rc<Search>>) -> Option<Formula> {
        let mut part = |part: &Self| part.formula(source, searches);
        Some(match self {
            Self::Sum(left, right) => Formula::Sum(part(left)?.into(), part(right)?.into()),
            Self::Greatest(parts) => Formula::Greatest(parts.iter().map(part).collect::<Option<_>>()?),
            Self::Times(factor, scores) => {
                let factor = float(source.evaluator.value(*factor)?, factor.type_id());
                Formula::Times(Some(factor).filter(|factor| (0.0..=f64::MAX).contains(factor))?, part(scores)?.into())
            }
            Self::Call(call) => {
                let (search, scorer) = source.evaluator.scorer(call);
                searches.push(Some(search).filter(|search| source.serves(search))?);
                Formula::Score(scorer)
            }
        })
    }
}

/// A sum or product in double precision, with its operands both ways round.
fn arithmetic(expr: Expr) -> Option<(Combine, [(Expr, Expr); 2])> {
    use pg_sys::{F_FLOAT8MUL, F_FLOAT8PL, F_FLOAT48MUL, F_FLOAT48PL, F_FLOAT84MUL, F_FLOAT84PL};
    let combine = match expr.get::<pg_sys::OpExpr>()?.opfuncid.to_u32() {
        F_FLOAT8MUL | F_FLOAT48MUL | F_FLOAT84MUL => Combine::Times,
        F_FLOAT8PL | F_FLOAT48PL | F_FLOAT84PL => Combine::Plus,
        _ => return None,
    };
    let [left, right] = expr.args().try_into().ok()?;
    Some((combine, [(left.bare(), right.bare()), (right.bare(), left.bare())]))
}

/// The value of a `float4` or `float8`.
pub fn float(value: pg_sys::Datum, type_id: pg_sys::Oid) -> f64 {
    // SAFETY: a catalog lookup.
    match type_id != pg_sys::FLOAT8OID && unsafe { pg_sys::getBaseType(type_id) } == pg_sys::FLOAT4OID {
        true => f32::from_bits(value.value() as u32).into(),
        false => f64::from_bits(value.value() as u64),
    }
}
