//! The rows that other indexes select.

use std::ops::RangeInclusive;

use pgrx::pg_sys::{self, BlockNumber, PlanState, TIDBitmap};

use super::condition::Condition;
use super::request::Request;
use super::source::Source;
use crate::pg::expr::Expr;
use crate::pg::statement::filter::union;
use crate::pg::statement::heap::tid_at;
use crate::row::Tid;
use crate::search::Selection;

pub struct Bitmap {
    /// A bitmap index scan, or an `AND` or `OR` of them.
    node: *mut PlanState,
    /// Matches that stand in an `OR` with what the bitmap answers.
    alternative: Option<Expr>,
    relation: i32,
}

impl Bitmap {
    /// # Safety
    /// `node` is the plan of the request's bitmap, and outlives every use of the result.
    pub unsafe fn new(node: *mut PlanState, request: &Request) -> Self {
        Self { node, alternative: request.alternative, relation: request.settings.relation }
    }

    /// At least the rows for which its conditions hold.
    pub fn select(&self, source: &Source) -> Selection {
        let (view, rows) = (source.view(), source.view().select_tids(&self.rows()));
        let Some(alternative) = self.alternative else { return rows };
        let answer = || Condition::of(alternative, self.relation, &source.shape)?.answer(&view.all(), source);
        source.evaluator.briefly(answer).map_or_else(|| view.all(), |answer| union(rows, answer.rows))
    }

    /// In order, and with whole pages where memory ran short.
    fn rows(&self) -> Vec<RangeInclusive<Tid>> {
        let mut rows = Vec::new();
        // SAFETY: the plan runs in the executor's memory, and gives a bitmap that is then ours to free.
        unsafe {
            let bitmap = pgrx::PgMemoryContexts::For((*(*self.node).state).es_query_cxt).switch_to(|_| {
                pg_sys::ExecReScan(self.node);
                pg_sys::MultiExecProcNode(self.node).cast()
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
