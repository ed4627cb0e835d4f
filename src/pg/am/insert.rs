//! `aminsert`.

use pgrx::pg_sys::{Datum, IndexInfo, IndexUniqueCheck, ItemPointer, Relation};
use pgrx::prelude::*;

use super::batch;
use super::table::with_slot;
use crate::pg::index::{Index, tid_of};

#[pg_guard]
#[allow(clippy::too_many_arguments, reason = "Postgres sets the signature")]
pub unsafe extern "C-unwind" fn aminsert(
    index: Relation,
    values: *mut Datum,
    is_null: *mut bool,
    tid: ItemPointer,
    table: Relation,
    _uniqueness: IndexUniqueCheck::Type,
    _is_unchanged: bool,
    _info: *mut IndexInfo,
) -> bool {
    // SAFETY: Postgres passes an open index of ours, its table, a row of that, and a value for each column.
    unsafe {
        let index = Index::from_raw(index);
        batch::with_batch(&index, |batch| {
            batch.layout.fill(&mut batch.document, values, is_null);
            batch.insert(&index, tid_of(*tid), || lives_as_long_as_transaction(table, tid));
        });
    }
    false
}

/// Whether VACUUM must leave the row alone while its inserter runs. `INSERT ... ON CONFLICT` kills its row at once if it
/// loses a race, and we cannot tell what another table access method does.
///
/// # Safety
/// `tid` is a row that this transaction has just put in `table`, or one that it can see there.
unsafe fn lives_as_long_as_transaction(table: Relation, tid: ItemPointer) -> bool {
    // SAFETY: the caller's promise; a normal slot points to a row.
    unsafe {
        let is_speculative = |page: pg_sys::Page, slot: Option<pg_sys::ItemId>| {
            slot.filter(|&slot| (*slot).lp_flags() == pg_sys::LP_NORMAL).is_some_and(|slot| {
                let row = pg_sys::PageGetItem(page, slot).cast::<pg_sys::HeapTupleHeaderData>();
                u32::from((*row).t_ctid.ip_posid) == pg_sys::SpecTokenOffsetNumber
            })
        };
        with_slot(table, *tid, is_speculative) == Some(false)
    }
}
