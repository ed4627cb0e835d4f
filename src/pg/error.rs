//! Errors in the manner of Postgres: a SQLSTATE, a short lower-case message, and a detail and hint as sentences.

use pgrx::pg_sys::{self, panic::ErrorReport};
use pgrx::{PgLogLevel, PgSqlErrorCode};

#[must_use = "an error does nothing until it is raised"]
pub struct Error(Box<ErrorReport>);

impl Error {
    #[track_caller]
    pub fn new(code: PgSqlErrorCode, message: impl Into<String>) -> Self {
        Self(Box::new(ErrorReport::new(code, printable(message.into()), "bm25")))
    }

    /// A bad value in an option or an argument: SQLSTATE 22023.
    #[track_caller]
    pub fn invalid_parameter(message: impl Into<String>) -> Self {
        Self::new(PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE, message)
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self(Box::new(self.0.set_detail(printable(detail.into()))))
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self(Box::new(self.0.set_hint(printable(hint.into()))))
    }

    /// Unwinds to the nearest `#[pg_guard]`, which hands the error to Postgres.
    pub fn raise(self) -> ! {
        self.0.report(PgLogLevel::ERROR);
        unreachable!("an error does not return")
    }
}

/// pgrx passes a message on as UTF-8 whatever the server's encoding, so escape what would not be valid there.
fn printable(text: String) -> String {
    // SAFETY: reads a setting of the backend.
    let is_utf8 = unsafe { pg_sys::GetDatabaseEncoding() } == pg_sys::pg_enc::PG_UTF8 as i32;
    let mut printed = String::with_capacity(text.len());
    for character in text.chars() {
        if character != '\0' && (is_utf8 || character.is_ascii()) {
            printed.push(character);
        } else {
            printed.extend(character.escape_unicode());
        }
    }
    printed
}
