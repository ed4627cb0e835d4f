//! Answers from the catalogs, kept until any relation's definition changes.

use std::cell::{Cell, RefCell};
use std::hash::Hash;

use foldhash::HashMap;
use pgrx::pg_sys::{self, Datum, Oid};

const MOST_REMEMBERED: usize = 4096;

thread_local!(static GENERATION: Cell<u64> = const { Cell::new(0) });

pub fn init() {
    unsafe extern "C-unwind" fn forget(_: Datum, _: Oid) {
        GENERATION.set(GENERATION.get() + 1);
    }
    // SAFETY: the callback only counts.
    unsafe { pg_sys::CacheRegisterRelcacheCallback(Some(forget), Datum::null()) }
}

/// Whether Postgres itself defines the object, which then never changes.
pub fn is_built_in(object: Oid) -> bool {
    object.to_u32() < pg_sys::FirstGenbkiObjectId
}

pub struct Remembered<K, V> {
    generation: Cell<u64>,
    known: RefCell<HashMap<K, V>>,
}

impl<K: Hash + Eq, V: Clone> Remembered<K, V> {
    /// Never dropped: a value may own a memory context, and those are gone by the time a backend exits.
    pub fn leaked() -> &'static Self {
        Box::leak(Box::new(Self { generation: Cell::new(0), known: RefCell::default() }))
    }

    pub fn get(&self, key: K, look_up: impl FnOnce() -> V) -> V {
        let generation = GENERATION.get();
        if self.generation.replace(generation) != generation || self.known.borrow().len() >= MOST_REMEMBERED {
            self.known.take();
        }
        if let Some(known) = self.known.borrow().get(&key) {
            return known.clone();
        }
        let value = look_up();
        if GENERATION.get() == generation {
            self.known.borrow_mut().insert(key, value.clone());
        }
        value
    }
}
