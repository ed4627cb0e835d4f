//! `bm25_set_option`, since Postgres refuses `ALTER INDEX ... SET` on a partitioned index.

use std::ptr::null_mut;

use pgrx::pg_sys::{Datum, Oid};
use pgrx::prelude::*;
use pgrx::{PgRelation, PgSqlErrorCode};

use crate::pg::catalog::{check_owner, descendants, relation_name};
use crate::pg::column::Layout;
use crate::pg::error::Error;
use crate::pg::index::is_bm25;
use crate::pg::options::{Options, settings};

const LOCK: pg_sys::LOCKMODE = pg_sys::ShareUpdateExclusiveLock as _;

/// The texts come as bytes, in the server's encoding.
#[pg_extern]
fn bm25_set_option(index: Option<Oid>, option: Option<&[u8]>, value: Option<&[u8]>) {
    let (Some(index), Some(option)) = (index, option) else {
        let message = "arguments \"index\" and \"option\" must not be null";
        Error::new(PgSqlErrorCode::ERRCODE_NULL_VALUE_NOT_ALLOWED, message).raise()
    };
    // SAFETY: builds the list that the parser would for `SET (option = 'value')` or `RESET (option)`.
    unsafe {
        pg_sys::PreventCommandIfReadOnly(c"bm25_set_option()".as_ptr());
        let copy = |text: &[u8]| pg_sys::pnstrdup(text.as_ptr().cast(), text.len());
        let argument = value.map_or(null_mut(), |value| pg_sys::makeString(copy(value)).cast());
        let change = pg_sys::lappend(null_mut(), pg_sys::makeDefElem(copy(option), argument, -1).cast());
        apply(index, change, value.is_none());
        for member in descendants(index, pg_sys::NoLock as _) {
            apply(member, change, value.is_none());
        }
        pg_sys::CommandCounterIncrement();
    }
}

/// # Safety
/// `change` is a list of `DefElem`.
unsafe fn apply(index: Oid, change: *mut pg_sys::List, is_reset: bool) {
    // SAFETY: an ordinary catalog update. The table's lock keeps out VACUUM, which also writes to the index's row.
    unsafe {
        let not_ours = || {
            let message = format!("\"{}\" is not a bm25 index", relation_name(index));
            Error::new(PgSqlErrorCode::ERRCODE_WRONG_OBJECT_TYPE, message).raise()
        };
        let table = pg_sys::IndexGetRelation(index, true);
        if table == pg_sys::InvalidOid {
            not_ours();
        }
        check_owner(index);
        pg_sys::LockRelationOid(table, LOCK);
        let relation = PgRelation::from_pg_owned(pg_sys::relation_open(index, LOCK));
        if !is_bm25(relation.as_ptr()) {
            not_ours();
        }
        let mut new =
            pg_sys::transformRelOptions(relation.rd_options.into(), change, null_mut(), null_mut(), false, is_reset);
        let options = Options::parse(&settings(new)).unwrap_or_else(|error| error.raise());
        options.check(Layout::of(relation.as_ptr()).fields.len());

        let catalog = PgRelation::with_lock(pg_sys::RelationRelationId, pg_sys::RowExclusiveLock as _);
        let (cache, none) = (pg_sys::SysCacheIdentifier::RELOID as _, Datum::null());
        let row = pg_sys::SearchSysCacheCopy(cache, index.into(), none, none, none);
        let (mut column, mut is_null) = (pg_sys::Anum_pg_class_reloptions as i32, new.is_null());
        let row =
            pg_sys::heap_modify_tuple_by_cols(row, catalog.rd_att, 1, &raw mut column, &raw mut new, &raw mut is_null);
        pg_sys::CatalogTupleUpdate(catalog.as_ptr(), &raw mut (*row).t_self, row);
    }
}
