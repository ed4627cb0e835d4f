//! The bm25 indexes of a table and of its children, remembered until any relation's definition changes.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use pgrx::pg_sys::{self, Oid};
use pgrx::{PgMemoryContexts, PgRelation, PgTupleDesc};

use super::binding::Origin;
use crate::pg::catalog::{READ_LOCK, descendants, open, relation_kind, translate};
use crate::pg::column::{FilterColumn, Layout};
use crate::pg::expr::{Expr, oids, string};
use crate::pg::index::{Index, is_bm25};
use crate::pg::options::Options;
use crate::pg::remembered::Remembered;
use crate::pg::storage::Settings;

/// What a bm25 index holds, as expressions over relation 1. Copy them before putting them in a plan.
pub struct Shape {
    pub index: Oid,
    pub table: Oid,
    pub name: String,
    /// An index that is being dropped concurrently still serves the statements that chose it earlier.
    pub is_valid: bool,
    pub fields: Vec<Expr>,
    /// What a query calls each field.
    pub field_names: Vec<String>,
    pub filters: Vec<(Expr, FilterColumn)>,
    /// A list of conditions.
    pub predicate: Option<Expr>,
    /// For estimates, once the planner has looked.
    pub words_per_row: Cell<Option<f64>>,
    settings: OnceCell<Settings>,
    options: OnceCell<Rc<Options>>,
    _memory: Memory,
}

/// A small memory context that lasts until it is dropped.
struct Memory(pg_sys::MemoryContext);

impl Memory {
    fn new() -> Self {
        let (parent, name, block) = (PgMemoryContexts::CacheMemoryContext.value(), c"bm25 index", 1024);
        // SAFETY: the parent and the name last as long as the backend.
        Self(unsafe { pg_sys::AllocSetContextCreateExtended(parent, name.as_ptr(), 0, block, 8 * block) })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: nothing else owns the context.
        unsafe { pg_sys::MemoryContextDelete(self.0) }
    }
}

/// The indexes that hold the rows of a table and its children.
#[derive(Default)]
pub struct Family {
    pub members: Vec<Rc<Shape>>,
    by_table: HashMap<Oid, usize>,
    /// A child whose rows are on another server.
    pub foreign_table: Option<Oid>,
}

thread_local! {
    static SHAPES: &'static Remembered<Oid, Rc<[Rc<Shape>]>> = Remembered::leaked();
    static SHAPE: &'static Remembered<Oid, Option<Rc<Shape>>> = Remembered::leaked();
    static FAMILIES: &'static Remembered<(Oid, Oid, bool), Rc<Family>> = Remembered::leaked();
}

/// The bm25 indexes of a table, by name.
pub fn shapes_of(table: Oid) -> Rc<[Rc<Shape>]> {
    SHAPES.with(|shapes| *shapes).get(table, || {
        let table = open(table);
        // SAFETY: the table is open.
        let indexes = unsafe { oids(pg_sys::RelationGetIndexList(table.as_ptr())) };
        let mut shapes: Vec<_> = indexes.into_iter().filter_map(|index| Shape::read(&table, &open(index))).collect();
        shapes.sort_by(|a, b| a.name.cmp(&b.name));
        shapes.into_iter().map(Rc::new).collect()
    })
}

/// `None` unless it is a bm25 index.
pub fn shape_of(index: Oid) -> Option<Rc<Shape>> {
    SHAPE.with(|shapes| *shapes).get(index, || {
        // SAFETY: a catalog lookup.
        let table = unsafe { pg_sys::IndexGetRelation(index, true) };
        (table != pg_sys::InvalidOid).then(|| shapes_of(table).iter().find(|shape| shape.index == index).cloned())?
    })
}

