//! Lets the host stop a long loop in the engine.

use std::sync::OnceLock;

static HOOK: OnceLock<fn()> = OnceLock::new();

/// Sets the function that long loops call. It stops them by unwinding.
pub fn set_hook(hook: fn()) {
    HOOK.get_or_init(|| hook);
}

#[inline]
pub fn check() {
    if let Some(hook) = HOOK.get() {
        hook();
    }
}
