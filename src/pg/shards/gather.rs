//! Adds up the statistics of every shard, with `SELECT bm25_shard_statistics(document, query) FROM table`.
//!
//! The planner makes that statement yield one row for each shard that has any.

use itertools::Itertools;
use pgrx::pg_sys::{self, Oid, PlannerInfo, RelOptInfo};
use pgrx::{IntoDatum, PgSqlErrorCode};

use super::tally::Tally;
use super::{citus, function_name, remote};
use crate::pg::error::Error;
use crate::pg::extension::{qualified_function, qualified_relation, query_type, select};
use crate::pg::statement::binding::{Call, Kind, Origin};
use crate::pg::statement::catalog::{Family, relation_name, shape_of};
use crate::pg::statement::expr::{Expr, items};
use crate::pg::statement::{Search, policy};
use crate::score::Statistics;

const FUNCTION: &std::ffi::CStr = c"bm25_shard_statistics";

pub fn is_needed(search: &Search) -> bool {
    search.collection().origins().iter().any(|&origin| is_sharded(origin))
}

fn is_sharded(origin: Origin) -> bool {
    has_foreign_rows(origin) || citus::is_distributed(origin.table)
}

fn has_foreign_rows(origin: Origin) -> bool {
    Family::of(origin).foreign_table.is_some()
}

pub fn total(search: &Search) -> Tally {
    let origins = search.collection().origins();
    // Citus may leave the rows that a table had before it was distributed in the coordinator's copy.
    let local = match origins.iter().any(|origin| citus::is_distributed(origin.table)) {
        true => Statistics::new(search.pattern()),
        false => search.collection().statistics(search.pattern()),
    };
    let sharded = origins.iter().filter(|&&origin| is_sharded(origin)).unique_by(|origin| origin.table);
    sharded.flat_map(|&origin| ask_shards(search, origin)).fold(Tally::of_local(search, local), Tally::add)
}

fn ask_shards(search: &Search, origin: Origin) -> Vec<Tally> {
    if has_foreign_rows(origin) && !search.collection().options.shared_statistics && policy::applies(origin) {
        let message =
            format!("cannot apply the row security of {} to its shards' statistics", relation_name(origin.table));
        Error::new(PgSqlErrorCode::ERRCODE_FEATURE_NOT_SUPPORTED, message)
            .hint("Put the policies on the shards, or set shared_statistics = true to count hidden rows too.")
            .raise();
    }
    let shape = shape_of(origin.index).expect("a searched index is locked");
    let document = search.fields().iter().map(|&field| remote::print(shape.fields[field], shape.table)).join(", ");
    // A partial index's predicate makes each shard choose the same index.
    let predicate = shape.predicate.into_iter().flat_map(Expr::conjuncts).map(|part| remote::print(part, shape.table));
    let (function, table) = (qualified_function(FUNCTION), qualified_relation(origin.table));
    let sql = format!("SELECT {function}(ROW({document}), $1) FROM {table}{}", remote::where_clause(predicate));
    let query = search.query().clone().without_index().to_bytes().into_datum();
    // SAFETY: the argument is a `bm25query`, and the function returns `jsonb`.
    let run = || unsafe { select(&sql, &[(query_type(), query)], |tally| Tally::from_jsonb(tally)) };
    as_role(origin.role, || remote::with_catalog_path(run))
}

/// A view's owner has the privileges and the user mappings. After an error, the abort restores the user.
fn as_role<T>(role: Oid, run: impl FnOnce() -> T) -> T {
    if role == pg_sys::InvalidOid {
        return run();
    }
    let (mut user, mut context) = (pg_sys::InvalidOid, 0);
    // SAFETY: changes the user as a SECURITY DEFINER function does.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        pg_sys::SetUserIdAndSecContext(role, context | pg_sys::SECURITY_LOCAL_USERID_CHANGE as i32);
        let result = run();
        pg_sys::SetUserIdAndSecContext(user, context);
        result
    }
}

/// The call, if it is all that `outputs` hold.
pub fn sole_call(outputs: impl IntoIterator<Item = Expr>) -> Option<Call> {
    let call = Call::of(outputs.into_iter().exactly_one().ok()?)?;
    (call.kind() == Kind::Other && function_name(call.expr) == Some(FUNCTION)).then_some(call)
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
