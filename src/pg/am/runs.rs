//! A build's runs: segments that wait in temporary files to be merged, so that the index's file has no gaps.

use std::cell::Cell;
use std::rc::Rc;

use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, BufFile};

use crate::pg::error::Error;
use crate::pg::storage::{Store, can_merge};
use crate::row::Schema;
use crate::segment::{self, Segment, Sink, Source};

/// A temporary file that is first written, then read. Postgres deletes it.
pub struct TempFile {
    file: *mut BufFile,
    len: Cell<u64>,
}

impl TempFile {
    pub fn private() -> Rc<Self> {
        // SAFETY: the new file is ours.
        unsafe { Self::from_raw(pg_sys::BufFileCreateTemp(false)) }
    }

    /// # Safety
    /// `file` is open, and nothing else closes it.
    pub unsafe fn from_raw(file: *mut BufFile) -> Rc<Self> {
        Rc::new(Self { file, len: Cell::new(0) })
    }

    pub fn len(&self) -> u64 {
        self.len.get()
    }

    pub fn append(&self, bytes: &[u8]) {
        // SAFETY: the file is open, and the bytes are only read.
        unsafe { pg_sys::BufFileWrite(self.file, bytes.as_ptr().cast_mut().cast(), bytes.len()) };
        self.len.set(self.len() + bytes.len() as u64);
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) {
        const FROM_START: i32 = 0;
        // SAFETY: the file is open, and at most `into.len()` bytes are stored.
        let is_read = unsafe {
            pg_sys::BufFileSeek(self.file, 0, offset as _, FROM_START) == 0
                && pg_sys::BufFileRead(self.file, into.as_mut_ptr().cast(), into.len()) == into.len()
        };
        if !is_read {
            unreadable("it is too short");
        }
    }

    /// Appends the segment that `produce` writes.
    pub fn add_run(self: &Rc<Self>, produce: impl FnOnce(&mut dyn Sink) -> u32) -> Run {
        let start = self.len();
        let rows = produce(&mut &**self);
        Run { file: self.clone(), start, len: self.len() - start, rows }
    }
}

impl Sink for &TempFile {
    fn write(&mut self, bytes: &[u8]) {
        self.append(bytes);
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the file is open and ours.
            unsafe { pg_sys::BufFileClose(self.file) };
        }
    }
}

fn unreadable(why: &str) -> ! {
    Error::new(PgSqlErrorCode::ERRCODE_IO_ERROR, format!("could not read a temporary file of the index build: {why}"))
        .raise()
}

#[derive(Clone)]
pub struct Run {
    pub file: Rc<TempFile>,
    pub start: u64,
    pub len: u64,
    pub rows: u32,
}

impl Source for Run {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, offset: u64, into: &mut [u8]) {
        self.file.read(self.start + offset, into);
    }

    fn damaged(&self, what: &str) -> ! {
        unreadable(what)
    }
}

fn rows_of(runs: &[Run]) -> u64 {
    runs.iter().map(|run| u64::from(run.rows)).sum()
}

fn merge(runs: &[Run], sink: &mut dyn Sink) -> u32 {
    if let [run] = runs {
        let mut buffer = vec![0; 1 << 16];
        for offset in (0..run.len).step_by(buffer.len()) {
            let piece = &mut buffer[..(run.len - offset).min(1 << 16) as usize];
            run.read(offset, piece);
            sink.write(piece);
        }
        return run.rows;
    }
    segment::merge(&runs.iter().map(|run| Segment::open(Rc::new(run.clone()))).collect::<Vec<_>>(), sink)
}

/// Cuts the runs into groups that can each be merged within the memory budget.
fn groups<'a>(schema: &Schema, mut runs: &'a [Run]) -> Vec<&'a [Run]> {
    let mut groups = Vec::new();
    while !runs.is_empty() {
        let size = (2..=runs.len()).take_while(|&size| can_merge(schema, rows_of(&runs[..size]), size)).last();
        groups.extend(runs.split_off(..size.unwrap_or(1)));
    }
    groups
}

/// Merges the runs into as few segments of the index as memory allows.
pub fn store_runs(store: Store, schema: &Schema, mut runs: Vec<Run>) {
    loop {
        let groups = groups(schema, &runs);
        let could_go_on = groups.len() < runs.len()
            && groups.array_windows().any(|[first, second]| can_merge(schema, rows_of(first) + rows_of(second), 2));
        if !could_go_on {
            for group in groups {
                let (written, rows) = store.write(group.iter().map(|run| run.len).sum(), |sink| merge(group, sink));
                store.add_segment(written, rows);
            }
            return;
        }
        let file = TempFile::private();
        runs = groups.into_iter().map(|group| file.add_run(|sink| merge(group, sink))).collect();
    }
}
