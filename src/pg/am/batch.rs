//! What a subtransaction inserts into an index.
//!
//! Its first rows go to the pending log. The rest are held in memory and become a segment before anything can look for
//! them: a search in this backend, a parallel plan, a utility command, or the commit. An abort drops them, since VACUUM
//! may then give their places to other rows.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_void;

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{Oid, SubTransactionId, SubXactEvent, XactEvent};
use pgrx::prelude::*;

use super::merger;
use crate::pg::column::Layout;
use crate::pg::error::Error;
use crate::pg::index::Index;
use crate::pg::storage::{Appended, Settings, Store, memory_budget};
use crate::row::{Document, Row, Tid};
use crate::segment::Builder;

/// A batch holds rows back once it has logged this much.
const LOGGED_BYTES: usize = 32 << 10;

/// The subtransaction, and the index's OID.
type Key = (SubTransactionId, u32);

thread_local! {
    static BATCHES: RefCell<BTreeMap<Key, Batch>> = const { RefCell::new(BTreeMap::new()) };
    /// The sum of every batch's `held_bytes`.
    static HELD_BYTES: Cell<usize> = const { Cell::new(0) };
    /// Set once a commit has flushed the batches, for another extension may yet insert.
    static IS_COMMITTING: Cell<bool> = const { Cell::new(false) };
}

pub struct Batch {
    pub layout: Layout,
    pub document: Document,
    store: Store,
    incarnation: u64,
    settings: Settings,
    logged_bytes: usize,
    held: Option<Builder>,
    /// Above 0 with nothing held if a flush has failed.
    held_bytes: usize,
}

fn current_subtransaction() -> SubTransactionId {
    // SAFETY: reads the backend's state.
    unsafe { pg_sys::GetCurrentSubTransactionId() }
}

unsafe extern "C-unwind" {
    fn CheckForSerializableConflictIn(index: pg_sys::Relation, tid: pg_sys::ItemPointer, block: pg_sys::BlockNumber);
}

/// Postgres checks before each insert. That misses a search that locks the index after the check, yet reads it before
/// the row is there.
fn check_for_serializable_readers(index: &Index) {
    let (index, tid, block) = (index.raw(), std::ptr::null_mut(), pg_sys::InvalidBlockNumber);
    // SAFETY: the index is open.
    unsafe { pg_guard_ffi_boundary(|| CheckForSerializableConflictIn(index, tid, block)) }
}

impl Batch {
    fn new(index: &Index) -> Self {
        let store = index.store();
        let (incarnation, settings) = store.identify();
        // SAFETY: the index is open.
        let layout = unsafe { Layout::of(index.raw()) };
        Self {
            layout,
            document: Document::new(),
            store,
            incarnation,
            settings,
            logged_bytes: 0,
            held: None,
            held_bytes: 0,
        }
    }

    /// Inserts `self.document`.
    pub fn insert(&mut self, index: &Index, tid: Tid, can_be_held: impl FnOnce() -> bool) {
        let Settings { analyzer, schema } = self.settings;
        if self.logged_bytes >= LOGGED_BYTES && !IS_COMMITTING.get() && can_be_held() {
            self.ensure_whole();
            let builder = self.held.get_or_insert_with(|| Builder::new(analyzer, schema));
            builder.add(tid, &self.document);
            let bytes = builder.memory().max(1);
            self.set_held_bytes(bytes);
            return;
        }
        let row = Row::analyze(&analyzer, &schema, tid, &self.document);
        self.logged_bytes += row.as_bytes().len();
        match self.store.append(&row) {
            Appended::InOpenLog => {}
            Appended::InNewLog => merger::after_insert(index, 0),
            Appended::TooLong => {
                let mut builder = Builder::new(analyzer, schema);
                builder.add_row(&row);
                merger::after_insert(index, self.store.insert_segment(builder));
            }
        }
        check_for_serializable_readers(index);
    }

    fn set_held_bytes(&mut self, bytes: usize) {
        HELD_BYTES.set(HELD_BYTES.get() - std::mem::replace(&mut self.held_bytes, bytes) + bytes);
    }

    /// A flush can fail inside an inner subtransaction, whose abort leaves our rows alive.
    fn ensure_whole(&self) {
        if self.held.is_none() && self.held_bytes > 0 {
            Error::new(PgSqlErrorCode::ERRCODE_TRANSACTION_ROLLBACK, "could not add rows to a bm25 index")
                .detail("An earlier error, which was caught, interrupted the writing of this transaction's rows.")
                .hint("Retry the transaction.")
                .raise();
        }
    }

