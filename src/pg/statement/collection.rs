//! The rows that a search draws its statistics from: one index, or those of all a table's children.

use std::cell::OnceCell;
use std::rc::Rc;

use foldhash::HashSet;
use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, Oid};

use super::binding::Origin;
use super::part::{Part, Snapshots};
use super::policy;
use super::shape::{Family, Shape};
use crate::pg::catalog::{READ_LOCK, relation_name};
use crate::pg::error::Error;
use crate::pg::index::Index;
use crate::pg::options::Options;
use crate::pg::storage::Settings;
use crate::pg::synonyms::vocabulary;
use crate::query::Vocabulary;
use crate::row::Schema;
use crate::search::{Population, Selection};
use crate::text::Analyzer;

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
    pub options: Rc<Options>,
    pub analyzer: Analyzer,
    pub schema: Schema,
    pub vocabulary: Rc<Vocabulary>,
    counted: OnceCell<Vec<Counted>>,
}

impl Collection {
    pub fn open(origins: &[Origin], snapshots: Rc<Snapshots>) -> Self {
        let index = Index::open(origins[0].index, READ_LOCK);
        let lead = Shape::of(&index);
        let (options, Settings { analyzer, schema }) = (lead.options(&index), lead.settings(&index));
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
