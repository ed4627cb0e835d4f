//! `count(*)` of a match, whole or by a filter column. Scans give partial counts, which an ordinary aggregate adds up,
//! or one scan gives the total.

use std::ptr;

use pgrx::pg_sys::{self, AggSplit, AggStrategy, NodeTag, Path, PathTarget, PlannerInfo, RelOptInfo, RelOptKind};

use super::cost;
use super::paths::Scan;
use super::relation::Relation;
use crate::pg::expr::{Expr, expr_list, items, list_of};
use crate::pg::scan::{Counts, Mode};

/// Where no page is known to be all-visible a count ties with a plain scan, and should win: some may be by then.
const LESS_THAN_A_SCAN: f64 = 0.9;

/// # Safety
/// The arguments are those of the planner's hook for grouping.
#[pgrx::pg_guard]
pub unsafe extern "C-unwind" fn add(
    root: *mut PlannerInfo,
    input: *mut RelOptInfo,
    output: *mut RelOptInfo,
    extra: &pg_sys::GroupPathExtraData,
) {
    // SAFETY: the caller's promise.
    let counted = || unsafe {
        let query = &*(*root).parse;
        ((*input).reloptkind == RelOptKind::RELOPT_BASEREL && query.hasAggs && query.groupingSets.is_null())
            .then_some(())?;
        let tables = tables_of(root, input)?;
        let (groups, target) = (query.groupClause, counting_target(root, output, extra)?);
        // A constant condition is checked above the scan, and would take its one row away.
        let is_total = groups.is_null() && extra.havingQual.is_null() && !(*root).hasPseudoConstantQuals;
        if is_total && tables[0].rel == input {
            let total = scan(tables[0], target, Counts::Total)?;
            pg_sys::add_path(output, pg_sys::create_projection_path(root, output, total, (*output).reltarget).cast());
            return Some(());
        }
        pg_sys::mark_partial_aggref(Expr::each_in((*target).exprs)[0].raw(), AggSplit::AGGSPLIT_INITIAL_SERIAL);
        let paths = tables.into_iter().map(|table| scan(table, target, Counts::Partial)).collect::<Option<Vec<_>>>()?;
        let none = ptr::null_mut();
        let partial = match paths[..] {
            [path] if (*path).parent == input => path,
            _ => {
                let append = pg_sys::create_append_path(
                    root,
                    input,
                    list_of(paths),
                    none,
                    none,
                    (*input).lateral_relids,
                    0,
                    false,
                    -1.0,
                );
                ((*append).path.pathtarget, (*append).path.parallel_safe) = (target, false);
                append.cast()
            }
        };
        let strategy = if groups.is_null() { AggStrategy::AGG_PLAIN } else { AggStrategy::AGG_HASHED };
        let (split, having) = (AggSplit::AGGSPLIT_FINAL_DESERIAL, extra.havingQual.cast());
        let rows = items::<Path>((*output).pathlist).next().map_or(1.0, |path| (*path).rows);
        let costs = pg_sys::AggClauseCosts::default();
        let path = pg_sys::create_agg_path(
            root,
            output,
            partial,
            (*output).reltarget,
            strategy,
            split,
            groups,
            having,
            &costs,
            rows,
        );
        pg_sys::add_path(output, path.cast());
        Some(())
    };
    counted();
}

/// The table, or those of its children that were not pruned.
unsafe fn tables_of(root: *mut PlannerInfo, input: *mut RelOptInfo) -> Option<Vec<Relation>> {
    // SAFETY: the arrays have an entry for each relation.
    unsafe {
        let is_parent = |rel: *mut RelOptInfo| (**(*root).simple_rte_array.add((*rel).relid as usize)).inh;
        if !is_parent(input) {
            return Some(vec![Relation::searchable(root, input)?]);
        }
        let all = std::slice::from_raw_parts((*root).simple_rel_array, (*root).simple_rel_array_size as usize);
        let children = all
            .iter()
            .copied()
            .filter(|&rel| !rel.is_null() && pg_sys::bms_equal((*rel).top_parent_relids, (*input).relids));
        let tables = children
            .filter(|&rel| !is_parent(rel) && !pg_sys::is_dummy_rel(rel))
            .map(|rel| Relation::searchable(root, rel));
        tables.collect::<Option<Vec<_>>>().filter(|tables| !tables.is_empty())
    }
}

