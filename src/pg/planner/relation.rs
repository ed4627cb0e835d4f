//! A table that the planner is finding ways to scan.

use std::ptr;
use std::rc::Rc;

use pgrx::pg_sys::{self, IndexOptInfo, JoinType, List, NodeTag, Oid, PlannerInfo, RelOptInfo, RestrictInfo};

use crate::pg::column::Detoasted;
use crate::pg::expr::{Expr, items, list_of};
use crate::pg::scan::Condition;
use crate::pg::statement::binding::Kind;
use crate::pg::statement::call::Call;
use crate::pg::statement::shape::{Shape, shapes_of};

/// Both pointers are valid while the planner runs.
#[derive(Clone, Copy)]
pub struct Relation {
    pub root: *mut PlannerInfo,
    pub rel: *mut RelOptInfo,
}

/// A scan's conditions, by who checks them.
#[derive(Default)]
pub struct Clauses {
    pub in_index: Vec<*mut RestrictInfo>,
    pub on_rows: Vec<*mut RestrictInfo>,
    pub has_match: bool,
}

/// # Safety
/// `clause` is one of the planner's.
pub unsafe fn condition_of(clause: *mut RestrictInfo) -> Expr {
    // SAFETY: the caller's promise.
    unsafe { Expr::at((*clause).clause) }
}

/// Whether the node may leave some of its operands unevaluated.
fn is_guard(node: Expr) -> bool {
    matches!(node.tag(), NodeTag::T_CaseExpr | NodeTag::T_CoalesceExpr | NodeTag::T_BoolExpr)
        || node.get::<pg_sys::Aggref>().is_some_and(|aggregate| !aggregate.aggfilter.is_null())
        || node.get::<pg_sys::WindowFunc>().is_some_and(|aggregate| !aggregate.aggfilter.is_null())
}

