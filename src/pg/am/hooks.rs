//! Writes out held rows before the statements that could miss them.
//!
//! Every statement passes through here, and pgrx would strip its errors of their context and position. So the hooks
//! have no guard and hold nothing to drop, and Postgres's errors jump over them.

use std::cell::Cell;
use std::ffi::{c_char, c_int};

use pgrx::pg_sys::{self, DestReceiver, ParamListInfo, PlannedStmt, QueryCompletion, QueryDesc, QueryEnvironment};

use super::batch::flush_all_batches;

thread_local! {
    static NEXT_EXECUTOR_START: Cell<pg_sys::ExecutorStart_hook_type> = const { Cell::new(None) };
    static NEXT_PROCESS_UTILITY: Cell<pg_sys::ProcessUtility_hook_type> = const { Cell::new(None) };
}

unsafe extern "C-unwind" {
    fn standard_ExecutorStart(query: *mut QueryDesc, flags: c_int);
    fn standard_ProcessUtility(
        plan: *mut PlannedStmt,
        text: *const c_char,
        is_read_only: bool,
        context: pg_sys::ProcessUtilityContext::Type,
        parameters: ParamListInfo,
        environment: *mut QueryEnvironment,
        receiver: *mut DestReceiver,
        completion: *mut QueryCompletion,
    );
}

pub fn init() {
    // SAFETY: hooks are set by the backend's only thread.
    unsafe {
        NEXT_EXECUTOR_START.set((&raw mut pg_sys::ExecutorStart_hook).replace(Some(executor_start)));
        NEXT_PROCESS_UTILITY.set((&raw mut pg_sys::ProcessUtility_hook).replace(Some(process_utility)));
    }
}

/// Parallel workers cannot see this backend's memory.
unsafe extern "C-unwind" fn executor_start(query: *mut QueryDesc, flags: c_int) {
    // SAFETY: a query has a plan, and the arguments are passed on as they came.
    unsafe {
        if (*(*query).plannedstmt).parallelModeNeeded {
            flush_all_batches();
        }
        NEXT_EXECUTOR_START.get().unwrap_or(standard_ExecutorStart)(query, flags);
    }
}

/// A command may copy an index's file, or set a savepoint, after which a failed flush could not be undone.
#[allow(clippy::too_many_arguments, reason = "Postgres sets the signature")]
unsafe extern "C-unwind" fn process_utility(
    plan: *mut PlannedStmt,
    text: *const c_char,
    is_read_only: bool,
    context: pg_sys::ProcessUtilityContext::Type,
    parameters: ParamListInfo,
    environment: *mut QueryEnvironment,
    receiver: *mut DestReceiver,
    completion: *mut QueryCompletion,
) {
    // SAFETY: a utility plan has a statement, and the arguments are passed on as they came.
    unsafe {
        let statement = (*plan).utilityStmt;
        // A commit flushes for itself, and a rollback must not fail.
        let is_exempt = pgrx::is_a(statement, pg_sys::NodeTag::T_TransactionStmt)
            && (*statement.cast::<pg_sys::TransactionStmt>()).kind != pg_sys::TransactionStmtKind::TRANS_STMT_SAVEPOINT;
        if !is_exempt {
            flush_all_batches();
        }
        let next = NEXT_PROCESS_UTILITY.get().unwrap_or(standard_ProcessUtility);
        next(plan, text, is_read_only, context, parameters, environment, receiver, completion);
    }
}