impl Shape {
    fn read(table: &PgRelation, index: &PgRelation) -> Option<Self> {
        // SAFETY: both are open, and what is read from the index is copied into a context that the result owns.
        unsafe {
            if !is_bm25(index.as_ptr()) {
                return None;
            }
            let layout = Layout::of(index.as_ptr());
            let descriptor = PgTupleDesc::from_pg_unchecked(table.rd_att);
            let mut expressions = Expr::each_in(pg_sys::RelationGetIndexExpressions(index.as_ptr())).iter().copied();
            let column = |&number: &i16| match number {
                0 => (expressions.next().expect("an index has an expression for each zero"), None),
                _ => {
                    let column = descriptor.get(number as usize - 1).expect("an indexed column exists");
                    let var = pg_sys::makeVar(1, number, column.atttypid, column.atttypmod, column.attcollation, 0);
                    (Expr::at(var), Some(string(column.attname.data.as_ptr())))
                }
            };
            let numbers = (*index.rd_index).indkey.values.as_slice((*index.rd_index).indnkeyatts as usize);
            let columns: Vec<_> = numbers.iter().map(column).collect();
            let predicate = Expr::new(pg_sys::RelationGetIndexPredicate(index.as_ptr()));
            let memory = Memory::new();
            let keep = |expr: Expr| PgMemoryContexts::For(memory.0).switch_to(|_| expr.copy());
            let fields = layout.fields.iter().map(|field| keep(columns[field.attribute].0)).collect();
            let filters =
                layout.columns.into_iter().map(|filter| (keep(columns[filter.attribute].0), filter)).collect();
            let names = layout.fields.into_iter().map(|field| columns[field.attribute].1.clone().unwrap_or(field.name));
            Some(Self {
                index: index.oid(),
                table: table.oid(),
                name: string((*index.rd_rel).relname.data.as_ptr()),
                is_valid: (*index.rd_index).indisvalid,
                fields,
                field_names: names.collect(),
                filters,
                predicate: predicate.map(keep),
                words_per_row: Cell::new(None),
                settings: OnceCell::new(),
                options: OnceCell::new(),
                _memory: memory,
            })
        }
    }

    /// Opening the index has brought news of any new build or option, and with it a new shape.
    pub fn of(index: &Index) -> Rc<Self> {
        shape_of(index.oid()).expect("an open index has a shape")
    }

    /// `index` is this one.
    pub fn settings(&self, index: &Index) -> Settings {
        *self.settings.get_or_init(|| index.settings())
    }

    /// `index` is this one.
    pub fn options(&self, index: &Index) -> Rc<Options> {
        self.options.get_or_init(|| index.options().clone().into()).clone()
    }

    /// Of the indexes that cover a document, the one with the lowest preference is chosen, and then the first by name.
    pub fn preference(&self, is_whole_row: bool) -> (bool, isize) {
        let fields = self.fields.len() as isize;
        (self.predicate.is_some(), if is_whole_row { -fields } else { fields })
    }

    pub fn filter_number(&self, expr: Expr, relation: i32) -> Option<usize> {
        self.filters.iter().position(|(column, _)| expr.is_column(relation, *column))
    }

    /// Whether it holds for a child table what `parent` does for its own.
    fn mirrors(&self, parent: &Self) -> bool {
        let translated = |expr| translate(expr, parent.table, self.table);
        self.fields.len() == parent.fields.len()
            && self.fields.iter().zip(&parent.fields).all(|(own, &field)| own.is_column(1, translated(field)))
            && self.predicate == parent.predicate.map(translated)
    }
}

impl Family {
    pub fn of(origin: Origin) -> Rc<Self> {
        let key = (origin.table, origin.index, origin.with_children);
        FAMILIES.with(|families| *families).get(key, || Rc::new(Self::read(origin)))
    }

    fn read(origin: Origin) -> Self {
        let mut family = Self::default();
        let Some(lead) = shape_of(origin.index) else { return family };
        let is_partitioned = relation_kind(origin.table) == pg_sys::RELKIND_PARTITIONED_TABLE;
        let children = if origin.with_children { descendants(origin.table, READ_LOCK) } else { Vec::new() };
        let attached: HashSet<Oid> = descendants(lead.index, pg_sys::NoLock as _).into_iter().collect();
        for table in [origin.table].into_iter().chain(children) {
            match relation_kind(table) {
                pg_sys::RELKIND_PARTITIONED_TABLE => {}
                pg_sys::RELKIND_FOREIGN_TABLE => family.foreign_table = Some(table),
                _ => {
                    let belongs = |shape: &&Rc<Shape>| match is_partitioned {
                        true => attached.contains(&shape.index),
                        false if table == lead.table => shape.index == lead.index,
                        false => shape.is_valid && shape.mirrors(&lead),
                    };
                    if let Some(member) = shapes_of(table).iter().find(belongs) {
                        family.by_table.insert(table, family.members.len());
                        family.members.push(member.clone());
                    }
                }
            }
        }
        family
    }

    /// The index of `table` among those that a call with these origins searches.
    pub fn member(origins: impl IntoIterator<Item = Origin>, table: Oid) -> Option<Rc<Shape>> {
        origins.into_iter().find_map(|origin| {
            let family = Self::of(origin);
            family.by_table.get(&table).map(|&position| family.members[position].clone())
        })
    }
}
