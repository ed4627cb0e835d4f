//! Row addresses, as the engine and as the heap know them.

use std::ops::RangeInclusive;

use pgrx::PgRelation;
use pgrx::pg_sys::{self, BlockNumber, TupleTableSlot};

use crate::row::Tid;

/// More line pointers than any page has room for.
pub const MOST_OFFSETS: usize = pg_sys::BLCKSZ as usize / size_of::<pg_sys::ItemIdData>();

pub fn tid_at(block: BlockNumber, offset: u16) -> Tid {
    Tid::from(block) << 16 | Tid::from(offset)
}

pub fn block_of(tid: Tid) -> BlockNumber {
    (tid >> 16) as BlockNumber
}

pub fn ranges_of(mut tids: Vec<Tid>) -> Vec<RangeInclusive<Tid>> {
    tids.sort_unstable();
    tids.chunk_by(|a, b| b - a <= 1).map(|run| run[0]..=run[run.len() - 1]).collect()
}

/// # Safety
/// `slot` is null or a slot.
pub unsafe fn has_row(slot: *mut TupleTableSlot) -> bool {
    // SAFETY: the caller's promise.
    unsafe { slot.as_ref() }.is_some_and(|slot| u32::from(slot.tts_flags) & pg_sys::TTS_FLAG_EMPTY == 0)
}

/// The TIDs under which indexes know these visible rows: an update within a page keeps that of the first version.
pub fn indexed_tids(table: &PgRelation, mut tids: Vec<Tid>) -> Vec<Tid> {
    // SAFETY: reads each page under a share lock; the array has room for all its line pointers.
    unsafe {
        if table.rd_tableam != pg_sys::GetHeapamTableAmRoutine() {
            return tids;
        }
        tids.sort_unstable();
        let mut roots = [0; MOST_OFFSETS];
        for page in tids.chunk_by_mut(|&a, &b| block_of(a) == block_of(b)) {
            crate::interrupt::check();
            let block = block_of(page[0]);
            let buffer = pg_sys::ReadBuffer(table.as_ptr(), block);
            pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_SHARE as _);
            pg_sys::heap_get_root_tuples(pg_sys::BufferGetPage(buffer), roots.as_mut_ptr());
            pg_sys::UnlockReleaseBuffer(buffer);
            page.iter_mut().for_each(|tid| *tid = tid_at(block, roots[usize::from(*tid as u16) - 1]));
        }
    }
    tids
}
