//! One ranking over a table whose rows are on several servers, through postgres_fdw or Citus.
//!
//! Invariant: a score on such a table uses the statistics of all its shards, or the statement fails. They are gathered
//! by a statement of our own, which the engine runs like any other, and travel to the shards inside the query. What
//! else is sent to a shard only saves work.

mod citus;
mod foreign;
mod functions;
mod gathering;
mod remote;

use pgrx::pg_sys::{PlannerInfo, RangeTblEntry, RelOptInfo};
use pgrx::prelude::*;

pub use self::citus::for_citus;
use super::statement::binding::Kind;
use super::statement::call::Call;

/// # Safety
/// The arguments are those of a hook that has just been shown a relation's paths.
pub unsafe fn adjust_paths(root: &mut PlannerInfo, relation: &mut RelOptInfo, entry: &RangeTblEntry) {
    // SAFETY: the caller's promise.
    unsafe {
        if entry.rtekind == pg_sys::RTEKind::RTE_RELATION && !entry.inh {
            match entry.relkind as u8 {
                pg_sys::RELKIND_FOREIGN_TABLE => foreign::take_over(root, relation),
                _ => gathering::plan_local_table(root, relation),
            }
        }
    }
}

fn uses_statistics(call: &Call) -> bool {
    match call.kind() {
        Kind::Match => false,
        Kind::Score | Kind::Distance => true,
        Kind::Other => [Some(c"bm25_explain"), Some(c"bm25_statistics")].contains(&call.expr.function_name()),
    }
}