    /// Writes the held rows, unless the index has been dropped or rebuilt since they were inserted.
    fn flush(&mut self, oid: u32) {
        if self.held_bytes == 0 {
            return;
        }
        // SAFETY: any OID may be tried, and if it is still there it is the same index.
        unsafe {
            let relation = pg_sys::try_relation_open(oid.into(), pg_sys::RowExclusiveLock as _);
            if relation.is_null() {
                return;
            }
            let index = Index::from_raw(relation);
            if index.store().identify().0 == self.incarnation {
                self.ensure_whole();
                let written = index.store().insert_segment(self.held.take().expect("the batch is whole"));
                self.set_held_bytes(0);
                check_for_serializable_readers(&index);
                merger::after_insert(&index, written);
            }
            pg_sys::relation_close(relation, pg_sys::RowExclusiveLock as _);
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.set_held_bytes(0);
    }
}

pub fn with_batch(index: &Index, work: impl FnOnce(&mut Batch)) {
    let key = (current_subtransaction(), index.oid().to_u32());
    BATCHES.with_borrow_mut(|batches| {
        let batch = batches.entry(key).or_insert_with(|| Batch::new(index));
        if batch.store != index.store() {
            batch.flush(key.1);
            *batch = Batch::new(index);
        }
        work(batch);
        // Half is left for the merge that may follow a flush.
        if HELD_BYTES.get() > memory_budget() / 2
            && let Some((key, largest)) = batches.iter_mut().max_by_key(|(_, batch)| batch.held_bytes)
        {
            largest.flush(key.1);
        }
    });
}

/// Flushes the batches that `is_wanted` picks. Their next rows go to the log again.
fn flush_batches(is_wanted: impl Fn(Key) -> bool) {
    if HELD_BYTES.get() > 0 {
        BATCHES.with_borrow_mut(|batches| {
            for (key, batch) in batches.iter_mut().filter(|(key, _)| is_wanted(**key)) {
                batch.flush(key.1);
                batch.logged_bytes = 0;
            }
        });
    }
}

#[pg_guard]
pub extern "C-unwind" fn flush_all_batches() {
    flush_batches(|_| true);
}

pub fn flush_batches_of(index: Oid) {
    flush_batches(|key| key.1 == index.to_u32());
}

/// A build reads the table, so it finds the rows that were held. It may reuse the old file, emptied.
pub fn forget_rebuilt(index: Oid) {
    BATCHES.with_borrow_mut(|batches| batches.remove(&(current_subtransaction(), index.to_u32())));
}

fn commit_from(subtransaction: SubTransactionId) {
    IS_COMMITTING.set(true);
    flush_batches(|key| key.0 >= subtransaction);
}

fn forget_from(subtransaction: SubTransactionId) {
    IS_COMMITTING.set(false);
    // A backend that is told to exit aborts without unwinding, perhaps in the middle of an insert.
    BATCHES.with(|batches| batches.try_borrow_mut().map(|mut batches| batches.split_off(&(subtransaction, 0))).ok());
}

#[pg_guard]
extern "C-unwind" fn on_transaction(event: XactEvent::Type, _argument: *mut c_void) {
    match event {
        XactEvent::XACT_EVENT_PRE_COMMIT | XactEvent::XACT_EVENT_PRE_PREPARE => commit_from(0),
        _ => forget_from(0),
    }
}

#[pg_guard]
extern "C-unwind" fn on_subtransaction(
    event: SubXactEvent::Type,
    id: SubTransactionId,
    _parent: SubTransactionId,
    _argument: *mut c_void,
) {
    match event {
        SubXactEvent::SUBXACT_EVENT_PRE_COMMIT_SUB => commit_from(id),
        SubXactEvent::SUBXACT_EVENT_COMMIT_SUB | SubXactEvent::SUBXACT_EVENT_ABORT_SUB => forget_from(id),
        _ => {}
    }
}

pub fn init() {
    // SAFETY: callbacks are set by the backend's only thread.
    unsafe {
        pg_sys::RegisterXactCallback(Some(on_transaction), std::ptr::null_mut());
        pg_sys::RegisterSubXactCallback(Some(on_subtransaction), std::ptr::null_mut());
    }
}
