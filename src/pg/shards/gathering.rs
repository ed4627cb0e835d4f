//! Plans the statement that gathers statistics, so that it yields one row for each shard that has any.

use itertools::Itertools;
use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, Oid, PlannerInfo, RelOptInfo};

use crate::pg::catalog::relation_name;
use crate::pg::error::Error;
use crate::pg::expr::{Expr, items};
use crate::pg::statement::binding::Kind;
use crate::pg::statement::call::Call;
use crate::pg::statement::gather::{FUNCTION, has_foreign_rows};

/// The call, if it is all that `outputs` hold.
pub fn sole_call(outputs: impl IntoIterator<Item = Expr>) -> Option<Call> {
    let call = Call::of(outputs.into_iter().exactly_one().ok()?)?;
    (call.kind() == Kind::Other && call.expr.function_name() == Some(FUNCTION)).then_some(call)
}

/// In the gathering statement, a shard reads one row. Partitions beside foreign ones read none: they are counted here.
///
/// # Safety
/// The arguments are those of a hook that has just been shown a table's paths.
pub unsafe fn plan_local_table(root: &mut PlannerInfo, relation: *mut RelOptInfo) {
    // SAFETY: the caller's promise; the planner looks for a limit after it has made the paths of all tables.
    unsafe {
        let query = &mut *root.parse;
        let outputs = items::<pg_sys::TargetEntry>(query.targetList).map(|output| Expr::at((*output).expr));
        match sole_call(outputs) {
            None => {}
            Some(call) if call.binding.origins().any(has_foreign_rows) => pg_sys::mark_dummy_rel(relation),
            Some(_) => {
                query.limitCount =
                    pg_sys::makeConst(pg_sys::INT8OID, -1, pg_sys::InvalidOid, 8, 1.into(), false, true).cast();
                query.limitOption = pg_sys::LimitOption::LIMIT_OPTION_COUNT;
            }
        }
    }
}

pub fn unreachable_shard(table: Oid) -> Error {
    let message = format!("cannot gather statistics from foreign table {}", relation_name(table));
    Error::new(PgSqlErrorCode::ERRCODE_FEATURE_NOT_SUPPORTED, message)
        .detail("Only partitions that use postgres_fdw can be asked for theirs.")
        .hint("Search with bm25_with_statistics(query, statistics), for statistics that you add up with bm25_total.")
}
