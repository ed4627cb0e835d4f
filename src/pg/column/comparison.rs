//! One comparison operator, applied to keys.
//!
//! Where keys order as the operator does, a comparison is a range or a list of keys. Otherwise each key is turned back
//! into its value and the operator itself decides. Only B-tree operators and `<>` are taken: they raise no errors, so
//! it does no harm that they also meet the values of deleted or hidden rows.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::ops::{Bound, RangeInclusive};

use pgrx::pg_sys::{self, Datum, Oid};

use super::key::{Codec, integer_of};
use crate::pg::remembered::{Remembered, is_built_in};
use crate::segment::Condition;

const POSIX_COLLATION: Oid = Oid::from_u32(951);
const DAY: i128 = 86_400_000_000;
/// More than any time zone's offset, which is under a week.
const ZONE_MARGIN: i128 = 8 * DAY;

/// What stands on the right of the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantifier {
    /// `column < value`
    One,
    /// `column = ANY (array)`, which is how `IN` is parsed.
    Any,
    /// `column <> ALL (array)`, which is how `NOT IN` is parsed.
    All,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Strategy {
    Less,
    AtMost,
    Equal,
    AtLeast,
    Greater,
    NotEqual,
}

impl Strategy {
    fn of(operator: Oid, family: Oid) -> Option<Self> {
        // SAFETY: catalog lookups, which give 0 for what is not there.
        let (own, negated) = unsafe {
            let number = |operator| pg_sys::get_op_opfamily_strategy(operator, family) as u32;
            (number(operator), number(pg_sys::get_negator(operator)))
        };
        match own {
            pg_sys::BTLessStrategyNumber => Some(Self::Less),
            pg_sys::BTLessEqualStrategyNumber => Some(Self::AtMost),
            pg_sys::BTEqualStrategyNumber => Some(Self::Equal),
            pg_sys::BTGreaterEqualStrategyNumber => Some(Self::AtLeast),
            pg_sys::BTGreaterStrategyNumber => Some(Self::Greater),
            _ => (negated == pg_sys::BTEqualStrategyNumber).then_some(Self::NotEqual),
        }
    }

    fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Equal => order.is_eq(),
            Self::AtLeast => order.is_ge(),
            Self::Greater => order.is_gt(),
            Self::NotEqual => order.is_ne(),
        }
    }
}

/// The keys of the values that equal one value.
type Equals = RangeInclusive<Vec<u8>>;
pub type KeyTest = Box<dyn Fn(&[u8]) -> bool>;

/// A condition on one key.
pub enum Predicate {
    Range(Bound<Vec<u8>>, Bound<Vec<u8>>),
    In(Vec<Vec<u8>>),
    Test(KeyTest),
}

impl From<Predicate> for Condition<'static> {
    fn from(predicate: Predicate) -> Self {
        match predicate {
            Predicate::Range(low, high) => Condition::Range(low, high),
            Predicate::In(keys) => Condition::In(keys),
            Predicate::Test(test) => Condition::Test(test),
        }
    }
}

#[derive(Clone)]
pub struct Comparison {
    operator: Oid,
    collation: Oid,
    strategy: Strategy,
    types: (Oid, Oid),
    left: Codec,
    right: Codec,
}

