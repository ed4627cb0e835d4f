//! What `EXPLAIN` shows of a scan.

use std::ffi::CStr;
use std::ptr;

use pgrx::pg_sys::{self, CustomScanState, ExplainState, List};

use super::rows::Rows;
use crate::pg::expr::{Expr, expr_list};

/// # Safety
/// The arguments are those that Postgres gave to explain the scan of `rows`.
pub unsafe fn explain(rows: &Rows, node: *mut CustomScanState, ancestors: *mut List, output: *mut ExplainState) {
    let (request, effort) = (&rows.request, rows.effort());
    // SAFETY: the caller's promise.
    unsafe {
        let plan = (*node).ss.ps.plan;
        let relation = (*plan.cast::<pg_sys::Scan>()).scanrelid;
        let show = |label: &CStr, expr: Expr| {
            let expr = expr
                .map_vars(|var| (var.varno, var.varnosyn, var.varattnosyn) = (relation as _, relation, var.varattno));
            let context = pg_sys::set_deparse_context_plan((*output).deparse_cxt, plan, ancestors);
            let text = pg_sys::deparse_expression(expr.raw(), context, (*output).verbose, false);
            pg_sys::ExplainPropertyText(label.as_ptr(), text, output);
        };
        pg_sys::ExplainPropertyText(c"Index".as_ptr(), pg_sys::get_rel_name(request.settings.index), output);
        if !request.conditions.is_empty() {
            show(c"Index Cond", Expr::at(pg_sys::make_ands_explicit(expr_list(request.conditions.iter().copied()))));
        }
        request.alternative.inspect(|&matches| show(c"Or Index Cond", matches));
        if let Some(key) = request.key {
            show(if request.settings.mode.is_count() { c"Group Key" } else { c"Order By" }, key);
        }
        if (*output).analyze {
            for (label, count) in [
                (c"Posting Blocks", effort.work.blocks),
                (c"Blocks Decoded", effort.work.blocks_decoded),
                (c"Rows Scored", effort.work.rows_scored),
                (c"Heap Fetches", effort.fetches),
            ] {
                pg_sys::ExplainPropertyInteger(label.as_ptr(), ptr::null(), count as i64, output);
            }
        }
    }
}
