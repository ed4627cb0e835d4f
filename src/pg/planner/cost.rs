//! Estimates of rows and costs, in the planner's units.

use pgrx::pg_sys::{self, PlannerInfo};

use super::relation::{Clauses, Relation};
use crate::pg::catalog::READ_LOCK;
use crate::pg::expr::{Expr, items, list_of};
use crate::pg::index::Index;
use crate::pg::statement::call::Call;
use crate::pg::statement::shape::{Family, Shape};
use crate::pg::statement::{Execution, policy};

/// For a query that is not known yet, or whose words' frequencies must not show.
const UNKNOWN_SHARE: f64 = 0.01;
/// Where the index would be used however many rows match, so that the words are not looked up twice.
const UNASKED_SHARE: f64 = 0.1;
const UNKNOWN_WORDS: f64 = 50.0;
/// With so many rows, their average length is worth remembering.
const SETTLED_ROWS: u64 = 500;
// In calls of a simple operator:
const PER_CALL: f64 = 40.0;
const PER_WORD: f64 = 4.0;
const PER_MATCH: f64 = 0.2;
/// Reading so many TIDs from another index takes as long as ranking and fetching one more row.
const BITMAP_ROWS_PER_FETCH: f64 = 16.0;

fn operator_cost() -> f64 {
    // SAFETY: reads a setting.
    unsafe { pg_sys::cpu_operator_cost }
}

/// Of calling a function on a row, which splits its text into words. The width of a column would miss long texts, which
/// are stored elsewhere.
pub fn of_call(call: Option<&Call>) -> f64 {
    let origin = call.and_then(|call| call.binding.origins().next());
    let words = origin.and_then(|origin| {
        Family::of(origin).members.iter().take(8).map(|shape| words_per_row(shape)).reduce(f64::max)
    });
    (PER_CALL + PER_WORD * words.unwrap_or(UNKNOWN_WORDS)) * operator_cost()
}

fn words_per_row(shape: &Shape) -> f64 {
    // SAFETY: reads the backend's state.
    if shape.words_per_row.get().is_some() || !unsafe { pg_sys::ActiveSnapshotSet() } {
        return shape.words_per_row.get().unwrap_or(UNKNOWN_WORDS);
    }
    let view = Index::open(shape.index, READ_LOCK).view();
    shape.words_per_row.set((view.live_rows() >= SETTLED_ROWS).then(|| view.average_length()));
    view.average_length()
}

/// Whether the query asks one table for its best rows.
unsafe fn is_top_search(root: &PlannerInfo) -> bool {
    // SAFETY: the planner's own query and sets.
    unsafe {
        let (query, first) = (&*root.parse, items::<pg_sys::SortGroupClause>((*root.parse).sortClause).next());
        let key = first.map(|first| Expr::at(pg_sys::get_sortgroupclause_expr(first, root.processed_tlist)));
        !query.limitCount.is_null()
            && root.query_pathkeys == root.sort_pathkeys
            && pg_sys::bms_num_members(root.all_baserels) == 1
            && key.is_some_and(|key| key.any(|node| Call::of(node).is_some()))
    }
}

/// Whether the query makes one row out of those that meet one condition on one table.
unsafe fn is_total(root: &PlannerInfo) -> bool {
    // SAFETY: the planner's own query and sets.
    unsafe {
        let query = &*root.parse;
        query.hasAggs
            && query.groupClause.is_null()
            && query.groupingSets.is_null()
            && pg_sys::bms_num_members(root.all_baserels) == 1
            && Expr::new((*query.jointree).quals)
                .is_some_and(|all| matches!(all.conjuncts()[..], [only] if Call::of(only).is_some()))
    }
}

/// The share of rows that a match with these arguments keeps.
///
/// # Safety
/// `root` is that of the query being planned.
pub unsafe fn selectivity(root: *mut PlannerInfo, args: &[Expr]) -> f64 {
    // SAFETY: the caller's promise.
    if unsafe { is_top_search(&*root) || is_total(&*root) } {
        return UNASKED_SHARE;
    }
    // SAFETY: the caller's promise; the constant is a query, of the type that it says.
    let estimate = || unsafe {
        let (binding, args) = Call::split(args).filter(|_| pg_sys::ActiveSnapshotSet())?;
        let column = args[0].find_all(|node| node.get::<pg_sys::Var>().is_some()).first()?.get::<pg_sys::Var>()?;
        let entry = &**(*root).simple_rte_array.add(usize::try_from(column.varno).ok()?);
        // EXPLAIN would tell how many hidden rows have a word.
        let is_hidden = binding.origins().any(policy::applies);
        let shape = Family::member(binding.origins(), entry.relid).filter(|_| !is_hidden)?;
        let query = Expr::at(pg_sys::estimate_expression_value(root, args[1].raw()));
        let execution = Execution::default();
        let search = execution.bound_search(binding, args[0], query.type_id(), query.value()?);
        let view = &execution.snapshots().get(shape.index).view;
        Some(view.estimate(search.pattern()) / view.live_rows().max(1) as f64)
    };
    estimate().unwrap_or(UNKNOWN_SHARE).clamp(0.0, 1.0)
}

/// Of finding so many matches in the index.
pub fn of_search(matches: f64) -> f64 {
    // SAFETY: reads a setting.
    (unsafe { pg_sys::random_page_cost }) + matches * PER_MATCH * operator_cost()
}

/// Of fetching so many rows and checking the clauses that are left. Pages cost less the closer they lie.
pub fn of_fetches(relation: Relation, rows: f64, clauses: &Clauses) -> f64 {
    let (mut checks, table) = (pg_sys::QualCost::default(), f64::from(relation.info().pages.max(1)));
    // SAFETY: reads settings, and costs the planner's own clauses.
    let (random, sequential, per_row) = unsafe {
        pg_sys::cost_qual_eval(&mut checks, list_of(clauses.on_rows.iter().copied()), relation.root);
        (pg_sys::random_page_cost, pg_sys::seq_page_cost, pg_sys::cpu_tuple_cost)
    };
    let pages = (2.0 * table * rows / (2.0 * table + rows)).min(table);
    let per_page = random - (random - sequential) * (pages / table).sqrt();
    pages * per_page + rows * (per_row + checks.per_tuple) + checks.startup
}

/// In rows fetched.
pub fn of_bitmap(rows: f64) -> f64 {
    8.0 + rows / BITMAP_ROWS_PER_FETCH
}
