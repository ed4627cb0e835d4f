//! `bm25_tune`, which runs `bm25_evaluate` under many settings.

use pgrx::name;
use pgrx::pg_sys::{Datum, Oid};
use pgrx::prelude::*;

use super::catalog::READ_LOCK;
use super::column::from_utf8;
use super::error::Error;
use super::expr::string;
use super::extension::{c_string, qualified_function, qualified_relation, select};
use super::index::Index;
use crate::tune::{FEWEST_QUERIES, Outcome, Setting, tune};

type Text = Vec<u8>;

#[pg_extern]
#[allow(clippy::type_complexity)]
fn bm25_tune(
    index: Option<Oid>,
    fcinfo: pg_sys::FunctionCallInfo,
) -> TableIterator<
    'static,
    (
        name!(ndcg_before, f64),
        name!(ndcg_after, f64),
        name!(standard_error, f64),
        name!(k1, f64),
        name!(b, Option<f64>),
        name!(weights, Vec<f64>),
        name!(summary, String),
        name!(statement, Option<Text>),
    ),
> {
    // SAFETY: the call is of `bm25_tune` as declared.
    let evaluation = unsafe { Evaluation::of(fcinfo) };
    // This also checks the arguments and the caller's rights.
    let queries = evaluation.ndcg(None).len();
    let index = Index::open(index.expect("bm25_evaluate refuses NULL"), READ_LOCK);
    let (options, fields) = (index.options(), index.layout().fields.len());
    let b = (options.b.len() == 1).then(|| options.b[0]);
    let start = Setting { k1: options.k1, b, weights: options.parameters(fields).weights };

    let outcome = tune(&start, |setting| {
        let ndcg = evaluation.ndcg(Some(setting));
        if ndcg.len() != queries {
            Error::invalid_parameter("the judgments changed during tuning").hint("Copy them to a table first.").raise();
        }
        ndcg
    });
    let outcome = outcome.unwrap_or_else(|| {
        Error::invalid_parameter(format!("tuning needs judgments for at least {FEWEST_QUERIES} queries"))
            .detail(format!("There are {queries}."))
            .raise()
    });

    let improves = outcome.gain().is_some() && outcome.best != start;
    let summary = summary(&outcome, improves, queries);
    let statement = improves.then(|| from_utf8(&statement(&index, &outcome.best)).into_owned());
    let Setting { k1, b, weights } = if improves { outcome.best } else { start };
    TableIterator::once((outcome.before, outcome.after, outcome.standard_error, k1, b, weights, summary, statement))
}

/// A call of `bm25_evaluate` with the arguments that `bm25_tune` was given.
struct Evaluation {
    sql: String,
    arguments: [(Oid, Option<Datum>); 4],
}

impl Evaluation {
    /// # Safety
    /// `fcinfo` is that of a call of `bm25_tune`.
    unsafe fn of(fcinfo: pg_sys::FunctionCallInfo) -> Self {
        let types = [pg_sys::REGCLASSOID, pg_sys::REGCLASSOID, pg_sys::INT4OID, pg_sys::NAMEOID];
        // SAFETY: the caller's promise.
        let arguments = std::array::from_fn(|n| (types[n], unsafe { pgrx::pg_getarg_datum(fcinfo, n) }));
        let call = qualified_function(c"bm25_evaluate") + "($1, $2, $3, $5, $6, $7, key_column => $4, depth => $3)";
        Self { sql: format!("SELECT ndcg FROM {call} WHERE query IS NOT NULL"), arguments }
    }

    /// For each query, in the order of their texts.
    fn ndcg(&self, setting: Option<&Setting>) -> Vec<f64> {
        let tried = [
            (pg_sys::FLOAT8OID, setting.map(|setting| setting.k1).into_datum()),
            (pg_sys::FLOAT8OID, setting.and_then(|setting| setting.b).into_datum()),
            (pg_sys::FLOAT8ARRAYOID, setting.map(|setting| setting.weights.clone()).into_datum()),
        ];
        // SAFETY: each argument is of the type beside it.
        unsafe {
            select(&self.sql, &[&self.arguments[..], &tried].concat(), |ndcg| f64::from_bits(ndcg.value() as u64))
        }
    }
}

fn summary(outcome: &Outcome, improves: bool, queries: usize) -> String {
    let Outcome { before, after, standard_error, .. } = outcome;
    let verdict = match improves {
        false => "Tuning found no gain, so keep the current settings",
        true if after - before < 2.0 * standard_error => "Tuning found a gain that is small enough to be chance",
        true => "Tuning found a clear gain",
    };
    format!(
        "{verdict}: on {queries} held-out queries nDCG went from {before:.4} to {after:.4} \
         (standard error {standard_error:.4})."
    )
}

fn statement(index: &Index, setting: &Setting) -> String {
    let weights: Vec<_> = setting.weights.iter().map(f64::to_string).collect();
    let b = setting.b.map(|b| ("b", b.to_string()));
    let options = [("k1", setting.k1.to_string())].into_iter().chain(b).chain([("weights", weights.join(", "))]);
    let name = qualified_relation(index.oid());
    if index.is_partitioned() {
        // SAFETY: takes and returns a C string.
        let literal = unsafe { string(pg_sys::quote_literal_cstr(c_string(&name).as_ptr())) };
        let function = qualified_function(c"bm25_set_option");
        let calls: Vec<_> =
            options.map(|(option, value)| format!("{function}({literal}, '{option}', '{value}')")).collect();
        return format!("SELECT {};", calls.join(", "));
    }
    let settings: Vec<_> = options.map(|(option, value)| format!("{option} = '{value}'")).collect();
    format!("ALTER INDEX {name} SET ({});", settings.join(", "))
}