impl Comparison {
    /// `None` unless `operator` compares a value of `type_id`, on its left, as a B-tree would.
    pub fn new(type_id: Oid, codec: Codec, operator: Oid, collation: Oid) -> Option<Self> {
        thread_local!(static BUILT_IN: &'static Remembered<[Oid; 3], Option<Comparison>> = Remembered::leaked());
        let look_up = || Self::look_up(type_id, codec, operator, collation);
        // No notice would tell of a change to another type or operator.
        match is_built_in(type_id) && is_built_in(operator) {
            true => BUILT_IN.with(|known| *known).get([type_id, operator, collation], look_up),
            false => look_up(),
        }
    }

    fn look_up(type_id: Oid, codec: Codec, operator: Oid, collation: Oid) -> Option<Self> {
        let (mut left, mut right) = (pg_sys::InvalidOid, pg_sys::InvalidOid);
        // SAFETY: catalog lookups; an entry of the type cache is never freed.
        let (types, family) = unsafe {
            pg_sys::op_input_types(operator, &mut left, &mut right);
            if !pg_sys::IsBinaryCoercible(type_id, left) {
                return None;
            }
            let is_polymorphic = pg_sys::get_typtype(left) as u8 == pg_sys::TYPTYPE_PSEUDO;
            let family_of = if is_polymorphic { type_id } else { left };
            let family = (*pg_sys::lookup_type_cache(family_of, pg_sys::TYPECACHE_BTREE_OPFAMILY as _)).btree_opf;
            (if is_polymorphic { (type_id, type_id) } else { (left, right) }, family)
        };
        let strategy = Strategy::of(operator, family)?;
        Some(Self { operator, collation, strategy, types, left: codec, right: Codec::of(types.1)? })
    }

    /// # Safety
    /// `value` is of the operator's right-hand type.
    pub unsafe fn key_of(&self, value: Datum) -> Vec<u8> {
        let mut key = Vec::new();
        // SAFETY: the caller's promise.
        unsafe { self.right.encode(value, &mut key) };
        key
    }

    /// What a key must satisfy to compare true with any of `operands`, or with all of them.
    pub fn predicate(&self, mut operands: Vec<Vec<u8>>, quantifier: Quantifier) -> Predicate {
        let (strategy, needs_all) = (self.strategy, quantifier == Quantifier::All);
        if !self.keys_decide() {
            let holds = self.through_operator();
            return Predicate::Test(Box::new(move |key| quantify(&operands, needs_all, |operand| holds(key, operand))));
        }
        operands.sort_unstable();
        let operands: Vec<Equals> = operands.into_iter().map(|key| self.right.equals(key)).collect();
        if strategy == Strategy::Equal && !needs_all && operands.iter().all(|equals| equals.start() == equals.end()) {
            let mut keys: Vec<_> = operands.into_iter().map(|equals| equals.into_inner().0).collect();
            keys.dedup();
            return Predicate::In(keys);
        }
        if let [only] = &operands[..]
            && let Some(range) = range(strategy, only.clone())
        {
            return range;
        }
        Predicate::Test(Box::new(move |key| match (strategy, needs_all) {
            (Strategy::Equal, false) | (Strategy::NotEqual, true) => {
                operands.binary_search_by(|equals| place(key, equals).reverse()).is_ok() != needs_all
            }
            _ => quantify(&operands, needs_all, |equals| strategy.holds(place(key, equals))),
        }))
    }

    /// Whether comparing keys as bytes gives the operator's answer.
    fn keys_decide(&self) -> bool {
        use pg_sys::*;
        let is_equality = matches!(self.strategy, Strategy::Equal | Strategy::NotEqual);
        match self.types {
            (INT2OID | INT4OID | INT8OID, INT2OID | INT4OID | INT8OID) => true,
            (FLOAT4OID | FLOAT8OID, FLOAT4OID | FLOAT8OID) => true,
            (left, right) if left != right => false,
            (BOOLOID | DATEOID | TIMEOID | TIMESTAMPOID | TIMESTAMPTZOID | MONEYOID | NUMERICOID, _) => true,
            (UUIDOID | BYTEAOID, _) => true,
            (TEXTOID, _) if [C_COLLATION_OID, POSIX_COLLATION].contains(&self.collation) => true,
            (type_id, _) => is_equality && equal_means_identical(type_id, self.collation),
        }
    }

    /// The operator as a function of two keys.
    fn through_operator(&self) -> impl Fn(&[u8], &[u8]) -> bool + use<> {
        let Self { collation, strategy, types, left, right, .. } = *self;
        let function = RefCell::new(Box::new(pg_sys::FmgrInfo::default()));
        // SAFETY: fills in the structure.
        unsafe { pg_sys::fmgr_info(pg_sys::get_opcode(self.operator), &mut **function.borrow_mut()) };
        let ticks = microseconds_per_tick(types.0).zip(microseconds_per_tick(types.1));
        move |key, operand| {
            crate::interrupt::check();
            if let Some(order) = ticks.and_then(|ticks| order_in_any_zone(key, operand, ticks)) {
                return strategy.holds(order);
            }
            // SAFETY: the codecs give values of the operator's types.
            let call = |x, y| unsafe { pg_sys::FunctionCall2Coll(&mut **function.borrow_mut(), collation, x, y) };
            left.with_value(key, |x| right.with_value(operand, |y| call(x, y).value() != 0))
        }
    }
}

/// Whether, of a type that keys do not order, equal values always have the same bytes.
pub fn equal_means_identical(type_id: Oid, collation: Oid) -> bool {
    // SAFETY: catalog lookups.
    unsafe {
        match type_id {
            pg_sys::TEXTOID | pg_sys::VARCHAROID => {
                collation != pg_sys::InvalidOid && pg_sys::get_collation_isdeterministic(collation)
            }
            _ => pg_sys::type_is_enum(type_id),
        }
    }
}

fn quantify<T>(operands: &[T], needs_all: bool, holds: impl FnMut(&T) -> bool) -> bool {
    if needs_all { operands.iter().all(holds) } else { operands.iter().any(holds) }
}

fn place(key: &[u8], equals: &Equals) -> Ordering {
    if key < &equals.start()[..] { Ordering::Less } else { key.cmp(equals.end()).max(Ordering::Equal) }
}

fn range(strategy: Strategy, equals: Equals) -> Option<Predicate> {
    let (low, high) = equals.into_inner();
    Some(match strategy {
        Strategy::Less => Predicate::Range(Bound::Unbounded, Bound::Excluded(low)),
        Strategy::AtMost => Predicate::Range(Bound::Unbounded, Bound::Included(high)),
        Strategy::Equal => Predicate::Range(Bound::Included(low), Bound::Included(high)),
        Strategy::AtLeast => Predicate::Range(Bound::Included(low), Bound::Unbounded),
        Strategy::Greater => Predicate::Range(Bound::Excluded(high), Bound::Unbounded),
        Strategy::NotEqual => return None,
    })
}

fn microseconds_per_tick(type_id: Oid) -> Option<i128> {
    match type_id {
        pg_sys::DATEOID => Some(DAY),
        pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID => Some(1),
        _ => None,
    }
}

/// Orders two dates or times of different types if they are so far apart that the time zone cannot matter, which
/// spares a zone conversion for nearly every key.
fn order_in_any_zone(key: &[u8], operand: &[u8], ticks: (i128, i128)) -> Option<Ordering> {
    let (left, right) = (i128::from(integer_of(key)) * ticks.0, i128::from(integer_of(operand)) * ticks.1);
    // Each type writes infinity as its own largest integer, so the far ends do not compare.
    let is_finite = |time: i128| time.abs() < i128::from(i64::MAX);
    (is_finite(left) && is_finite(right) && (left - right).abs() > ZONE_MARGIN).then(|| left.cmp(&right))
}
