//! The SQL functions that make, add up and carry statistics.

use pgrx::prelude::*;
use pgrx::{Internal, pg_getarg, pg_getarg_datum};

use super::gathering;
use crate::pg::column::query::query_from_datum;
use crate::pg::statement::tally::Tally;
use crate::pg::statement::{CallSite, Search, gather};
use crate::query::Query;
use crate::score::Statistics;

/// The statistics that the search scores with, in the form that others can be added to.
pub fn tally_of(search: &Search) -> Tally {
    match search.query().statistics().is_none() && !gather::is_needed(search) {
        true => Tally::of_local(search, search.local_statistics()),
        false => Tally::new(search, search.statistics().clone()),
    }
}

/// The query as a shard is to run it. The name of an index means nothing there.
pub fn carrying(search: &Search, tally: Tally) -> Query {
    tally.attach_to(search.query().clone().without_index())
}

#[pg_extern]
fn bm25_statistics(fcinfo: pg_sys::FunctionCallInfo) -> Internal {
    // SAFETY: declared with a document and a query.
    unsafe { CallSite::new(fcinfo) }.search().map(|search| tally_of(&search).to_jsonb()).into()
}

#[pg_extern]
fn bm25_total_step(fcinfo: pg_sys::FunctionCallInfo) -> Internal {
    // SAFETY: declared with two `jsonb`s.
    let tallies =
        [0, 1].map(|position| unsafe { pg_getarg_datum(fcinfo, position).map(|value| Tally::from_jsonb(value)) });
    tallies.into_iter().flatten().reduce(Tally::add).map(|total| total.to_jsonb()).into()
}

#[pg_extern]
fn bm25_with_statistics(fcinfo: pg_sys::FunctionCallInfo) -> Option<Vec<u8>> {
    // SAFETY: declared with a `text` or `bm25query`, and a `jsonb`. A value taken for a query is validated.
    unsafe {
        let is_text = pg_sys::get_fn_expr_argtype((*fcinfo).flinfo, 0) != pg_sys::get_fn_expr_rettype((*fcinfo).flinfo);
        let query = query_from_datum(pg_getarg_datum(fcinfo, 0)?, is_text);
        Some(Tally::from_jsonb(pg_getarg_datum(fcinfo, 1)?).attach_to(query).to_bytes())
    }
}

#[pg_extern]
fn bm25_shard_statistics(fcinfo: pg_sys::FunctionCallInfo) -> Internal {
    // SAFETY: declared with a document and a query.
    let search = unsafe { CallSite::new(fcinfo) }.search();
    if let Some(table) = search.as_ref().and_then(|search| search.collection().foreign_table()) {
        gathering::unreachable_shard(table).raise();
    }
    search.map(|search| tally_of(&search).to_jsonb()).into()
}

/// A query that only matches needs no counts, but its fingerprint still tells a shard that would match other rows.
#[pg_extern]
fn bm25_shard_query(fcinfo: pg_sys::FunctionCallInfo) -> Option<Vec<u8>> {
    // SAFETY: declared with a document, a query and a boolean.
    let (search, is_scored) = unsafe { (CallSite::new(fcinfo).search()?, pg_getarg::<bool>(fcinfo, 2)?) };
    let tally = if is_scored { tally_of(&search) } else { Tally::new(&search, Statistics::new(search.pattern())) };
    Some(carrying(&search, tally).to_bytes())
}
