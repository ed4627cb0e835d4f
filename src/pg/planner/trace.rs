//! Follows an expression back through subqueries, CTEs, joins and unions to the columns of a table.

use std::ffi::CStr;
use std::ptr;

use pgrx::pg_sys::{self, Node, NodeTag, Oid, Query, RTEKind, RangeTblEntry};
use smallvec::SmallVec;

use crate::pg::expr::{Expr, items};

/// Unions within unions multiply; beyond this many branches the document is taken to have no table.
const MOST_BRANCHES: usize = 10_000;

/// A query, and before it those that it is nested in. Every pointer is valid while the planner runs.
#[derive(Clone)]
pub struct Scope(SmallVec<[*mut Query; 4]>);

/// An expression rewritten over one table as relation 1.
#[derive(Clone)]
pub struct Traced {
    pub expr: Expr,
    pub table: Oid,
    /// The owner of the view that the table is read through; invalid for the current user.
    pub role: Oid,
    pub with_children: bool,
    /// The way that led to the table, from the table outwards. It tells apart two readings of one table.
    steps: SmallVec<[(Scope, *mut RangeTblEntry); 1]>,
}

impl Scope {
    /// # Safety
    /// `root` is that of a query being planned.
    pub unsafe fn of(root: *mut pg_sys::PlannerInfo) -> Self {
        // SAFETY: the caller's promise holds for the levels above as well.
        let mut queries: SmallVec<_> = unsafe {
            std::iter::successors(root.as_ref(), |level| level.parent_root.as_ref()).map(|level| level.parse).collect()
        };
        queries.reverse();
        Self(queries)
    }

