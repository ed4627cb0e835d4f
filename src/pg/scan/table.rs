//! Fetches the rows that an index points to.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::ptr;

use itertools::Itertools;
use pgrx::PgMemoryContexts;
use pgrx::pg_sys::{self, BlockNumber, EState, ForkNumber, IndexFetchTableData, Relation, TupleTableSlot};
use smallvec::SmallVec;

use crate::pg::ffi::PredicateLockRelation;
use crate::pg::index::pointer_to;
use crate::pg::statement::heap::{MOST_OFFSETS, block_of, tid_at};
use crate::row::Tid;
use crate::simd::prefetch;

const PAGE: usize = pg_sys::BLCKSZ as usize;
const HEADER: usize = std::mem::offset_of!(pg_sys::PageHeaderData, pd_linp);
const PREFETCHED: usize = 16;
/// A table of fewer pages than this fits the processor's caches, where looking ahead is only more work.
const FEWEST_PREFETCHED_PAGES: i32 = 512;

/// Holds one row at a time. After an error, the abort releases its pins.
pub struct Table {
    relation: Relation,
    executor: *mut EState,
    fetch: Cell<*mut IndexFetchTableData>,
    slot: Cell<*mut TupleTableSlot>,
    /// How many of the rows to come have been prefetched.
    prefetched: Cell<usize>,
}

impl Table {
    /// # Safety
    /// `executor` has the relation open, and outlives every use of the result.
    pub unsafe fn new(relation: Relation, executor: *mut EState) -> Self {
        Self {
            relation,
            executor,
            fetch: Cell::new(ptr::null_mut()),
            slot: Cell::new(ptr::null_mut()),
            prefetched: Cell::new(0),
        }
    }

    pub fn slot(&self) -> *mut TupleTableSlot {
        if self.slot.get().is_null() {
            // SAFETY: the executor owns the slot, and the memory of both.
            unsafe {
                PgMemoryContexts::For((*self.executor).es_query_cxt).switch_to(|_| {
                    self.slot.set(pg_sys::table_slot_create(self.relation, &raw mut (*self.executor).es_tupleTable));
                    self.fetch.set(pg_sys::table_index_fetch_begin(self.relation));
                });
            }
        }
        self.slot.get()
    }

    /// The version of the row that the statement sees, if there is one.
    pub fn fetch(&self, tid: Tid) -> Option<*mut TupleTableSlot> {
        let (slot, mut pointer) = (self.slot(), pointer_to(tid));
        // SAFETY: the fetch and the slot are for this table. An MVCC snapshot sees at most one version of a row.
        let is_visible = unsafe {
            let snapshot = (*self.executor).es_snapshot;
            pg_sys::table_index_fetch_tuple(self.fetch.get(), &mut pointer, snapshot, slot, &mut false, ptr::null_mut())
        };
        is_visible.then_some(slot)
    }

    /// Like [`Self::fetch`], but has the next few rows on their way meanwhile.
    pub fn fetch_before(&self, tid: Tid, upcoming: impl ExactSizeIterator<Item = Tid>) -> Option<*mut TupleTableSlot> {
        if self.prefetched.get() == 0 {
            self.prefetched.set(PREFETCHED.min(1 + upcoming.len()));
            self.prefetch([tid].into_iter().chain(upcoming));
        }
        self.prefetched.update(|left| left - 1);
        self.fetch(tid)
    }

