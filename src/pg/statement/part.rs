//! The one view that a statement takes of each index.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;
use pgrx::pg_sys::{self, Oid};

use super::shape::Shape;
use crate::pg::catalog::READ_LOCK;
use crate::pg::ffi::PredicateLockRelation;
use crate::pg::index::Index;
use crate::pg::storage::Snapshot;
use crate::search::{Condition, Selection};
use crate::text::Analyzer;

/// One index as a statement sees it.
pub struct Part {
    pub view: Snapshot,
    pub analyzer: Analyzer,
    /// The latest filters. A policy's is wanted for the statistics and again by the scan, and any again by a rescan.
    filtered: RefCell<VecDeque<(usize, Condition<'static>, Selection)>>,
}

impl Part {
    pub fn filter(&self, column: usize, condition: Condition<'static>) -> Selection {
        const MOST_KEPT: usize = 4;
        let is_same = |other: &Condition| match (other, &condition) {
            (Condition::Range(low, high), Condition::Range(from, to)) => (low, high) == (from, to),
            (Condition::In(keys), Condition::In(wanted)) => keys == wanted,
            (Condition::Null, Condition::Null) => true,
            _ => false,
        };
        if let Some((_, _, rows)) = self.filtered.borrow().iter().find(|known| known.0 == column && is_same(&known.1)) {
            return rows.clone();
        }
        let rows = self.view.filter(column, &condition);
        // A test is a closure, which nothing can be compared with.
        if !matches!(condition, Condition::Test(_)) {
            let mut filtered = self.filtered.borrow_mut();
            filtered.truncate(MOST_KEPT - 1);
            filtered.push_front((column, condition, rows.clone()));
        }
        rows
    }
}

#[derive(Default)]
pub struct Snapshots(RefCell<HashMap<Oid, Rc<Part>>>);

impl Snapshots {
    pub fn get(&self, index: Oid) -> Rc<Part> {
        let known = self.0.borrow().get(&index).cloned();
        known.unwrap_or_else(|| {
            let opened = Index::open(index, READ_LOCK);
            // SAFETY: the index is open. The lock comes first, so that an insert is either seen or meets it.
            unsafe { PredicateLockRelation(opened.raw(), pg_sys::GetActiveSnapshot()) };
            let part = Rc::new(Part {
                view: opened.view(),
                analyzer: Shape::of(&opened).settings(&opened).analyzer,
                filtered: RefCell::default(),
            });
            self.0.borrow_mut().insert(index, part.clone());
            part
        })
    }
}
