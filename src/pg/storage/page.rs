//! Pages: pinning, locking, checking and WAL.
//!
//! After Postgres's page header comes a tag that says what the page is part of, then a checksum, then the payload,
//! which ends at `pd_lower`.

use std::cell::Cell;
use std::ptr::null_mut;

use pgrx::pg_sys::ForkNumber::{INIT_FORKNUM, MAIN_FORKNUM};
use pgrx::pg_sys::ReadBufferMode::{RBM_NORMAL, RBM_ZERO_AND_LOCK};
use pgrx::pg_sys::{self, BlockNumber, Buffer};
use pgrx::{PgSqlErrorCode, PgTryBuilder};

use super::Store;

pub const PAGE_SIZE: usize = pg_sys::BLCKSZ as usize;
pub const PAYLOAD_SIZE: usize = PAGE_SIZE - PAYLOAD;

const LOWER: usize = std::mem::offset_of!(pg_sys::PageHeaderData, pd_lower);
const OBJECT: usize = size_of::<pg_sys::PageHeaderData>();
const ORDINAL: usize = OBJECT + 8;
const CHECKSUM: usize = ORDINAL + 4;
const PAYLOAD: usize = CHECKSUM + 4;

/// Asks the buffer manager for a new block at the end of the file.
const NEW_BLOCK: BlockNumber = pg_sys::InvalidBlockNumber;

/// Which page of which object this is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tag {
    pub object: u64,
    pub ordinal: u32,
}

#[derive(Clone, Copy)]
pub enum Access {
    Read = pg_sys::BUFFER_LOCK_SHARE as isize,
    Write = pg_sys::BUFFER_LOCK_EXCLUSIVE as isize,
}

/// A page that stays pinned, and perhaps locked, until it is dropped.
pub struct Page {
    store: Store,
    block: BlockNumber,
    buffer: Buffer,
    is_locked: bool,
}

impl Page {
    fn bytes(&self) -> &[u8; PAGE_SIZE] {
        // SAFETY: the pin keeps the page in place. It is locked, or else part of a stream that nobody may change.
        unsafe { &*pg_sys::BufferGetPage(self.buffer).cast() }
    }

    pub fn tag(&self) -> Tag {
        let bytes = self.bytes();
        Tag { object: u64::from_le_bytes(field(bytes, OBJECT)), ordinal: u32::from_le_bytes(field(bytes, ORDINAL)) }
    }

    /// The payload, once the tag and the checksum have been found right.
    pub fn payload(&self, tag: Tag) -> &[u8] {
        let payload = self.unchecked_payload(tag);
        if crc32fast::hash(payload) != u32::from_le_bytes(field(self.bytes(), CHECKSUM)) {
            self.damaged("fails its checksum");
        }
        payload
    }

    fn unchecked_payload(&self, tag: Tag) -> &[u8] {
        if self.tag() != tag {
            self.damaged("is not the page that belongs there");
        }
        self.bytes().get(PAYLOAD..lower(self.bytes())).unwrap_or_else(|| self.damaged("has an impossible length"))
    }

    #[cold]
    pub fn damaged(&self, how: &str) -> ! {
        self.store.damaged(format!("Block {} {how}.", self.block))
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // An error ends in an abort, which releases every buffer.
        if std::thread::panicking() {
            return;
        }
        // SAFETY: we own one pin, and the lock if `is_locked`.
        unsafe {
            if self.is_locked {
                pg_sys::UnlockReleaseBuffer(self.buffer);
            } else {
                pg_sys::ReleaseBuffer(self.buffer);
            }
        }
    }
}

fn field<const N: usize>(page: &[u8; PAGE_SIZE], at: usize) -> [u8; N] {
    std::array::from_fn(|index| page[at + index])
}

fn lower(page: &[u8; PAGE_SIZE]) -> usize {
    u16::from_ne_bytes(field(page, LOWER)).into()
}

const RECENT_SLOTS: usize = 1 << 16;

/// `ReadRecentBuffer` does not tell the clock sweep that a page is in use, so one read in this many takes the long way.
const TOUCH_EVERY: u32 = 13;

thread_local! {
    /// The buffer in which each block was last found, by a hash of its address. Postgres checks the guess. On the heap,
    /// a new connection pays only for the pages of it that it touches.
    static RECENT: &'static [Cell<Buffer>] = Cell::from_mut(vec![0; RECENT_SLOTS].leak()).as_slice_of_cells();
    static READS: Cell<u32> = const { Cell::new(0) };
}

impl Store {
    pub(super) fn blocks(self) -> BlockNumber {
        // SAFETY: the relation is open.
        self.with_relation(|index| unsafe { pg_sys::RelationGetNumberOfBlocksInFork(index, MAIN_FORKNUM) })
    }

    pub(super) fn lock_page(self, block: BlockNumber, access: Access) -> Page {
        let (mut page, _) = self.pin(block);
        // Only the metapage is locked often enough to gain, and it is never read without its checksum.
        if block == 0 {
            self.remember(&page);
        }
        // SAFETY: the buffer is pinned, and this backend does not have it locked.
        unsafe { pg_sys::LockBuffer(page.buffer, access as i32) };
        page.is_locked = true;
        page
    }

    /// Copies from a page of a finished stream, which needs no lock. The checksum is tested when this backend first
    /// meets the page in a buffer; the tag every time.
    pub(super) fn copy_from_page(self, block: BlockNumber, tag: Tag, offset: usize, into: &mut [u8]) {
        let (page, is_known) = self.pin(block);
        let payload = if is_known { page.unchecked_payload(tag) } else { page.payload(tag) };
        into.copy_from_slice(payload.get(offset..offset + into.len()).unwrap_or_else(|| page.damaged("is too short")));
        self.remember(&page);
    }

