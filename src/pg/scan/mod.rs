//! The custom scan that answers matches, rankings and counts from an index.
//!
//! Invariant: it gives the rows and scores that the functions would. Whatever the index turns out unable to answer is
//! worked out from the table's rows instead.

mod bitmap;
mod condition;
mod evaluator;
mod explain;
mod order;
mod pass;
mod ranked;
mod request;
mod rows;
mod scores;
mod signal;
mod source;
mod table;
mod threshold;

use std::ffi::CStr;
use std::ptr;

use pgrx::pg_sys::{self, CustomScan, CustomScanState, EState, List, ScanState, TupleTableSlot};
use pgrx::{PgMemoryContexts, pg_guard};

pub use self::condition::Condition;
pub use self::order::Order;
pub use self::request::{Counts, Direction, Mode, Request, Settings};
use self::rows::Rows;
use super::expr::{items, list_of};
use super::statement::heap::has_row;

#[repr(C)]
struct Node {
    state: CustomScanState,
    /// Dropped with the executor's memory.
    rows: *mut Rows,
}

/// Callbacks, which Postgres only reads.
pub struct Methods<T>(pub T);

// SAFETY: a backend has one thread.
unsafe impl<T> Sync for Methods<T> {}

/// Postgres names a scan by its methods, so each mode has its own.
#[repr(C)]
struct Provider {
    planned: pg_sys::CustomScanMethods,
    running: pg_sys::CustomExecMethods,
}

const fn provider(name: &'static CStr) -> Methods<Provider> {
    let running = pg_sys::CustomExecMethods {
        CustomName: name.as_ptr(),
        BeginCustomScan: Some(begin),
        ExecCustomScan: Some(next),
        EndCustomScan: Some(end),
        ReScanCustomScan: Some(rescan),
        ExplainCustomScan: Some(explain),
        // SAFETY: the other callbacks are optional.
        ..unsafe { std::mem::zeroed() }
    };
    let planned = pg_sys::CustomScanMethods { CustomName: name.as_ptr(), CreateCustomScanState: Some(create) };
    Methods(Provider { planned, running })
}

static MATCH: Methods<Provider> = provider(c"BM25 Match");
static RANKED: Methods<Provider> = provider(c"BM25 Ranked");
static COUNT: Methods<Provider> = provider(c"BM25 Count");

pub fn methods(mode: Mode) -> *const pg_sys::CustomScanMethods {
    let Methods(provider) = match mode {
        Mode::Match => &MATCH,
        Mode::Ranked(_) => &RANKED,
        Mode::Count(_) => &COUNT,
    };
    ptr::from_ref(provider).cast()
}

pub fn init() {
    for Methods(provider) in [&MATCH, &RANKED, &COUNT] {
        // SAFETY: the methods are static.
        unsafe { pg_sys::RegisterCustomScanMethods(ptr::from_ref(provider).cast()) }
    }
}

/// # Safety
/// `node` has begun, and nothing else is using its rows.
unsafe fn rows_of<'a>(node: *mut CustomScanState) -> &'a mut Rows {
    // SAFETY: the caller's promise.
    unsafe { &mut *(*node.cast::<Node>()).rows }
}

