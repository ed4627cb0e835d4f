//! The Postgres side of the extension.

mod allocator;
mod am;
mod column;
pub mod error;
mod extension;
mod index;
mod options;
mod planner;
mod scan;
mod shards;
mod sql;
mod statement;
mod storage;
mod synonyms;
mod tune;

use pgrx::prelude::*;

pgrx::pg_module_magic!();

#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    crate::interrupt::set_hook(|| {
        pgrx::check_for_interrupts!();
    });
    am::init();
    options::init();
    statement::catalog::init();
    scan::init();
    planner::init();
    shards::init();
}