    fn remember(self, page: &Page) {
        RECENT.with(|recent| recent[self.recent_slot(page.block)].set(page.buffer));
    }

    fn recent_slot(self, block: BlockNumber) -> usize {
        self.file[2].to_u32().wrapping_mul(0x9E37_79B1).wrapping_add(block) as usize % RECENT_SLOTS
    }

    /// Also says whether the page is in the buffer that it was last found in.
    fn pin(self, block: BlockNumber) -> (Page, bool) {
        let recent = RECENT.with(|recent| recent[self.recent_slot(block)].get());
        let reads = READS.replace(READS.get().wrapping_add(1));
        // SAFETY: a positive `recent` was once a shared buffer, and their number never changes.
        let is_pinned = recent > 0
            && !self.is_temporary
            && !reads.is_multiple_of(TOUCH_EVERY)
            && unsafe { pg_sys::ReadRecentBuffer(self.locator(), MAIN_FORKNUM, block, recent) };
        let buffer = if is_pinned { recent } else { self.read_buffer(block) };
        (Page { store: self, block, buffer, is_locked: false }, buffer == recent)
    }

    fn read_buffer(self, block: BlockNumber) -> Buffer {
        // SAFETY: the relation is open.
        let read = |index| unsafe { pg_sys::ReadBufferExtended(index, MAIN_FORKNUM, block, RBM_NORMAL, null_mut()) };
        // Postgres's own error names only a file, and offers no remedy.
        PgTryBuilder::new(|| self.with_relation(read))
            .catch_when(PgSqlErrorCode::ERRCODE_DATA_CORRUPTED, |_| {
                self.damaged(format!("Block {block} is missing, or is not a valid page."))
            })
            .execute()
    }

    /// Locks a block for overwriting, without reading it. The file grows to hold it if need be.
    pub(super) fn blank_page(self, block: BlockNumber) -> Page {
        // SAFETY: the relation is open, and grows only under its extension lock.
        let buffer = self.with_relation(|index| unsafe {
            let blank = |block| pg_sys::ReadBufferExtended(index, MAIN_FORKNUM, block, RBM_ZERO_AND_LOCK, null_mut());
            if block >= self.blocks() {
                pg_sys::LockRelationForExtension(index, pg_sys::ExclusiveLock as _);
                for _ in self.blocks()..=block {
                    pg_sys::UnlockReleaseBuffer(blank(NEW_BLOCK));
                }
                pg_sys::UnlockRelationForExtension(index, pg_sys::ExclusiveLock as _);
            }
            blank(block)
        });
        Page { store: self, block, buffer, is_locked: true }
    }

    /// Changes up to four pages, which are locked for writing, atomically.
    pub(super) fn write_pages(self, edits: &[(&Page, Edit<'_>)]) {
        // SAFETY: the pages stay locked until the record is finished, and each image is a whole page of our own.
        self.with_relation(|index| unsafe {
            let record = pg_sys::GenericXLogStart(index);
            for (page, edit) in edits {
                let flags = if matches!(edit, Edit::Create(..)) { pg_sys::GENERIC_XLOG_FULL_IMAGE } else { 0 };
                edit.apply(&mut *pg_sys::GenericXLogRegisterBuffer(record, page.buffer, flags as _).cast());
            }
            pg_sys::GenericXLogFinish(record);
        });
    }

    /// Writes the one page that an unlogged index is reset to after a crash. A generic record would not log it.
    pub(super) fn write_init_fork(self, tag: Tag, payload: &[u8]) {
        // SAFETY: nobody else can see the new fork, and the page is locked while it is changed and logged.
        self.with_relation(|index| unsafe {
            let buffer = pg_sys::ReadBufferExtended(index, INIT_FORKNUM, NEW_BLOCK, RBM_ZERO_AND_LOCK, null_mut());
            Edit::Create(tag, payload).apply(&mut *pg_sys::BufferGetPage(buffer).cast());
            pg_sys::CritSectionCount += 1;
            pg_sys::MarkBufferDirty(buffer);
            pg_sys::log_newpage_buffer(buffer, true);
            pg_sys::CritSectionCount -= 1;
            pg_sys::UnlockReleaseBuffer(buffer);
        });
    }
}

#[derive(Clone, Copy)]
pub enum Edit<'a> {
    /// Makes a page afresh, whatever it held.
    Create(Tag, &'a [u8]),
    Replace(&'a [u8]),
    Append(&'a [u8]),
}

impl Edit<'_> {
    fn apply(&self, page: &mut [u8; PAGE_SIZE]) {
        let (start, checksum, bytes) = match *self {
            Self::Create(tag, bytes) => {
                // SAFETY: a whole page, aligned as Postgres gave it to us.
                unsafe { pg_sys::PageInit(page.as_mut_ptr().cast(), PAGE_SIZE, 0) };
                page[OBJECT..ORDINAL].copy_from_slice(&tag.object.to_le_bytes());
                page[ORDINAL..CHECKSUM].copy_from_slice(&tag.ordinal.to_le_bytes());
                (PAYLOAD, 0, bytes)
            }
            Self::Replace(bytes) => (PAYLOAD, 0, bytes),
            Self::Append(bytes) => (lower(page), u32::from_le_bytes(field(page, CHECKSUM)), bytes),
        };
        let end = start + bytes.len();
        let mut hasher = crc32fast::Hasher::new_with_initial(checksum);
        hasher.update(bytes);
        page[start..end].copy_from_slice(bytes);
        page[CHECKSUM..PAYLOAD].copy_from_slice(&hasher.finalize().to_le_bytes());
        page[LOWER..LOWER + 2].copy_from_slice(&(end as u16).to_ne_bytes());
    }
}
