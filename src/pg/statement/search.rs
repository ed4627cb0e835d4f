//! One query against one document's fields: its pattern, statistics and scorers.

use std::cell::{OnceCell, RefCell};
use std::ffi::CString;
use std::ptr;
use std::rc::Rc;

use itertools::Itertools;
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{Array, FromDatum, PgSqlErrorCode};

use super::binding::{Binding, Origin};
use super::collection::Collection;
use super::document::Parts;
use super::gather;
use super::shape::{Shape, shape_of};
use crate::pattern::{Facts, Fields, Pattern};
use crate::pg::catalog::{READ_LOCK, relation_name, require_select};
use crate::pg::column::{TextKind, from_utf8};
use crate::pg::error::Error;
use crate::pg::expr::items;
use crate::pg::options::{B, DELTA, K1, WEIGHTS, variant_named};
use crate::query::{Context, Query, compile};
use crate::score::{Parameters, Scorer, Statistics};
use crate::text::Analyzer;

/// `k1`, `b`, `weights`, `variant` and `delta`, each `None` if NULL.
pub type Arguments = [Option<Datum>; 5];

/// The indexes and fields that a search comes to, once the query has had its say.
pub(super) struct Target {
    pub binding: Binding,
    reads_its_fields: bool,
}

impl Target {
    pub fn resolve(binding: Binding, index_name: Option<&str>, parts: Parts) -> Self {
        let Some(name) = index_name else {
            if binding.origins.first().is_none_or(|origin| origin.index == pg_sys::InvalidOid) {
                no_index().raise();
            }
            return Self { binding, reads_its_fields: true };
        };
        let Binding { origins, alternatives, .. } = binding;
        let shape = find_index(name, origins.first().map(|origin| origin.table));
        let elsewhere =
            Origin { table: shape.table, role: pg_sys::InvalidOid, with_children: true, index: shape.index };
        let known = alternatives.into_iter().find(|(index, _)| *index == shape.index).map(|(_, fields)| fields);
        let own = origins.iter().find(|origin| origin.table == shape.table);
        let mut origin = Origin { index: shape.index, ..*own.unwrap_or(&elsewhere) };
        // A view lends its owner's rights only for the columns that it shows.
        origin.role = if known.is_some() { origin.role } else { pg_sys::InvalidOid };
        require_select(origin.table, origin.role);
        let reads_its_fields = known.is_some();
        let fields = known.unwrap_or_else(|| leading_fields(&shape, parts));
        Self { binding: Binding { origins: vec![origin], fields, ..Binding::default() }, reads_its_fields }
    }
}

pub fn no_index() -> Error {
    Error::new(PgSqlErrorCode::ERRCODE_UNDEFINED_OBJECT, "no bm25 index to search this document with")
        .detail("The document is not an indexed column of one table, and the query names no index.")
        .hint("Search a column after CREATE INDEX ON table USING bm25 (column), or name an index with bm25_using(query, 'index').")
}

/// Looks up a name as SQL would, but first in the schema of `table`.
pub fn find_index(name: &str, table: Option<Oid>) -> Rc<Shape> {
    let text = CString::new(from_utf8(name)).unwrap_or_default();
    // SAFETY: parses and looks up a name; a list of one name holds a string node.
    let index = unsafe {
        let names = pg_sys::textToQualifiedNameList(pg_sys::cstring_to_text(text.as_ptr()));
        let relation = pg_sys::makeRangeVarFromNameList(names);
        let beside = table.filter(|_| items::<pg_sys::Node>(names).len() == 1);
        let beside =
            beside.map(|table| pg_sys::get_relname_relid((*relation).relname, pg_sys::get_rel_namespace(table)));
        beside.filter(|&index| index != pg_sys::InvalidOid).unwrap_or_else(|| {
            let (lock, flags) = (pg_sys::NoLock as _, pg_sys::RVROption::RVR_MISSING_OK);
            pg_sys::RangeVarGetRelidExtended(relation, lock, flags, None, ptr::null_mut())
        })
    };
    let shape = shape_of(index).filter(|shape| shape.is_valid).unwrap_or_else(|| {
        Error::new(PgSqlErrorCode::ERRCODE_UNDEFINED_OBJECT, format!("there is no valid bm25 index named {name}"))
            .hint("Write the name as in SQL: in double quotes if it has capitals, and with its schema if that is not on the search path.")
            .raise()
    });
    // SAFETY: takes a lock.
    unsafe { pg_sys::LockRelationOid(shape.table, READ_LOCK) };
    shape
}

/// Texts that are not the index's own columns stand for its first ones.
fn leading_fields(shape: &Shape, parts: Parts) -> Vec<usize> {
    let count = match parts {
        Parts::Texts(count) => count,
        Parts::TableRow => shape.fields.len(),
    };
    if !(1..=shape.fields.len()).contains(&count) {
        let (name, most) = (relation_name(shape.index), shape.fields.len());
        Error::invalid_parameter(format!("a document for index {name} must have between 1 and {most} fields")).raise();
    }
    (0..count).collect()
}

pub struct Search {
    collection: Rc<Collection>,
    target: Target,
    pattern: Rc<Pattern>,
    query: Query,
    statistics: OnceCell<Statistics>,
    scorers: RefCell<Vec<(Parameters, Rc<Scorer>)>>,
}

