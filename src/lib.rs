//! BM25 and BM25F ranked search for PostgreSQL.
//!
//! Only `pg` knows of Postgres; the rest is the engine, which builds and tests without it.

mod bytes;
pub mod excerpt;
pub mod interrupt;
pub mod pattern;
pub mod query;
pub mod row;
pub mod score;
pub mod search;
pub mod segment;
mod simd;
pub mod text;
pub mod tune;

#[cfg(feature = "pg")]
#[allow(unsafe_code)]
mod pg;
