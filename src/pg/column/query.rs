//! A `text` or `bm25query` value as a query, and the errors of queries.

use pgrx::PgSqlErrorCode::*;
use pgrx::pg_sys::Datum;

use super::{Detoasted, to_utf8};
use crate::pg::error::Error;
use crate::query::{MAX_BOOST, MAX_BYTES, MAX_DEPTH, MAX_PARTS, Query, QueryError};

impl From<QueryError> for Error {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::TooDeep => Error::new(ERRCODE_STATEMENT_TOO_COMPLEX, "query is nested too deeply")
                .detail(format!("Builders and parentheses can each be nested {MAX_DEPTH} levels deep.")),
            QueryError::TooLarge => Error::new(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "query is too large").detail(format!(
                "A query can have {} MB of text and {MAX_PARTS} words or parts, and its boosts can multiply to {MAX_BOOST:e}.",
                MAX_BYTES >> 20
            )),
            QueryError::OutOfRange { name, value, range } => {
                Error::invalid_parameter(format!("{name} must be between {} and {}", range.start(), range.end()))
                    .detail(format!("The value is {value}."))
            }
            QueryError::NoOperands => Error::invalid_parameter("bm25_and and bm25_or need at least one query"),
            QueryError::Malformed(detail) => {
                Error::new(ERRCODE_INVALID_TEXT_REPRESENTATION, "invalid input syntax for type bm25query")
                    .detail(detail)
                    .hint("To make a query out of words, use bm25_any, bm25_all or bm25_parse.")
            }
            QueryError::UnknownField { name, known } => {
                Error::new(ERRCODE_UNDEFINED_COLUMN, format!("the index has no text column \"{name}\""))
                    .detail(format!("Its text columns are: {}.", known.join(", ")))
            }
            QueryError::TwoIndexes(first, second) => Error::invalid_parameter("a query can use only one index")
                .detail(format!("Its parts name \"{first}\" and \"{second}\".")),
            QueryError::StatisticsInside => {
                Error::invalid_parameter("a query that carries statistics cannot be part of another")
                    .hint("Build the whole query first, and then attach its statistics.")
            }
        }
    }
}

pub fn or_raise(query: Result<Query, QueryError>) -> Query {
    query.unwrap_or_else(|error| Error::from(error).raise())
}

/// # Safety
/// `datum` is a `text` if `is_text`, and otherwise a `bm25query`.
pub unsafe fn query_from_datum(datum: Datum, is_text: bool) -> Query {
    // SAFETY: both types are varlenas, and the query borrows nothing.
    query_from_bytes(unsafe { Detoasted::packed(datum) }.bytes(), is_text)
}

pub fn query_from_bytes(bytes: &[u8], is_text: bool) -> Query {
    if is_text { Query::plain(&to_utf8(bytes)) } else { or_raise(Query::from_bytes(bytes)) }
}
