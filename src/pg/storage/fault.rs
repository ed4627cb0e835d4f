//! Faults on demand, for `tests/test_faults.py`. Without the `faults` feature these functions do nothing.

#[cfg(feature = "faults")]
pub use self::enabled::{is_on, point};

#[cfg(not(feature = "faults"))]
pub fn point(_step: &str) {}

#[cfg(not(feature = "faults"))]
pub fn is_on(_switch: &str) -> bool {
    false
}

#[cfg(feature = "faults")]
mod enabled {
    use std::cell::Cell;
    use std::ffi::CStr;

    use pgrx::pg_sys;

    const SIGKILL: i32 = 9;

    unsafe extern "C" {
        safe fn raise(signal: i32) -> i32;
    }

    thread_local! {
        static STEPS: Cell<u32> = const { Cell::new(0) };
    }

    fn setting(name: &CStr) -> Option<String> {
        // SAFETY: the result is null or a C string, which is copied at once.
        unsafe {
            let value = pg_sys::GetConfigOption(name.as_ptr(), true, false);
            (!value.is_null()).then(|| CStr::from_ptr(value).to_string_lossy().into_owned())
        }
    }

    /// Marks a step of a protocol. `SET bm25_test.fault = 'error 3'` makes the connection's third step fail, `crash 3`
    /// kills the backend there, and `pause written` waits at each step of that name for advisory lock 1.
    pub fn point(step: &str) {
        let Some(fault) = setting(c"bm25_test.fault") else { return };
        let Some((action, place)) = fault.split_once(' ') else { return };
        STEPS.set(STEPS.get() + 1);
        if place != step && place != STEPS.get().to_string() {
            return;
        }
        match action {
            "error" => pgrx::error!("injected fault at step \"{step}\""),
            "crash" => {
                // SAFETY: flushes WAL that this backend has written, so that recovery gets exactly this far.
                unsafe { pg_sys::XLogFlush(pg_sys::XactLastRecEnd) };
                raise(SIGKILL);
            }
            // SAFETY: both functions take one bigint.
            _ => unsafe {
                let key = [Some(1_i64.into())];
                pgrx::direct_function_call_as_datum(pg_sys::pg_advisory_lock_shared_int8, &key);
                pgrx::direct_function_call_as_datum(pg_sys::pg_advisory_unlock_shared_int8, &key);
            },
        }
    }

    /// `SET bm25_test.switch` breaks one rule on purpose, or takes a path that is otherwise rare.
    pub fn is_on(switch: &str) -> bool {
        setting(c"bm25_test.switch").is_some_and(|value| value == switch)
    }
}
