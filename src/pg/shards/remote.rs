//! Writes expressions as SQL for a shard to evaluate.
//!
//! Only what means the same on any server is written: columns, our own functions, and immutable built-in ones. Whatever
//! reads no column is evaluated here and sent as a parameter, so a user's text never becomes SQL.

use pgrx::pg_sys::{self, CoercionForm, NodeTag, Oid};

use super::uses_statistics;
use crate::pg::deparse::print;
use crate::pg::expr::{Expr, expr_list, make};
use crate::pg::extension::{function, query_type};
use crate::pg::remembered::is_built_in;
use crate::pg::statement::binding::Kind;
use crate::pg::statement::call::Call;

/// A table as a query reads it.
#[derive(Clone, Copy)]
pub struct Reading {
    pub number: i32,
    pub table: Oid,
}

pub struct Writer {
    /// The values of `$1`, `$2` and so on.
    pub parameters: Vec<Expr>,
    /// The statement's calls that use statistics.
    scoring: Vec<Call>,
}

impl Writer {
    pub fn new(parameters: Vec<Expr>, statement: impl IntoIterator<Item = Expr>) -> Self {
        let nodes = statement.into_iter().flat_map(|expr| expr.find_all(|node| node.tag() == NodeTag::T_FuncExpr));
        Self { parameters, scoring: nodes.filter_map(Call::of).filter(uses_statistics).collect() }
    }

    /// Runs `write`, and forgets its parameters if it fails: a shard cannot tell the type of one that is not used.
    pub fn attempt(&mut self, write: impl FnOnce(&mut Self) -> Option<String>) -> Option<String> {
        let count = self.parameters.len();
        write(self).or_else(|| {
            self.parameters.truncate(count);
            None
        })
    }

    /// `None` if a shard cannot evaluate it.
    pub fn write(&mut self, expr: Expr, reading: Reading) -> Option<String> {
        // SAFETY: only inspects the expression.
        if unsafe { pg_sys::contain_subplans(expr.raw()) } {
            return None;
        }
        let mut is_portable = true;
        let translated = expr.map(|node| {
            let replacement = self.replacement(node, reading.number);
            is_portable &= replacement.is_some() || is_portable_node(node);
            replacement
        });
        is_portable.then(|| print(translated, reading.table))
    }

    fn replacement(&mut self, node: Expr, relation: i32) -> Option<Expr> {
        if node.tag() == NodeTag::T_List {
            None
        } else if is_value(node) && node.is_fixed_for(relation) {
            self.parameter(node)
        } else if node.tag() == NodeTag::T_Var {
            over_first_relation(node)
        } else {
            self.unbound(&Call::on_relation(node, relation)?)
        }
    }

    fn parameter(&mut self, value: Expr) -> Option<Expr> {
        let type_id = value.type_id();
        // SAFETY: catalog lookups.
        let is_enum =
            unsafe { pg_sys::type_is_enum(type_id) || pg_sys::type_is_enum(pg_sys::get_element_type(type_id)) };
        if !is_enum && !is_built_in(type_id) && type_id != query_type() {
            return None;
        }
        let position = self.parameters.iter().position(|&known| known == value).unwrap_or_else(|| {
            self.parameters.push(value);
            self.parameters.len() - 1
        });
        let parameter = make::<pg_sys::Param>();
        (parameter.paramid, parameter.paramtype, parameter.paramtypmod) = (position as i32 + 1, type_id, -1);
        // SAFETY: the nodes are complete enough to print. An enum takes its type from the shard's column.
        unsafe {
            let (parameter, cast) = (Expr::at(parameter), CoercionForm::COERCE_EXPLICIT_CAST);
            let typed = || Expr::at(pg_sys::makeRelabelType(parameter.raw(), type_id, -1, pg_sys::InvalidOid, cast));
            Some(if is_enum { parameter } else { typed() })
        }
    }

    /// The call as a user would write it, for a query that carries the statement's statistics.
    fn unbound(&mut self, call: &Call) -> Option<Expr> {
        let is_scored = call.kind() != Kind::Match || self.scoring.iter().any(|other| other.searches_like(call));
        let rest = [shard_query(call, is_scored)].into_iter().chain(call.args[2..].iter().copied());
        let rest = rest.map(|value| self.parameter(value)).collect::<Option<Vec<_>>>()?;
        let pg_sys::FuncExpr { funcid, funcresulttype, .. } = *call.expr.get()?;
        Some(call_of(funcid, funcresulttype, [over_first_relation(call.document())?].into_iter().chain(rest)))
    }

