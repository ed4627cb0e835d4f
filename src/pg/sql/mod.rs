//! The functions, operators and types that SQL sees. Their declarations are in `sql/`.

pub mod query;
mod tokens;
