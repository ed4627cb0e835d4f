//! The merger: a background worker that takes flushes and merges off rapid inserts, and leaves soon after they stop.
//!
//! Nothing depends on it. When there is none, or it falls behind, inserts do the work themselves. It waits for no lock,
//! and holds one on the index only for a step at a time.

use std::cell::Cell;
use std::time::{Duration, Instant};

use pgrx::bgworkers::{BackgroundWorker, BackgroundWorkerBuilder, SignalWakeFlags};
use pgrx::pg_sys::{Datum, Oid};
use pgrx::prelude::*;
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

use crate::pg::index::{Index, is_bm25};
use crate::pg::storage::{Claim, Holder, Store};

static MAX_MERGERS: GucSetting<i32> = GucSetting::<i32>::new(2);

/// A process is worth starting for a backend that fills this many logs within `IDLE`.
const RAPID: u32 = 4;
const IDLE: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(5);

thread_local! {
    /// Since when this backend has filled how many logs.
    static PACE: Cell<(Instant, u32)> = Cell::new((Instant::now(), 0));
}

pub fn init() {
    GucRegistry::define_int_guc(
        c"bm25.max_mergers",
        c"Sets the maximum number of background workers that merge bm25 indexes during rapid inserts.",
        c"With none, inserts make those merges themselves.",
        &MAX_MERGERS,
        0,
        1024,
        GucContext::Suset,
        GucFlags::default(),
    );
}

/// What an index's merger holds for as long as it serves.
fn post(index: Oid, holder: Holder) -> Option<Claim> {
    // SAFETY: reads the backend's state.
    Claim::acquire(unsafe { pg_sys::MyDatabaseId }, index, 0, holder)
}

/// One of the whole server's `bm25.max_mergers` seats.
fn seat(holder: Holder) -> Option<Claim> {
    (0..MAX_MERGERS.get() as u64).find_map(|seat| Claim::acquire(Oid::INVALID, Oid::INVALID, seat, holder))
}

fn is_pace_rapid() -> bool {
    let (since, logs) = PACE.get();
    let (since, logs) = if since.elapsed() > IDLE { (Instant::now(), 1) } else { (since, logs + 1) };
    PACE.set((since, logs % RAPID));
    logs == RAPID
}

/// The housekeeping after an insert has filled a log, or written a segment of `written` bytes.
pub fn after_insert(index: &Index, written: u64) {
    let has_merger = post(index.oid(), Holder::Transaction).is_none();
    if !has_merger && written == 0 && is_pace_rapid() && is_open_to_others(index) && seat(Holder::Transaction).is_some()
    {
        // SAFETY: reads the backend's state.
        let argument = u64::from(unsafe { pg_sys::MyDatabaseId }.to_u32()) << 32 | u64::from(index.oid().to_u32());
        let worker = BackgroundWorkerBuilder::new("bm25 merger").set_library("bm25").set_function("bm25_merger");
        // It fails if `max_worker_processes` are running, and then we do without.
        worker.enable_spi_access().set_argument(Some(argument.into())).load_dynamic().ok();
    }
    index.store().keep_up(written, has_merger);
}

fn is_open_to_others(index: &Index) -> bool {
    // SAFETY: the index is open.
    unsafe {
        !(*index.raw()).rd_islocaltemp
            && !pg_sys::CheckRelationLockedByMe(index.raw(), pg_sys::AccessExclusiveLock as _, false)
    }
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn bm25_merger(argument: Datum) {
    let (database, index) = (Oid::from((argument.value() >> 32) as u32), Oid::from(argument.value() as u32));
    BackgroundWorker::attach_signal_handlers(SignalWakeFlags::SIGTERM);
    BackgroundWorker::connect_worker_to_spi_by_oid(Some(database), None);
    let Some(_seat) = seat(Holder::Session) else { return };
    let Some(post) = post(index, Holder::Session) else { return };
    let mut last_work = Instant::now();
    while last_work.elapsed() < IDLE {
        let Some(has_worked) = step(index, |store| store.catch_up(false)) else { return };
        if has_worked {
            last_work = Instant::now();
        }
        if !BackgroundWorker::wait_latch(Some(if has_worked { Duration::ZERO } else { POLL })) {
            return;
        }
    }
    // From here on, no insert leaves anything to us.
    drop(post);
    while step(index, |store| store.catch_up(true)) == Some(true) && BackgroundWorker::wait_latch(Some(Duration::ZERO))
    {
    }
}

/// `None` if the index has been dropped, or somebody has it locked or is waiting to. It takes no snapshot, which would
/// hold back VACUUM: like VACUUM, it claims what it reads.
fn step(index: Oid, work: impl FnOnce(Store) -> bool) -> Option<bool> {
    // SAFETY: any OID may be tried, and the relation stays open while it is used. An error ends the process.
    unsafe {
        pg_sys::StartTransactionCommand();
        let mut result = None;
        if pg_sys::ConditionalLockRelationOid(index, pg_sys::RowExclusiveLock as _) {
            let relation = pg_sys::try_relation_open(index, pg_sys::NoLock as _);
            if !relation.is_null() {
                result = is_bm25(relation).then(|| work(Index::from_raw(relation).store()));
                pg_sys::relation_close(relation, pg_sys::NoLock as _);
            }
        }
        pg_sys::CommitTransactionCommand();
        result
    }
}
