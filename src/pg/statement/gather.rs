//! Adds up the statistics of every shard, with `SELECT bm25_shard_statistics(document, query) FROM table`.
//!
//! `pg::shards` plans that statement, which the engine runs like any other.

use itertools::Itertools;
use pgrx::pg_sys::{self, Oid};
use pgrx::{IntoDatum, PgSqlErrorCode};

use super::binding::Origin;
use super::shape::{Family, shape_of};
use super::tally::Tally;
use super::{Search, policy};
use crate::pg::catalog::{is_distributed, relation_name};
use crate::pg::deparse::{print, where_clause, with_catalog_path};
use crate::pg::error::Error;
use crate::pg::expr::Expr;
use crate::pg::extension::{qualified_function, qualified_relation, query_type, select};
use crate::score::Statistics;

pub const FUNCTION: &std::ffi::CStr = c"bm25_shard_statistics";

/// What a search scores with: the statistics that its query carries, or else those of all its rows, wherever they are.
pub fn statistics(search: &Search) -> Statistics {
    match search.query().statistics() {
        Some(json) => Tally::parse(json).counts_for(search),
        None if is_needed(search) => total(search).counts_for(search),
        None => search.final_statistics(),
    }
}

pub fn is_needed(search: &Search) -> bool {
    search.collection().origins().iter().any(|&origin| is_sharded(origin))
}

pub fn is_sharded(origin: Origin) -> bool {
    has_foreign_rows(origin) || is_distributed(origin.table)
}

pub fn has_foreign_rows(origin: Origin) -> bool {
    Family::of(origin).foreign_table.is_some()
}

fn total(search: &Search) -> Tally {
    let origins = search.collection().origins();
    // Citus may leave the rows that a table had before it was distributed in the coordinator's copy.
    let local = match origins.iter().any(|origin| is_distributed(origin.table)) {
        true => Statistics::new(search.pattern()),
        false => search.local_statistics(),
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
    let document = search.fields().iter().map(|&field| print(shape.fields[field], shape.table)).join(", ");
    // A partial index's predicate makes each shard choose the same index.
    let predicate = shape.predicate.into_iter().flat_map(Expr::conjuncts).map(|part| print(part, shape.table));
    let (function, table) = (qualified_function(FUNCTION), qualified_relation(origin.table));
    let sql = format!("SELECT {function}(ROW({document}), $1) FROM {table}{}", where_clause(predicate));
    let query = search.query().clone().without_index().to_bytes().into_datum();
    // SAFETY: the argument is a `bm25query`, and the function returns `jsonb`.
    let run = || unsafe { select(&sql, &[(query_type(), query)], |tally| Tally::from_jsonb(tally)) };
    as_role(origin.role, || with_catalog_path(run))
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
