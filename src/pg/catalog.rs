//! What Postgres's catalogs say of tables and indexes: their names, children, privileges and shards.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Oid};
use pgrx::{PgRelation, PgSqlErrorCode};

use super::error::Error;
use super::expr::{Expr, oids, string};
use super::ffi::{find_all_inheritors, has_subclass};

pub const READ_LOCK: pg_sys::LOCKMODE = pg_sys::AccessShareLock as _;

pub fn open(relation: Oid) -> PgRelation {
    // SAFETY: takes the lock, which is kept to the end of the transaction, and closes the relation on drop.
    unsafe { PgRelation::from_pg_owned(pg_sys::relation_open(relation, READ_LOCK)) }
}

pub fn relation_kind(relation: Oid) -> u8 {
    // SAFETY: a catalog lookup.
    unsafe { pg_sys::get_rel_relkind(relation) as u8 }
}

/// The name as SQL would need it written here.
pub fn relation_name(relation: Oid) -> String {
    // SAFETY: the output function returns a C string for any OID.
    unsafe { string(pg_sys::OidOutputFunctionCall(pg_sys::F_REGCLASSOUT.into(), relation.into())) }
}

/// A table's children at any depth, or an index's, locked.
pub fn descendants(relation: Oid, lock: pg_sys::LOCKMODE) -> Vec<Oid> {
    // SAFETY: catalog lookups; the list begins with the relation itself.
    unsafe {
        if !has_subclass(relation) {
            return Vec::new();
        }
        oids(find_all_inheritors(relation, lock, null_mut())).split_off(1)
    }
}

/// Rewrites an expression over one table for a parent or child of it, whose columns may lie in another order.
pub fn translate(expr: Expr, from: Oid, to: Oid) -> Expr {
    if from == to {
        return expr;
    }
    // SAFETY: catalog lookups of a column that exists. One that `to` lacks gets a number that matches nothing.
    expr.map_vars(|var| unsafe {
        if var.varattno > 0 {
            let number = pg_sys::get_attnum(to, pg_sys::get_attname(from, var.varattno, false));
            var.varattno = if number > 0 { number } else { i16::MAX };
        }
    })
}

pub fn check_owner(index: Oid) {
    // SAFETY: a catalog lookup.
    let is_owner = unsafe {
        #[cfg(feature = "pg15")]
        let is_owner = pg_sys::pg_class_ownercheck(index, pg_sys::GetUserId());
        #[cfg(not(feature = "pg15"))]
        let is_owner = pg_sys::object_ownercheck(pg_sys::RelationRelationId, index, pg_sys::GetUserId());
        is_owner
    };
    if !is_owner {
        let message = format!("must be owner of index {}", relation_name(index));
        Error::new(PgSqlErrorCode::ERRCODE_INSUFFICIENT_PRIVILEGE, message).raise();
    }
}

/// An invalid `role` is the current user.
pub fn require_select(table: Oid, role: Oid) {
    // SAFETY: catalog lookups.
    let is_allowed = unsafe {
        let role = if role == pg_sys::InvalidOid { pg_sys::GetUserId() } else { role };
        pg_sys::pg_class_aclcheck(table, role, pg_sys::ACL_SELECT as _) == pg_sys::AclResult::ACLCHECK_OK
    };
    if !is_allowed {
        let message = format!("permission denied for table {}", relation_name(table));
        Error::new(PgSqlErrorCode::ERRCODE_INSUFFICIENT_PRIVILEGE, message)
            .detail("Naming an index takes the SELECT privilege on its table.")
            .raise();
    }
}

/// Whether Citus keeps the table's rows in shards.
pub fn is_distributed(table: Oid) -> bool {
    shard_key(table).is_some()
}

/// The column that Citus distributes a table by. It has none for a table of one shard.
pub fn shard_key(table: Oid) -> Option<Option<Expr>> {
    // SAFETY: scans a catalog whose first column is the table's OID and whose third is a printed node.
    unsafe {
        // Citus has to be preloaded, and plans through this hook.
        pg_sys::planner_hook?;
        let find =
            |name: &std::ffi::CStr| pg_sys::get_relname_relid(name.as_ptr(), pg_sys::PG_CATALOG_NAMESPACE.into());
        let catalog = open(Some(find(c"pg_dist_partition")).filter(|&catalog| catalog != pg_sys::InvalidOid)?);
        let (by_table, mut key) = (find(c"pg_dist_partition_logical_relid_index"), pg_sys::ScanKeyData::default());
        pg_sys::ScanKeyInit(&mut key, 1, pg_sys::BTEqualStrategyNumber as _, pg_sys::F_OIDEQ.into(), table.into());
        let scan = pg_sys::systable_beginscan(catalog.as_ptr(), by_table, true, null_mut(), 1, &mut key);
        let (row, mut is_null) = (pg_sys::systable_getnext(scan), false);
        let found = (!row.is_null()).then(|| {
            let column = pg_sys::heap_getattr(row, 3, catalog.rd_att, &mut is_null);
            (!is_null).then(|| Expr::at(pg_sys::stringToNode(pg_sys::text_to_cstring(column.cast_mut_ptr()))))
        });
        pg_sys::systable_endscan(scan);
        found
    }
}
