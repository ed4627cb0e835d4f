//! `CREATE INDEX`. Each process gathers rows in memory and spills them as runs; the leader merges the runs.

use std::ffi::c_char;
use std::rc::Rc;

use pgrx::pg_sys::{IndexBuildResult, IndexInfo, Relation};
use pgrx::prelude::*;

use super::runs::{Run, TempFile, store_runs};
use super::table::TableScan;
use super::{batch, parallel};
use crate::pg::index::Index;
use crate::pg::storage::{Settings, memory_budget};
use crate::segment::{Builder, Sink};

/// Phase 1 is Postgres's own "initializing".
const SCANNING: i64 = 2;
const WRITING: i64 = 3;

pub extern "C-unwind" fn ambuildphasename(phase: i64) -> *mut c_char {
    match phase {
        SCANNING => c"scanning table".as_ptr().cast_mut(),
        WRITING => c"writing segments".as_ptr().cast_mut(),
        _ => std::ptr::null_mut(),
    }
}

pub fn report(counter: u32, value: i64) {
    // SAFETY: does nothing unless a command is reporting its progress.
    unsafe { pg_sys::pgstat_progress_update_param(counter as _, value) }
}

fn checked_settings(index: &Index) -> Settings {
    index.options().check(index.layout().fields.len());
    index.declared_settings()
}

#[pg_guard]
pub unsafe extern "C-unwind" fn ambuildempty(index: Relation) {
    // SAFETY: Postgres passes an open index of ours.
    let index = unsafe { Index::from_raw(index) };
    index.store().create_init_fork(checked_settings(&index));
}

#[pg_guard]
pub unsafe extern "C-unwind" fn ambuild(
    table: Relation,
    index: Relation,
    info: *mut IndexInfo,
) -> *mut IndexBuildResult {
    // SAFETY: Postgres passes an open index of ours, with its table and its description.
    unsafe {
        let index = Index::from_raw(index);
        batch::forget_rebuilt(index.oid());
        index.store().create(checked_settings(&index));
        report(pg_sys::PROGRESS_CREATEIDX_SUBPHASE, SCANNING);
        let scan = TableScan { table, index: &index, info, scan: std::ptr::null_mut(), reports_progress: true };
        let table_rows = match parallel::Team::launch(&scan) {
            Some(team) => team.build(scan),
            None => build_alone(scan),
        };
        let mut result = PgBox::<IndexBuildResult>::alloc0();
        (result.heap_tuples, result.index_tuples) = (table_rows, index.store().usage().rows as f64);
        result.into_pg()
    }
}

/// # Safety
/// As for `TableScan::run`.
unsafe fn build_alone(scan: TableScan<'_>) -> f64 {
    let index = scan.index;
    let mut file = None;
    let mut spill_file = || file.get_or_insert_with(TempFile::private).clone();
    let mut count = 0;
    let mut count_rows = |rows| {
        count += rows;
        count
    };
    // SAFETY: the caller's promise.
    let Gathered { mut runs, rest, table_rows } =
        unsafe { gather(scan, memory_budget(), &mut spill_file, &mut count_rows) };
    if runs.is_empty() && rest.rows() > 0 {
        report(pg_sys::PROGRESS_CREATEIDX_SUBPHASE, WRITING);
        let (written, rows) = index.store().write(rest.memory() as u64, |sink| write_out(rest, sink));
        index.store().add_segment(written, rows);
    } else {
        runs.extend(spill(rest, &mut spill_file));
        finish(index, runs);
    }
    table_rows
}

pub fn finish(index: &Index, runs: Vec<Run>) {
    report(pg_sys::PROGRESS_CREATEIDX_SUBPHASE, WRITING);
    store_runs(index.store(), &index.schema(), runs);
}

pub struct Gathered {
    pub runs: Vec<Run>,
    /// The rows that are still in memory.
    pub rest: Builder,
    pub table_rows: f64,
}

pub fn spill(builder: Builder, file: &mut dyn FnMut() -> Rc<TempFile>) -> Option<Run> {
    (builder.rows() > 0).then(|| file().add_run(|sink| write_out(builder, sink)))
}

fn write_out(builder: Builder, sink: &mut dyn Sink) -> u32 {
    release_free_memory();
    let rows = builder.finish(sink);
    release_free_memory();
    rows
}

/// glibc keeps what growing vectors leave behind, which would put a build at half as much again as its budget.
fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            safe fn malloc_trim(keep: usize) -> i32;
        }
        malloc_trim(0);
    }
}

/// Scans, within `budget` bytes. `count_rows` is told of rows that are done, and returns the whole build's count.
///
/// # Safety
/// As for `TableScan::run`.
pub unsafe fn gather(
    scan: TableScan<'_>,
    budget: usize,
    file: &mut dyn FnMut() -> Rc<TempFile>,
    count_rows: &mut dyn FnMut(u64) -> u64,
) -> Gathered {
    const REPORT_EVERY: u64 = 256;
    let Settings { analyzer, schema } = scan.index.settings();
    let (mut builder, mut runs, mut rows) = (Builder::new(analyzer, schema), Vec::new(), 0_u64);
    let mut visit = |tid, document: &_| {
        builder.add(tid, document);
        // The rest is for what the allocator wastes, and for Postgres's own needs.
        if builder.memory() >= budget / 2 {
            runs.extend(spill(std::mem::replace(&mut builder, Builder::new(analyzer, schema)), file));
        }
        rows += 1;
        if rows.is_multiple_of(REPORT_EVERY) {
            report(pg_sys::PROGRESS_CREATEIDX_TUPLES_DONE, count_rows(REPORT_EVERY) as i64);
        }
    };
    // SAFETY: the caller's promise.
    let table_rows = unsafe { scan.run(&mut visit) };
    report(pg_sys::PROGRESS_CREATEIDX_TUPLES_DONE, count_rows(rows % REPORT_EVERY) as i64);
    Gathered { runs, rest: builder, table_rows }
}