impl Search {
    pub(super) fn new(collection: Rc<Collection>, target: Target, query: Query) -> Self {
        let context = Context {
            analyzer: collection.analyzer,
            vocabulary: &collection.vocabulary,
            field_names: &collection.lead.field_names,
            searched: target.binding.fields.iter().fold(0, |fields, field| fields | 1 << field),
        };
        let pattern = Rc::new(compile(&query, &context).unwrap_or_else(|error| Error::from(error).raise()));
        let search =
            Self { collection, target, pattern, query, statistics: OnceCell::new(), scorers: RefCell::default() };
        if search.query.statistics().is_some() {
            // Checking them also shows a shard that would match other rows than its coordinator.
            search.statistics();
        }
        search
    }

    pub fn collection(&self) -> &Collection {
        &self.collection
    }

    pub fn query(&self) -> &Query {
        &self.query
    }

    pub fn analyzer(&self) -> Analyzer {
        self.collection.analyzer
    }

    pub fn pattern(&self) -> &Rc<Pattern> {
        &self.pattern
    }

    /// Whether a text without words matches, as it does a negation.
    pub fn matches_empty(&self) -> bool {
        Facts::new(&self.pattern).evaluate(&self.pattern, &mut |_, _, _| {})
    }

    /// The index field of each part of the document.
    pub fn fields(&self) -> &[usize] {
        &self.target.binding.fields
    }

    /// Whether the document is what the index holds in those fields, so that the index can answer for it.
    pub fn reads_its_fields(&self) -> bool {
        self.target.reads_its_fields
    }

    /// The statistics that scores use: those that the query carries, or else the collection's.
    pub fn statistics(&self) -> &Statistics {
        self.statistics.get_or_init(|| gather::statistics(self))
    }

    /// Those of the rows on this server, in the form that others can be added to.
    pub fn local_statistics(&self) -> Statistics {
        let mut total = Statistics::new(&self.pattern);
        let lists = || self.target.binding.each_origins_fields();
        // A union's branches can hold the document in other fields than the first. Each is counted in its own.
        for fields in lists().unique() {
            let pairs = || self.fields().iter().copied().zip(fields.iter().copied());
            let moved = |set: Fields| pairs().fold(0, |moved, (first, own)| moved | (set >> first & 1) << own);
            let mut pattern = Pattern { fields: moved(self.pattern.fields), ..(*self.pattern).clone() };
            pattern.units.iter_mut().for_each(|unit| unit.fields = moved(unit.fields));
            let is_counted: Vec<_> = lists().map(|own| own == fields).collect();
            let mut counts = self.collection.population(|origin| is_counted[origin]).statistics(&pattern);
            let by_own_field = std::mem::replace(&mut counts.fields, vec![Default::default(); total.fields.len()]);
            pairs().for_each(|(first, own)| counts.fields[first] = by_own_field[own]);
            total.add(&counts);
        }
        total
    }

    /// They give the same scores as [`Self::local_statistics`], but nothing can be added to them.
    pub(super) fn final_statistics(&self) -> Statistics {
        match self.target.binding.each_origins_fields().all_equal() {
            true => self.collection.population(|_| true).final_statistics(&self.pattern),
            false => self.local_statistics(),
        }
    }

    /// # Safety
    /// Each argument is of the type that `bm25_score` declares for it.
    pub unsafe fn scorer(&self, arguments: Arguments) -> Rc<Scorer> {
        /// Parameters can differ from row to row.
        const MOST_SCORERS: usize = 8;
        // SAFETY: the caller's promise.
        let parameters = unsafe { self.parameters(arguments) };
        if let Some((_, scorer)) = self.scorers.borrow().iter().find(|(known, _)| *known == parameters) {
            return scorer.clone();
        }
        let scorer = Rc::new(Scorer::new(self.pattern.clone(), self.statistics(), &parameters));
        let mut scorers = self.scorers.borrow_mut();
        scorers.truncate(MOST_SCORERS - 1);
        scorers.push((parameters, scorer.clone()));
        scorer
    }

    unsafe fn parameters(&self, [k1, b, weights, variant, delta]: Arguments) -> Parameters {
        let number = |value: Datum| f64::from_bits(value.value() as u64);
        let (options, fields) = (&self.collection.options, self.collection.schema.fields);
        let mut parameters = match variant {
            None => options.parameters(fields),
            Some(variant) => {
                let mut options = options.clone();
                let set = |name: &str| options.variant = variant_named(name).unwrap_or_else(|error| error.raise());
                // SAFETY: the caller's promise.
                unsafe { TextKind::TEXT.each_value(variant, set) };
                options.parameters(fields)
            }
        };
        parameters.k1 = k1.map_or(parameters.k1, |k1| K1.argument(number(k1)));
        parameters.delta = delta.map_or(parameters.delta, |delta| DELTA.argument(number(delta)));
        if let Some(b) = b {
            parameters.b.fill(B.argument(number(b)));
        }
        // SAFETY: the caller's promise.
        if let Some(weights) = weights.and_then(|weights| unsafe { Array::<f64>::from_datum(weights, false) }) {
            if weights.len() != self.fields().len() || weights.contains_nulls() {
                Error::invalid_parameter("argument \"weights\" must have one value for each field of the document")
                    .detail(format!(
                        "It has {}, and the document needs {}.",
                        weights.iter().flatten().count(),
                        self.fields().len()
                    ))
                    .raise();
            }
            for (&field, weight) in self.fields().iter().zip(weights.iter_deny_null()) {
                parameters.weights[field] = WEIGHTS.argument(weight);
            }
        }
        parameters
    }
}
