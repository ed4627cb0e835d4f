//! Carries scores from a scan up through joins and sorts, to an aggregate or target list that would otherwise work them
//! out from the text. Postgres itself replaces a call by a column of its input, once that input has one.

use pgrx::pg_sys::{self, CustomPath, JoinPath, JoinType, NodeTag, Path, PlannerInfo, RelOptInfo, RelOptKind};

use super::plan::{METHODS, hands_over};
use super::relation::Relation;
use crate::pg::expr::{Expr, expr_list, items, list_of};
use crate::pg::scan::Request;
use crate::pg::statement::call::Call;
use crate::pg::statement::shape::shape_of;

/// # Safety
/// `output` is the final relation of `root`.
#[pgrx::pg_guard]
pub unsafe extern "C-unwind" fn scores_upward(root: *mut PlannerInfo, output: *mut RelOptInfo) {
    // SAFETY: the caller's promise.
    unsafe {
        let query = &*(*root).parse;
        let has_layers = query.hasAggs || query.hasWindowFuncs || pg_sys::bms_num_members((*root).all_baserels) > 1;
        if (has_layers || !(*root).append_rel_list.is_null())
            && Expr::new((*root).processed_tlist).is_some_and(|list| list.any(|node| Call::of(node).is_some()))
        {
            items((*output).pathlist).for_each(|path| _ = carry(root, path, false));
        }
    }
}

/// Returns the scores that `path` can give. Adds them to its output if its parent takes any columns, as joins do.
unsafe fn carry(root: *mut PlannerInfo, path: *mut Path, is_open: bool) -> Vec<Expr> {
    use NodeTag::*;
    // SAFETY: the tag says what a path is. Those with one input all begin as a sort does.
    unsafe {
        pg_sys::check_stack_depth();
        let input = || (*path.cast::<pg_sys::SortPath>()).subpath;
        let scores = match (*path).type_ {
            T_CustomPath => of_scan(root, &*path.cast()),
            T_NestPath | T_MergePath | T_HashPath => {
                let join = &*path.cast::<JoinPath>();
                let mut scores = Vec::new();
                // A missing row scores 0, but its column would be NULL.
                if matches!(
                    join.jointype,
                    JoinType::JOIN_INNER | JoinType::JOIN_LEFT | JoinType::JOIN_SEMI | JoinType::JOIN_ANTI
                ) {
                    scores.extend(carry(root, join.outerjoinpath, true));
                }
                if join.jointype == JoinType::JOIN_INNER {
                    scores.extend(carry(root, join.innerjoinpath, true));
                }
                scores
            }
            T_AppendPath if is_open => {
                return through_append(root, path, &mut (*path.cast::<pg_sys::AppendPath>()).subpaths);
            }
            T_MergeAppendPath if is_open => {
                return through_append(root, path, &mut (*path.cast::<pg_sys::MergeAppendPath>()).subpaths);
            }
            T_ProjectionPath => carry(root, input(), !pg_sys::is_projection_capable_path(input())),
            T_SortPath | T_IncrementalSortPath | T_MaterialPath | T_MemoizePath | T_LimitPath | T_LockRowsPath => {
                return carry(root, input(), is_open);
            }
            T_AggPath | T_WindowAggPath if (*(*path).parent).reloptkind == RelOptKind::RELOPT_UPPER_REL => {
                carry(root, input(), true);
                return Vec::new();
            }
            T_UpperUniquePath | T_ProjectSetPath | T_ModifyTablePath => {
                carry(root, input(), false);
                return Vec::new();
            }
            _ => return Vec::new(),
        };
        if is_open && !scores.is_empty() {
            (*path).pathtarget = with_columns(path, &scores);
        }
        scores
    }
}

/// Every child must give the same columns, so those that scan no index call the function.
unsafe fn through_append(root: *mut PlannerInfo, path: *mut Path, children: &mut *mut pg_sys::List) -> Vec<Expr> {
    // SAFETY: the planner's own paths. Children can be shared with other paths, so they are wrapped and not changed.
    unsafe {
        let is_table = |child: *mut Path| (*(*child).parent).reloptkind == RelOptKind::RELOPT_OTHER_MEMBER_REL;
        if (*(*path).parent).reloptkind != RelOptKind::RELOPT_BASEREL || !items(*children).all(is_table) {
            return Vec::new();
        }
        let given: Vec<_> = items(*children).map(|child| (child, carry(root, child, false))).collect();
        let for_child = |child: *mut Path, score| Relation { root, rel: (*child).parent }.translate(score);
        let mut scores = Relation { root, rel: (*path).parent }.wanted_scores();
        scores.retain(|&score| given.iter().any(|(child, own)| own.contains(&for_child(*child, score))));
        let (before, target) = (Expr::each_in((*(*path).pathtarget).exprs).len(), with_columns(path, &scores));
        let added = &Expr::each_in((*target).exprs)[before..];
        let extended = |child: *mut Path| {
            let target = pg_sys::copy_pathtarget((*child).pathtarget);
            added.iter().for_each(|&score| pg_sys::add_column_to_pathtarget(target, for_child(child, score).raw(), 0));
            pg_sys::create_projection_path(root, (*child).parent, child, target)
        };
        if !added.is_empty() {
            ((*path).pathtarget, *children) = (target, list_of(items(*children).map(extended)));
        }
        scores
    }
}

/// A copy of the path's target with those of these columns that it lacks.
unsafe fn with_columns(path: *mut Path, columns: &[Expr]) -> *mut pg_sys::PathTarget {
    // SAFETY: the caller's path.
    unsafe {
        let target = pg_sys::copy_pathtarget((*path).pathtarget);
        pg_sys::add_new_columns_to_pathtarget(target, expr_list(columns.iter().copied()));
        target
    }
}

unsafe fn of_scan(root: *mut PlannerInfo, path: &CustomPath) -> Vec<Expr> {
    // SAFETY: a path with our methods has a request.
    let settings =
        std::ptr::eq(path.methods, &METHODS.0).then(|| unsafe { Request::from_list(path.custom_private) }.settings);
    let Some(shape) =
        settings.filter(|settings| !settings.mode.is_count()).and_then(|settings| shape_of(settings.index))
    else {
        return Vec::new();
    };
    let relation = Relation { root, rel: path.path.parent };
    relation.wanted_scores().into_iter().filter(|&score| hands_over(score, relation.number(), &shape)).collect()
}