impl Relation {
    /// `None` for all but a plain table that may have a bm25 index. Every query comes here, so this is quick.
    ///
    /// # Safety
    /// `rel` is a base relation of `root`, or a child of one.
    pub unsafe fn searchable(root: *mut PlannerInfo, rel: *mut RelOptInfo) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let is_candidate = |index: *mut IndexOptInfo| !(*index).amhasgettuple && !(*index).amhasgetbitmap;
            (pg_sys::enable_indexscan && items((*rel).indexlist).any(is_candidate)).then_some(())?;
            let entry = &**(*root).simple_rte_array.add((*rel).relid as usize);
            (!entry.inh && entry.tablesample.is_null() && !pg_sys::is_dummy_rel(rel)).then_some(Self { root, rel })
        }
    }

    pub fn info(self) -> &'static RelOptInfo {
        // SAFETY: the type's invariant.
        unsafe { &*self.rel }
    }

    pub fn planner(self) -> &'static PlannerInfo {
        // SAFETY: the type's invariant.
        unsafe { &*self.root }
    }

    pub fn number(self) -> i32 {
        self.info().relid as i32
    }

    pub fn table(self) -> Oid {
        // SAFETY: a base relation has an entry.
        unsafe { (**self.planner().simple_rte_array.add(self.info().relid as usize)).relid }
    }

    /// The bm25 indexes that hold every row that the query can want.
    pub fn indexes(self) -> Vec<Rc<Shape>> {
        // SAFETY: the type's invariant.
        let usable = unsafe { items::<IndexOptInfo>(self.info().indexlist).map(|index| &*index) };
        let usable = usable.filter(|index| index.indpred.is_null() || index.predOK);
        let shapes = shapes_of(self.table());
        usable.filter_map(|index| shapes.iter().find(|shape| shape.index == index.indexoid).cloned()).collect()
    }

    /// The relation that the query's own expressions speak of: this one, or its topmost parent.
    fn top_number(self) -> i32 {
        let parents = self.info().top_parent_relids;
        // SAFETY: a child of a base relation has one topmost parent.
        if parents.is_null() { self.number() } else { unsafe { pg_sys::bms_singleton_member(parents) } }
    }

    /// Rewrites one of the query's own expressions for this relation, if it is a child.
    pub fn translate(self, expr: Expr) -> Expr {
        let rel = self.info();
        if rel.top_parent_relids.is_null() {
            return expr;
        }
        #[cfg(feature = "pg15")]
        let (child, parent) = (rel.relids, rel.top_parent_relids);
        #[cfg(not(feature = "pg15"))]
        let (child, parent) = (self.rel, rel.top_parent);
        // SAFETY: the type's invariant.
        unsafe { Expr::at(pg_sys::adjust_appendrel_attrs_multilevel(self.root, expr.raw(), child, parent)) }
    }

    /// The scores and distances in the query's output and sort keys that are this relation's, translated for it.
    pub fn wanted_scores(self) -> Vec<Expr> {
        // SAFETY: the type's invariant.
        let lists =
            unsafe { [Expr::new(self.planner().processed_tlist), Expr::new((*self.planner().parse).havingQual)] };
        let calls = lists.into_iter().flatten().flat_map(|list| self.scores_in(list, self.top_number()));
        calls.map(|call| self.translate(call)).collect()
    }

    /// The scores and distances of relation `number` in `expr` that may be worked out for every row. One that a `CASE`
    /// or the like can pass over must raise no error until it is reached.
    pub fn scores_in(self, expr: Expr, number: i32) -> Vec<Expr> {
        let is_wanted = |node| Call::on_relation(node, number).is_some_and(|call| call.kind() != Kind::Match);
        let (guards, mut calls): (Vec<_>, Vec<_>) =
            expr.find_all(|node| is_wanted(node) || is_guard(node)).into_iter().partition(|&node| is_guard(node));
        calls.retain(|&call| {
            let is_guarded = guards.iter().any(|guard| guard.any(|node| node.raw::<()>() == call.raw()));
            let own = || if number == self.number() { call } else { self.translate(call) };
            !is_guarded || Call::of(own()).is_some_and(|call| self.adds_no_error(&call))
        });
        calls
    }

    /// Whether the call has no parameters, and a query that is a few plain words or that every row must match anyway.
    fn adds_no_error(self, call: &Call) -> bool {
        const SHORT_TEXT: usize = 1024;
        let is_null = |arg: &Expr| arg.get::<pg_sys::Const>().is_some_and(|constant| constant.constisnull);
        let text = call.query().value().filter(|_| call.query().type_id() == pg_sys::TEXTOID);
        // SAFETY: the constant is a text, and the clauses are the planner's.
        unsafe {
            let mut matches = items(self.info().baserestrictinfo).filter_map(|clause| Call::of(condition_of(clause)));
            call.args[2..].iter().all(is_null)
                && (text.is_some_and(|text| Detoasted::packed(text).bytes().len() <= SHORT_TEXT)
                    || matches.any(|other| other.searches_like(call)))
        }
    }

    /// # Safety
    /// `clauses` is a list of the planner's clauses.
    pub unsafe fn divide(self, clauses: *mut List, shape: &Shape) -> Clauses {
        let mut divided = Clauses::default();
        // SAFETY: the caller's promise.
        unsafe {
            // A constant condition is checked once, above the scan.
            for clause in items::<RestrictInfo>(clauses).filter(|&clause| !(*clause).pseudoconstant) {
                // The index answers before row security has had its say. A match shows nothing of a row; an operator might.
                let is_safe = |condition: &Condition| {
                    pg_sys::restriction_is_securely_promotable(clause, self.rel) || !condition.has_filter()
                };
                match Condition::of(condition_of(clause), self.number(), shape).filter(is_safe) {
                    Some(condition) => {
                        divided.has_match |= condition.has_match();
                        divided.in_index.push(clause);
                    }
                    None => divided.on_rows.push(clause),
                }
            }
        }
        divided
    }

    /// The share of the table's rows that pass all these clauses.
    pub fn selectivity(self, clauses: &[*mut RestrictInfo]) -> f64 {
        if clauses.is_empty() {
            return 1.0;
        }
        let (clauses, join) = (list_of(clauses.iter().copied()), JoinType::JOIN_INNER);
        // SAFETY: the type's invariant.
        unsafe { pg_sys::clauselist_selectivity(self.root, clauses, self.number(), join, ptr::null_mut()) }
    }
}