    /// Ranked rows lie anywhere, and fetching one is mostly waiting for memory. This makes the waits overlap.
    fn prefetch(&self, tids: impl Iterator<Item = Tid>) {
        let mut pointers = SmallVec::<[_; PREFETCHED]>::new();
        // SAFETY: shared buffers stay mapped, and each address is within one. Without a pin a line pointer may be stale
        // or another page's, which can only make a hint useless.
        unsafe {
            let is_small = (1..FEWEST_PREFETCHED_PAGES).contains(&(*(*self.relation).rd_rel).relpages);
            if is_small || (*self.relation).rd_tableam != pg_sys::GetHeapamTableAmRoutine() {
                return;
            }
            for tid in tids.take(PREFETCHED).dedup_by(|&a, &b| block_of(a) == block_of(b)) {
                let buffer =
                    pg_sys::PrefetchBuffer(self.relation, ForkNumber::MAIN_FORKNUM, block_of(tid)).recent_buffer;
                let Ok(number) = usize::try_from(buffer - 1) else { continue };
                let page = pg_sys::BufferBlocks.add(number * PAGE).cast::<u8>();
                let pointer = page
                    .add(HEADER)
                    .cast::<pg_sys::ItemIdData>()
                    .add(usize::from(tid as u16).wrapping_sub(1) % (MOST_OFFSETS / 2));
                [pg_sys::BufferDescriptors.add(number).cast(), page, pointer.cast()]
                    .into_iter()
                    .for_each(|place| prefetch(place));
                pointers.push((page, pointer));
            }
            for (page, pointer) in pointers {
                prefetch(page.add(pointer.read_volatile().lp_off() as usize % PAGE));
            }
        }
    }

    pub fn close(&self) {
        let fetch = self.fetch.replace(ptr::null_mut());
        if !fetch.is_null() {
            // SAFETY: begun above, and not used again.
            unsafe { pg_sys::table_index_fetch_end(fetch) }
        }
    }

    /// The pages that are not known to be visible to everyone. The caller may skip the others, so this reads the whole
    /// table as far as serializable transactions go.
    pub fn doubtful_pages(&self) -> Vec<RangeInclusive<Tid>> {
        /// The map has two bits for a page, of which the lower says all-visible.
        const ALL_VISIBLE: u64 = 0x5555_5555_5555_5555;
        const PAGES_PER_WORD: u64 = 32;
        const WORDS: usize = (PAGE - HEADER) / size_of::<u64>();
        let mut doubtful: Vec<RangeInclusive<Tid>> = Vec::new();
        let mut add = |first: u64, last: u64| {
            let [first, last] = [first, last].map(|page| page.min(BlockNumber::MAX.into()) as BlockNumber);
            let joined = doubtful.pop_if(|before| *before.end() + 1 >= tid_at(first, 0));
            doubtful.push(joined.map_or(tid_at(first, 0), |before| *before.start())..=tid_at(last, u16::MAX));
        };
        // SAFETY: each map page is pinned while it is read. Like an index-only scan we take no lock: a bit that matters
        // to this snapshot was cleared before the snapshot was taken.
        unsafe {
            PredicateLockRelation(self.relation, (*self.executor).es_snapshot);
            let pages: u64 = pg_sys::RelationGetNumberOfBlocksInFork(self.relation, ForkNumber::MAIN_FORKNUM).into();
            let mut page = 0u64;
            while page < pages {
                let mut buffer = pg_sys::InvalidBuffer as pg_sys::Buffer;
                pg_sys::visibilitymap_get_status(self.relation, page as BlockNumber, &mut buffer);
                if buffer == pg_sys::InvalidBuffer as pg_sys::Buffer {
                    break;
                }
                let words = pg_sys::BufferGetPage(buffer).add(HEADER).cast::<[u8; 8]>();
                for word in 0..WORDS.min((pages - page).div_ceil(PAGES_PER_WORD) as usize) {
                    let mut unset = !u64::from_le_bytes(words.add(word).read_volatile()) & ALL_VISIBLE;
                    while unset != 0 {
                        let unsure = page + u64::from(unset.trailing_zeros() / 2);
                        add(unsure, unsure);
                        unset &= unset - 1;
                    }
                    page += PAGES_PER_WORD;
                }
                pg_sys::ReleaseBuffer(buffer);
            }
            add(page, u64::MAX);
        }
        doubtful
    }
}
