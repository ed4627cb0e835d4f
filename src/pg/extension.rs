//! The extension's own objects, in whichever schema it was created, and SQL that the extension runs.

use std::ffi::{CStr, CString, c_char};

use pgrx::Spi;
use pgrx::pg_sys::{self, Datum, Oid, SysCacheIdentifier};

use super::column::from_utf8;
use super::expr::string;

pub fn schema() -> Oid {
    // SAFETY: catalog lookups. The access method's row is read before it is released.
    unsafe {
        let method = pg_sys::SearchSysCache1(SysCacheIdentifier::AMNAME as _, c"bm25".as_ptr().into());
        assert!(!method.is_null(), "cache lookup failed for access method bm25");
        let handler = (*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_am>(method)).amhandler;
        pg_sys::ReleaseSysCache(method);
        pg_sys::get_func_namespace(handler)
    }
}

pub fn query_type() -> Oid {
    type_in(schema(), c"bm25query")
}

pub fn type_in(schema: Oid, name: &CStr) -> Oid {
    let (cache, column) = (SysCacheIdentifier::TYPENAMENSP as _, pg_sys::Anum_pg_type_oid as _);
    // SAFETY: a catalog lookup by name and schema.
    unsafe { pg_sys::GetSysCacheOid(cache, column, name.as_ptr().into(), schema.into(), 0.into(), 0.into()) }
}

/// The function that is declared with exactly these types.
pub fn function(name: &CStr, types: &[Oid]) -> Oid {
    let (cache, column) = (SysCacheIdentifier::PROCNAMEARGSNSP as _, pg_sys::Anum_pg_proc_oid as _);
    // SAFETY: a catalog lookup by name, argument types and schema.
    let found = unsafe {
        let types = pg_sys::buildoidvector(types.as_ptr(), types.len() as _);
        pg_sys::GetSysCacheOid(cache, column, name.as_ptr().into(), types.into(), schema().into(), 0.into())
    };
    assert!(found != pg_sys::InvalidOid, "cache lookup failed for function {name:?}");
    found
}

/// One of the extension's functions, as SQL names it under any search path.
pub fn qualified_function(name: &CStr) -> String {
    qualified(schema(), name.as_ptr())
}

/// A table or index, as SQL names it under any search path.
pub fn qualified_relation(relation: Oid) -> String {
    // SAFETY: catalog lookups.
    let (schema, name) = unsafe { (pg_sys::get_rel_namespace(relation), pg_sys::get_rel_name(relation)) };
    assert!(!name.is_null(), "cache lookup failed for relation {relation:?}");
    qualified(schema, name)
}

fn qualified(schema: Oid, name: *const c_char) -> String {
    // SAFETY: both callers pass a C string, and a schema that exists.
    unsafe { string(pg_sys::quote_qualified_identifier(pg_sys::get_namespace_name(schema), name)) }
}

/// Text in the server's encoding, for Postgres to read.
pub fn c_string(text: &str) -> CString {
    CString::new(from_utf8(text)).expect("text from Postgres has no zero bytes")
}

/// Runs a query under the current snapshot, and reads the first column of each row in which it is not NULL.
///
/// # Safety
/// Each argument is of the type beside it.
pub unsafe fn select<T>(sql: &str, arguments: &[(Oid, Option<Datum>)], read: impl FnMut(Datum) -> T) -> Vec<T> {
    let mut types: Vec<_> = arguments.iter().map(|&(type_id, _)| type_id).collect();
    let mut values: Vec<_> = arguments.iter().map(|(_, value)| value.unwrap_or(Datum::null())).collect();
    let nulls: Vec<_> = arguments.iter().map(|(_, value)| if value.is_some() { b' ' } else { b'n' }).collect();
    let (sql, count) = (c_string(sql), arguments.len() as _);
    // SAFETY: the three arrays have `count` entries, and the rows are read before the connection ends.
    Spi::connect(|_| unsafe {
        let (types, values, nulls) = (types.as_mut_ptr(), values.as_mut_ptr(), nulls.as_ptr().cast());
        let status = pg_sys::SPI_execute_with_args(sql.as_ptr(), count, types, values, nulls, true, 0);
        assert_eq!(status, pg_sys::SPI_OK_SELECT as i32);
        let (table, rows) = (*pg_sys::SPI_tuptable, pg_sys::SPI_processed as usize);
        let first_column = |row| {
            let mut is_null = false;
            let value = pg_sys::SPI_getbinval(*table.vals.add(row), table.tupdesc, 1, &mut is_null);
            (!is_null).then_some(value)
        };
        (0..rows).filter_map(first_column).map(read).collect()
    })
}
