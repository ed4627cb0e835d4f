//! Filter values as byte strings, and back.
//!
//! Invariant: a key loses nothing of its value. Keys of integers, floats and numerics also order as their values do;
//! equal values that are written differently (0 and -0, 1.0 and 1.00) have different keys that lie side by side.

use std::ffi::{CStr, CString};
use std::ops::RangeInclusive;

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{FromDatum, IntoDatum, PgSqlErrorCode, direct_function_call_as_datum};

use super::datum::Detoasted;
use crate::pg::error::Error;

const SIGN: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// Any type passed by value, read as a signed integer of so many bytes.
    Integer(u8),
    Float4,
    Float8,
    Numeric,
    /// The bytes of a type of this length.
    Fixed(usize),
    /// The bytes after the header.
    Varlena,
}

impl Codec {
    /// `type_id` is not a domain.
    pub fn of(type_id: Oid) -> Option<Self> {
        let (mut length, mut by_value) = (0, false);
        // SAFETY: a catalog lookup.
        unsafe { pg_sys::get_typlenbyval(type_id, &mut length, &mut by_value) };
        match type_id {
            pg_sys::FLOAT4OID => Some(Self::Float4),
            pg_sys::FLOAT8OID => Some(Self::Float8),
            pg_sys::NUMERICOID => Some(Self::Numeric),
            _ if by_value => Some(Self::Integer(length as u8)),
            _ if length == -1 => Some(Self::Varlena),
            _ => usize::try_from(length).ok().map(Self::Fixed),
        }
    }

    /// Appends the key of `value`.
    ///
    /// # Safety
    /// `value` is of this codec's type.
    pub unsafe fn encode(self, value: Datum, key: &mut Vec<u8>) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Integer(bytes) => {
                    let unused = 64 - 8 * u32::from(bytes);
                    let integer = (value.value() as i64) << unused >> unused;
                    key.extend((integer as u64 ^ SIGN).to_be_bytes());
                }
                Self::Float4 => key.extend(float_key(f32::from_bits(value.value() as u32).into())),
                Self::Float8 => key.extend(float_key(f64::from_bits(value.value() as u64))),
                Self::Numeric => {
                    let plain = Detoasted::aligned(value);
                    let text = direct_function_call_as_datum(pg_sys::numeric_out, &[Some(plain.as_ptr::<u8>().into())]);
                    let text = <&CStr>::from_datum(text.expect("numeric_out is strict"), false).unwrap_or_default();
                    numeric_key(&text.to_string_lossy(), key);
                    pg_sys::pfree(text.as_ptr().cast_mut().cast());
                }
                Self::Fixed(length) => key.extend(std::slice::from_raw_parts(value.cast_mut_ptr::<u8>(), length)),
                Self::Varlena => key.extend(Detoasted::packed(value).bytes()),
            }
        }
    }

    /// Widens a key to the keys of all the values that equal its own.
    pub fn equals(self, key: Vec<u8>) -> RangeInclusive<Vec<u8>> {
        match self {
            Self::Float4 | Self::Float8 if float_of(&key) == 0.0 => float_key(-0.0).into()..=float_key(0.0).into(),
            Self::Numeric => {
                let unscaled = &key[..key.len() - 2];
                [unscaled, &[0, 0]].concat()..=[unscaled, &[0xff, 0xff]].concat()
            }
            _ => key.clone()..=key,
        }
    }

    /// The value of a key, in the current memory context unless it is passed by value.
    pub fn decode(self, key: &[u8]) -> Datum {
        let value = match self {
            Self::Integer(_) => integer_of(key).into_datum(),
            Self::Float4 => (float_of(key) as f32).into_datum(),
            Self::Float8 => float_of(key).into_datum(),
            Self::Numeric => numeric_text(key).and_then(|text| CString::new(text).ok()).and_then(|text| {
                let arguments = [Some(text.as_ptr().into()), Some(pg_sys::InvalidOid.into()), Some((-1).into())];
                // SAFETY: the arguments of an input function: text, element type and modifier.
                unsafe { direct_function_call_as_datum(pg_sys::numeric_in, &arguments) }
            }),
            // SAFETY: the copy fills a new allocation of its length.
            Self::Fixed(length) => (key.len() == length).then(|| unsafe {
                let copy = pg_sys::palloc(length).cast::<u8>();
                copy.copy_from_nonoverlapping(key.as_ptr(), length);
                copy.into()
            }),
            Self::Varlena => key.into_datum(),
        };
        value.unwrap_or_else(|| damaged())
    }

    /// Shows a key's value to `visit`, then frees it.
    pub fn with_value<T>(self, key: &[u8], visit: impl FnOnce(Datum) -> T) -> T {
        let value = self.decode(key);
        let result = visit(value);
        if matches!(self, Self::Numeric | Self::Fixed(_) | Self::Varlena) {
            // SAFETY: `decode` allocated it.
            unsafe { pg_sys::pfree(value.cast_mut_ptr()) };
        }
        result
    }
}

