//! A build with parallel workers. Each scans part of the table into a shared temporary file, which ends with a list of
//! its runs and then that list's length.

use std::ffi::CString;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use pgrx::pg_sys::{Oid, ParallelContext, ParallelTableScanDescData, SharedFileSet};
use pgrx::prelude::*;

use super::build::{Gathered, finish, gather, report, spill};
use super::runs::{Run, TempFile};
use super::table::TableScan;
use crate::pg::index::Index;
use crate::pg::storage::memory_budget;

const SHARED_KEY: u64 = 1;
const SCAN_KEY: u64 = 2;

/// In dynamic shared memory.
struct Shared {
    table: Oid,
    index: Oid,
    is_concurrent: bool,
    /// The bytes that each process may use.
    budget: usize,
    files: SharedFileSet,
    table_rows: AtomicU64,
    index_rows: AtomicU64,
    has_broken_hot_chain: AtomicBool,
}

/// The leader's handle on its workers.
pub struct Team {
    context: *mut ParallelContext,
    snapshot: pg_sys::Snapshot,
}

fn file_name(worker: i32) -> CString {
    CString::new(format!("runs{worker}")).expect("a number has no zero byte")
}

impl Team {
    /// `None` if the table is too small for workers, or none can be had.
    ///
    /// # Safety
    /// As for `TableScan::run`.
    pub unsafe fn launch(scan: &TableScan<'_>) -> Option<Self> {
        // SAFETY: these are the steps of Postgres's own parallel btree build.
        unsafe {
            let (table, index, is_concurrent) = ((*scan.table).rd_id, scan.index.oid(), (*scan.info).ii_Concurrent);
            let is_empty = pg_sys::RelationGetNumberOfBlocksInFork(scan.table, pg_sys::ForkNumber::MAIN_FORKNUM) == 0;
            if is_empty || pg_sys::IsInParallelMode() || !pg_sys::ActiveSnapshotSet() {
                return None;
            }
            let workers = pg_sys::plan_create_index_workers(table, index);
            if workers == 0 {
                return None;
            }
            let snapshot = match is_concurrent {
                true => pg_sys::RegisterSnapshot(pg_sys::GetTransactionSnapshot()),
                false => &raw mut pg_sys::SnapshotAnyData,
            };
            pg_sys::EnterParallelMode();
            let context = pg_sys::CreateParallelContext(c"bm25".as_ptr(), c"bm25_build_worker".as_ptr(), workers);
            let team = Self { context, snapshot };
            let scan_size = pg_sys::table_parallelscan_estimate(scan.table, snapshot);
            for size in [size_of::<Shared>(), scan_size] {
                (*context).estimator.space_for_chunks += size.next_multiple_of(pg_sys::ALIGNOF_BUFFER as usize);
                (*context).estimator.number_of_keys += 1;
            }
            pg_sys::InitializeParallelDSM(context);
            if !(*context).seg.is_null() {
                let shared = team.allocate::<Shared>(SHARED_KEY, size_of::<Shared>());
                shared.write(Shared {
                    table,
                    index,
                    is_concurrent,
                    budget: memory_budget() / (workers as usize + 1),
                    files: SharedFileSet::default(),
                    table_rows: AtomicU64::new(0),
                    index_rows: AtomicU64::new(0),
                    has_broken_hot_chain: AtomicBool::new(false),
                });
                pg_sys::SharedFileSetInit(&raw mut (*shared).files, (*context).seg);
                pg_sys::table_parallelscan_initialize(scan.table, team.allocate(SCAN_KEY, scan_size), snapshot);
                pg_sys::LaunchParallelWorkers(context);
            }
            if (*context).nworkers_launched == 0 {
                team.dismiss();
                return None;
            }
            Some(team)
        }
    }

    /// # Safety
    /// Room for `size` bytes was asked for.
    unsafe fn allocate<T>(&self, key: u64, size: usize) -> *mut T {
        // SAFETY: the caller's promise.
        unsafe {
            let chunk = pg_sys::shm_toc_allocate((*self.context).toc, size);
            pg_sys::shm_toc_insert((*self.context).toc, key, chunk);
            chunk.cast()
        }
    }

