//! Binds a call to the index that its document means, while the planner simplifies it.

use std::ptr;

use itertools::Itertools;
use pgrx::PgSqlErrorCode;
use pgrx::pg_sys::{self, NodeTag, Oid, PlannerInfo};

use super::choose::{Choice, Cover, ambiguous, choose, covers, not_indexed, parts_of, predicate_on_values};
use super::trace::{Scope, Traced};
use super::whole_row::{column_of_row, columns_of_view, row_of};
use crate::pg::catalog::{is_distributed, translate};
use crate::pg::column::TextKind;
use crate::pg::column::query::query_from_datum;
use crate::pg::error::Error;
use crate::pg::expr::{Expr, expr_list, items, list_of, make};
use crate::pg::statement::Execution;
use crate::pg::statement::binding::{Binding, Kind, Origin, identify};
use crate::pg::statement::call::Call;
use crate::pg::statement::gather::is_sharded;
use crate::pg::statement::target::{find_index, no_index};
use crate::pg::{extension, shards};
use crate::query::Query;

struct Binder<'a> {
    root: &'a mut PlannerInfo,
    scope: Scope,
    function: &'a pg_sys::FuncExpr,
    kind: Kind,
    args: &'a [Expr],
}

/// Returns the bound call, or `None` to leave it as it is.
///
/// # Safety
/// `root` and `function` come from a request to simplify a function of a document and a query.
pub unsafe fn bind(root: *mut PlannerInfo, function: &pg_sys::FuncExpr) -> Option<Expr> {
    // SAFETY: the caller's promise. Without a query, as in a constraint or a default, there is nothing to trace.
    let mut binder = unsafe {
        let root = root.as_mut().filter(|root| !root.parse.is_null())?;
        let kind = identify(function.funcid);
        Binder { scope: Scope::of(root), root, function, kind, args: Expr::each_in(function.args) }
    };
    if let Some((_, args)) = Call::split(binder.args) {
        // A doubtful binding is made again when its subquery is planned; any other stays, as in a partition.
        let bound_at = binder.args.last()?.get::<pg_sys::Const>()?.location;
        if bound_at >= -1 || binder.root.query_level as i32 <= -bound_at - 2 {
            return None;
        }
        binder.args = args;
    }
    match binder.bind() {
        Ok(bound) => bound,
        Err(_) if binder.is_in_doubt() => binder.call(&Binding::default(), binder.args[0]).into(),
        Err(error) => error.raise(),
    }
}

