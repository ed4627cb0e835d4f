//! Index options.
//!
//! The relation cache keeps them as the catalog does, an array of `name=value`, and they are parsed on each use. None
//! is registered with Postgres, so `ALTER INDEX ... SET` takes its lightest lock and blocks no reader or writer.

mod alter;
mod values;

use pgrx::prelude::*;

pub use self::alter::init;
pub use self::values::{B, DELTA, K1, WEIGHTS, language_named, variant_named};
use super::column::TextKind;
use super::error::Error;
use crate::score::{Parameters, Variant};
use crate::text::Language;

const NAMES: &str =
    "k1, b, weights, variant, delta, stopwords, synonyms, shared_statistics, language, keep_accents and positions";

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub k1: f64,
    /// One value for all text columns, or one for each.
    pub b: Vec<f64>,
    /// One for each text column, or empty if all are 1.
    pub weights: Vec<f64>,
    pub variant: Variant,
    /// `None` stands for the variant's own default.
    pub delta: Option<f64>,
    /// The words as typed. `None` stands for the language's list.
    pub stopwords: Option<Vec<String>>,
    pub synonyms: Option<String>,
    pub shared_statistics: bool,
    /// This and the next two are for the next build: the metapage says what the index was built with.
    pub language: Language,
    pub keep_accents: bool,
    pub positions: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            k1: 1.2,
            b: vec![0.75],
            weights: Vec::new(),
            variant: Variant::Bm25,
            delta: None,
            stopwords: None,
            synonyms: None,
            shared_statistics: false,
            language: Language::English,
            keep_accents: false,
            positions: true,
        }
    }
}

impl Options {
    /// The options as they are now. `ALTER INDEX` may commit at any time, so a statement reads them once.
    ///
    /// # Safety
    /// `index` is an open bm25 index, partitioned or not.
    pub unsafe fn of(index: pg_sys::Relation) -> Self {
        // SAFETY: `rd_options` is null or what `amoptions` returned.
        let settings = unsafe { settings((*index).rd_options.into()) };
        Self::parse(&settings).unwrap_or_else(|error| error.raise())
    }

    /// The scoring parameters of an index with so many text columns.
    pub fn parameters(&self, fields: usize) -> Parameters {
        self.check(fields);
        let for_each_field = |list: &[f64]| match *list {
            [] => vec![1.0; fields],
            [all] => vec![all; fields],
            _ => list.to_vec(),
        };
        let delta = self.delta.unwrap_or(if self.variant == Variant::L { 0.5 } else { 1.0 });
        let (weights, b) = (for_each_field(&self.weights), for_each_field(&self.b));
        Parameters { k1: self.k1, variant: self.variant, delta, weights, b }
    }

    /// Raises an error unless the lists fit an index with so many text columns.
    pub fn check(&self, fields: usize) {
        let misfit = |message: &str, given: usize| {
            Error::invalid_parameter(message)
                .detail(format!("The list has {given}, and the index needs {fields}."))
                .hint("List the values in the order of the index's columns, leaving out its filter columns.")
                .raise()
        };
        if ![0, fields].contains(&self.weights.len()) {
            misfit("option \"weights\" must have one value for each text column", self.weights.len());
        }
        if ![1, fields].contains(&self.b.len()) {
            misfit("option \"b\" must have one value, or one for each text column", self.b.len());
        }
    }

    pub fn parse(settings: &[String]) -> Result<Self, Error> {
        let mut options = Self::default();
        let mut seen = Vec::new();
        for setting in settings {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            if seen.contains(&name) {
                return Err(Error::invalid_parameter(format!("option \"{name}\" specified more than once")));
            }
            seen.push(name);
            options.set(name, value)?;
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), Error> {
        match name {
            "k1" => self.k1 = K1.parse_one(value)?,
            "b" => self.b = B.parse_list(value)?,
            "weights" => self.weights = WEIGHTS.parse_list(value)?,
            "variant" => self.variant = variant_named(value)?,
            "delta" => self.delta = Some(DELTA.parse_one(value)?),
            "stopwords" => self.stopwords = Some(values::stop_words(value)),
            "synonyms" => self.synonyms = Some(value.to_owned()),
            "shared_statistics" => self.shared_statistics = values::boolean(name, value)?,
            "language" => self.language = language_named(value)?,
            "keep_accents" => self.keep_accents = values::boolean(name, value)?,
            "positions" => self.positions = values::boolean(name, value)?,
            _ => {
                return Err(Error::invalid_parameter(format!("unrecognized option \"{name}\""))
                    .hint(format!("The options of a bm25 index are {NAMES}.")));
            }
        }
        Ok(())
    }
}

/// # Safety
/// `array` is a `text[]` or a null pointer.
pub unsafe fn settings(array: pg_sys::Datum) -> Vec<String> {
    let mut settings = Vec::new();
    if !array.is_null() {
        // SAFETY: the caller's promise.
        unsafe { TextKind::TEXT_ARRAY.each_value(array, |setting| settings.push(setting.to_owned())) };
    }
    settings
}

#[pg_guard]
pub unsafe extern "C-unwind" fn amoptions(reloptions: pg_sys::Datum, validate: bool) -> *mut pg_sys::bytea {
    // SAFETY: Postgres passes a `text[]` or a null pointer, and treats what we return as an opaque varlena.
    unsafe {
        if reloptions.is_null() {
            return std::ptr::null_mut();
        }
        if validate && let Err(error) = Options::parse(&settings(reloptions)) {
            error.raise();
        }
        pg_sys::pg_detoast_datum_copy(reloptions.cast_mut_ptr())
    }
}