fn damaged() -> ! {
    Error::new(PgSqlErrorCode::ERRCODE_INDEX_CORRUPTED, "a filter column of a bm25 index holds a malformed value")
        .hint("Please REINDEX it.")
        .raise()
}

fn bits_of(key: &[u8]) -> u64 {
    u64::from_be_bytes(key.try_into().unwrap_or_else(|_| damaged()))
}

pub fn integer_of(key: &[u8]) -> i64 {
    (bits_of(key) ^ SIGN) as i64
}

/// To Postgres all NaNs are one value, above infinity.
fn float_key(value: f64) -> [u8; 8] {
    let bits = if value.is_nan() { 0x7ff8 << 48 } else { value.to_bits() };
    (if bits & SIGN == 0 { bits | SIGN } else { !bits }).to_be_bytes()
}

fn float_of(key: &[u8]) -> f64 {
    let bits = bits_of(key);
    f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN })
}

/// The first byte of a numeric's key.
mod class {
    pub const MINUS_INFINITY: u8 = 0;
    pub const NEGATIVE: u8 = 1;
    pub const ZERO: u8 = 2;
    pub const POSITIVE: u8 = 3;
    pub const INFINITY: u8 = 4;
    pub const NAN: u8 = 5;
}
const EXPONENT_BIAS: i64 = 1 << 31;

/// A class; for ±0.digits × 10^exponent the exponent, digits and a zero byte, all inverted if negative; the scale.
fn numeric_key(text: &str, key: &mut Vec<u8>) {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let padded = [whole, fraction].concat();
    let digits = padded.trim_start_matches('0');
    match text {
        "-Infinity" => key.push(class::MINUS_INFINITY),
        "Infinity" => key.push(class::INFINITY),
        "NaN" => key.push(class::NAN),
        _ if digits.is_empty() => key.push(class::ZERO),
        _ => {
            let (class, mask) = if text.starts_with('-') { (class::NEGATIVE, 0xff) } else { (class::POSITIVE, 0) };
            let exponent = (digits.len() as i64 - fraction.len() as i64 + EXPONENT_BIAS) as u32;
            let magnitude = exponent.to_be_bytes().into_iter().chain(digits.trim_end_matches('0').bytes()).chain([0]);
            key.push(class);
            key.extend(magnitude.map(|byte| byte ^ mask));
        }
    }
    key.extend((fraction.len() as u16).to_be_bytes());
}

fn numeric_text(key: &[u8]) -> Option<String> {
    let (&class, rest) = key.split_first()?;
    let (magnitude, &scale) = rest.split_last_chunk()?;
    let scale = u16::from_be_bytes(scale);
    let (sign, mask) = match class {
        class::MINUS_INFINITY => return Some("-Infinity".into()),
        class::INFINITY => return Some("Infinity".into()),
        class::NAN => return Some("NaN".into()),
        class::ZERO => return Some(format!("0e-{scale}")),
        class::NEGATIVE => ("-", 0xff),
        _ => ("", 0),
    };
    let magnitude: Vec<u8> = magnitude.split_last()?.1.iter().map(|byte| byte ^ mask).collect();
    let (&exponent, digits) = magnitude.split_first_chunk()?;
    let length = i64::from(u32::from_be_bytes(exponent)) - EXPONENT_BIAS + i64::from(scale);
    // No numeric has as many as 2^18 digits.
    let zeros = usize::try_from(length - digits.len() as i64).ok().filter(|&zeros| zeros < 1 << 18)?;
    Some(format!("{sign}{}{}e-{scale}", str::from_utf8(digits).ok()?, "0".repeat(zeros)))
}
