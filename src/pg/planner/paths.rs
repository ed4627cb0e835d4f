//! Offers the planner the scans of one table: for a match, for an order by score, and for a match with another table.

use std::ptr;

use pgrx::pg_sys::{self, CustomPath, EquivalenceMember, NodeTag, Path, PathKey, Relids, RestrictInfo};

use super::relation::{Clauses, Relation, condition_of};
use super::{bitmap, cost, plan};
use crate::pg::expr::{Expr, items, list_of, make};
use crate::pg::scan::{Condition, Direction, Mode, Order, Request, Settings};
use crate::pg::statement::shape::Shape;

/// The query's first sort key.
struct SortKey {
    pathkey: *mut PathKey,
    direction: Direction,
    /// Equal expressions, any of which will do.
    exprs: Vec<Expr>,
}

pub fn add(relation: Relation) {
    let (key, bitmaps, lateral) = (sort_key(relation), bitmap::candidates(relation), relation.info().lateral_relids);
    for shape in relation.indexes() {
        let scan = Scan::new(relation, &shape, lateral, &bitmaps);
        let ranked = key.as_ref().and_then(|key| {
            let is_served = |&&expr: &&Expr| Order::of(expr, key.direction, relation.number(), &shape).is_some();
            Some(scan.ranked(key, *key.exprs.iter().find(is_served)?))
        });
        // Without a bitmap, a ranked scan costs no more than one in any order.
        if (scan.clauses.has_match || scan.alternative().is_some()) && (ranked.is_none() || scan.bitmap.is_some()) {
            scan.offer(scan.unordered());
        }
        ranked.into_iter().for_each(|path| scan.offer(path));
        for outer in joined_queries(relation, &shape) {
            let scan = Scan::new(relation, &shape, outer, &bitmaps);
            scan.offer(scan.unordered());
        }
    }
}

fn sort_key(relation: Relation) -> Option<SortKey> {
    const FLOAT_ORDER: u32 = 1970;
    // SAFETY: the lists hold what their names say.
    unsafe {
        let pathkey = items::<PathKey>(relation.planner().query_pathkeys).next()?;
        let class = (*pathkey)
            .pk_eclass
            .as_ref()
            .filter(|class| (*pathkey).pk_opfamily.to_u32() == FLOAT_ORDER && !class.ec_has_volatile)?;
        #[cfg(not(feature = "pg18"))]
        let is_descending = (*pathkey).pk_strategy == pg_sys::BTGreaterStrategyNumber as i32;
        #[cfg(feature = "pg18")]
        let is_descending = (*pathkey).pk_cmptype == pg_sys::CompareType::COMPARE_GT;
        let rel = relation.info();
        let own = if rel.top_parent_relids.is_null() { rel.relids } else { rel.top_parent_relids };
        let members =
            items::<EquivalenceMember>(class.ec_members).filter(|&member| pg_sys::bms_equal((*member).em_relids, own));
        let exprs = members.map(|member| relation.translate(Expr::at((*member).em_expr))).collect();
        Some(SortKey { pathkey, direction: Direction { is_descending, nulls_first: (*pathkey).pk_nulls_first }, exprs })
    }
}

/// The sets of other tables that a join's match takes its query from.
fn joined_queries(relation: Relation, shape: &Shape) -> Vec<Relids> {
    let (rel, mut found) = (relation.info(), Vec::<Relids>::new());
    // SAFETY: the planner's own clauses and sets.
    unsafe {
        for clause in items::<RestrictInfo>(rel.joininfo)
            .filter(|&clause| pg_sys::join_clause_is_movable_to(clause, relation.rel))
        {
            if Condition::of(condition_of(clause), relation.number(), shape)
                .is_some_and(|condition| condition.has_match())
            {
                let outer =
                    pg_sys::bms_difference(pg_sys::bms_union((*clause).clause_relids, rel.lateral_relids), rel.relids);
                if !found.iter().any(|&known| pg_sys::bms_equal(known, outer)) {
                    found.push(outer);
                }
            }
        }
    }
    found
}

/// What all scans of one index with one set of parameters have in common.
pub struct Scan {
    relation: Relation,
    parameters: *mut pg_sys::ParamPathInfo,
    pub clauses: Clauses,
    /// The rows that the index selects.
    pub selected: f64,
    bitmap: Option<bitmap::Bitmap>,
    settings: Settings,
}

