//! The functions, operators and types that SQL sees. Their declarations are in `sql/`.

mod excerpt;
mod maintenance;
mod options;
mod query;
mod search;
mod tokens;
