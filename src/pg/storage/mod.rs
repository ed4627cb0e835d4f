//! The engine's byte streams, kept in WAL-logged index pages. `README.md` beside this file argues why that is safe.

mod cache;
mod claim;
mod fault;
mod horizon;
mod log;
mod merge;
mod meta;
mod page;
mod policy;
mod space;
mod stream;
mod sweep;
mod verify;

use std::ffi::CStr;

use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, Oid};

pub use self::cache::Snapshot;
pub use self::claim::{Claim, Holder};
pub use self::log::Appended;
pub use self::meta::{FORMAT_VERSION, Settings};
pub use self::policy::{can_merge, memory_budget};
pub use self::space::Usage;
use super::column::to_utf8;
use super::error::Error;

#[cfg(feature = "pg15")]
type Locator = pg_sys::RelFileNode;
#[cfg(not(feature = "pg15"))]
type Locator = pg_sys::RelFileLocator;

/// The file of one index. It holds no Postgres resource, so it may be kept and dropped anywhere; it may be used while
/// the transaction has a lock on the index.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Store {
    oid: Oid,
    /// Tablespace, database and file number: a `Locator`, which cannot be compared.
    file: [Oid; 3],
    is_temporary: bool,
}

impl Store {
    /// # Safety
    /// `index` is an open bm25 index that has storage.
    pub unsafe fn of(index: pg_sys::Relation) -> Self {
        // SAFETY: the caller's promise; a locator is three OIDs.
        unsafe {
            #[cfg(feature = "pg15")]
            let locator = (*index).rd_node;
            #[cfg(not(feature = "pg15"))]
            let locator = (*index).rd_locator;
            Self {
                oid: (*index).rd_id,
                file: std::mem::transmute::<Locator, [Oid; 3]>(locator),
                is_temporary: (*(*index).rd_rel).relpersistence as u8 == pg_sys::RELPERSISTENCE_TEMP,
            }
        }
    }

    fn locator(self) -> Locator {
        // SAFETY: the reverse of what `of` did.
        unsafe { std::mem::transmute::<[Oid; 3], Locator>(self.file) }
    }

    /// Lends the open relation. If `work` raises an error, the abort closes it.
    fn with_relation<T>(self, work: impl FnOnce(pg_sys::Relation) -> T) -> T {
        // SAFETY: any OID may be looked up.
        let relation = unsafe { pg_sys::RelationIdGetRelation(self.oid) };
        assert!(!relation.is_null(), "index {:?} was dropped while in use", self.oid);
        let result = work(relation);
        // SAFETY: opened above.
        unsafe { pg_sys::RelationClose(relation) };
        result
    }

    pub fn name(self) -> String {
        self.with_relation(|relation| {
            // SAFETY: an open relation has a catalog row, whose name ends with a zero byte.
            to_utf8(unsafe { CStr::from_ptr((*(*relation).rd_rel).relname.data.as_ptr()) }.to_bytes()).into_owned()
        })
    }

    /// Raises the error for any kind of damage. `detail` is a sentence.
    #[cold]
    pub fn damaged(self, detail: impl Into<String>) -> ! {
        Error::new(PgSqlErrorCode::ERRCODE_INDEX_CORRUPTED, format!("index \"{}\" is damaged", self.name()))
            .detail(detail)
            .hint("Rebuild it with REINDEX.")
            .raise()
    }
}
