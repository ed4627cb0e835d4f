//! Reading a table's rows as an index sees them.

use std::ffi::c_void;

use pgrx::pg_sys::{Datum, IndexInfo, ItemPointer, ItemPointerData, Relation, TableScanDesc};
use pgrx::prelude::*;

use crate::pg::column::Layout;
use crate::pg::index::{Index, tid_of};
use crate::row::{Document, Tid};

pub struct TableScan<'a> {
    pub table: Relation,
    pub index: &'a Index,
    pub info: *mut IndexInfo,
    /// A scan that has begun, and which is ended for the caller. Null starts one that suits `info`.
    pub scan: TableScanDesc,
    pub reports_progress: bool,
}

struct Visitor<'a> {
    layout: &'a Layout,
    document: Document,
    visit: &'a mut dyn FnMut(Tid, &Document),
}

impl TableScan<'_> {
    /// Visits the rows that belong in the index, and returns how many live rows the table has.
    ///
    /// # Safety
    /// `table` is the index's table and is open, and `info` describes the index.
    pub unsafe fn run(self, visit: &mut dyn FnMut(Tid, &Document)) -> f64 {
        let mut visitor = Visitor { layout: self.index.layout(), document: Document::new(), visit };
        let (start, count) = (0, pg_sys::InvalidBlockNumber);
        // Starting where another scan happens to be would only put the rows out of order.
        let (synchronized, any_visible) = (false, false);
        // SAFETY: the caller's promise; `visitor` outlives the scan.
        unsafe {
            pg_sys::table_index_build_range_scan(
                self.table,
                self.index.raw(),
                self.info,
                synchronized,
                any_visible,
                self.reports_progress,
                start,
                count,
                Some(visit_row),
                (&raw mut visitor).cast(),
                self.scan,
            )
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn visit_row(
    _index: Relation,
    tid: ItemPointer,
    values: *mut Datum,
    is_null: *mut bool,
    _is_alive: bool,
    visitor: *mut c_void,
) {
    // SAFETY: `run` passed the visitor, and Postgres passes one value for each column of the index.
    unsafe {
        let visitor = &mut *visitor.cast::<Visitor<'_>>();
        visitor.layout.fill(&mut visitor.document, values, is_null);
        (visitor.visit)(tid_of(*tid), &visitor.document);
    }
}

/// Shows `look` a row's page, locked, and its slot there unless that is free. `None` if the table is not a heap.
///
/// # Safety
/// `table` is open, and has the row's block.
pub unsafe fn with_slot<T>(
    table: Relation,
    row: ItemPointerData,
    look: impl FnOnce(pg_sys::Page, Option<pg_sys::ItemId>) -> T,
) -> Option<T> {
    // SAFETY: the caller's promise; the page is locked while it is read.
    unsafe {
        if (*table).rd_tableam != pg_sys::GetHeapamTableAmRoutine() {
            return None;
        }
        let (block, offset) = pgrx::itemptr::item_pointer_get_both(row);
        let buffer = pg_sys::ReadBuffer(table, block);
        pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_SHARE as _);
        let page = pg_sys::BufferGetPage(buffer);
        let slot =
            (1..=pg_sys::PageGetMaxOffsetNumber(page)).contains(&offset).then(|| pg_sys::PageGetItemId(page, offset));
        let result = look(page, slot.filter(|&slot| (*slot).lp_flags() != pg_sys::LP_UNUSED));
        pg_sys::UnlockReleaseBuffer(buffer);
        Some(result)
    }
}