    /// The call that asks a shard for the statistics that `call` stands for.
    pub fn write_statistics(&mut self, call: &Call, table: Oid) -> Option<String> {
        let statistics = function(c"bm25_statistics", &[pg_sys::ANYCOMPATIBLEOID, query_type()]);
        let arguments = [over_first_relation(call.document())?, self.parameter(call.query())?];
        Some(print(call_of(statistics, pg_sys::JSONBOID, arguments), table))
    }
}

/// A document of NULLs with the same binding leads to the same search, and so to the statistics of the local calls.
fn shard_query(call: &Call, is_scored: bool) -> Expr {
    let document = call.document();
    let is_row = |node: Expr| node.tag() == NodeTag::T_RowExpr || node.tag() == NodeTag::T_List;
    // SAFETY: makes a node from plain values.
    let null = |type_id| unsafe { Expr::at(pg_sys::makeNullConst(type_id, -1, pg_sys::InvalidOid)) };
    let blank = document.map(|node| (!is_row(node)).then(|| null(node.type_id())));
    let binding = *call.expr.args().last().expect("a bound call has a binding");
    let declared = if call.query().type_id() == pg_sys::TEXTOID { pg_sys::TEXTOID } else { query_type() };
    let function = function(c"bm25_shard_query", &[pg_sys::ANYELEMENTOID, declared, pg_sys::BOOLOID]);
    // SAFETY: makes a node from plain values.
    let is_scored = unsafe { Expr::at(pg_sys::makeBoolConst(is_scored, false)) };
    call_of(function, query_type(), [blank, call.query(), is_scored, binding])
}

pub fn call_of(function: Oid, result: Oid, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let (none, format) = (pg_sys::InvalidOid, CoercionForm::COERCE_EXPLICIT_CALL);
    // SAFETY: makes a node from plain values and expressions.
    unsafe { Expr::at(pg_sys::makeFuncExpr(function, result, expr_list(arguments), none, none, format)) }
}

/// `None` if it reads a whole row or a system column.
fn over_first_relation(expr: Expr) -> Option<Expr> {
    let is_special = |node: Expr| node.get::<pg_sys::Var>().is_some_and(|var| var.varattno <= 0);
    (!expr.any(is_special)).then(|| expr.map_vars(|var| (var.varno, var.varnosyn) = (1, 0)))
}

/// An arm of a `CASE` is a node with no type or value of its own.
fn is_value(node: Expr) -> bool {
    node.tag() != NodeTag::T_CaseWhen
}

pub fn is_default_collation(collation: Oid) -> bool {
    [pg_sys::InvalidOid, pg_sys::DEFAULT_COLLATION_OID].contains(&collation)
}

/// Whether this node, whatever its operands, means the same on any server.
fn is_portable_node(node: Expr) -> bool {
    use NodeTag::*;
    // SAFETY: catalog lookups for a node whose tag says what it is.
    unsafe {
        let is_pure =
            |function| is_built_in(function) && pg_sys::func_volatile(function) as u8 == pg_sys::PROVOLATILE_IMMUTABLE;
        let is_pure_operator = |operator| is_built_in(operator) && is_pure(pg_sys::get_opcode(operator));
        let is_known = match node.tag() {
            T_List | T_CaseWhen => return true,
            T_FuncExpr => is_pure((*node.raw::<pg_sys::FuncExpr>()).funcid),
            T_OpExpr | T_DistinctExpr | T_NullIfExpr => is_pure_operator((*node.raw::<pg_sys::OpExpr>()).opno),
            T_ScalarArrayOpExpr => is_pure_operator((*node.raw::<pg_sys::ScalarArrayOpExpr>()).opno),
            T_BoolExpr | T_NullTest | T_BooleanTest | T_MinMaxExpr | T_CoalesceExpr | T_RelabelType | T_CaseExpr => {
                true
            }
            _ => false,
        };
        is_known && is_built_in(node.type_id()) && is_default_collation(pg_sys::exprInputCollation(node.raw()))
    }
}
