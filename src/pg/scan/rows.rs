//! Fills the scan's own row: the table's columns that the plan needs, and the scores or count from the index.

use std::cmp::Ordering;
use std::rc::Rc;

use pgrx::pg_sys::{self, CustomScanState, Datum, NodeTag, TupleTableSlot};
use pgrx::{IntoDatum, check_for_interrupts};

use super::bitmap::Bitmap;
use super::evaluator::{Compiled, Evaluator};
use super::pass::{Group, Pass};
use super::request::{Counts, Direction, Mode, Request};
use super::scores::Scores;
use super::source::Source;
use super::table::Table;
use crate::pg::expr::{Expr, items};
use crate::pg::statement::call::Call;
use crate::search::{Hit, Work};

/// Where a column of the scan's row comes from.
enum Column {
    Unused,
    Attribute(usize),
    Computed(Compiled),
    Score { call: Call, scores: Option<Scores> },
    Count,
}

#[derive(Clone, Copy, Default)]
pub struct Effort {
    pub work: Work,
    pub fetches: u64,
}

pub struct Rows {
    /// The executor's node, which owns this.
    node: *mut CustomScanState,
    pub request: Request,
    columns: Vec<Column>,
    attributes: i32,
    evaluator: Rc<Evaluator>,
    table: Table,
    bitmap: Option<Rc<Bitmap>>,
    source: Option<Rc<Source>>,
    pass: Option<Box<Pass>>,
    fetches: u64,
}

