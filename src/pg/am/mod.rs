//! The index access method: what Postgres calls to build, fill and vacuum an index. Searches are custom scans.

mod batch;
mod build;
mod check;
mod hooks;
mod insert;
mod merger;
mod parallel;
mod runs;
mod table;
mod vacuum;

use pgrx::prelude::*;

pub use self::batch::flush_batches_of;
pub use self::check::check;
use super::options::amoptions;

pub fn init() {
    batch::init();
    hooks::init();
    merger::init();
}

#[pg_extern]
fn bm25_handler(_fcinfo: pg_sys::FunctionCallInfo) -> PgBox<pg_sys::IndexAmRoutine> {
    // SAFETY: all zeros is a valid routine, which can do nothing.
    let mut routine = unsafe { PgBox::<pg_sys::IndexAmRoutine>::alloc_node(pg_sys::NodeTag::T_IndexAmRoutine) };
    routine.amcanmulticol = true;
    routine.amusemaintenanceworkmem = true;
    routine.amparallelvacuumoptions =
        (pg_sys::VACUUM_OPTION_PARALLEL_BULKDEL | pg_sys::VACUUM_OPTION_PARALLEL_CLEANUP) as u8;
    routine.ambuild = Some(build::ambuild);
    routine.ambuildempty = Some(build::ambuildempty);
    routine.ambuildphasename = Some(build::ambuildphasename);
    routine.aminsert = Some(insert::aminsert);
    routine.ambulkdelete = Some(vacuum::ambulkdelete);
    routine.amvacuumcleanup = Some(vacuum::amvacuumcleanup);
    routine.amcostestimate = Some(amcostestimate);
    routine.amoptions = Some(amoptions);
    routine.amvalidate = Some(amvalidate);
    routine.into_pg_boxed()
}

pub fn is_ours(routine: &pg_sys::IndexAmRoutine) -> bool {
    let ours: unsafe extern "C-unwind" fn(_) = build::ambuildempty;
    routine.ambuildempty.is_some_and(|function| std::ptr::fn_addr_eq(function, ours))
}

/// An operator class needs no members, so none can lack any.
extern "C-unwind" fn amvalidate(_class: pg_sys::Oid) -> bool {
    true
}

/// Postgres requires it, but never plans a scan of an index that has no operators.
#[pg_guard]
#[allow(clippy::too_many_arguments, reason = "Postgres sets the signature")]
extern "C-unwind" fn amcostestimate(
    _root: *mut pg_sys::PlannerInfo,
    _path: *mut pg_sys::IndexPath,
    _loops: f64,
    _startup_cost: *mut f64,
    _total_cost: *mut f64,
    _selectivity: *mut f64,
    _correlation: *mut f64,
    _pages: *mut f64,
) {
    error!("a bm25 index is scanned only by a search");
}
