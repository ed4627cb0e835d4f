//! The Postgres side of the extension.

mod am;
mod catalog;
mod column;
mod deparse;
pub mod error;
mod expr;
mod extension;
mod ffi;
mod index;
mod options;
mod planner;
mod remembered;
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
    remembered::init();
    scan::init();
    planner::init();
}