impl Rows {
    /// # Safety
    /// `node` is an initialised scan of ours that outlives every use of the result.
    pub unsafe fn new(node: *mut CustomScanState) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let (scan, plan) = (&(*node).ss, &*(*node).ss.ps.plan.cast::<pg_sys::CustomScan>());
            let evaluator = Rc::new(Evaluator::new(scan.ps.state));
            let mut columns: Vec<_> = items::<()>(plan.custom_scan_tlist).map(|_| Column::Unused).collect();
            // The planner had to list the columns before it knew which would be read.
            for list in [plan.scan.plan.targetlist, plan.scan.plan.qual].into_iter().filter_map(|list| Expr::new(list))
            {
                for var in
                    list.find_all(|node| node.get::<pg_sys::Var>().is_some_and(|var| var.varno == pg_sys::INDEX_VAR))
                {
                    let number = (*var.raw::<pg_sys::Var>()).varattno;
                    let expr = Expr::at((*pg_sys::get_tle_by_resno(plan.custom_scan_tlist, number)).expr);
                    columns[number as usize - 1] = match (expr.get::<pg_sys::Var>(), Call::of(expr)) {
                        (Some(var), _) if var.varattno > 0 => Column::Attribute(var.varattno as usize - 1),
                        (_, Some(call)) => Column::Score { call, scores: None },
                        _ if expr.tag() == NodeTag::T_Aggref => Column::Count,
                        _ => Column::Computed(evaluator.compile(expr)),
                    };
                }
            }
            let attribute = |column: &Column| if let Column::Attribute(at) = column { *at as i32 + 1 } else { 0 };
            let request = Request::from_list(plan.custom_private);
            Self {
                node,
                attributes: columns.iter().map(attribute).max().unwrap_or(0),
                columns,
                evaluator,
                table: Table::new(scan.ss_currentRelation, scan.ps.state),
                bitmap: items((*node).custom_ps).next().map(|plan| Rc::new(Bitmap::new(plan, &request))),
                request,
                source: None,
                pass: None,
                fetches: 0,
            }
        }
    }

    /// Fills the scan's slot with the next row that meets the index's conditions, if there is one.
    pub fn next(&mut self) -> bool {
        let source = self.source();
        let mut pass = self.pass.take().unwrap_or_else(|| self.start(&source));
        let is_filled = match pass.groups.next() {
            Some(group) => {
                self.fill_group(&group, &source);
                true
            }
            None => self.load_next(&mut pass, &source).is_some(),
        };
        self.pass = Some(pass);
        is_filled
    }

    /// Not opened before the first row is asked for: `EXPLAIN` and pruned partitions read nothing.
    fn source(&mut self) -> Rc<Source> {
        let open = || {
            // SAFETY: the node's own relation and executor.
            let table = unsafe { Table::new((*self.node).ss.ss_currentRelation, (*self.node).ss.ps.state) };
            Rc::new(Source::new(self.request.settings.index, table, self.evaluator.clone()))
        };
        self.source.get_or_insert_with(open).clone()
    }

    fn start(&mut self, source: &Source) -> Box<Pass> {
        self.evaluator.reset();
        let mut pass = self.evaluator.briefly(|| Pass::start(&self.request, source, &self.table, self.bitmap.clone()));
        for column in &mut self.columns {
            if let Column::Score { call, scores } = column {
                *scores =
                    pass.ranked_by.as_ref().is_some_and(|ranked| ranked.scores_like(call)).then_some(Scores::OfHits);
            }
        }
        if let (None, Mode::Ranked(direction)) = (&pass.ranked, self.request.settings.mode) {
            pass.hits = self.sort(&mut pass, direction, source).into_iter();
        }
        if self.request.settings.mode == Mode::Count(Counts::Total) {
            let fetched = std::iter::from_fn(|| self.load_next(&mut pass, source)).count() as u64;
            let count = fetched + pass.groups.map(|group| group.count).sum::<u64>();
            pass.groups = vec![Group { key: None, count }].into_iter();
        }
        Box::new(pass)
    }

    /// For an order that the index turned out unable to rank by.
    fn sort(&mut self, pass: &mut Pass, direction: Direction, source: &Source) -> Vec<Hit> {
        let key = self.evaluator.compile(self.request.key.expect("a ranked scan has a key"));
        let mut keyed = Vec::new();
        while let Some((hit, row)) = self.load_next(pass, source) {
            // The key may fail on, or tell of, a row that the plan's conditions reject.
            if self.qualifies() {
                keyed.push((self.compute(key, row).map(|value| f64::from_bits(value.value() as u64)), hit));
            }
            self.forget_row();
        }
        let by_value = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()));
        let unless = |is_kept: bool, order: Ordering| if is_kept { order } else { order.reverse() };
        keyed.sort_by(|&(a, _), &(b, _)| match a.zip(b) {
            Some((a, b)) => unless(!direction.is_descending, by_value(a, b)),
            None => unless(direction.nulls_first, a.is_some().cmp(&b.is_some())),
        });
        keyed.into_iter().map(|(_, hit)| hit).collect()
    }

    /// Fills the slot for the next hit that is visible and passes the rechecks, and returns it with the table's row.
    fn load_next(&mut self, pass: &mut Pass, source: &Source) -> Option<(Hit, *mut TupleTableSlot)> {
        loop {
            check_for_interrupts!();
            let hit = pass.next(source)?;
            let upcoming = pass.hits.as_slice();
            self.fetches += 1;
            let Some(row) = self.table.fetch_before(hit.tid, upcoming.iter().map(|hit| hit.tid)) else { continue };
            if !pass.rechecks.is_empty() {
                self.forget_row();
            }
            if pass.rechecks.iter().all(|&recheck| self.holds(recheck, row)) {
                self.fill(row, |call, scores| {
                    scores.get_or_insert_with(|| Scores::new(call, source)).of(hit, upcoming, source)
                });
                return Some((hit, row));
            }
        }
    }

    /// For a newer version of a row that was locked or updated meanwhile, of which the index's view knows nothing.
    pub fn load_replacement(&mut self, row: *mut TupleTableSlot) -> bool {
        let is_kept =
            self.request.conditions.iter().all(|&condition| self.holds(self.evaluator.compile(condition), row));
        is_kept.then(|| self.fill(row, |_, _| None)).is_some()
    }

    pub fn table_slot(&self) -> *mut TupleTableSlot {
        self.table.slot()
    }

    fn fill(&mut self, row: *mut TupleTableSlot, mut score: impl FnMut(&Call, &mut Option<Scores>) -> Option<f64>) {
        let mut columns = std::mem::take(&mut self.columns);
        // SAFETY: the row is the table's, and has been taken apart as far as it is read.
        unsafe {
            pg_sys::slot_getsomeattrs(row, self.attributes);
            let slot = self.store(columns.iter_mut().map(|column| match column {
                Column::Unused => None,
                Column::Attribute(at) => (!*(*row).tts_isnull.add(*at)).then(|| *(*row).tts_values.add(*at)),
                Column::Computed(compiled) => self.compute(*compiled, row),
                Column::Count => 1i64.into_datum(),
                Column::Score { call, scores } => match score(call, scores) {
                    Some(score) => call.kind().value_of(score).into_datum(),
                    None => self.compute(self.evaluator.compile(call.expr), row),
                },
            }));
            // For `WHERE CURRENT OF`.
            ((*slot).tts_tid, (*slot).tts_tableOid) = ((*row).tts_tid, (*row).tts_tableOid);
        }
        self.columns = columns;
    }

    fn fill_group(&self, group: &Group, source: &Source) {
        self.evaluator.reset();
        let key = group.key.as_deref().zip(self.request.key).and_then(|(key, column)| {
            let (_, filter) =
                &source.shape.filters[source.shape.filter_number(column, self.request.settings.relation)?];
            Some(self.evaluator.briefly(|| filter.datum(key)))
        });
        self.store(self.columns.iter().map(|column| match column {
            Column::Count => (group.count as i64).into_datum(),
            _ => key,
        }));
    }

    fn store(&self, values: impl Iterator<Item = Option<Datum>>) -> *mut TupleTableSlot {
        // SAFETY: the slot is virtual and has an entry for each column, so there is nothing to it but these fields.
        unsafe {
            let slot = &mut *(*self.node).ss.ss_ScanTupleSlot;
            for (at, value) in values.enumerate() {
                (*slot.tts_values.add(at), *slot.tts_isnull.add(at)) =
                    (value.unwrap_or(Datum::null()), value.is_none());
            }
            slot.tts_flags &= !(pg_sys::TTS_FLAG_EMPTY as u16);
            slot.tts_nvalid = (*slot.tts_tupleDescriptor).natts as _;
            slot
        }
    }

    /// In memory that lasts until the next row.
    fn compute(&self, compiled: Compiled, row: *mut TupleTableSlot) -> Option<Datum> {
        // SAFETY: the expression reads the table that the row is of.
        unsafe {
            let context = (*self.node).ss.ps.ps_ExprContext;
            (*context).ecxt_scantuple = row;
            compiled.value(context)
        }
    }

    fn holds(&self, condition: Compiled, row: *mut TupleTableSlot) -> bool {
        self.compute(condition, row).is_some_and(|value| value.value() != 0)
    }

    fn forget_row(&self) {
        // SAFETY: the context is the node's own.
        unsafe { pg_sys::MemoryContextReset((*(*self.node).ss.ps.ps_ExprContext).ecxt_per_tuple_memory) }
    }

    /// Whether the scan's row meets the plan's own conditions.
    pub fn qualifies(&self) -> bool {
        // SAFETY: the conditions were compiled for that slot.
        unsafe {
            let scan = &(*self.node).ss;
            (*scan.ps.ps_ExprContext).ecxt_scantuple = scan.ss_ScanTupleSlot;
            scan.ps.qual.is_null() || pg_sys::ExecQual(scan.ps.qual, scan.ps.ps_ExprContext)
        }
    }

    pub fn restart(&mut self) {
        self.pass = None;
    }

    pub fn close(&self) {
        self.table.close();
        self.source.as_deref().inspect(|source| source.close());
    }

    pub fn effort(&self) -> Effort {
        Effort { work: self.source.as_ref().map(|source| source.work.get()).unwrap_or_default(), fetches: self.fetches }
    }
}
