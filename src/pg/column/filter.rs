//! Filter columns: a row's value as keys, and SQL conditions as conditions on those keys.
//!
//! A scalar is one key. An array is a key for each element, behind a tag that sets it apart from the one key of an
//! array without elements. NULL is no key.

use std::ops::Bound;

use pgrx::pg_sys::{self, Datum, Oid};

use super::comparison::{Comparison, Predicate, Quantifier, equal_means_identical};
use super::datum::each_element;
use super::key::Codec;
use crate::segment::Condition;

const NO_ELEMENTS: u8 = 0;
const ELEMENT: u8 = 1;

#[derive(Clone, Debug)]
pub struct FilterColumn {
    /// The position among the index's columns, from 0.
    pub attribute: usize,
    pub is_array: bool,
    /// The type of the value or of its elements, domains aside.
    type_id: Oid,
    codec: Codec,
    equality: Oid,
}

impl FilterColumn {
    /// `None` unless the type, or its element type, is a plain one that a B-tree can order.
    pub fn of(attribute: usize, declared: Oid) -> Option<Self> {
        // SAFETY: catalog lookups; an entry of the type cache is never freed.
        unsafe {
            let element = pg_sys::get_base_element_type(declared);
            let is_array = element != pg_sys::InvalidOid;
            let type_id = pg_sys::getBaseType(if is_array { element } else { declared });
            let cache = pg_sys::lookup_type_cache(type_id, (pg_sys::TYPECACHE_EQ_OPR | pg_sys::TYPECACHE_LT_OPR) as _);
            let is_nested = pg_sys::type_is_rowtype(type_id) || pg_sys::get_element_type(type_id) != pg_sys::InvalidOid;
            // A tsvector can be ordered, but whoever indexes one means to search it.
            if is_nested || (*cache).lt_opr == pg_sys::InvalidOid || type_id == pg_sys::TSVECTOROID {
                return None;
            }
            Some(Self { attribute, is_array, type_id, codec: Codec::of(type_id)?, equality: (*cache).eq_opr })
        }
    }

    /// # Safety
    /// `value` is not NULL, and of this column's type.
    pub unsafe fn each_key(&self, value: Datum, mut visit: impl FnMut(&[u8])) {
        let mut key = Vec::new();
        // SAFETY: the caller's promise.
        unsafe {
            if !self.is_array {
                self.codec.encode(value, &mut key);
                return visit(&key);
            }
            each_element(value, |element| {
                if let Some(element) = element {
                    key.clear();
                    key.push(ELEMENT);
                    self.codec.encode(element, &mut key);
                    visit(&key);
                }
            });
        }
        if key.is_empty() {
            visit(&[NO_ELEMENTS]);
        }
    }

    /// The value of a scalar column's key, in the current memory context.
    pub fn datum(&self, key: &[u8]) -> Datum {
        assert!(!self.is_array, "the keys of an array do not give back the array");
        self.codec.decode(key)
    }

    /// Whether rows with equal values always have the same key, so that counting by key answers `GROUP BY`.
    pub fn groups_by_key(&self, collation: Oid) -> bool {
        use pg_sys::*;
        let exact = [BOOLOID, INT2OID, INT4OID, INT8OID, DATEOID, TIMESTAMPOID, TIMESTAMPTZOID, UUIDOID];
        !self.is_array && (exact.contains(&self.type_id) || equal_means_identical(self.type_id, collation))
    }

    /// Whether [`Self::conditions`] can answer `column operator operand`.
    ///
    /// An array column takes `&&` and `@>` with [`Quantifier::One`]. It also takes its elements' comparisons, which
    /// then ask for any element that compares true: that is `operand = ANY (column)`, commuted.
    pub fn supports(&self, operator: Oid, collation: Oid) -> bool {
        self.comparison(operator, collation).is_some()
    }

    /// Conditions that all hold exactly for the rows where the comparison is true.
    ///
    /// # Safety
    /// `operand` is not NULL, and is of the operator's right-hand type, or an array of it if quantified. The current
    /// memory context outlives the conditions.
    pub unsafe fn conditions(
        &self,
        operator: Oid,
        collation: Oid,
        operand: Datum,
        quantifier: Quantifier,
    ) -> Vec<Condition<'static>> {
        let comparison = self.comparison(operator, collation).expect("the planner asked whether it is supported");
        let (mut operands, mut has_null) = (Vec::new(), false);
        // SAFETY: the caller's promise.
        unsafe {
            if quantifier == Quantifier::One && !self.is_array_operator(operator) {
                operands.push(comparison.key_of(operand));
            } else {
                each_element(operand, |element| match element {
                    Some(element) => operands.push(comparison.key_of(element)),
                    None => has_null = true,
                });
            }
        }
        let is_containment = operator.to_u32() == pg_sys::OID_ARRAY_CONTAINS_OP;
        let condition = |operands, quantifier| self.condition(comparison.predicate(operands, quantifier));
        match (is_containment, quantifier) {
            (true, _) | (_, Quantifier::All) if has_null => vec![Condition::In(Vec::new())],
            (true, _) if operands.is_empty() => vec![Condition::Range(Bound::Unbounded, Bound::Unbounded)],
            (true, _) => operands.into_iter().map(|operand| condition(vec![operand], Quantifier::One)).collect(),
            // True even of NULL.
            (_, Quantifier::All) if operands.is_empty() => Vec::new(),
            _ => vec![condition(operands, quantifier)],
        }
    }

    fn is_array_operator(&self, operator: Oid) -> bool {
        self.is_array && [pg_sys::OID_ARRAY_OVERLAP_OP, pg_sys::OID_ARRAY_CONTAINS_OP].contains(&operator.to_u32())
    }

    fn comparison(&self, operator: Oid, collation: Oid) -> Option<Comparison> {
        let operator = if self.is_array_operator(operator) { self.equality } else { operator };
        Comparison::new(self.type_id, self.codec, operator, collation)
    }

    fn condition(&self, predicate: Predicate) -> Condition<'static> {
        if !self.is_array {
            return predicate.into();
        }
        let tagged = |key: Vec<u8>| [&[ELEMENT], &key[..]].concat();
        match predicate {
            Predicate::Range(Bound::Unbounded, high) => {
                Condition::Range(Bound::Included(vec![ELEMENT]), high.map(tagged))
            }
            Predicate::Range(low, high) => Condition::Range(low.map(tagged), high.map(tagged)),
            Predicate::In(keys) => Condition::In(keys.into_iter().map(tagged).collect()),
            Predicate::Test(test) => {
                Condition::Test(Box::new(move |key| key.strip_prefix(&[ELEMENT]).is_some_and(&test)))
            }
        }
    }
}
