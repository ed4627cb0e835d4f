//! Binds each call to an index, and offers the planner scans that answer the calls from that index.
//!
//! Binding comes first in planning and loads the library, so the hooks are in time for a session's first statement.

mod bind;
mod bitmap;
mod carry;
mod choose;
mod cost;
mod count;
mod paths;
mod plan;
mod quantified;
mod relation;
mod trace;
mod whole_row;

use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;

use pgrx::pg_sys::{self, NodeTag, PlannerInfo, RangeTblEntry, RelOptInfo, UpperRelationKind};
use pgrx::{Internal, pg_extern, pg_guard};

use self::relation::Relation;
use super::expr::Expr;
use super::shards;
use super::statement::call::Call;

static EARLIER_HOOKS: OnceLock<(pg_sys::set_rel_pathlist_hook_type, pg_sys::create_upper_paths_hook_type)> =
    OnceLock::new();

pub fn init() {
    // SAFETY: a backend has one thread.
    EARLIER_HOOKS.get_or_init(|| unsafe {
        let earlier = (pg_sys::set_rel_pathlist_hook, pg_sys::create_upper_paths_hook);
        pg_sys::set_rel_pathlist_hook = Some(add_scans);
        pg_sys::create_upper_paths_hook = Some(add_upper_paths);
        earlier
    });
}

// The hooks have nothing to drop and are not guarded, so that the errors of earlier hooks pass unchanged.

unsafe extern "C-unwind" fn add_scans(
    root: *mut PlannerInfo,
    rel: *mut RelOptInfo,
    number: pg_sys::Index,
    entry: *mut RangeTblEntry,
) {
    #[pg_guard]
    unsafe extern "C-unwind" fn add_ours(root: *mut PlannerInfo, rel: *mut RelOptInfo, entry: *mut RangeTblEntry) {
        // SAFETY: the planner's own arguments.
        unsafe {
            Relation::searchable(root, rel).inspect(|&relation| paths::add(relation));
            shards::adjust_paths(&mut *root, &mut *rel, &*entry);
        }
    }
    // SAFETY: the planner's own arguments.
    unsafe {
        if let Some(&(Some(earlier), _)) = EARLIER_HOOKS.get() {
            earlier(root, rel, number, entry);
        }
        add_ours(root, rel, entry);
    }
}

unsafe extern "C-unwind" fn add_upper_paths(
    root: *mut PlannerInfo,
    stage: UpperRelationKind::Type,
    input: *mut RelOptInfo,
    output: *mut RelOptInfo,
    extra: *mut c_void,
) {
    // SAFETY: the planner's own arguments; the stage says what `extra` is.
    unsafe {
        if let Some(&(_, Some(earlier))) = EARLIER_HOOKS.get() {
            earlier(root, stage, input, output, extra);
        }
        match stage {
            UpperRelationKind::UPPERREL_GROUP_AGG => count::add(root, input, output, &*extra.cast()),
            UpperRelationKind::UPPERREL_FINAL => carry::scores_upward(root, output),
            _ => {}
        }
    }
}

#[pg_extern]
fn bm25_support(request: Internal) -> Internal {
    let request = request.unwrap().expect("the function is strict").cast_mut_ptr::<pg_sys::Node>();
    // SAFETY: the tag says which request this is.
    let answer = unsafe {
        match (*request).type_ {
            NodeTag::T_SupportRequestSimplify => {
                let asked = &*request.cast::<pg_sys::SupportRequestSimplify>();
                bind::bind(asked.root, &*asked.fcall).map_or(ptr::null_mut(), Expr::raw)
            }
            NodeTag::T_SupportRequestSelectivity => {
                let asked = &mut *request.cast::<pg_sys::SupportRequestSelectivity>();
                asked.selectivity = cost::selectivity(asked.root, Expr::each_in(asked.args));
                request
            }
            NodeTag::T_SupportRequestCost => {
                let asked = &mut *request.cast::<pg_sys::SupportRequestCost>();
                if asked.node.is_null() {
                    quantified::bind_all(asked.root, asked.funcid);
                }
                (asked.startup, asked.per_tuple) =
                    (0.0, cost::of_call(Expr::new(asked.node).and_then(Call::of).as_ref()));
                request
            }
            _ => ptr::null_mut(),
        }
    };
    Some(answer.into()).into()
}
