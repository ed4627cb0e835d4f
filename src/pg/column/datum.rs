//! Access to variable-length values and arrays that leaves no copies behind.

use pgrx::pg_sys::{self, Datum};

/// A variable-length value in plain form. Frees the copy, if making it plain took one.
pub struct Detoasted {
    plain: *mut pg_sys::varlena,
    is_copy: bool,
}

impl Detoasted {
    /// For reading as bytes: a short header is left as it is.
    ///
    /// # Safety
    /// `value` is a varlena that outlives the result.
    pub unsafe fn packed(value: Datum) -> Self {
        // SAFETY: the caller's promise.
        let plain = unsafe {
            let given = value.cast_mut_ptr();
            let is_plain = pgrx::varatt_is_4b_u(given) || pgrx::varatt_is_1b(given) && !pgrx::varatt_is_1b_e(given);
            if is_plain { given } else { pg_sys::pg_detoast_datum_packed(given) }
        };
        Self { plain, is_copy: plain != value.cast_mut_ptr() }
    }

    /// For reading as a structure.
    ///
    /// # Safety
    /// `value` is a varlena that outlives the result.
    pub unsafe fn aligned(value: Datum) -> Self {
        // SAFETY: the caller's promise.
        let plain = unsafe { pg_sys::pg_detoast_datum(value.cast_mut_ptr()) };
        Self { plain, is_copy: plain != value.cast_mut_ptr() }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the value is neither compressed nor external, and lives as long as `self`.
        unsafe { pgrx::varlena_to_byte_slice(self.plain) }
    }

    pub fn as_ptr<T>(&self) -> *mut T {
        self.plain.cast()
    }
}

impl Drop for Detoasted {
    fn drop(&mut self) {
        // After an error, the memory context frees the copy.
        if self.is_copy && !std::thread::panicking() {
            // SAFETY: the copy is ours.
            unsafe { pg_sys::pfree(self.plain.cast()) };
        }
    }
}

/// Visits the elements of an array of any dimensions. Each is valid only during its visit.
///
/// # Safety
/// `array` is an array.
pub unsafe fn each_element(array: Datum, mut visit: impl FnMut(Option<Datum>)) {
    // SAFETY: the iterator is freed before the array that it reads.
    unsafe {
        let array = Detoasted::aligned(array);
        let elements = pg_sys::array_create_iterator(array.as_ptr(), 0, std::ptr::null_mut());
        let (mut element, mut is_null) = (Datum::null(), false);
        while pg_sys::array_iterate(elements, &mut element, &mut is_null) {
            crate::interrupt::check();
            visit((!is_null).then_some(element));
        }
        pg_sys::array_free_iterator(elements);
    }
}
