//! The functions, operators and types that SQL sees. Their declarations are in `sql/`.

mod excerpt;
mod maintenance;
pub mod query;
pub mod search;
mod tokens;
