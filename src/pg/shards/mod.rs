//! One ranking over a table whose rows are on several servers, through postgres_fdw or Citus.
//!
//! Invariant: a score on such a table uses the statistics of all its shards, or the statement fails. They are gathered
//! by a statement of our own, which the engine runs like any other, and travel to the shards inside the query. What
//! else is sent to a shard only saves work.

mod citus;
mod foreign;
mod functions;
mod gather;
mod remote;
mod tally;

use std::ffi::CStr;
use std::sync::OnceLock;

use pgrx::pg_sys::{PlannerInfo, RangeTblEntry, RelOptInfo};
use pgrx::prelude::*;

pub use self::citus::{for_citus, is_distributed};
use self::tally::Tally;
use super::statement::Search;
use super::statement::binding::{Call, Kind};
use super::statement::expr::Expr;
use crate::score::Statistics;

static PREVIOUS_HOOK: OnceLock<pg_sys::set_rel_pathlist_hook_type> = OnceLock::new();

pub fn init() {
    // SAFETY: hooks are set and read by the backend's only thread.
    PREVIOUS_HOOK.get_or_init(|| unsafe { (&raw mut pg_sys::set_rel_pathlist_hook).replace(Some(adjust_paths)) });
}

/// What a search scores with: the statistics that its query carries, or else those of all its rows, wherever they are.
pub fn statistics(search: &Search) -> Statistics {
    match search.query().statistics() {
        Some(json) => Tally::parse(json).counts_for(search),
        None if gather::is_needed(search) => gather::total(search).counts_for(search),
        None => search.collection().statistics(search.pattern()),
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn adjust_paths(
    root: *mut PlannerInfo,
    relation: *mut RelOptInfo,
    number: pg_sys::Index,
    entry: *mut RangeTblEntry,
) {
    // SAFETY: the arguments are the planner's, and are passed on as they came.
    unsafe {
        if let Some(&Some(previous)) = PREVIOUS_HOOK.get() {
            pg_sys::ffi::pg_guard_ffi_boundary(|| previous(root, relation, number, entry));
        }
        if (*entry).rtekind == pg_sys::RTEKind::RTE_RELATION && !(*entry).inh {
            match (*entry).relkind as u8 {
                pg_sys::RELKIND_FOREIGN_TABLE => foreign::take_over(&*root, &mut *relation),
                _ => gather::plan_local_table(&mut *root, relation),
            }
        }
    }
}

/// `None` unless `expr` calls a function.
fn function_name(expr: Expr) -> Option<&'static CStr> {
    // SAFETY: a function in an expression exists, and its name is copied to the current memory context.
    expr.get::<pg_sys::FuncExpr>().map(|call| unsafe { CStr::from_ptr(pg_sys::get_func_name(call.funcid)) })
}

fn uses_statistics(call: &Call) -> bool {
    match call.kind() {
        Kind::Match => false,
        Kind::Score | Kind::Distance => true,
        Kind::Other => [Some(c"bm25_explain"), Some(c"bm25_statistics")].contains(&function_name(call.expr)),
    }
}

fn search_alike(one: &Call, other: &Call) -> bool {
    one.binding.key() == other.binding.key() && one.query() == other.query()
}