#[pg_guard]
unsafe extern "C-unwind" fn create(plan: *mut CustomScan) -> *mut pg_sys::Node {
    // SAFETY: Postgres fills in the rest of a zeroed state, and the plan's methods begin a provider.
    unsafe {
        let state = pg_sys::palloc0(size_of::<Node>()).cast::<CustomScanState>();
        (*state).ss.ps.type_ = pg_sys::NodeTag::T_CustomScanState;
        (*state).methods = &raw const (*(*plan).methods.cast::<Provider>()).running;
        state.cast()
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn begin(node: *mut CustomScanState, executor: *mut EState, flags: i32) {
    // SAFETY: Postgres has initialised the rest of the node, in the executor's memory.
    unsafe {
        let plans = items((*(*node).ss.ps.plan.cast::<CustomScan>()).custom_plans);
        let flags = flags & !(pg_sys::EXEC_FLAG_BACKWARD | pg_sys::EXEC_FLAG_MARK) as i32;
        (*node).custom_ps = list_of(plans.map(|plan| pg_sys::ExecInitNode(plan, executor, flags)));
        (*node.cast::<Node>()).rows =
            PgMemoryContexts::For((*executor).es_query_cxt).leak_and_drop_on_delete(Rows::new(node));
    }
}

/// Not guarded: pgrx would rebuild the errors of the user's own conditions and outputs, and lose their context.
unsafe extern "C-unwind" fn next(node: *mut CustomScanState) -> *mut TupleTableSlot {
    unsafe extern "C-unwind" {
        fn ExecScan(
            node: *mut ScanState,
            next: pg_sys::ExecScanAccessMtd,
            recheck: pg_sys::ExecScanRecheckMtd,
        ) -> *mut TupleTableSlot;
    }
    // SAFETY: this frame has nothing to drop, and `ExecScan` rechecks only a row that was replaced.
    unsafe { if is_replaced(node) { replacement(node) } else { ExecScan(node.cast(), Some(fill), None) } }
}

#[pg_guard]
unsafe extern "C-unwind" fn fill(scan: *mut ScanState) -> *mut TupleTableSlot {
    // SAFETY: the scan is the beginning of our node.
    unsafe {
        if rows_of(scan.cast()).next() {
            (*scan).ss_ScanTupleSlot
        } else {
            pg_sys::ExecClearTuple((*scan).ss_ScanTupleSlot)
        }
    }
}

/// While a concurrently updated row is checked again, the scan gives just the version that it is handed, once.
unsafe fn is_replaced(node: *mut CustomScanState) -> bool {
    // SAFETY: the arrays have an entry for each relation.
    unsafe {
        (*(*node).ss.ps.state).es_epq_active.as_ref().is_some_and(|recheck| {
            let at = (*(*node).ss.ps.plan.cast::<pg_sys::Scan>()).scanrelid as usize - 1;
            *recheck.relsubs_done.add(at)
                || !(*recheck.relsubs_slot.add(at)).is_null()
                || !(*recheck.relsubs_rowmark.add(at)).is_null()
        })
    }
}

/// What `ExecScan` would do with that version, if our row were shaped as the table's.
#[pg_guard]
unsafe extern "C-unwind" fn replacement(node: *mut CustomScanState) -> *mut TupleTableSlot {
    // SAFETY: a recheck is under way, with an entry for this relation.
    unsafe {
        let (rows, scan) = (rows_of(node), &(*node).ss);
        let (recheck, relation) = ((*scan.ps.state).es_epq_active, (*scan.ps.plan.cast::<pg_sys::Scan>()).scanrelid);
        let given = *(*recheck).relsubs_slot.add(relation as usize - 1);
        let row = match (*recheck).relsubs_done.add(relation as usize - 1).replace(true) {
            false if !given.is_null() => given,
            false if pg_sys::EvalPlanQualFetchRowMark(recheck, relation, rows.table_slot()) => rows.table_slot(),
            _ => ptr::null_mut(),
        };
        match has_row(row) && rows.load_replacement(row) && rows.qualifies() {
            false => ptr::null_mut(),
            true if scan.ps.ps_ProjInfo.is_null() => scan.ss_ScanTupleSlot,
            true => pg_sys::ExecProject(scan.ps.ps_ProjInfo),
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn rescan(node: *mut CustomScanState) {
    // SAFETY: the node has begun.
    unsafe {
        rows_of(node).restart();
        pg_sys::ExecScanReScan(&raw mut (*node).ss);
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn end(node: *mut CustomScanState) {
    // SAFETY: the node and its children have begun.
    unsafe {
        rows_of(node).close();
        items((*node).custom_ps).for_each(|child| pg_sys::ExecEndNode(child));
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn explain(
    node: *mut CustomScanState,
    ancestors: *mut List,
    output: *mut pg_sys::ExplainState,
) {
    // SAFETY: the node has begun.
    unsafe { explain::explain(rows_of(node), node, ancestors, output) }
}
