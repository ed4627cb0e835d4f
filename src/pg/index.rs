//! An open bm25 index.

use std::cell::OnceCell;

use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, ItemPointerData, LOCKMODE, Oid, Relation};

use super::am;
use super::column::Layout;
use super::error::Error;
use super::options::Options;
use super::storage::{Settings, Snapshot, Store};
use crate::row::{Schema, Tid};
use crate::text::Analyzer;

/// Holds a reference in the relation cache, so it must be dropped under the resource owner that opened it, or forgotten
/// if that has aborted. Each part of it is looked up when first asked for.
pub struct Index {
    raw: Relation,
    is_owned: bool,
    layout: OnceCell<Layout>,
    options: OnceCell<Options>,
    settings: OnceCell<Settings>,
}

/// # Safety
/// `relation` is open.
pub unsafe fn is_bm25(relation: Relation) -> bool {
    // SAFETY: the caller's promise; only an index has an index access method.
    unsafe { (*relation).rd_indam.as_ref() }.is_some_and(am::is_ours)
}

pub fn tid_of(pointer: ItemPointerData) -> Tid {
    Tid::from(pointer.ip_blkid.bi_hi) << 32 | Tid::from(pointer.ip_blkid.bi_lo) << 16 | Tid::from(pointer.ip_posid)
}

pub fn pointer_to(tid: Tid) -> ItemPointerData {
    let ip_blkid = pg_sys::BlockIdData { bi_hi: (tid >> 32) as u16, bi_lo: (tid >> 16) as u16 };
    ItemPointerData { ip_blkid, ip_posid: tid as u16 }
}

impl Index {
    /// The lock is kept until the transaction ends. Raises an error if the relation is not a bm25 index.
    pub fn open(oid: Oid, lock: LOCKMODE) -> Self {
        // SAFETY: any OID may be tried, and what is returned is open.
        unsafe {
            let index = Self::new(pg_sys::index_open(oid, lock), true);
            if !is_bm25(index.raw) {
                let message = format!("\"{}\" is not a bm25 index", index.name());
                Error::new(PgSqlErrorCode::ERRCODE_WRONG_OBJECT_TYPE, message).raise();
            }
            index
        }
    }

    /// # Safety
    /// `raw` is a bm25 index that stays open for as long as the result is used.
    pub unsafe fn from_raw(raw: Relation) -> Self {
        Self::new(raw, false)
    }

    fn new(raw: Relation, is_owned: bool) -> Self {
        Self { raw, is_owned, layout: OnceCell::new(), options: OnceCell::new(), settings: OnceCell::new() }
    }

    pub fn raw(&self) -> Relation {
        self.raw
    }

    fn class(&self) -> &pg_sys::FormData_pg_class {
        // SAFETY: an open relation has a catalog row.
        unsafe { &*(*self.raw).rd_rel }
    }

    pub fn oid(&self) -> Oid {
        self.class().oid
    }

    pub fn name(&self) -> String {
        // SAFETY: a name ends with a zero byte.
        let name = unsafe { std::ffi::CStr::from_ptr(self.class().relname.data.as_ptr()) };
        super::column::to_utf8(name.to_bytes()).into_owned()
    }

    pub fn is_partitioned(&self) -> bool {
        self.class().relkind as u8 == pg_sys::RELKIND_PARTITIONED_INDEX
    }

    pub fn is_valid(&self) -> bool {
        // SAFETY: an open index has a row in `pg_index`.
        unsafe { (*(*self.raw).rd_index).indisvalid }
    }

    pub fn layout(&self) -> &Layout {
        // SAFETY: the index is open.
        self.layout.get_or_init(|| unsafe { Layout::of(self.raw) })
    }

    pub fn options(&self) -> &Options {
        // SAFETY: the index is open.
        self.options.get_or_init(|| unsafe { Options::of(self.raw) })
    }

    /// What a build would use now.
    pub fn declared_settings(&self) -> Settings {
        let (options, layout) = (self.options(), self.layout());
        Settings {
            analyzer: Analyzer { language: options.language, keep_accents: options.keep_accents },
            schema: Schema { fields: layout.fields.len(), columns: layout.columns.len(), positions: options.positions },
        }
    }

    /// As built; for a partitioned index, which has no storage, as declared.
    pub fn settings(&self) -> Settings {
        *self
            .settings
            .get_or_init(|| if self.is_partitioned() { self.declared_settings() } else { self.store().settings() })
    }

    pub fn analyzer(&self) -> Analyzer {
        self.settings().analyzer
    }

    pub fn schema(&self) -> Schema {
        self.settings().schema
    }

    /// Raises an error if this session cannot read the index's pages.
    pub fn store(&self) -> Store {
        assert!(!self.is_partitioned(), "a partitioned index has no storage");
        let unreadable = |reason: &str| {
            let message = format!("cannot read index \"{}\"", self.name());
            Error::new(PgSqlErrorCode::ERRCODE_FEATURE_NOT_SUPPORTED, message).detail(reason).raise()
        };
        // SAFETY: the index is open, and has storage.
        unsafe {
            match self.class().relpersistence as u8 {
                pg_sys::RELPERSISTENCE_TEMP if !(*self.raw).rd_islocaltemp => {
                    unreadable("It is on a temporary table of another session.")
                }
                pg_sys::RELPERSISTENCE_UNLOGGED if pg_sys::RecoveryInProgress() => {
                    unreadable("It is on an unlogged table, and the server is in recovery.")
                }
                _ => Store::of(self.raw),
            }
        }
    }

    /// The index as it is now, with every row that this transaction has inserted.
    pub fn view(&self) -> Snapshot {
        am::flush_batches_of(self.oid());
        self.store().snapshot()
    }

    /// Rises whenever VACUUM removes rows from the index, and before it removes them from the table.
    pub fn vacuum_count(&self) -> u64 {
        self.store().vacuum_count()
    }

    /// Adds one to `idx_scan`.
    pub fn count_scan(&self) {
        // SAFETY: what the macro `pgstat_count_index_scan` does, to an open relation.
        unsafe {
            if (*self.raw).pgstat_info.is_null() && (*self.raw).pgstat_enabled {
                pg_sys::pgstat_assoc_relation(self.raw);
            }
            if let Some(status) = (*self.raw).pgstat_info.as_mut() {
                #[cfg(feature = "pg15")]
                let scans = &mut status.t_counts.t_numscans;
                #[cfg(not(feature = "pg15"))]
                let scans = &mut status.counts.numscans;
                *scans += 1;
            }
        }
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        // SAFETY: we opened it. An abort, on its way or under way, closes it for us.
        unsafe {
            if self.is_owned && !std::thread::panicking() && pg_sys::IsTransactionState() {
                pg_sys::index_close(self.raw, pg_sys::NoLock as _);
            }
        }
    }
}
