//! When retired blocks may be used again.
//!
//! A search that can read them took its snapshot before they were unlinked, so its `xmin` is at most their stamp.

use pgrx::pg_sys::{self, TransactionId};

use super::{Locator, Snapshot, Store};

pub fn next_transaction() -> u64 {
    // SAFETY: takes its own lock.
    unsafe { pg_sys::ReadNextFullTransactionId().value }
}

/// No search, here or on a standby that sends feedback, needs blocks with this stamp or an older one.
///
/// Postgres's own horizon would also count running writers, this one among them. Then a long `COPY` could reuse nothing
/// that its merges free, nor an `UPDATE` what the `VACUUM` just before it freed.
pub fn newest_unneeded_stamp(store: Store) -> u64 {
    let next = next_transaction();
    let widen =
        |xmin: TransactionId| next.wrapping_add_signed((xmin.into_inner().wrapping_sub(next as u32) as i32).into());
    let xmins = snapshot_xmins(store).into_iter().filter(|&xmin| xmin >= TransactionId::FIRST_NORMAL);
    xmins.map(|xmin| widen(xmin) - 1).fold(newest_logged_transaction() + 1, u64::min)
}

fn snapshot_xmins(store: Store) -> Vec<TransactionId> {
    let mut xmins = Vec::new();
    // SAFETY: the array of processes never moves, and Postgres itself reads these fields while they change. A search
    // sets its xmin before it locks the metapage, and keeps it set, so the lock that we hold makes it visible to us.
    unsafe {
        if Snapshot::any_is_held() {
            xmins.push((*pg_sys::MyProc).xmin);
        }
        if store.is_temporary {
            return xmins;
        }
        let all = &*pg_sys::ProcGlobal;
        for process in (0..all.allProcCount as usize).map(|number| all.allProcs.add(number)) {
            let flags = u32::from((&raw const (*process).statusFlags).read_volatile());
            let database = (&raw const (*process).databaseId).read_volatile();
            let is_alive = (&raw const (*process).pid).read_volatile() != 0;
            let is_concerned = [pg_sys::MyDatabaseId, pg_sys::InvalidOid].contains(&database)
                || flags & pg_sys::PROC_AFFECTS_ALL_HORIZONS != 0;
            // VACUUM claims what it reads.
            if is_alive && is_concerned && process != pg_sys::MyProc && flags & pg_sys::PROC_IN_VACUUM == 0 {
                xmins.push((&raw const (*process).xmin).read_volatile());
            }
        }
        let (mut slots, mut catalogs) = (TransactionId::INVALID, TransactionId::INVALID);
        pg_sys::ProcArrayGetReplicationSlotXmin(&mut slots, &mut catalogs);
        xmins.push(slots);
    }
    xmins
}

/// A standby has heard of this transaction once it reads our next record. It ignores a warning about a stamp that lies
/// in its future.
fn newest_logged_transaction() -> u64 {
    // SAFETY: one aligned read of shared memory, whose value only rises.
    unsafe {
        #[cfg(any(feature = "pg15", feature = "pg16"))]
        let shared = pg_sys::ShmemVariableCache;
        #[cfg(not(any(feature = "pg15", feature = "pg16")))]
        let shared = pg_sys::TransamVariables;
        let completed = (&raw const (*shared).latestCompletedXid.value).read_volatile();
        completed.max(pg_sys::GetCurrentFullTransactionIdIfAny().value)
    }
}

/// Btree's `xl_btree_reuse_page`. Replaying it does nothing but end the snapshots whose `xmin` is at most `stamp`.
#[repr(C)]
struct ReuseRecord {
    locator: Locator,
    block: pg_sys::BlockNumber,
    stamp: u64,
    #[cfg(not(feature = "pg15"))]
    is_catalog: bool,
}

const XLOG_BTREE_REUSE_PAGE: u8 = 0xD0;

/// Makes standbys wait for, or cancel, the queries that may still read blocks with this stamp.
pub fn warn_standbys(store: Store, stamp: u64) {
    let mut record = ReuseRecord {
        locator: store.locator(),
        block: 0,
        stamp,
        #[cfg(not(feature = "pg15"))]
        is_catalog: false,
    };
    let len = std::mem::offset_of!(ReuseRecord, stamp) + size_of::<u64>() + usize::from(!cfg!(feature = "pg15"));
    // SAFETY: the relation is open, and `record` outlives the insertion.
    store.with_relation(|index| unsafe {
        let is_logged = (*(*index).rd_rel).relpersistence as u8 == pg_sys::RELPERSISTENCE_PERMANENT;
        if is_logged && pg_sys::wal_level >= pg_sys::WalLevel::WAL_LEVEL_REPLICA as i32 {
            pg_sys::XLogBeginInsert();
            pg_sys::XLogRegisterData((&raw mut record).cast(), len as _);
            pg_sys::XLogInsert(pg_sys::RmgrIds::RM_BTREE_ID as _, XLOG_BTREE_REUSE_PAGE);
        }
    });
}
