//! VACUUM's two calls. `CREATE INDEX CONCURRENTLY` makes the first too, to learn which rows the index has.

use std::ffi::c_void;

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{IndexBulkDeleteCallback, IndexBulkDeleteResult, IndexVacuumInfo};
use pgrx::prelude::*;

use crate::pg::index::{Index, pointer_to};
use crate::pg::storage::Store;

#[pg_guard]
pub unsafe extern "C-unwind" fn ambulkdelete(
    info: *mut IndexVacuumInfo,
    result: *mut IndexBulkDeleteResult,
    is_dead: IndexBulkDeleteCallback,
    state: *mut c_void,
) -> *mut IndexBulkDeleteResult {
    let is_dead = is_dead.expect("Postgres passes a callback");
    // SAFETY: Postgres passes an open index of ours, and the state that its callback expects.
    unsafe {
        let store = Index::from_raw((*info).index).store();
        let removed = store.sweep(&mut |tid| {
            let mut pointer = pointer_to(tid);
            pg_guard_ffi_boundary(|| is_dead(&mut pointer, state))
        });
        summarize(store, result, removed)
    }
}

#[pg_guard]
pub unsafe extern "C-unwind" fn amvacuumcleanup(
    info: *mut IndexVacuumInfo,
    result: *mut IndexBulkDeleteResult,
) -> *mut IndexBulkDeleteResult {
    // SAFETY: Postgres passes an open index of ours.
    unsafe {
        // A table that only grows is analysed more often than it is vacuumed. A user's ANALYZE should stay quick.
        if (*info).analyze_only && pg_sys::MyBackendType != pg_sys::BackendType::B_AUTOVAC_WORKER {
            return result;
        }
        let store = Index::from_raw((*info).index).store();
        store.tidy();
        summarize(store, result, 0)
    }
}

/// # Safety
/// `result` is null, or what an earlier call returned.
unsafe fn summarize(store: Store, result: *mut IndexBulkDeleteResult, removed: u64) -> *mut IndexBulkDeleteResult {
    // SAFETY: the caller's promise; all zeros is a valid result.
    let result =
        unsafe { &mut *if result.is_null() { PgBox::<IndexBulkDeleteResult>::alloc0().into_pg() } else { result } };
    let (usage, pages) = (store.usage(), |bytes: u64| (bytes / u64::from(pg_sys::BLCKSZ)) as u32);
    result.num_pages = pages(usage.bytes);
    result.num_index_tuples = usage.rows as f64;
    result.tuples_removed += removed as f64;
    result.pages_deleted = pages(usage.bytes - usage.live_bytes);
    result
}