impl Scan {
    pub fn new(relation: Relation, shape: &Shape, outer: Relids, bitmaps: &[*mut Path]) -> Self {
        let rel = relation.info();
        // SAFETY: the planner's own relation and clauses.
        let (parameters, clauses) = unsafe {
            let parameters = pg_sys::get_baserel_parampathinfo(relation.root, relation.rel, outer);
            let joined = parameters.as_ref().map_or(ptr::null_mut(), |parameters| parameters.ppi_clauses);
            (parameters, relation.divide(pg_sys::list_concat_copy(rel.baserestrictinfo, joined), shape))
        };
        let bitmap = bitmap::best(relation, shape, bitmaps, &clauses.on_rows);
        let bitmap_share = bitmap.map_or(1.0, |bitmap| bitmap.share);
        let settings = Settings {
            mode: Mode::Match,
            index: shape.index,
            relation: relation.number(),
            passing: relation.selectivity(&clauses.on_rows),
            bitmap_share,
            bitmap_price: cost::of_bitmap(rel.tuples * bitmap_share),
        };
        let selected = (rel.tuples * relation.selectivity(&clauses.in_index)).max(1.0);
        Self { relation, parameters, clauses, selected, bitmap, settings }
    }

    fn alternative(&self) -> Option<Expr> {
        self.bitmap?.alternative
    }

    fn unordered(&self) -> &'static mut CustomPath {
        self.fetching(self.request(Mode::Match, None), self.selected)
    }

    fn ranked(&self, key: &SortKey, expr: Expr) -> &'static mut CustomPath {
        let (planner, mut request) = (self.relation.planner(), self.request(Mode::Ranked(key.direction), Some(expr)));
        // SAFETY: the query's own expressions.
        let limits =
            unsafe { [(*planner.parse).limitCount, (*planner.parse).limitOffset].map(|limit| Expr::new(limit)) };
        if limits[0].is_some() && limits.iter().flatten().all(|limit| limit.is_fixed_for(0) && !limit.has_vars()) {
            request.limits = Expr::slice(limits.into_iter().flatten());
        }
        let wanted =
            if planner.limit_tuples > 0.0 { self.settings.rows_to_fetch(planner.limit_tuples) } else { self.selected };
        let path = self.fetching(request, wanted.min(self.selected));
        // The scan decides whether to read the bitmap. The cost is that of what it is likely to do.
        (path.path.pathkeys, path.custom_paths) =
            (list_of([key.pathkey]), list_of(self.bitmap.map(|bitmap| bitmap.path)));
        path
    }

    pub fn request(&self, mode: Mode, key: Option<Expr>) -> Request {
        Request {
            settings: Settings { mode, ..self.settings },
            conditions: &[],
            key,
            alternative: self.alternative(),
            limits: &[],
        }
    }

    fn fetching(&self, request: Request, wanted: f64) -> &'static mut CustomPath {
        let pays = |bitmap: &bitmap::Bitmap| wanted > self.settings.bitmap_price && bitmap.share < 0.5;
        let bitmap = self.bitmap.filter(pays);
        let fetched = (self.selected * bitmap.map_or(1.0, |bitmap| bitmap.share)).max(1.0);
        let path = self.path(&request, cost::of_fetches(self.relation, fetched, &self.clauses));
        if let Some(bitmap) = bitmap {
            path.custom_paths = list_of([bitmap.path]);
            path.path.startup_cost += bitmap.cost;
            path.path.total_cost += bitmap.cost;
        }
        path
    }

    pub fn path(&self, request: &Request, run_cost: f64) -> &'static mut CustomPath {
        let (custom, rel) = (make::<CustomPath>(), self.relation.info());
        (custom.flags, custom.methods) = (pg_sys::CUSTOMPATH_SUPPORT_PROJECTION, &plan::METHODS.0);
        custom.custom_private = request.to_list();
        let path = &mut custom.path;
        (path.pathtype, path.parent, path.pathtarget) = (NodeTag::T_CustomScan, self.relation.rel, rel.reltarget);
        // SAFETY: null, or the planner's own.
        (path.param_info, path.rows) =
            (self.parameters, unsafe { self.parameters.as_ref() }.map_or(rel.rows, |known| known.ppi_rows));
        path.startup_cost = cost::of_search(if self.clauses.has_match { self.selected } else { self.selected / 10.0 });
        path.total_cost = path.startup_cost + run_cost;
        custom
    }

    fn offer(&self, path: &'static mut CustomPath) {
        // SAFETY: the path is complete.
        unsafe { pg_sys::add_path(self.relation.rel, &raw mut path.path) }
    }
}
