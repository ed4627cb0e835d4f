//! Writes SQL that means the same under any search path.

use itertools::Itertools;
use pgrx::pg_sys::{self, Oid};

use super::expr::{Expr, string};

/// An expression over `table` as relation 1, with every name qualified that is not built in.
pub fn print(expr: Expr, table: Oid) -> String {
    // SAFETY: prints an expression over that table.
    with_catalog_path(|| unsafe {
        let columns = pg_sys::deparse_context_for(c"shard".as_ptr(), table);
        string(pg_sys::deparse_expression(expr.raw(), columns, false, true))
    })
}

/// Runs under the search path that postgres_fdw gives a shard, on which a name without a schema is a built-in one.
pub fn with_catalog_path<T>(run: impl FnOnce() -> T) -> T {
    let (context, source) = (pg_sys::GucContext::PGC_USERSET, pg_sys::GucSource::PGC_S_SESSION);
    let (name, value, action) = (c"search_path", c"pg_catalog, pg_temp", pg_sys::GucAction::GUC_ACTION_SAVE);
    // SAFETY: what a function's SET clause does. After an error, the abort restores the path.
    unsafe {
        let level = pg_sys::NewGUCNestLevel();
        pg_sys::set_config_option(name.as_ptr(), value.as_ptr(), context, source, action, true, 0, false);
        let result = run();
        pg_sys::AtEOXact_GUC(true, level);
        result
    }
}

pub fn where_clause(conditions: impl IntoIterator<Item = String>) -> String {
    let joined = conditions.into_iter().join(" AND ");
    if joined.is_empty() { joined } else { format!(" WHERE {joined}") }
}
