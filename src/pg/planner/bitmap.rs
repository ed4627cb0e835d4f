//! Finds another index that can narrow a search.

use std::ptr;

use pgrx::pg_sys::{self, IndexClause, IndexPath, NodeTag, Path, RestrictInfo};

use super::relation::Relation;
use crate::pg::statement::expr::items;

#[derive(Clone, Copy)]
pub struct Bitmap {
    /// A bitmap heap scan, of whose plan only the bitmap will be kept.
    pub path: *mut Path,
    pub cost: f64,
    pub share: f64,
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

/// The most selective of the candidates that help with these clauses.
pub fn best(relation: Relation, candidates: &[*mut Path], clauses: &[*mut RestrictInfo]) -> Option<Bitmap> {
    // SAFETY: each candidate is a tree of bitmaps on this relation.
    unsafe {
        let useful = candidates.iter().filter(|&&path| !clauses.is_empty() && helps(path, clauses));
        let costed = useful.map(|&path| {
            let mut bitmap = Bitmap { path, cost: 0.0, share: 1.0 };
            pg_sys::cost_bitmap_tree_node(path, &mut bitmap.cost, &mut bitmap.share);
            bitmap
        });
        let best = costed.min_by(|a, b| a.share.total_cmp(&b.share))?;
        let path = pg_sys::create_bitmap_heap_path(relation.root, relation.rel, best.path, ptr::null_mut(), 1.0, 0);
        Some(Bitmap { path: path.cast(), ..best })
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
