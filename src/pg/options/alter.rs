//! Makes `ALTER INDEX` refuse lists that do not fit the index's columns, which `amoptions` is not shown.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use pgrx::prelude::*;

use super::{Options, amoptions, settings};
use crate::pg::column::Layout;

static PREVIOUS_HOOK: OnceLock<pg_sys::object_access_hook_type> = OnceLock::new();

/// `ALTER INDEX` opens the index before it changes anything, which loads the library in time.
pub fn init() {
    // SAFETY: hooks are set and read by the backend's only thread.
    PREVIOUS_HOOK.get_or_init(|| unsafe { (&raw mut pg_sys::object_access_hook).replace(Some(object_access)) });
}

#[pg_guard]
unsafe extern "C-unwind" fn object_access(
    access: pg_sys::ObjectAccessType::Type,
    class: pg_sys::Oid,
    object: pg_sys::Oid,
    column: c_int,
    argument: *mut c_void,
) {
    // SAFETY: the arguments are passed on as they came; a relation being altered is locked.
    unsafe {
        if let Some(&Some(previous)) = PREVIOUS_HOOK.get() {
            pg_sys::ffi::pg_guard_ffi_boundary(|| previous(access, class, object, column, argument));
        }
        if access == pg_sys::ObjectAccessType::OAT_POST_ALTER
            && class == pg_sys::RelationRelationId
            && pg_sys::get_rel_relkind(object) as u8 == pg_sys::RELKIND_INDEX
        {
            check_altered(object);
        }
    }
}

/// # Safety
/// `index` is a locked index.
unsafe fn check_altered(index: pg_sys::Oid) {
    // SAFETY: an index has an access method, and if that is ours, `reloptions` is what `settings` expects.
    unsafe {
        let relation = pgrx::PgRelation::open(index);
        let ours: unsafe extern "C-unwind" fn(_, _) -> _ = amoptions;
        if (*relation.rd_indam).amoptions.is_some_and(|function| std::ptr::fn_addr_eq(function, ours)) {
            let options = Options::parse(&uncommitted_settings(index)).unwrap_or_else(|error| error.raise());
            options.check(Layout::of(relation.as_ptr()).fields.len());
        }
    }
}

/// The options as the running command left them, which the caches do not show yet.
fn uncommitted_settings(index: pg_sys::Oid) -> Vec<String> {
    // SAFETY: an ordinary catalog scan; the row is read before the scan ends.
    unsafe {
        let catalog = pgrx::PgRelation::with_lock(pg_sys::RelationRelationId, pg_sys::AccessShareLock as _);
        let mut key = pg_sys::ScanKeyData::default();
        let (column, equal) = (pg_sys::Anum_pg_class_oid as _, pg_sys::BTEqualStrategyNumber as _);
        pg_sys::ScanKeyInit(&mut key, column, equal, pg_sys::F_OIDEQ.into(), index.into());
        let (by_oid, snapshot) = (pg_sys::ClassOidIndexId.into(), &raw mut pg_sys::SnapshotSelfData);
        let scan = pg_sys::systable_beginscan(catalog.as_ptr(), by_oid, true, snapshot, 1, &mut key);
        let row = pg_sys::systable_getnext(scan);
        let found = match row.is_null() {
            true => Vec::new(),
            false => settings(pg_sys::extractRelOptions(row, catalog.rd_att, Some(amoptions)).into()),
        };
        pg_sys::systable_endscan(scan);
        found
    }
}
