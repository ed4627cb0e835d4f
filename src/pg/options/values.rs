//! Reading and checking single values, for index options and for the arguments that override them.

use std::ffi::CString;
use std::ops::RangeInclusive;

use pgrx::pg_sys;

use crate::pg::error::Error;
use crate::score::Variant;
use crate::text::Language;

/// Far above any useful weight or delta, and low enough that no score overflows.
const LARGEST_FACTOR: f64 = 1e9;

/// A numeric parameter of the score.
pub struct Setting {
    name: &'static str,
    range: RangeInclusive<f64>,
    range_in_words: &'static str,
    hint: &'static str,
}

pub const K1: Setting = Setting {
    name: "k1",
    range: 0.0..=f64::INFINITY,
    range_in_words: "0 or more",
    hint: "Use 0 to score only the presence of a word, or more to reward repeating it.",
};
pub const B: Setting = Setting {
    name: "b",
    range: 0.0..=1.0,
    range_in_words: "between 0 and 1",
    hint: "At 0 the length of a text does not matter, and at 1 it matters most.",
};
pub const WEIGHTS: Setting = Setting {
    name: "weights",
    range: f64::MIN_POSITIVE..=LARGEST_FACTOR,
    range_in_words: "above 0 and at most 1e9",
    hint: "To leave a column out, search only the others.",
};
pub const DELTA: Setting = Setting {
    name: "delta",
    range: 0.0..=LARGEST_FACTOR,
    range_in_words: "between 0 and 1e9",
    hint: "The default is 1 for bm25+ and 0.5 for bm25l.",
};

impl Setting {
    /// Returns a function's argument, or raises an error if it is out of range.
    pub fn argument(&self, value: f64) -> f64 {
        if !self.range.contains(&value) {
            self.out_of_range("argument").detail(format!("The value is {value:?}.")).raise();
        }
        value
    }

    pub(super) fn parse_one(&self, text: &str) -> Result<f64, Error> {
        let value = text.trim().parse().ok().filter(|value| self.range.contains(value));
        value.ok_or_else(|| self.out_of_range("option").detail(format!("The value is \"{text}\".")))
    }

    pub(super) fn parse_list(&self, text: &str) -> Result<Vec<f64>, Error> {
        let values = entries(text).map(|entry| self.parse_one(entry)).collect::<Result<Vec<_>, _>>()?;
        if values.is_empty() {
            return Err(self.out_of_range("option").detail("The list is empty."));
        }
        Ok(values)
    }

    fn out_of_range(&self, what: &str) -> Error {
        Error::invalid_parameter(format!("{what} \"{}\" must be {}", self.name, self.range_in_words)).hint(self.hint)
    }
}

/// The entries of `3, 1`, `3 1`, `{3,1}`, `[3, 1]` or `"a", "the"`.
fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c.is_whitespace() || ",;{}[]()".contains(c))
        .map(|entry| entry.trim_matches(['"', '\'']))
        .filter(|entry| !entry.is_empty())
}

pub(super) fn stop_words(list: &str) -> Vec<String> {
    if list.trim().eq_ignore_ascii_case("none") { Vec::new() } else { entries(list).map(str::to_owned).collect() }
}

pub(super) fn boolean(name: &str, text: &str) -> Result<bool, Error> {
    let mut value = false;
    // SAFETY: both pointers are valid for the call.
    let valid = CString::new(text.trim()).is_ok_and(|text| unsafe { pg_sys::parse_bool(text.as_ptr(), &mut value) });
    valid.then_some(value).ok_or_else(|| {
        Error::invalid_parameter(format!("option \"{name}\" must be true or false"))
            .detail(format!("The value is \"{text}\"."))
    })
}

pub fn variant_named(name: &str) -> Result<Variant, Error> {
    match name.trim().to_ascii_lowercase().as_str() {
        "bm25" => Ok(Variant::Bm25),
        "bm25+" => Ok(Variant::Plus),
        "bm25l" => Ok(Variant::L),
        _ => Err(Error::invalid_parameter("\"variant\" must be bm25, bm25+ or bm25l")
            .detail(format!("The value is \"{name}\"."))),
    }
}

pub fn language_named(name: &str) -> Result<Language, Error> {
    Language::from_name(name.trim()).ok_or_else(|| {
        let names: Vec<_> = Language::ALL.iter().map(|language| language.name()).collect();
        Error::invalid_parameter(format!("unrecognized language \"{name}\""))
            .detail(format!("The languages are {}.", names.join(", ")))
            .hint("Any other language is searchable as \"simple\", which has no stems and no stop words.")
    })
}
