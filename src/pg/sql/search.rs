//! Match, score and explanation, as ordinary functions of a row. Scans only make them faster.

use std::rc::Rc;

use pgrx::Internal;
use pgrx::prelude::*;

use crate::pg::catalog::relation_name;
use crate::pg::column::from_utf8;
use crate::pg::error::Error;
use crate::pg::statement::binding::{Kind, Packed};
use crate::pg::statement::{CallSite, Search};
use crate::score::Scorer;

#[pg_extern]
fn bm25_match(fcinfo: pg_sys::FunctionCallInfo) -> bool {
    // SAFETY: declared with a document and a query.
    let call = unsafe { CallSite::new(fcinfo) };
    call.search().is_some_and(|search| call.row(&search).matches(search.pattern()))
}

#[pg_extern]
fn bm25_score(fcinfo: pg_sys::FunctionCallInfo) -> f64 {
    // SAFETY: declared with a document and a query.
    let call = unsafe { CallSite::new(fcinfo) };
    scoring(&call).map_or(0.0, |(search, scorer)| scorer.score(&call.row(&search)))
}

#[pg_extern]
fn bm25_distance(fcinfo: pg_sys::FunctionCallInfo) -> f64 {
    Kind::Distance.value_of(bm25_score(fcinfo))
}

#[pg_extern]
fn bm25_explain(fcinfo: pg_sys::FunctionCallInfo) -> Internal {
    // SAFETY: declared with a document and a query.
    let call = unsafe { CallSite::new(fcinfo) };
    let Some((search, scorer)) = scoring(&call) else { return None.into() };
    let explanation = scorer.explain(&call.row(&search), &search.collection().lead.field_names);
    let json = serde_json::to_string(&explanation).expect("an explanation is plain data");
    let json = std::ffi::CString::new(from_utf8(&json)).expect("JSON escapes zero bytes");
    // SAFETY: the input function takes a C string.
    unsafe { pgrx::direct_function_call_as_datum(pg_sys::jsonb_in, &[json.as_c_str().into_datum()]) }.into()
}

/// `None` if the document or the query is NULL.
fn scoring(call: &CallSite) -> Option<(Rc<Search>, Rc<Scorer>)> {
    let search = call.argument(0).and_then(|_| call.search())?;
    // SAFETY: the functions here declare the arguments of the score, or none.
    let scorer = unsafe { search.scorer(call.scoring_arguments()) };
    Some((search, scorer))
}

#[pg_extern]
fn bm25_document(document: Internal) -> Internal {
    document
}

#[pg_extern]
fn bm25binding_in(_fcinfo: pg_sys::FunctionCallInfo) -> Internal {
    Error::new(PgSqlErrorCode::ERRCODE_FEATURE_NOT_SUPPORTED, "cannot accept a value of type bm25binding").raise()
}

/// Shows in EXPLAIN which index a call was bound to.
#[pg_extern]
fn bm25binding_out(binding: Internal) -> std::ffi::CString {
    // SAFETY: only the planner makes values of the type.
    let indexes = unsafe { Packed::new(binding.unwrap().expect("the function is strict")) }
        .origins()
        .map(|origin| relation_name(origin.index));
    std::ffi::CString::new(from_utf8(&indexes.collect::<Vec<_>>().join(", "))).unwrap_or_default()
}