    fn query(&self) -> &'static Query {
        // SAFETY: the type's invariant.
        unsafe { &**self.0.last().expect("a scope has a query") }
    }

    fn up(&self, levels: u32) -> Option<Self> {
        let kept = self.0.len().checked_sub(levels as usize).filter(|&kept| kept > 0)?;
        Some(Self(SmallVec::from_slice(&self.0[..kept])))
    }

    fn enter(&self, query: *mut Query) -> Option<Self> {
        (!query.is_null()).then(|| Self(self.0.iter().copied().chain([query]).collect()))
    }

    fn entry(&self, number: i32) -> Option<*mut RangeTblEntry> {
        // SAFETY: the type's invariant.
        unsafe { items(self.query().rtable) }.nth(usize::try_from(number - 1).ok()?)
    }

    /// One result for each branch of a union, and otherwise one. `None` if any branch reads no table or several.
    pub fn trace(&self, expr: Expr) -> Option<Vec<Traced>> {
        // SAFETY: only checks.
        unsafe { pg_sys::check_stack_depth() };
        if let Some(var) = expr.get::<pg_sys::Var>() {
            return self.up(var.varlevelsup)?.trace_column(var);
        }
        let expr = without_placeholders(expr);
        let mut traces: Vec<Vec<Traced>> = Vec::new();
        let is_lost = expr.any(|node| match node.tag() {
            NodeTag::T_Var => self.trace(node).map(|branches| traces.push(branches)).is_none(),
            NodeTag::T_SubLink | NodeTag::T_SubPlan | NodeTag::T_Aggref | NodeTag::T_WindowFunc => true,
            _ => false,
        });
        let first = traces.first().filter(|_| !is_lost)?;
        let tables = |branches: &[Traced]| branches.iter().map(|branch| branch.table).collect::<Vec<_>>();
        if traces[1..].iter().any(|other| tables(other) != tables(first)) {
            return None;
        }
        let vars = expr.find_all(|node| node.tag() == NodeTag::T_Var);
        let rewrite = |branch: usize| {
            expr.map(|node| {
                vars.iter().position(|var| var.raw::<Node>() == node.raw()).map(|at| traces[at][branch].expr)
            })
        };
        Some(
            first
                .iter()
                .enumerate()
                .map(|(branch, traced)| Traced { expr: rewrite(branch), ..traced.clone() })
                .collect(),
        )
    }

    fn trace_column(&self, var: &pg_sys::Var) -> Option<Vec<Traced>> {
        let entry = self.entry(var.varno)?;
        // SAFETY: the type's invariant; each kind of entry has the fields that are read for it.
        let mut branches = unsafe {
            let nth = |list| Expr::new(items::<Node>(list).nth(usize::try_from(var.varattno - 1).ok()?)?);
            match (*entry).rtekind {
                RTEKind::RTE_RELATION => vec![self.table_column(entry, var)],
                RTEKind::RTE_SUBQUERY => self.enter((*entry).subquery)?.trace_output(var.varattno)?,
                RTEKind::RTE_JOIN => return self.trace(nth((*entry).joinaliasvars)?),
                #[cfg(feature = "pg18")]
                RTEKind::RTE_GROUP => return self.trace(nth((*entry).groupexprs)?),
                RTEKind::RTE_CTE => {
                    let (home, name) = (self.up((*entry).ctelevelsup)?, CStr::from_ptr((*entry).ctename));
                    let mut ctes = items::<pg_sys::CommonTableExpr>(home.query().cteList);
                    let cte = ctes.find(|&cte| CStr::from_ptr((*cte).ctename) == name)?;
                    let inner = home.enter((*cte).ctequery.cast())?;
                    match inner.query().setOperations.cast::<pg_sys::SetOperationStmt>().as_ref() {
                        // The first branch of a recursive query says where its columns come from.
                        Some(union) if (*entry).self_reference => inner.trace_branches(union.larg, var.varattno)?,
                        _ => inner.trace_output(var.varattno)?,
                    }
                }
                _ => return None,
            }
        };
        branches.iter_mut().for_each(|branch| branch.steps.push((self.clone(), entry)));
        Some(branches)
    }

    /// # Safety
    /// `entry` is a table in this query's range table.
    unsafe fn table_column(&self, entry: *mut RangeTblEntry, var: &pg_sys::Var) -> Traced {
        // SAFETY: the caller's promise.
        unsafe {
            #[cfg(feature = "pg15")]
            let role = (*entry).checkAsUser;
            #[cfg(not(feature = "pg15"))]
            let role = match (*entry).perminfoindex {
                0 => pg_sys::InvalidOid,
                _ => (*pg_sys::getRTEPermissionInfo(self.query().rteperminfos, entry)).checkAsUser,
            };
            Traced {
                expr: Expr::at(pg_sys::makeVar(1, var.varattno, var.vartype, var.vartypmod, var.varcollid, 0)),
                table: (*entry).relid,
                role,
                with_children: (*entry).inh || (*entry).relkind as u8 == pg_sys::RELKIND_PARTITIONED_TABLE,
                steps: SmallVec::new(),
            }
        }
    }

    fn trace_output(&self, column: i16) -> Option<Vec<Traced>> {
        let query = self.query();
        // SAFETY: the type's invariant.
        unsafe {
            if !query.setOperations.is_null() {
                return self.trace_branches(query.setOperations, column);
            }
            let outputs = if query.returningList.is_null() { query.targetList } else { query.returningList };
            self.trace(Expr::at(pg_sys::get_tle_by_resno(outputs, column).as_ref()?.expr))
        }
    }

    /// # Safety
    /// `node` is a part of this query's tree of set operations.
    unsafe fn trace_branches(&self, node: *mut Node, column: i16) -> Option<Vec<Traced>> {
        // SAFETY: such a part is a branch or an operation.
        unsafe {
            pg_sys::check_stack_depth();
            if let Some(branch) = Expr::at(node).get::<pg_sys::RangeTblRef>() {
                return self.enter((*self.entry(branch.rtindex)?).subquery)?.trace_output(column);
            }
            let operation = &*node.cast::<pg_sys::SetOperationStmt>();
            let mut branches = self.trace_branches(operation.larg, column)?;
            // The rows of `EXCEPT` and `INTERSECT` are those of the left side.
            if operation.op == pg_sys::SetOperation::SETOP_UNION {
                branches.extend(self.trace_branches(operation.rarg, column)?);
            }
            (branches.len() <= MOST_BRANCHES).then_some(branches)
        }
    }

    /// The columns of a subquery or CTE that `expr` stands for as a whole.
    pub fn columns_of(&self, expr: Expr) -> Option<&'static [Expr]> {
        let var = expr.get::<pg_sys::Var>().filter(|var| var.varattno == 0)?;
        let entry = self.up(var.varlevelsup)?.entry(var.varno)?;
        let (level, no_names, mut columns) = (var.varlevelsup as i32, ptr::null_mut(), ptr::null_mut());
        // SAFETY: the type's invariant.
        unsafe {
            if (*entry).rtekind == RTEKind::RTE_RELATION {
                return None;
            }
            #[cfg(not(feature = "pg18"))]
            pg_sys::expandRTE(entry, var.varno, level, -1, false, no_names, &mut columns);
            #[cfg(feature = "pg18")]
            pg_sys::expandRTE(entry, var.varno, level, var.varreturningtype, -1, false, no_names, &mut columns);
            Some(Expr::each_in(columns))
        }
    }

    /// The conditions in this query's `WHERE` and `ON` clauses.
    fn conditions(&self) -> Vec<Expr> {
        let (mut pending, mut found) = (vec![self.query().jointree.cast::<Node>()], Vec::new());
        while let Some(node) = pending.pop() {
            // SAFETY: the type's invariant; the tag says what the node is.
            unsafe {
                let conditions = match node.as_ref().map(|node| node.type_) {
                    Some(NodeTag::T_FromExpr) => {
                        pending.extend(items::<Node>((*node.cast::<pg_sys::FromExpr>()).fromlist));
                        (*node.cast::<pg_sys::FromExpr>()).quals
                    }
                    Some(NodeTag::T_JoinExpr) => {
                        let join = &*node.cast::<pg_sys::JoinExpr>();
                        pending.extend([join.larg, join.rarg]);
                        join.quals
                    }
                    _ => continue,
                };
                found.extend(Expr::new(conditions).into_iter().flat_map(Expr::conjuncts));
            }
        }
        found
    }
}

