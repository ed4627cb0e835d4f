//! Why a query is refused.

use std::ops::RangeInclusive;

#[derive(Clone, Debug, PartialEq)]
pub enum QueryError {
    TooDeep,
    TooLarge,
    OutOfRange {
        name: &'static str,
        value: f64,
        range: RangeInclusive<f64>,
    },
    NoOperands,
    /// Not the text or binary form of a query, for the reason in this sentence.
    Malformed(String),
    UnknownField {
        name: String,
        known: Vec<String>,
    },
    TwoIndexes(String, String),
    /// Statistics belong to one whole query, which cannot then be part of another.
    StatisticsInside,
}
