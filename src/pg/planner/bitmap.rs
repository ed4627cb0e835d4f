//! Finds another index that can narrow a search.

use std::ptr;

use pgrx::pg_sys::{self, BoolExprType, IndexClause, IndexOptInfo, IndexPath, NodeTag, Path, RestrictInfo};

use super::relation::{Relation, condition_of};
use crate::pg::expr::{Expr, expr_list, items, list_of};
use crate::pg::scan::Condition;
use crate::pg::statement::shape::Shape;

#[derive(Clone, Copy)]
pub struct Bitmap {
    /// A bitmap heap scan, of whose plan only the bitmap will be kept.
    pub path: *mut Path,
    pub cost: f64,
    pub share: f64,
    /// Matches that stand in an `OR` with what the bitmap answers.
    pub alternative: Option<Expr>,
}

/// The index paths that the planner has found so far. Adding ours may throw them out, but frees none.
pub fn candidates(relation: Relation) -> Vec<*mut Path> {
    // SAFETY: the tag says what a path is.
    let bitmap_of = |path: *mut Path| unsafe {
        match (*path).type_ {
            _ if !pg_sys::enable_bitmapscan || !(*path).param_info.is_null() => None,
            NodeTag::T_IndexPath => (*(*path.cast::<IndexPath>()).indexinfo).amhasgetbitmap.then_some(path),
            NodeTag::T_BitmapHeapPath => Some((*path.cast::<pg_sys::BitmapHeapPath>()).bitmapqual),
            _ => None,
        }
    };
    // SAFETY: a list of paths.
    unsafe { items(relation.info().pathlist) }.filter_map(bitmap_of).collect()
}

/// The most selective bitmap that helps with these clauses.
pub fn best(
    relation: Relation,
    shape: &Shape,
    candidates: &[*mut Path],
    clauses: &[*mut RestrictInfo],
) -> Option<Bitmap> {
    // SAFETY: the planner's own clauses, and trees of bitmaps on this relation.
    unsafe {
        let with_matches = clauses.iter().filter_map(|&clause| with_matches(relation, shape, clause));
        let best = most_selective(candidates, clauses).into_iter().chain(with_matches).min_by(by_share)?;
        let path = pg_sys::create_bitmap_heap_path(relation.root, relation.rel, best.path, ptr::null_mut(), 1.0, 0);
        Some(Bitmap { path: path.cast(), ..best })
    }
}

fn by_share(a: &Bitmap, b: &Bitmap) -> std::cmp::Ordering {
    a.share.total_cmp(&b.share)
}

unsafe fn costed(path: *mut Path) -> Bitmap {
    let mut bitmap = Bitmap { path, cost: 0.0, share: 1.0, alternative: None };
    // SAFETY: the caller's tree of bitmaps.
    unsafe { pg_sys::cost_bitmap_tree_node(path, &mut bitmap.cost, &mut bitmap.share) };
    bitmap
}

unsafe fn most_selective(candidates: &[*mut Path], clauses: &[*mut RestrictInfo]) -> Option<Bitmap> {
    // SAFETY: the caller's trees of bitmaps.
    unsafe {
        candidates
            .iter()
            .filter(|&&path| !clauses.is_empty() && helps(path, clauses))
            .map(|&path| costed(path))
            .min_by(by_share)
    }
}

/// For `match OR condition`, where other indexes answer the arms that are not matches.
unsafe fn with_matches(relation: Relation, shape: &Shape, clause: *mut RestrictInfo) -> Option<Bitmap> {
    // SAFETY: `orclause` has the arms of the clause in order, each as a clause or as an `AND` of clauses.
    unsafe {
        let is_own = pg_sys::bms_equal((*clause).clause_relids, relation.info().relids);
        let arms = Expr::new((*clause).orclause)
            .filter(|_| is_own)?
            .args()
            .iter()
            .copied()
            .zip(condition_of(clause).args().iter().copied());
        let is_match =
            |arm| Condition::of(arm, relation.number(), shape).is_some_and(|condition| !condition.has_filter());
        let (matches, others): (Vec<_>, Vec<_>) = arms.partition(|&(_, arm)| is_match(arm));
        (!matches.is_empty()).then_some(())?;
        let path_for = |(clauses, _): (Expr, Expr)| {
            let clauses: Vec<_> = clauses.conjuncts().into_iter().map(Expr::raw).collect();
            Some(most_selective(&candidates_for(relation, &clauses), &clauses)?.path)
        };
        let paths = list_of(others.into_iter().map(path_for).collect::<Option<Vec<_>>>()?);
        let matches = expr_list(matches.into_iter().map(|(_, arm)| arm));
        let alternative = Expr::new(pg_sys::makeBoolExpr(BoolExprType::OR_EXPR, matches, -1));
        let bitmap = costed(pg_sys::create_bitmap_or_path(relation.root, relation.rel, paths).cast());
        Some(Bitmap { alternative, share: relation.selectivity(&[clause]), ..bitmap })
    }
}

/// The candidates that the relation would have if these were its only clauses.
unsafe fn candidates_for(relation: Relation, clauses: &[*mut RestrictInfo]) -> Vec<*mut Path> {
    unsafe fn copy<T>(node: *mut T) -> *mut T {
        // SAFETY: a flat copy of the caller's node.
        unsafe {
            let copy = pg_sys::palloc(size_of::<T>()).cast();
            ptr::copy_nonoverlapping(node, copy, 1);
            copy
        }
    }
    // SAFETY: only the copies are changed.
    unsafe {
        let (rel, clauses, none) = (copy(relation.rel), list_of(clauses.iter().copied()), ptr::null_mut());
        ((*rel).baserestrictinfo, (*rel).joininfo, (*rel).pathlist, (*rel).partial_pathlist) =
            (clauses, none, none, none);
        ((*rel).has_eclass_joins, (*rel).consider_parallel) = (false, false);
        (*rel).indexlist = list_of(items::<IndexOptInfo>((*rel).indexlist).map(|index| copy(index)));
        items::<IndexOptInfo>((*rel).indexlist)
            .for_each(|index| ((*index).rel, (*index).indrestrictinfo) = (rel, clauses));
        pg_sys::create_index_paths(relation.root, rel);
        candidates(Relation { rel, ..relation })
    }
}

unsafe fn helps(path: *mut Path, clauses: &[*mut RestrictInfo]) -> bool {
    // SAFETY: the tag says what a path is.
    unsafe {
        match (*path).type_ {
            NodeTag::T_IndexPath => {
                let index = &*path.cast::<IndexPath>();
                let mut answered = items::<IndexClause>(index.indexclauses);
                !(*index.indexinfo).indpred.is_null() || answered.any(|clause| clauses.contains(&(*clause).rinfo))
            }
            _ => true,
        }
    }
}

/// The bitmap in the plan of a [`Bitmap::path`].
///
/// # Safety
/// `plan` is such a plan.
pub unsafe fn in_plan(mut plan: *mut pg_sys::Plan) -> *mut pg_sys::Plan {
    // SAFETY: a heap scan has the bitmap beneath it, and may have a check of constant conditions above.
    unsafe {
        while matches!((*plan).type_, NodeTag::T_Result | NodeTag::T_BitmapHeapScan) {
            plan = (*plan).lefttree;
        }
    }
    plan
}
