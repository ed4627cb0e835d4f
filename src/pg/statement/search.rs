//! One query against one document's fields: its pattern, statistics and scorers.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use itertools::Itertools;
use pgrx::pg_sys::Datum;
use pgrx::{Array, FromDatum};

use super::collection::Collection;
use super::gather;
use super::target::Target;
use crate::pattern::{Facts, Fields, Pattern};
use crate::pg::column::TextKind;
use crate::pg::error::Error;
use crate::pg::options::{B, DELTA, K1, Options, WEIGHTS, variant_named};
use crate::query::{Context, Query, compile};
use crate::score::{Parameters, Scorer, Statistics};
use crate::text::Analyzer;

/// `k1`, `b`, `weights`, `variant` and `delta`, each `None` if NULL.
pub type Arguments = [Option<Datum>; 5];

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
                let mut options = Options::clone(options);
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
