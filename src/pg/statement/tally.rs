//! Statistics as a value, which is JSON.
//!
//! A tally names its search by a fingerprint of all that a score depends on besides the counts, so shards that would
//! score differently cannot be added up. Words are kept as hashes: a prefix must not list a table's vocabulary.

use pgrx::pg_sys::{self, Datum};
use serde::{Deserialize, Serialize};

use super::Search;
use crate::pg::error::Error;
use crate::pg::expr::string;
use crate::pg::extension::c_string;
use crate::query::Query;
use crate::score::{Parameters, Statistics};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tally {
    search: String,
    counts: Statistics,
}

impl Tally {
    /// `counts` came out of a tally, or have no words.
    pub fn new(search: &Search, counts: Statistics) -> Self {
        Self { search: fingerprint(search), counts }
    }

    /// `counts` are of indexes on this server.
    pub fn of_local(search: &Search, mut counts: Statistics) -> Self {
        for unit in &mut counts.units {
            unit.words = unit.words.drain().map(|(word, df)| (hash(word.as_bytes()), df)).collect();
        }
        Self::new(search, counts)
    }

    pub fn parse(json: &str) -> Self {
        let invalid = |detail: String| {
            Error::invalid_parameter("invalid statistics")
                .detail(detail)
                .hint("Use a value from bm25_statistics or bm25_total.")
                .raise()
        };
        let tally: Self = serde_json::from_str(json)
            .unwrap_or_else(|error| invalid(format!("Reading them failed: {:.200}.", error.to_string())));
        if !tally.is_possible() {
            invalid("They count a part as larger than the whole.".into());
        }
        tally
    }

    fn is_possible(&self) -> bool {
        let Statistics { rows, fields, units } = &self.counts;
        fields.iter().all(|field| field.rows <= field.words.min(*rows))
            && units.iter().all(|unit| {
                unit.rows <= *rows && unit.terms.iter().chain(unit.words.values()).all(|&df| df <= unit.rows)
            })
    }

    /// # Safety
    /// `value` is a `jsonb`.
    pub unsafe fn from_jsonb(value: Datum) -> Self {
        // SAFETY: the caller's promise; an output function returns a C string.
        Self::parse(&unsafe { string(pg_sys::OidOutputFunctionCall(pg_sys::F_JSONB_OUT.into(), value)) })
    }

    pub fn to_jsonb(&self) -> Datum {
        let (input, json) = (pg_sys::F_JSONB_IN.into(), c_string(&self.to_json()));
        // SAFETY: the input function only reads the string.
        unsafe { pg_sys::OidInputFunctionCall(input, json.as_ptr().cast_mut(), pg_sys::InvalidOid, -1) }
    }

    fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a tally is plain data")
    }

    pub fn add(mut self, other: Self) -> Self {
        self.expect_like(&other);
        self.counts.add(&other.counts);
        self
    }

    pub fn counts_for(self, search: &Search) -> Statistics {
        self.expect_like(&Self::new(search, Statistics::new(search.pattern())));
        self.counts
    }

    fn expect_like(&self, other: &Self) {
        if self.search != other.search || !self.counts.has_shape_of(&other.counts) {
            Error::invalid_parameter("the statistics are for a different search")
                .detail("They were counted for another query or document, or by an index with other options.")
                .hint("Give the index of every shard the same text columns, options and synonyms.")
                .raise();
        }
    }

    /// Nothing is added from here on, so of the words that a prefix or typo expands to, only the largest df matters.
    pub fn attach_to(mut self, query: Query) -> Query {
        for unit in &mut self.counts.units {
            unit.words = unit.words.values().max().map(|&df| (String::new(), df)).into_iter().collect();
        }
        query.with_statistics(self.to_json())
    }
}

fn fingerprint(search: &Search) -> String {
    let collection = search.collection();
    let Parameters { k1, variant, delta, weights, b } = collection.options.parameters(collection.schema.fields);
    let analyzer = (collection.analyzer.language.name(), collection.analyzer.keep_accents);
    let inputs = (&**search.pattern(), analyzer, k1, variant as u8, delta, weights, b);
    hash(&postcard::to_allocvec(&inputs).expect("a pattern is plain data"))
}

/// FNV-1a, which is the same on every server.
fn hash(bytes: &[u8]) -> String {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", bytes.iter().fold(0xcbf2_9ce4_8422_2325, step))
}
