//! Postgres's lists.

use std::ffi::c_void;
use std::ptr;

use pgrx::pg_sys::{self, List, Oid};
use smallvec::SmallVec;

/// # Safety
/// `list` is NIL or a list of pointers to `T`, and does not change while it is read.
pub unsafe fn items<T>(list: *const List) -> impl DoubleEndedIterator<Item = *mut T> + ExactSizeIterator + Clone {
    // SAFETY: the caller's promise.
    unsafe { cells(list).iter().map(|cell| cell.ptr_value.cast()) }
}

/// # Safety
/// `list` is NIL or a list of OIDs.
pub unsafe fn oids(list: *const List) -> Vec<Oid> {
    // SAFETY: the caller's promise.
    unsafe { cells(list).iter().map(|cell| cell.oid_value).collect() }
}

pub(super) unsafe fn cells<'a>(list: *const List) -> &'a [pg_sys::ListCell] {
    // SAFETY: a list that is not NIL has `length` cells.
    unsafe { list.as_ref().map_or(&[], |list| std::slice::from_raw_parts(list.elements, list.length as usize)) }
}

pub fn list_of<T>(pointers: impl IntoIterator<Item = *mut T>) -> *mut List {
    unsafe extern "C-unwind" {
        fn lappend(list: *mut List, pointer: *mut c_void) -> *mut List;
    }
    let pointers: SmallVec<[_; 8]> = pointers.into_iter().collect();
    // SAFETY: appends to a list made here, and does not follow the pointers. One guard serves all the calls, as the
    // closure has nothing to drop.
    let append = || pointers.iter().fold(ptr::null_mut(), |list, pointer| unsafe { lappend(list, pointer.cast()) });
    // SAFETY: as above.
    if pointers.is_empty() { ptr::null_mut() } else { unsafe { pg_sys::ffi::pg_guard_ffi_boundary(append) } }
}
