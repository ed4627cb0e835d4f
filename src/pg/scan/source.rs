//! The index that a scan reads, as the statement sees it.

use std::cell::Cell;
use std::rc::Rc;

use pgrx::pg_sys::Oid;

use super::evaluator::Evaluator;
use super::table::Table;
use crate::pg::catalog::READ_LOCK;
use crate::pg::column::TextKind;
use crate::pg::index::Index;
use crate::pg::statement::Search;
use crate::pg::statement::part::Part;
use crate::pg::statement::shape::{Shape, shape_of};
use crate::row::{Document, Row, Schema, Tid};
use crate::search::{Recheck, View, Work};

pub struct Source {
    pub shape: Rc<Shape>,
    pub evaluator: Rc<Evaluator>,
    pub work: Cell<Work>,
    pub part: Rc<Part>,
    /// Apart from the scan's, which may be holding the row being returned.
    table: Table,
}

impl Source {
    pub fn new(index: Oid, table: Table, evaluator: Rc<Evaluator>) -> Self {
        let part = evaluator.execution().snapshots().get(index);
        Self {
            shape: shape_of(index).expect("an open index has a shape"),
            evaluator,
            work: Cell::default(),
            part,
            table,
        }
    }

    pub fn view(&self) -> &View {
        &self.part.view
    }

    /// False if the query has named another index at run time.
    pub fn serves(&self, search: &Search) -> bool {
        search.reads_its_fields()
            && search.collection().member(self.shape.table).is_some_and(|part| Rc::ptr_eq(&part, &self.part))
    }

    pub fn search<T>(&self, search: impl FnOnce(&View, Recheck) -> T) -> T {
        let mut work = self.work.get();
        let result = work.measure(|| search(self.view(), &mut |tid| self.analyze(tid)));
        self.work.set(work);
        result
    }

    fn analyze(&self, tid: Tid) -> Option<Row> {
        let (row, mut document) = (self.table.fetch(tid)?, Document::new());
        self.evaluator.reset();
        self.evaluator.briefly(|| {
            for (number, &field) in self.shape.fields.iter().enumerate() {
                let kind = TextKind::of(field.type_id()).expect("a field holds text");
                // SAFETY: the field is an expression over this table, of that kind.
                unsafe {
                    if let Some(value) = self.evaluator.of_row(self.evaluator.compile(field), row) {
                        kind.each_value(value, |text| document.push_text(number, text));
                    }
                }
            }
        });
        Some(Row::analyze(&self.part.analyzer, &Schema { columns: 0, ..self.view().schema }, tid, &document))
    }

    /// Whether VACUUM may have freed the place of a row that the view still has.
    pub fn was_vacuumed(&self) -> bool {
        Index::open(self.shape.index, READ_LOCK).vacuum_count() != self.part.view.vacuum_count()
    }

    pub fn count_scan(&self) {
        Index::open(self.shape.index, READ_LOCK).count_scan();
    }

    pub fn close(&self) {
        self.table.close();
    }
}