impl Traced {
    pub fn is_behind_barrier(&self) -> bool {
        // SAFETY: each entry belongs to its scope.
        self.steps.iter().any(|&(_, entry)| unsafe { (*entry).security_barrier })
    }

    /// What the statement demands of this reading of the table, as seen from `scope`, over relation 1.
    pub fn conditions(&self, scope: &Scope) -> Vec<Expr> {
        let is_same_reading = |other: &Self| other.steps.iter().zip(&self.steps).all(|(a, b)| a.1 == b.1);
        let mut found = Vec::new();
        for scope in self.steps.iter().map(|(scope, _)| scope).chain([scope]) {
            let traces = scope.conditions().into_iter().filter_map(|condition| scope.trace(condition)).flatten();
            found.extend(traces.filter(is_same_reading).map(|traced| traced.expr));
        }
        let (scope, entry) = &self.steps[0];
        // SAFETY: the entry belongs to the scope.
        let policies = unsafe { Expr::new((**entry).securityQuals) }.into_iter().flat_map(Expr::conjuncts);
        found.extend(policies.filter_map(|policy| scope.trace(policy)).flatten().map(|traced| traced.expr));
        found
    }
}

fn without_placeholders(expr: Expr) -> Expr {
    if !expr.any(|node| node.tag() == NodeTag::T_PlaceHolderVar) {
        return expr;
    }
    expr.map(|node| {
        // SAFETY: a placeholder wraps an expression.
        node.get::<pg_sys::PlaceHolderVar>().map(|holder| without_placeholders(unsafe { Expr::at(holder.phexpr) }))
    })
}