/// A copy of the `count(*)`, and after it the column to group by, if the query needs no more than those.
unsafe fn counting_target(
    root: *mut PlannerInfo,
    output: *mut RelOptInfo,
    extra: &pg_sys::GroupPathExtraData,
) -> Option<*mut PathTarget> {
    // SAFETY: the planner's own lists; the aggregate is copied before it is changed.
    unsafe {
        let groups: Vec<_> = items::<pg_sys::SortGroupClause>((*(*root).parse).groupClause).collect();
        (groups.len() <= 1 && groups.iter().all(|&group| (*group).hashable)).then_some(())?;
        let key =
            groups.first().map(|&group| Expr::at(pg_sys::get_sortgroupclause_expr(group, (*root).processed_tlist)));
        let (mut count, mut needs_more) = (None, false);
        for expr in [Expr::new((*(*output).reltarget).exprs), Expr::new(extra.havingQual)].into_iter().flatten() {
            expr.map(|node| {
                match node.get::<pg_sys::Aggref>() {
                    Some(aggregate)
                        if aggregate.aggfnoid.to_u32() == pg_sys::F_COUNT_ && aggregate.aggfilter.is_null() =>
                    {
                        count = Some(node)
                    }
                    _ if Some(node) == key => {}
                    Some(_) => needs_more = true,
                    None if matches!(
                        node.tag(),
                        NodeTag::T_Var | NodeTag::T_PlaceHolderVar | NodeTag::T_GroupingFunc
                    ) =>
                    {
                        needs_more = true
                    }
                    None => return None,
                }
                Some(node)
            });
        }
        let (count, target) = (count.filter(|_| !needs_more)?.copy(), pg_sys::create_empty_pathtarget());
        pg_sys::add_column_to_pathtarget(target, count.raw(), 0);
        key.inspect(|key| pg_sys::add_column_to_pathtarget(target, key.raw(), (*groups[0]).tleSortGroupRef));
        Some(target)
    }
}

/// `None` unless an index of the table answers all its conditions and has the column.
unsafe fn scan(table: Relation, parent_target: *mut PathTarget, counts: Counts) -> Option<*mut Path> {
    // SAFETY: the target is copied before it is changed.
    let (target, key, collation) = unsafe {
        let target = pg_sys::copy_pathtarget(parent_target);
        let columns: Vec<_> = Expr::each_in((*target).exprs).iter().map(|&column| table.translate(column)).collect();
        let key = columns.get(1).copied();
        (*target).exprs = expr_list(columns);
        (target, key, key.map_or(pg_sys::InvalidOid, |key| pg_sys::exprCollation(key.raw())))
    };
    let rel = table.info();
    table.indexes().iter().filter(|_| rel.lateral_relids.is_null()).find_map(|shape| {
        if let Some(key) = key {
            shape.filters[shape.filter_number(key, table.number())?].1.groups_by_key(collation).then_some(())?;
        }
        let scan = Scan::new(table, shape, ptr::null_mut(), &[]);
        (scan.clauses.has_match && scan.clauses.on_rows.is_empty()).then_some(())?;
        let fetched = scan.selected * (1.0 - rel.allvisfrac) * LESS_THAN_A_SCAN;
        let path = scan.path(&scan.request(Mode::Count(counts), key), cost::of_fetches(table, fetched, &scan.clauses));
        let rows = match counts {
            Counts::Total => 1.0,
            // SAFETY: estimates for the planner's own expression.
            Counts::Partial => unsafe {
                let (key, none) = (expr_list(key), ptr::null_mut::<()>());
                fetched + pg_sys::estimate_num_groups(table.root, key, scan.selected, none.cast(), none.cast())
            },
        };
        if counts == Counts::Total {
            path.path.startup_cost = path.path.total_cost;
        }
        (path.path.pathtarget, path.path.rows, path.flags) = (target, rows.min(scan.selected).ceil(), 0);
        Some(&raw mut path.path)
    })
}