    /// Takes the leader's share of the scan, then merges everybody's runs. Returns the table's count of rows.
    ///
    /// # Safety
    /// `scan` is the one that the team was launched for.
    pub unsafe fn build(self, scan: TableScan<'_>) -> f64 {
        let (index, info) = (scan.index, scan.info);
        // SAFETY: the shared memory lasts until the team is dismissed, and a worker's file is whole once it has ended.
        unsafe {
            let shared = pg_sys::shm_toc_lookup((*self.context).toc, SHARED_KEY, false).cast::<Shared>();
            let mut runs = take_part((*self.context).toc, scan, &TempFile::private());
            pg_sys::WaitForParallelWorkersToFinish(self.context);
            for worker in 0..(*self.context).nworkers_launched {
                const READ_ONLY: i32 = 0;
                let file = pg_sys::BufFileOpenFileSet(
                    &raw mut (*shared).files.fs,
                    file_name(worker).as_ptr(),
                    READ_ONLY,
                    false,
                );
                runs.extend(listed_runs(&TempFile::from_raw(file), pg_sys::BufFileSize(file) as u64));
            }
            report(pg_sys::PROGRESS_CREATEIDX_TUPLES_DONE, (*shared).index_rows.load(Relaxed) as i64);
            (*info).ii_BrokenHotChain |= (*shared).has_broken_hot_chain.load(Relaxed);
            let table_rows = (*shared).table_rows.load(Relaxed) as f64;
            finish(index, runs);
            self.dismiss();
            table_rows
        }
    }

    fn dismiss(self) {
        // SAFETY: undoes `launch`. After an error, the abort does.
        unsafe {
            pg_sys::DestroyParallelContext(self.context);
            pg_sys::ExitParallelMode();
            if self.snapshot != &raw mut pg_sys::SnapshotAnyData {
                pg_sys::UnregisterSnapshot(self.snapshot);
            }
        }
    }
}

/// # Safety
/// `toc` is a team's, and `scan` is of its index.
unsafe fn take_part(toc: *mut pg_sys::shm_toc, scan: TableScan<'_>, file: &Rc<TempFile>) -> Vec<Run> {
    // SAFETY: the caller's promise. Of `Shared`, we borrow only fields that are constant or atomic.
    unsafe {
        let shared = pg_sys::shm_toc_lookup(toc, SHARED_KEY, false).cast::<Shared>();
        let state = pg_sys::shm_toc_lookup(toc, SCAN_KEY, false).cast::<ParallelTableScanDescData>();
        let scan = TableScan { scan: pg_sys::table_beginscan_parallel(scan.table, state), ..scan };
        let info = scan.info;
        let mut count_rows = |rows| (*shared).index_rows.fetch_add(rows, Relaxed) + rows;
        let Gathered { mut runs, rest, table_rows } =
            gather(scan, (*shared).budget, &mut || file.clone(), &mut count_rows);
        runs.extend(spill(rest, &mut || file.clone()));
        (*shared).table_rows.fetch_add(table_rows as u64, Relaxed);
        (*shared).has_broken_hot_chain.fetch_or((*info).ii_BrokenHotChain, Relaxed);
        runs
    }
}

fn list_runs(file: &TempFile, runs: &[Run]) {
    let list: Vec<[u64; 3]> = runs.iter().map(|run| [run.start, run.len, run.rows.into()]).collect();
    file.append(bytemuck::cast_slice(&list));
    file.append(&(list.len() as u64).to_ne_bytes());
}

fn listed_runs(file: &Rc<TempFile>, size: u64) -> Vec<Run> {
    let mut count = [0; 8];
    file.read(size - 8, &mut count);
    let mut list = vec![[0_u64; 3]; u64::from_ne_bytes(count) as usize];
    file.read(size - 8 - size_of_val(&list[..]) as u64, bytemuck::cast_slice_mut(&mut list));
    list.into_iter().map(|[start, len, rows]| Run { file: file.clone(), start, len, rows: rows as u32 }).collect()
}

#[pg_guard]
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn bm25_build_worker(segment: *mut pg_sys::dsm_segment, toc: *mut pg_sys::shm_toc) {
    // SAFETY: the leader filled the shared memory, and holds the same locks, which its workers may share.
    unsafe {
        let shared = pg_sys::shm_toc_lookup(toc, SHARED_KEY, false).cast::<Shared>();
        let (table_lock, index_lock) = match (*shared).is_concurrent {
            true => (pg_sys::ShareUpdateExclusiveLock, pg_sys::RowExclusiveLock),
            false => (pg_sys::ShareLock, pg_sys::AccessExclusiveLock),
        };
        let table = pg_sys::table_open((*shared).table, table_lock as _);
        let index = Index::open((*shared).index, index_lock as _);
        let info = pg_sys::BuildIndexInfo(index.raw());
        (*info).ii_Concurrent = (*shared).is_concurrent;
        pg_sys::SharedFileSetAttach(&raw mut (*shared).files, segment);
        let name = file_name(pg_sys::ParallelWorkerNumber);
        let file = TempFile::from_raw(pg_sys::BufFileCreateFileSet(&raw mut (*shared).files.fs, name.as_ptr()));
        let scan = TableScan { table, index: &index, info, scan: std::ptr::null_mut(), reports_progress: false };
        list_runs(&file, &take_part(toc, scan, &file));
        pg_sys::table_close(table, pg_sys::NoLock as _);
    }
}