impl Binder<'_> {
    /// After planning an `EXISTS`, Postgres simplifies its conditions once more under the outer query's root, where
    /// their variables mean other tables. It then plans them again as a subquery.
    fn is_in_doubt(&self) -> bool {
        // SAFETY: the roots of subplans are valid or null.
        unsafe {
            let latest = items::<PlannerInfo>((*self.root.glob).subroots).next_back().and_then(|root| root.as_ref());
            (*self.root.parse).hasSubLinks
                && self.root.simple_rel_array.is_null()
                && latest.is_some_and(|latest| ptr::eq(latest.parent_root, self.root))
        }
    }

    fn bind(&mut self) -> Result<Option<Expr>, Error> {
        let (mut document, query) = (self.args[0], self.args[1]);
        let is_text = query.type_id() == pg_sys::TEXTOID;
        // SAFETY: the constant is a query.
        let known = query.value().filter(|_| !is_text).map(|value| unsafe { query_from_datum(value, false) });
        let may_name_index = !is_text && known.as_ref().is_none_or(|query| query.index_name().is_some());
        if let Some(columns) = columns_of_view(&self.scope, document) {
            document = columns;
        }
        let Some(branches) = self.scope.trace(document).filter(|branches| !branches.is_empty()) else {
            return match may_name_index {
                true => Ok((document.has_vars() || query.has_vars()).then(|| self.call(&Binding::default(), document))),
                // It may be NULL, or never be evaluated.
                false if !document.has_vars() => Ok(None),
                false => Err(no_index()),
            };
        };
        let first = &branches[0];
        if self.is_in_doubt() && first.expr.type_id() != document.type_id() && parts_of(first.expr).is_none() {
            return Err(no_index());
        }
        let bound = match may_name_index {
            true => {
                let name = known.as_ref().and_then(Query::index_name).map(str::to_owned).or_else(|| name_in(query));
                self.bind_nameable(&branches, document, name)
            }
            false => self.bind_to_choice(&branches, document)?,
        };
        Ok(match branches.iter().find(|branch| is_distributed(branch.table)) {
            Some(branch) => shards::for_citus(self.root, branch.table, bound, &self.conditions(branch)),
            None if branches.iter().any(Traced::is_behind_barrier) => self.checked(bound).or(Some(bound)),
            None => Some(bound),
        })
    }

    /// The match as one that may go beneath a barrier. An error there would tell that a hidden row had reached it, so
    /// its query has to be compiled now. `None` if that is not known yet.
    fn checked(&self, bound: Expr) -> Option<Expr> {
        let call = Call::of(bound).filter(|call| call.kind() == Kind::Match && !self.is_in_doubt())?;
        let (query_type, value) = (call.query().type_id(), call.query().value()?);
        // SAFETY: the constant is a query of that type, and the call is a new one of ours.
        unsafe {
            let search = Execution::default().bound_search(call.binding, call.document(), query_type, value);
            // A shard could not be asked to call it.
            search.collection().foreign_table().is_none().then_some(())?;
            (*bound.raw::<pg_sys::FuncExpr>()).funcid =
                extension::function(c"bm25_checked_match", &[pg_sys::INTERNALOID, query_type]);
        }
        Some(bound)
    }

    fn bind_to_choice(&mut self, branches: &[Traced], document: Expr) -> Result<Expr, Error> {
        let choices: Vec<_> = branches.iter().map(|branch| self.choose(branch)).collect();
        if let [Choice::Several(covers)] = &choices[..] {
            return self.bind_by_values(&branches[0], covers, document).ok_or_else(|| ambiguous(covers));
        }
        let covers = branches.iter().zip(choices).map(|(branch, choice)| match choice {
            Choice::One(cover) => Ok(cover),
            Choice::Several(covers) => Err(ambiguous(&covers)),
            Choice::None => Err(not_indexed(branch)),
        });
        let covers = covers.collect::<Result<Vec<_>, _>>()?;
        let (binding, document) = self.binding(branches, &covers, document)?;
        Ok(self.call(&binding, document))
    }

    fn choose(&self, branch: &Traced) -> Choice {
        choose(covers(branch), branch.table, || self.conditions(branch))
    }

    /// With the values of parameters filled in, if this plan is for one set of them.
    fn conditions(&self, branch: &Traced) -> Vec<Expr> {
        let without_query = make::<PlannerInfo>();
        without_query.glob = self.root.glob;
        let root = ptr::from_mut(without_query);
        // SAFETY: simplifying needs no more of a root than this, and ours then leaves calls alone.
        let simplify = |condition: Expr| unsafe { Expr::at(pg_sys::eval_const_expressions(root, condition.raw())) };
        branch.conditions(&self.scope).into_iter().map(simplify).flat_map(Expr::conjuncts).collect()
    }

    /// The binding, and the document with a table's name spelled out as the index's columns.
    fn binding(&mut self, branches: &[Traced], covers: &[Cover], document: Expr) -> Result<(Binding, Expr), Error> {
        let lead = &covers[0];
        if lead.fields.is_empty() || !covers.iter().all(Cover::has_distinct_fields) {
            return Err(Error::new(
                PgSqlErrorCode::ERRCODE_DUPLICATE_COLUMN,
                "a document must list each of its columns once",
            ));
        }
        let is_whole_row = branches[0].expr.get::<pg_sys::Var>().is_some_and(|var| var.varattno == 0);
        let mut binding = Binding { fields: lead.fields.clone(), ..Binding::default() };
        for (branch, cover) in branches.iter().zip(covers) {
            let origin = origin_of(branch, cover.shape.index);
            if !binding.origins.iter().zip(binding.each_origins_fields()).contains(&(&origin, &cover.fields)) {
                binding.branches.extend((!binding.origins.is_empty()).then(|| cover.fields.clone()));
                binding.origins.push(origin);
                // SAFETY: appends to the plan's dependencies.
                unsafe {
                    (*self.root.glob).relationOids = pg_sys::lappend_oid((*self.root.glob).relationOids, origin.index)
                };
            }
        }
        if !binding.each_origins_fields().all_equal()
            && (is_whole_row || binding.origins.iter().copied().any(is_sharded))
        {
            let detail = "The branches of a union of whole rows, or with a sharded table, must be indexed alike.";
            return Err(no_index().detail(detail));
        }
        let spell_out = |&field: &Expr| {
            translate(field, lead.shape.table, branches[0].table)
                .map(|node| node.get().map(|column| column_of_row(document, column)))
        };
        let document =
            if is_whole_row { row_of(lead.shape.fields.iter().map(spell_out).collect()).copy() } else { document };
        Ok((binding, document))
    }

    /// Binds a call whose query may name an index when it is run. `expected` is the name that it seems to have.
    fn bind_nameable(&mut self, branches: &[Traced], document: Expr, expected: Option<String>) -> Expr {
        let first = &branches[0];
        let expected = expected.map(|name| find_index(&name, Some(first.table)).index);
        let chosen = |branch: &Traced| match (expected, self.choose(branch)) {
            (Some(index), _) => covers(branch).into_iter().find(|cover| cover.shape.index == index),
            (None, Choice::One(cover)) => Some(cover),
            (None, _) => None,
        };
        let chosen: Option<Vec<_>> = branches.iter().map(chosen).collect();
        let bound = chosen.and_then(|covers| self.binding(branches, &covers, document).ok());
        let unbound =
            || (Binding { origins: vec![origin_of(first, pg_sys::InvalidOid)], ..Binding::default() }, document);
        let (mut binding, document) = bound.unwrap_or_else(unbound);
        let spelled_out = self.scope.trace(document).unwrap_or_default();
        let mut covers_of_branches = spelled_out.iter().map(|branch| {
            covers(branch)
                .into_iter()
                .filter(Cover::has_distinct_fields)
                .map(|cover| (cover.shape.index, cover.fields))
                .collect::<Vec<_>>()
        });
        let alternatives = covers_of_branches.next().unwrap_or_default();
        // Branches that read other columns of the same table must not be answered from these.
        if covers_of_branches.all(|others| others == alternatives) {
            binding.alternatives = alternatives;
        }
        self.call(&binding, document)
    }

    /// In a generic plan `lang = $1` implies no predicate, so the call becomes a `CASE` on `$1`.
    fn bind_by_values(&mut self, branch: &Traced, covers: &[Cover], document: Expr) -> Option<Expr> {
        let conditions = self.conditions(branch);
        let mut arms = Vec::new();
        for cover in covers {
            let test = predicate_on_values(cover, branch.table, &conditions)?;
            // With constants alone, the choice has failed for good.
            test.any(|node| matches!(node.tag(), NodeTag::T_Param | NodeTag::T_FuncExpr | NodeTag::T_SQLValueFunction))
                .then_some(())?;
            let (binding, document) =
                self.binding(std::slice::from_ref(branch), std::slice::from_ref(cover), document).ok()?;
            let arm = make::<pg_sys::CaseWhen>();
            (arm.expr, arm.result) = (test.raw(), self.call(&binding, document).copy().raw());
            arms.push(ptr::from_mut(arm));
        }
        let case = make::<pg_sys::CaseExpr>();
        (case.casetype, case.casecollid) = (self.function.funcresulttype, self.function.funccollid);
        (case.args, case.defresult) = (list_of(arms), self.call(&Binding::default(), document).raw());
        // SAFETY: the node is complete.
        Some(unsafe { Expr::at(case) })
    }

    fn call(&self, binding: &Binding, document: Expr) -> Expr {
        let (binding, query) = (binding.to_expr(self.kind), self.args[1]);
        // SAFETY: the new nodes are complete. A location is ignored in comparing nodes, so it can carry the doubt.
        unsafe {
            if self.is_in_doubt() {
                (*binding.raw::<pg_sys::Const>()).location = -(self.root.query_level as i32) - 2;
            }
            let args = expr_list([document, query].into_iter().chain(self.args[2..].iter().copied()).chain([binding]));
            let pg_sys::FuncExpr { funcid, funcresulttype, funccollid, inputcollid, .. } = *self.function;
            let format = pg_sys::CoercionForm::COERCE_EXPLICIT_CALL;
            Expr::at(pg_sys::makeFuncExpr(funcid, funcresulttype, args, funccollid, inputcollid, format))
        }
    }
}

fn origin_of(branch: &Traced, index: Oid) -> Origin {
    Origin { table: branch.table, role: branch.role, with_children: branch.with_children, index }
}

/// The name in `bm25_using(..., 'name')`, if the query is that.
fn name_in(query: Expr) -> Option<String> {
    query.function_name().filter(|&name| name == c"bm25_using")?;
    let argument = *query.args().get(1).filter(|argument| argument.type_id() == pg_sys::TEXTOID)?;
    let mut name = None;
    // SAFETY: the constant is a text.
    unsafe { TextKind::TEXT.each_value(argument.value()?, |text| name = Some(text.to_owned())) };
    name
}
