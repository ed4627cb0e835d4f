//! Conditions that an index's filter columns can answer, in a `WHERE` clause or a row security policy.

use std::ops::Bound;

use pgrx::pg_sys::{self, BoolExprType, BoolTestType, Datum, NullTestType, Oid};

use super::part::Part;
use super::shape::Shape;
use crate::pg::column::{FilterColumn, Quantifier};
use crate::pg::expr::Expr;
use crate::search::Selection;
use crate::segment::Condition;

pub struct Filter {
    number: usize,
    column: FilterColumn,
    test: Test,
}

enum Test {
    Compare { operator: Oid, collation: Oid, operand: Expr, quantifier: Quantifier },
    Is(bool),
    Null,
    NotNull,
}

impl Filter {
    /// Recognises a condition on `relation`, which is the table of `shape`.
    pub fn of(condition: Expr, relation: i32, shape: &Shape) -> Option<Self> {
        if shape.filters.is_empty() {
            return None;
        }
        let on = |expr: Expr, test: Test| {
            let number = shape.filter_number(expr, relation)?;
            Some(Self { number, column: shape.filters[number].1.clone(), test })
        };
        let compare = |column: Expr, operator: Oid, collation: Oid, operand: Expr, quantifier: Quantifier| {
            let filter = on(column, Test::Compare { operator, collation, operand, quantifier })?;
            let is_known = operator != pg_sys::InvalidOid && operand.is_fixed_for(relation);
            (is_known && filter.column.supports(operator, collation)).then_some(filter)
        };
        // SAFETY: a catalog lookup.
        let commuted = |operator| unsafe { pg_sys::get_commutator(operator) };
        let args = condition.args();
        if let (Some(node), &[left, right]) = (condition.get::<pg_sys::OpExpr>(), args) {
            return compare(left, node.opno, node.inputcollid, right, Quantifier::One)
                .or_else(|| compare(right, commuted(node.opno), node.inputcollid, left, Quantifier::One));
        }
        if let (Some(node), &[left, right]) = (condition.get::<pg_sys::ScalarArrayOpExpr>(), args) {
            let quantifier = if node.useOr { Quantifier::Any } else { Quantifier::All };
            let in_list = compare(left, node.opno, node.inputcollid, right, quantifier);
            let in_column = || compare(right, commuted(node.opno), node.inputcollid, left, Quantifier::One);
            return in_list.filter(|filter| !filter.column.is_array).or_else(|| in_column().filter(|_| node.useOr));
        }
        if let Some(node) = condition.get::<pg_sys::NullTest>() {
            return on(args[0], if node.nulltesttype == NullTestType::IS_NULL { Test::Null } else { Test::NotNull });
        }
        match condition.get::<pg_sys::BooleanTest>().map(|node| node.booltesttype) {
            Some(BoolTestType::IS_TRUE) => on(args[0], Test::Is(true)),
            Some(BoolTestType::IS_FALSE) => on(args[0], Test::Is(false)),
            _ if condition.is_boolean(BoolExprType::NOT_EXPR) => on(args[0], Test::Is(false)),
            _ => on(condition, Test::Is(true)),
        }
    }

    /// The expression whose value [`Self::select`] needs.
    pub fn operand(&self) -> Option<Expr> {
        match self.test {
            Test::Compare { operand, .. } => Some(operand),
            _ => None,
        }
    }

    /// # Safety
    /// `value` is that of [`Self::operand`], or `None` if that is NULL or absent.
    pub unsafe fn select(&self, part: &Part, value: Option<Datum>) -> Selection {
        // SAFETY: the caller's promise; the conditions do not outlive this call.
        let conditions = unsafe {
            match (&self.test, value) {
                (&Test::Compare { operator, collation, quantifier, .. }, Some(value)) => {
                    self.column.conditions(operator, collation, value, quantifier)
                }
                (Test::Compare { .. }, None) => vec![Condition::In(Vec::new())],
                (&Test::Is(value), _) => {
                    let equality = pg_sys::BooleanEqualOperator.into();
                    self.column.conditions(equality, pg_sys::InvalidOid, value.into(), Quantifier::One)
                }
                (Test::Null, _) => vec![Condition::Null],
                (Test::NotNull, _) => vec![Condition::Range(Bound::Unbounded, Bound::Unbounded)],
            }
        };
        let selections = conditions.into_iter().map(|condition| part.filter(self.number, condition));
        selections.reduce(intersection).unwrap_or_else(|| part.view.all())
    }
}

pub fn intersection(mut selection: Selection, other: Selection) -> Selection {
    selection.intersect(&other);
    selection
}

pub fn union(mut selection: Selection, other: Selection) -> Selection {
    selection.union(&other);
    selection
}
