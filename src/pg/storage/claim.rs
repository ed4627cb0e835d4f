//! Heavyweight locks on objects. Only the holder of a part's claim may replace the part, and a reservation lasts as long
//! as its writer holds the claim. Postgres releases a claim whose holder fails or dies.

use pgrx::pg_sys::{self, LockAcquireResult, Oid};

use super::meta::Part;
use super::{Store, fault};

const MODE: pg_sys::LOCKMODE = pg_sys::ExclusiveLock as _;

pub struct Claim {
    tag: pg_sys::LOCKTAG,
    is_for_session: bool,
}

/// Who takes a claim, and whether they wait for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    Transaction,
    WaitingTransaction,
    Session,
}

impl Claim {
    /// `None` if the object is claimed, even by this backend.
    pub fn acquire(database: Oid, index: Oid, id: u64, holder: Holder) -> Option<Self> {
        // Nothing else takes tuple locks on an index.
        let tag = pg_sys::LOCKTAG {
            locktag_field1: database.to_u32(),
            locktag_field2: index.to_u32(),
            locktag_field3: id as u32,
            locktag_field4: (id >> 32) as u16,
            locktag_type: pg_sys::LockTagType::LOCKTAG_TUPLE as _,
            locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as _,
        };
        let is_for_session = holder == Holder::Session;
        // SAFETY: the tag is complete.
        let result = unsafe { pg_sys::LockAcquire(&tag, MODE, is_for_session, holder != Holder::WaitingTransaction) };
        let claim = (result != LockAcquireResult::LOCKACQUIRE_NOT_AVAIL).then(|| Self { tag, is_for_session });
        claim.filter(|_| result == LockAcquireResult::LOCKACQUIRE_OK)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: we hold this lock.
            unsafe { pg_sys::LockRelease(&self.tag, MODE, self.is_for_session) };
        }
    }
}

/// A part that nobody else will change or retire.
pub struct Claimed {
    pub part: Part,
    _claim: Option<Claim>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum IfBusy {
    Skip,
    Wait,
}

impl Store {
    pub(super) fn claim(self, id: u64, if_busy: IfBusy) -> Option<Claim> {
        let holder = if if_busy == IfBusy::Wait { Holder::WaitingTransaction } else { Holder::Transaction };
        Claim::acquire(self.file[1], self.oid, id, holder)
    }

    /// Claims those of the parts that still exist. Waiting in rising order of id cannot deadlock.
    pub(super) fn claim_parts(self, ids: impl IntoIterator<Item = u64>, if_busy: IfBusy) -> Vec<Claimed> {
        let mut ids: Vec<u64> = ids.into_iter().collect();
        ids.sort_unstable();
        let claim = |id| match if_busy == IfBusy::Wait && fault::is_on("ignore_claims") {
            false => self.claim(id, if_busy).map(|claim| (id, Some(claim))),
            true => Some((id, None)),
        };
        let claims: Vec<_> = ids.into_iter().filter_map(claim).collect();
        if claims.is_empty() {
            return Vec::new();
        }
        // The last holder may have changed a part, so read them only now.
        let meta = self.meta();
        claims.into_iter().filter_map(|(id, _claim)| Some(Claimed { part: meta.part(id)?.clone(), _claim })).collect()
    }
}
