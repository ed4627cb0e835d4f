//! Functions that Postgres exports and pgrx has no bindings for.

use pgrx::pg_sys::{self, List, Oid, PlannerInfo};

macro_rules! guarded {
    ($(fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[allow(non_snake_case)]
        pub unsafe fn $name($($arg: $type),*) -> $result {
            unsafe extern "C-unwind" {
                fn $name($($arg: $type),*) -> $result;
            }
            // SAFETY: the caller meets the C function's needs, and the closure has nothing to drop.
            unsafe { pg_sys::ffi::pg_guard_ffi_boundary(move || $name($($arg),*)) }
        }
    )*};
}

guarded! {
    fn datumCopy(value: pg_sys::Datum, by_value: bool, length: std::ffi::c_int) -> pg_sys::Datum;
    fn find_all_inheritors(parent: Oid, lock: pg_sys::LOCKMODE, parent_counts: *mut *mut List) -> *mut List;
    fn get_partition_ancestors(partition: Oid) -> *mut List;
    fn has_subclass(relation: Oid) -> bool;
    fn PredicateLockRelation(relation: pg_sys::Relation, snapshot: pg_sys::Snapshot) -> ();
    fn replace_nestloop_param_var(root: *mut PlannerInfo, var: *mut pg_sys::Var) -> *mut pg_sys::Param;
    fn replace_nestloop_param_placeholdervar(root: *mut PlannerInfo, holder: *mut pg_sys::PlaceHolderVar) -> *mut pg_sys::Param;
}
