//! Conversion between the server's encoding and the engine's UTF-8.
//!
//! A character with no equivalent is replaced, not refused: no stored text may make a write or a search fail.

use std::borrow::Cow;
use std::ffi::CStr;

use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, pg_enc};

use crate::pg::error::Error;

const UTF8: i32 = pg_enc::PG_UTF8 as i32;

/// Text in the server's encoding, as UTF-8. An SQL_ASCII database is taken to hold UTF-8.
pub fn to_utf8(bytes: &[u8]) -> Cow<'_, str> {
    match foreign_encoding(bytes) {
        Some(server) => String::from_utf8_lossy(&convert(bytes, server, UTF8, "\u{fffd}")).into_owned().into(),
        None => crate::simd::text_of(bytes).map_or_else(|| String::from_utf8_lossy(bytes), Cow::Borrowed),
    }
}

/// UTF-8 text, in the server's encoding.
pub fn from_utf8(text: &str) -> Cow<'_, [u8]> {
    match foreign_encoding(text.as_bytes()) {
        Some(server) => convert(text.as_bytes(), UTF8, server, "?").into(),
        None => text.as_bytes().into(),
    }
}

/// The server's encoding, if this text needs converting.
fn foreign_encoding(text: &[u8]) -> Option<i32> {
    if text.is_ascii() {
        return None;
    }
    // SAFETY: reads a setting of the backend.
    let encoding = unsafe { pg_sys::GetDatabaseEncoding() };
    (encoding != UTF8 && encoding != pg_enc::PG_SQL_ASCII as i32).then_some(encoding)
}

fn convert(mut rest: &[u8], from: i32, to: i32, replacement: &str) -> Vec<u8> {
    // SAFETY: a catalog lookup.
    let function = unsafe { pg_sys::FindDefaultConversionProc(from, to) };
    if function == pg_sys::InvalidOid {
        let message = "bm25 cannot convert between this database's encoding and UTF-8";
        Error::new(PgSqlErrorCode::ERRCODE_FEATURE_NOT_SUPPORTED, message).raise();
    }
    let mut converted = Vec::with_capacity(rest.len());
    let mut piece = [0u8; 4096];
    while !rest.is_empty() {
        crate::interrupt::check();
        let (source, length, room) = (rest.as_ptr().cast_mut(), rest.len().min(piece.len()) as i32, piece.len() as i32);
        // SAFETY: Postgres only reads the source, takes no more of it than fits, and ends the piece with a zero byte.
        let mut used = unsafe {
            pg_sys::pg_do_encoding_conversion_buf(function, from, to, source, length, piece.as_mut_ptr(), room, true)
        };
        if used > 0 {
            converted.extend_from_slice(CStr::from_bytes_until_nul(&piece).unwrap_or_default().to_bytes());
        } else {
            converted.extend_from_slice(replacement.as_bytes());
            // SAFETY: in a server encoding, the first byte gives a character's length.
            used = unsafe { pg_sys::pg_encoding_mblen(from, source.cast()) };
        }
        rest = rest.get(used as usize..).unwrap_or_default();
    }
    converted
}
