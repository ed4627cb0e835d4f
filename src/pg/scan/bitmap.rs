//! The rows that other indexes select.

use std::ops::RangeInclusive;

use pgrx::pg_sys::{self, BlockNumber, PlanState, TIDBitmap};

use crate::pg::statement::heap::tid_at;
use crate::row::Tid;

/// A bitmap index scan, or an `AND` or `OR` of them.
pub struct Bitmap(*mut PlanState);

impl Bitmap {
    /// # Safety
    /// `node` is such a plan, and outlives every use of the result.
    pub unsafe fn new(node: *mut PlanState) -> Self {
        Self(node)
    }

    /// In order, and with whole pages where memory ran short.
    pub fn rows(&self) -> Vec<RangeInclusive<Tid>> {
        let mut rows = Vec::new();
        // SAFETY: the plan runs in the executor's memory, and gives a bitmap that is then ours to free.
        unsafe {
            let bitmap = pgrx::PgMemoryContexts::For((*(*self.0).state).es_query_cxt).switch_to(|_| {
                pg_sys::ExecReScan(self.0);
                pg_sys::MultiExecProcNode(self.0).cast()
            });
            each_page(bitmap, |page, offsets| match offsets {
                Some(offsets) => rows.extend(offsets.iter().map(|&offset| tid_at(page, offset)..=tid_at(page, offset))),
                None => rows.push(tid_at(page, 0)..=tid_at(page, u16::MAX)),
            });
            pg_sys::tbm_free(bitmap);
        }
        rows
    }
}

#[cfg(not(feature = "pg18"))]
unsafe fn each_page(bitmap: *mut TIDBitmap, mut visit: impl FnMut(BlockNumber, Option<&[u16]>)) {
    // SAFETY: a page is read before the next is asked for; a negative count marks a lossy one.
    unsafe {
        let pages = pg_sys::tbm_begin_iterate(bitmap);
        while let Some(page) = pg_sys::tbm_iterate(pages).as_ref() {
            visit(page.blockno, usize::try_from(page.ntuples).ok().map(|count| page.offsets.as_slice(count)));
        }
        pg_sys::tbm_end_iterate(pages);
    }
}

#[cfg(feature = "pg18")]
unsafe fn each_page(bitmap: *mut TIDBitmap, mut visit: impl FnMut(BlockNumber, Option<&[u16]>)) {
    let (mut page, mut offsets) = (pg_sys::TBMIterateResult::default(), [0; crate::pg::statement::heap::MOST_OFFSETS]);
    // SAFETY: the array has room for any page's offsets.
    unsafe {
        let pages = pg_sys::tbm_begin_private_iterate(bitmap);
        while pg_sys::tbm_private_iterate(pages, &mut page) {
            let count = (!page.lossy)
                .then(|| pg_sys::tbm_extract_page_tuple(&mut page, offsets.as_mut_ptr(), offsets.len() as _));
            visit(page.blockno, count.map(|count| &offsets[..count as usize]));
        }
        pg_sys::tbm_end_private_iterate(pages);
    }
}
