//! Spells out the name of a table, view, subquery or CTE as a row of columns.

use std::ffi::CStr;

use pgrx::pg_sys;

use super::trace::Scope;
use crate::pg::column::TextKind;
use crate::pg::expr::{Expr, expr_list, items, list_of, make};
use crate::pg::statement::shape::shapes_of;

/// Turns the name of a view, subquery or CTE into a row of its columns that the widest index holds.
pub fn columns_of_view(scope: &Scope, document: Expr) -> Option<Expr> {
    let pulled_up = document.get::<pg_sys::RowExpr>().filter(|row| {
        // SAFETY: the names of a row's columns are strings.
        let name = unsafe { items::<pg_sys::String>(row.colnames).next().map(|name| CStr::from_ptr((*name).sval)) };
        row.row_typeid != pg_sys::RECORDOID || name != Some(c"f1")
    });
    let columns = pulled_up.map(|_| document.args().to_vec()).or_else(|| {
        Some(
            scope
                .columns_of(document)?
                .iter()
                .filter_map(|column| Some(column_of_row(document, column.get()?)))
                .collect(),
        )
    })?;
    let texts = columns.into_iter().filter(|column| TextKind::of(column.type_id()).is_some());
    let traced: Vec<_> = texts.filter_map(|column| Some((column, scope.trace(column)?.into_iter().next()?))).collect();
    let table = traced.first()?.1.table;
    let column_for = |&field: &Expr| {
        traced
            .iter()
            .find(|(_, source)| source.table == table && source.expr.is_column(1, field))
            .map(|&(column, _)| column)
    };
    let shapes = shapes_of(table);
    let rows = shapes.iter().filter(|shape| shape.is_valid).filter_map(|shape| {
        Some((shape.preference(true), shape.fields.iter().map(column_for).collect::<Option<Vec<_>>>()?))
    });
    let widest = rows.min_by_key(|&(preference, _)| preference).map(|(_, parts)| parts);
    Some(row_of(widest.unwrap_or_else(|| traced.iter().map(|&(column, _)| column).collect())))
}

/// One column of `row`, which is a whole row of a table or subquery.
pub fn column_of_row(row: Expr, column: &pg_sys::Var) -> Expr {
    if row.get::<pg_sys::Var>().is_some_and(|var| var.varattno == 0) {
        return row.map_vars(|var| {
            (var.varattno, var.varattnosyn, var.varnosyn) = (column.varattno, column.varattno, var.varno as _);
            (var.vartype, var.vartypmod, var.varcollid) = (column.vartype, column.vartypmod, column.varcollid);
        });
    }
    let field = make::<pg_sys::FieldSelect>();
    (field.arg, field.fieldnum) = (row.copy().raw(), column.varattno);
    (field.resulttype, field.resulttypmod, field.resultcollid) = (column.vartype, column.vartypmod, column.varcollid);
    // SAFETY: the node is complete.
    unsafe { Expr::at(field) }
}

pub fn row_of(parts: Vec<Expr>) -> Expr {
    let row = make::<pg_sys::RowExpr>();
    (row.row_typeid, row.row_format, row.location) =
        (pg_sys::RECORDOID, pg_sys::CoercionForm::COERCE_EXPLICIT_CALL, -1);
    // SAFETY: the node is complete, with a name for each part.
    unsafe {
        row.colnames = list_of(parts.iter().map(|_| pg_sys::makeString(pg_sys::pstrdup(c"f1".as_ptr()))));
        row.args = expr_list(parts);
        Expr::at(row)
    }
}
