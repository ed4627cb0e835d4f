//! The type `bm25query` and its builders. A value is stored in its binary form.

use std::ffi::{CStr, CString};
use std::{ptr, slice};

use pgrx::Internal;
use pgrx::PgSqlErrorCode::*;
use pgrx::pg_sys::FunctionCallInfo;
use pgrx::prelude::*;

use crate::pg::column::query::{or_raise, query_from_bytes, query_from_datum};
use crate::pg::column::{TextKind, to_utf8};
use crate::pg::error::Error;
use crate::pg::extension::c_string;
use crate::query::{Expr, MAX_PARTS, Query, QueryError};

fn stored(query: Result<Query, QueryError>) -> Vec<u8> {
    or_raise(query).to_bytes()
}

/// The first argument of a function that returns a query, and is declared for both `text` and `bm25query`.
fn first_query(bytes: &[u8], fcinfo: FunctionCallInfo) -> Query {
    // SAFETY: Postgres made the call.
    let (given, returned) =
        unsafe { (pg_sys::get_fn_expr_argtype((*fcinfo).flinfo, 0), pg_sys::get_fn_expr_rettype((*fcinfo).flinfo)) };
    query_from_bytes(bytes, given != returned)
}

/// The second argument of a function that is declared with an integer there, and without.
fn second_or_zero(fcinfo: FunctionCallInfo) -> i32 {
    // SAFETY: Postgres made the call.
    unsafe { ((*fcinfo).nargs > 1).then(|| pgrx::pg_getarg(fcinfo, 1)) }.flatten().unwrap_or(0)
}

/// The arguments of a variadic function that returns a query, or `None` if one is NULL.
fn all_queries(fcinfo: FunctionCallInfo) -> Option<Vec<Query>> {
    let (mut values, mut types, mut nulls) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    // SAFETY: Postgres fills three arrays of `count` entries, and each value is read as its type says.
    unsafe {
        let count = pg_sys::extract_variadic_args(fcinfo, 0, true, &mut values, &mut types, &mut nulls);
        let count = usize::try_from(count).ok()?;
        if count > MAX_PARTS {
            Error::from(QueryError::TooLarge).raise();
        }
        let query_type = pg_sys::get_fn_expr_rettype((*fcinfo).flinfo);
        let argument = |n: usize| {
            let is_text = pg_sys::getBaseType(*types.add(n)) != query_type;
            if is_text && TextKind::of(*types.add(n)) != Some(TextKind::TEXT) {
                let message = format!("argument {} is neither text nor a bm25query", n + 1);
                Error::new(ERRCODE_DATATYPE_MISMATCH, message)
                    .hint("To pass an array, write VARIADIC before it.")
                    .raise();
            }
            (!*nulls.add(n)).then(|| query_from_datum(*values.add(n), is_text))
        };
        (0..count).map(argument).collect()
    }
}

#[pg_extern]
fn bm25query_in(text: &CStr) -> Vec<u8> {
    stored(to_utf8(text.to_bytes()).parse())
}

#[pg_extern]
fn bm25query_out(query: &[u8]) -> CString {
    c_string(&or_raise(Query::from_bytes(query)).to_string())
}

#[pg_extern]
fn bm25query_recv(mut message: Internal) -> Vec<u8> {
    // SAFETY: a receive function is given a `StringInfo`, whose unread bytes are the value.
    let bytes = unsafe {
        let message = message.get_mut::<pg_sys::StringInfoData>().expect("the function is strict");
        let length = message.len - message.cursor;
        slice::from_raw_parts(pg_sys::pq_getmsgbytes(message, length).cast(), length as usize)
    };
    match Query::from_bytes(bytes) {
        Err(QueryError::Malformed(detail)) => {
            Error::new(ERRCODE_INVALID_BINARY_REPRESENTATION, "invalid binary form of a bm25query")
                .detail(detail)
                .raise()
        }
        query => stored(query),
    }
}

#[pg_extern]
fn bm25query_send(query: &[u8]) -> Vec<u8> {
    query.to_vec()
}

#[pg_extern]
fn bm25_any(text: &[u8], min_match: i32, typos: i32) -> Vec<u8> {
    stored(Query::new(Expr::Any { text: to_utf8(text).into(), min_match, typos }))
}

#[pg_extern]
fn bm25_all(text: &[u8], fcinfo: FunctionCallInfo) -> Vec<u8> {
    stored(Query::new(Expr::All { text: to_utf8(text).into(), typos: second_or_zero(fcinfo) }))
}

#[pg_extern]
fn bm25_phrase(text: &[u8], fcinfo: FunctionCallInfo) -> Vec<u8> {
    stored(Query::new(Expr::Phrase { text: to_utf8(text).into(), slop: second_or_zero(fcinfo) }))
}

#[pg_extern]
fn bm25_prefix(text: &[u8], fcinfo: FunctionCallInfo) -> Vec<u8> {
    stored(Query::new(Expr::Prefix { text: to_utf8(text).into(), typos: second_or_zero(fcinfo) }))
}

#[pg_extern]
fn bm25_parse(text: &[u8], match_all: bool, typos: i32) -> Vec<u8> {
    stored(Query::new(Expr::Parse { text: to_utf8(text).into(), match_all, typos }))
}

#[pg_extern]
fn bm25_and(fcinfo: FunctionCallInfo) -> Option<Vec<u8>> {
    Some(stored(Query::and(all_queries(fcinfo)?)))
}

#[pg_extern]
fn bm25_or(fcinfo: FunctionCallInfo) -> Option<Vec<u8>> {
    Some(stored(Query::or(all_queries(fcinfo)?)))
}

#[pg_extern]
fn bm25_not(query: &[u8], fcinfo: FunctionCallInfo) -> Vec<u8> {
    stored(first_query(query, fcinfo).wrap(Expr::Not))
}

#[pg_extern]
fn bm25_boost(query: &[u8], factor: f64, fcinfo: FunctionCallInfo) -> Vec<u8> {
    stored(first_query(query, fcinfo).wrap(|query| Expr::Boost { factor, query }))
}

#[pg_extern]
fn bm25_field(query: &[u8], name: &[u8], fcinfo: FunctionCallInfo) -> Vec<u8> {
    stored(first_query(query, fcinfo).wrap(|query| Expr::Field { name: to_utf8(name).into(), query }))
}

#[pg_extern]
fn bm25_using(query: &[u8], index: &[u8], fcinfo: FunctionCallInfo) -> Vec<u8> {
    stored(first_query(query, fcinfo).using(to_utf8(index).into()))
}
