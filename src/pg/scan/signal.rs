//! A function of one filter column in a sort key, such as `ln(2 + stars)`, worked out from the index's keys.

use std::ffi::CStr;
use std::panic::AssertUnwindSafe;

use pgrx::PgTryBuilder;
use pgrx::pg_sys::panic::CaughtError;
use pgrx::pg_sys::{self, NodeTag};

use super::order::float;
use super::source::Source;
use crate::pg::column::TextKind;
use crate::pg::expr::{Expr, make};
use crate::pg::remembered::is_built_in;
use crate::pg::statement::shape::Shape;
use crate::search::{Combine, Signal};

pub struct SignalExpr {
    /// With a placeholder for the column.
    expr: Expr,
    column: usize,
    combine: Combine,
    nulls_first: bool,
}

impl SignalExpr {
    pub fn of(expr: Expr, combine: Combine, nulls_first: bool, relation: i32, shape: &Shape) -> Option<Self> {
        let mut columns = Vec::new();
        let expr = expr.map(|node| {
            columns.push(shape.filter_number(node, relation)?);
            let input = make::<pg_sys::CoerceToDomainValue>();
            (input.typeId, input.typeMod) = (node.type_id(), -1);
            // SAFETY: the node is complete.
            Some(unsafe { Expr::at(input) })
        });
        columns.dedup();
        let [column] = columns[..] else { return None };
        let is_usable =
            !shape.filters[column].1.is_array && !expr.reads(relation) && !expr.is_volatile() && is_arithmetic(expr);
        is_usable.then_some(Self { expr, column, combine, nulls_first })
    }

    pub fn bind(&self, source: &Source) -> Signal<'static> {
        let (evaluator, filter) = (source.evaluator.clone(), source.shape.filters[self.column].1.clone());
        let (compiled, type_id) = (evaluator.compile(self.expr), self.expr.type_id());
        let value = move |key: Option<&[u8]>| {
            evaluator.reset();
            evaluator.briefly(|| {
                // SAFETY: the placeholder has the column's type.
                let value = || unsafe { evaluator.of_value(compiled, key.map(|key| filter.datum(key))) };
                or_not_a_number(|| value().map(|value| float(value, type_id)))
            })
        };
        let Self { column, combine, nulls_first, expr } = *self;
        Signal { column, combine, value: Box::new(value), is_monotone: is_monotone(expr), nulls_first }
    }
}

/// A key may be that of a dead, hidden or unwanted row, so `ln(0)` must not end the statement here. Not-a-number sorts
/// first: if the row is one to return, Postgres works out its sort key and raises the error itself.
fn or_not_a_number(value: impl FnOnce() -> Option<f64>) -> Option<f64> {
    let class = |code: pgrx::PgSqlErrorCode| code as u32 & 0xfff;
    let catch = move |error: CaughtError| match &error {
        CaughtError::PostgresError(report)
            if class(report.sql_error_code()) == class(pgrx::PgSqlErrorCode::ERRCODE_DATA_EXCEPTION) =>
        {
            Some(f64::NAN)
        }
        _ => error.rethrow(),
    };
    PgTryBuilder::new(AssertUnwindSafe(value)).catch_others(catch).execute()
}

/// Whether it is made of built-in functions of numbers and times. Those hold nothing that an error would leave behind,
/// and can show a hidden row's value to no one.
fn is_arithmetic(expr: Expr) -> bool {
    use NodeTag::*;
    !expr.any(|node| match (node.tag(), node.function()) {
        (_, Some(function)) => {
            // SAFETY: a catalog lookup.
            let category = unsafe { pg_sys::TypeCategory(node.type_id()) } as u8;
            !is_built_in(function) || !b"NDTB".contains(&category)
        }
        (T_Const | T_Param | T_CoerceToDomainValue | T_SQLValueFunction | T_List | T_RelabelType, _) => false,
        (T_CoalesceExpr | T_MinMaxExpr | T_CaseExpr | T_CaseWhen | T_CaseTestExpr | T_BoolExpr | T_NullTest, _) => {
            false
        }
        _ => true,
    })
}

/// Whether it only rises or only falls with the column, so that a few keys bound all the rest.
fn is_monotone(expr: Expr) -> bool {
    use pg_sys::{DATEOID, FLOAT4OID, FLOAT8OID, INT2OID, INT4OID, INT8OID, NUMERICOID, TIMESTAMPOID, TIMESTAMPTZOID};
    let (expr, is_input) = (expr.bare(), |node: Expr| node.tag() == NodeTag::T_CoerceToDomainValue);
    if is_input(expr) {
        return [INT2OID, INT4OID, INT8OID, FLOAT4OID, FLOAT8OID, NUMERICOID, DATEOID, TIMESTAMPOID, TIMESTAMPTZOID]
            .contains(&expr.type_id());
    }
    let args = expr.args();
    let [varying] = (0..args.len()).filter(|&at| args[at].any(is_input)).collect::<Vec<_>>()[..] else { return false };
    let keeps_order = match expr.function_name().map(CStr::to_string_lossy).as_deref() {
        None => expr.tag() == NodeTag::T_MinMaxExpr || expr.tag() == NodeTag::T_CoalesceExpr && varying == 0,
        Some("ln" | "log" | "log10" | "sqrt" | "cbrt" | "exp" | "float8" | "float4" | "numeric" | "int8") => {
            args.len() == 1
        }
        Some("power" | "pow" | "dpow" | "numeric_power") => varying == 1 && is_positive(args[0]),
        Some("extract" | "date_part") => varying == 1 && is_epoch(args[0]),
        Some(name) if name.ends_with("div") => varying == 0,
        Some(name) => ["pl", "mi", "mul", "um", "_add", "_sub", "_uminus"].iter().any(|ending| name.ends_with(ending)),
    };
    keeps_order && is_monotone(args[varying])
}

fn is_positive(expr: Expr) -> bool {
    expr.type_id() == pg_sys::FLOAT8OID && expr.value().is_some_and(|value| float(value, pg_sys::FLOAT8OID) > 0.0)
}

fn is_epoch(unit: Expr) -> bool {
    let mut is_epoch = false;
    // SAFETY: the unit of `extract` is a text.
    unit.value().inspect(|&unit| unsafe { TextKind::TEXT.each_value(unit, |unit| is_epoch = unit == "epoch") });
    is_epoch
}
