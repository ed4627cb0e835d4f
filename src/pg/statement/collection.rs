//! The rows that a search draws its statistics from: one index, or those of all a table's children.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, Oid};

use super::binding::Origin;
use super::policy;
use super::shape::{Family, Shape};
use crate::pg::catalog::{READ_LOCK, relation_name};
use crate::pg::error::Error;
use crate::pg::ffi::PredicateLockRelation;
use crate::pg::index::Index;
use crate::pg::options::Options;
use crate::pg::storage::{Settings, Snapshot};
use crate::pg::synonyms::vocabulary;
use crate::query::Vocabulary;
use crate::row::Schema;
use crate::search::{Condition, Population, Selection};
use crate::text::Analyzer;

/// One index as a statement sees it.
pub struct Part {
    pub view: Snapshot,
    pub analyzer: Analyzer,
    /// A policy's filter is wanted for the statistics and again by the scan, and any filter again by a rescan.
    filtered: RefCell<Vec<(usize, Condition<'static>, Selection)>>,
}

impl Part {
    pub fn filter(&self, column: usize, condition: Condition<'static>) -> Selection {
        const MOST_KEPT: usize = 4;
        let is_same = |other: &Condition| match (other, &condition) {
            (Condition::Range(low, high), Condition::Range(from, to)) => (low, high) == (from, to),
            (Condition::In(keys), Condition::In(wanted)) => keys == wanted,
            _ => false,
        };
        if let Some((_, _, rows)) = self.filtered.borrow().iter().find(|known| known.0 == column && is_same(&known.1)) {
            return rows.clone();
        }
        let rows = self.view.filter(column, &condition);
        if is_same(&condition) {
            let mut filtered = self.filtered.borrow_mut();
            filtered.truncate(MOST_KEPT - 1);
            filtered.push((column, condition, rows.clone()));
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
                analyzer: Shape::of(&opened).1.analyzer,
                filtered: RefCell::default(),
            });
            self.0.borrow_mut().insert(index, part.clone());
            part
        })
    }
}

/// One index of one origin.
struct Counted {
    origin: usize,
    part: Rc<Part>,
    /// The rows that row security leaves.
    visible: Option<Selection>,
}

pub struct Collection {
    origins: Vec<Origin>,
    snapshots: Rc<Snapshots>,
    /// The index that supplies the options.
    pub lead: Rc<Shape>,
    pub options: Options,
    pub analyzer: Analyzer,
    pub schema: Schema,
    pub vocabulary: Rc<Vocabulary>,
    counted: OnceCell<Vec<Counted>>,
}

impl Collection {
    pub fn open(origins: &[Origin], snapshots: Rc<Snapshots>) -> Self {
        let index = Index::open(origins[0].index, READ_LOCK);
        let (options, (lead, Settings { analyzer, schema })) = (index.options().clone(), Shape::of(&index));
        Self {
            origins: origins.to_vec(),
            snapshots,
            lead,
            vocabulary: vocabulary(&options, analyzer),
            options,
            analyzer,
            schema: Schema { columns: 0, ..schema },
            counted: OnceCell::new(),
        }
    }

    pub fn origins(&self) -> &[Origin] {
        &self.origins
    }

    /// The index that holds the rows of `table`, if one does.
    pub fn member(&self, table: Oid) -> Option<Rc<Part>> {
        Family::member(self.origins.iter().copied(), table).map(|shape| self.part(&shape))
    }

    fn part(&self, shape: &Shape) -> Rc<Part> {
        let part = self.snapshots.get(shape.index);
        if part.analyzer != self.analyzer {
            let (name, lead) = (relation_name(shape.index), relation_name(self.lead.index));
            let describe = |analyzer: Analyzer| {
                format!("language = '{}', keep_accents = {}", analyzer.language.name(), analyzer.keep_accents)
            };
            let (found, wanted) = (describe(part.analyzer), describe(self.analyzer));
            let message = format!("index {name} splits text differently from index {lead}");
            Error::new(PgSqlErrorCode::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                .detail(format!("It was built with {found}."))
                .hint(format!("Run ALTER INDEX {name} SET ({wanted}), and then REINDEX it."))
                .raise();
        }
        part
    }

    /// A table among the collection's whose rows are on another server.
    pub fn foreign_table(&self) -> Option<Oid> {
        self.origins.iter().find_map(|&origin| Family::of(origin).foreign_table)
    }

    /// The rows on this server, of the origins whose positions `is_wanted` accepts. An index counts once.
    pub fn population(&self, is_wanted: impl Fn(usize) -> bool) -> Population<'_> {
        let parts = self.counted.get_or_init(|| self.count_parts()).iter().filter(|counted| is_wanted(counted.origin));
        let mut seen = HashSet::default();
        let parts = parts.filter(|counted| self.origins.len() == 1 || seen.insert(Rc::as_ptr(&counted.part)));
        Population(parts.map(|counted| (&*counted.part.view, counted.visible.as_ref())).collect())
    }

    fn count_parts(&self) -> Vec<Counted> {
        let mut counted = Vec::new();
        for (position, &origin) in self.origins.iter().enumerate() {
            // The executor has not locked pruned partitions, and their indexes can be replaced until someone does.
            for member in Family::of(origin).members.iter().filter(|member| member.table != origin.table) {
                // SAFETY: takes a lock.
                unsafe { pg_sys::LockRelationOid(member.table, READ_LOCK) };
            }
            let family = Family::of(origin);
            let members: Vec<_> = family.members.iter().map(|shape| (&**shape, self.part(shape))).collect();
            let is_restricted = !self.options.shared_statistics && policy::applies(origin);
            let mut visible = is_restricted.then(|| policy::visible_rows(origin, &members).into_iter());
            counted.extend(members.into_iter().map(|(_, part)| Counted {
                origin: position,
                part,
                visible: visible.as_mut().and_then(Iterator::next),
            }));
        }
        counted
    }
}
