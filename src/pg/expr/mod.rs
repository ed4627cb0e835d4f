//! Postgres's expression trees and lists, wrapped so that code which only inspects them needs no `unsafe`.

mod list;
mod walk;

use std::ffi::CStr;
use std::ptr::{self, NonNull};

use pgrx::pg_sys::{self, Datum, List, Node, NodeTag, Oid};

use self::list::cells;
pub use self::list::{items, list_of, oids};
use super::column::to_utf8;

/// A well-formed expression, or a list of them, in a memory context that outlives the work at hand.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Expr(NonNull<Node>);

/// A node type and the tag that marks it.
pub trait Tagged {
    const TAG: NodeTag;
}

macro_rules! tagged {
    ($($node:ident $tag:ident),* $(,)?) => {
        $(impl Tagged for pg_sys::$node { const TAG: NodeTag = NodeTag::$tag; })*
    };
}

tagged! {
    Aggref T_Aggref, ArrayCoerceExpr T_ArrayCoerceExpr, BoolExpr T_BoolExpr, BooleanTest T_BooleanTest, CaseExpr T_CaseExpr, CaseWhen T_CaseWhen,
    CoalesceExpr T_CoalesceExpr, CoerceToDomainValue T_CoerceToDomainValue, CollateExpr T_CollateExpr, Const T_Const, CustomPath T_CustomPath,
    CustomScan T_CustomScan, FieldSelect T_FieldSelect, FuncExpr T_FuncExpr, MinMaxExpr T_MinMaxExpr,
    NullTest T_NullTest, OpExpr T_OpExpr, PlaceHolderVar T_PlaceHolderVar, PlannerInfo T_PlannerInfo, Query T_Query,
    RangeTblRef T_RangeTblRef, FromExpr T_FromExpr, RelabelType T_RelabelType, RowExpr T_RowExpr,
    ScalarArrayOpExpr T_ScalarArrayOpExpr, SubLink T_SubLink, Param T_Param, Var T_Var, WindowFunc T_WindowFunc,
}

/// Allocates a zeroed node in the current memory context.
pub fn make<T: Tagged + 'static>() -> &'static mut T {
    // SAFETY: every node begins with its tag, and all zeroes is a valid value of its other fields.
    unsafe {
        let node = pg_sys::palloc0(size_of::<T>());
        (*node.cast::<Node>()).type_ = T::TAG;
        &mut *node.cast()
    }
}

pub fn expr_list(exprs: impl IntoIterator<Item = Expr>) -> *mut List {
    list_of(exprs.into_iter().map(Expr::raw::<Node>))
}

/// # Safety
/// `text` is a C string in the server's encoding.
pub unsafe fn string(text: *const std::ffi::c_char) -> String {
    // SAFETY: the caller's promise.
    to_utf8(unsafe { CStr::from_ptr(text) }.to_bytes()).into_owned()
}

impl Expr {
    /// # Safety
    /// `node` is null or an expression as the type describes.
    pub unsafe fn new<T>(node: *const T) -> Option<Self> {
        NonNull::new(node.cast_mut().cast()).map(Self)
    }

    /// # Safety
    /// As for [`Self::new`], and `node` is not null.
    pub unsafe fn at<T>(node: *const T) -> Self {
        Self(NonNull::new(node.cast_mut().cast()).expect("an expression is required here"))
    }

    /// # Safety
    /// `list` is NIL or a list of expressions, none of them null, and does not change while the result is used.
    pub unsafe fn each_in(list: *const List) -> &'static [Self] {
        const { assert!(size_of::<pg_sys::ListCell>() == size_of::<Self>()) };
        // SAFETY: by the caller's promise, each cell is a pointer to an expression.
        unsafe { &*(ptr::from_ref(cells(list)) as *const [Self]) }
    }

    /// The expressions, in the current memory context.
    pub fn slice(exprs: impl IntoIterator<Item = Self>) -> &'static [Self] {
        // SAFETY: a new list of expressions.
        unsafe { Self::each_in(expr_list(exprs)) }
    }

    /// `None` if there are none.
    pub fn list(exprs: impl IntoIterator<Item = Self>) -> Option<Self> {
        NonNull::new(expr_list(exprs).cast()).map(Self)
    }

    /// A constant of a type whose values are bytes of any length.
    pub fn of_bytes(type_id: Oid, bytes: &[u8]) -> Self {
        let (constant, size) = (make::<pg_sys::Const>(), pg_sys::VARHDRSZ + bytes.len());
        (constant.consttype, constant.consttypmod, constant.constlen, constant.location) = (type_id, -1, -1, -1);
        // SAFETY: the value has room for its header and the bytes, and completes the node.
        unsafe {
            let value = pg_sys::palloc(size);
            pgrx::set_varsize_4b(value.cast(), size as i32);
            value.cast::<u8>().add(pg_sys::VARHDRSZ).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            constant.constvalue = value.into();
            Self::at(constant)
        }
    }

    pub fn raw<T>(self) -> *mut T {
        self.0.as_ptr().cast()
    }

    pub fn tag(self) -> NodeTag {
        // SAFETY: the type's invariant.
        unsafe { self.0.as_ref().type_ }
    }

    pub fn get<T: Tagged>(self) -> Option<&'static T> {
        // SAFETY: the tag says what the node is.
        (self.tag() == T::TAG).then(|| unsafe { &*self.raw() })
    }

    /// The operands of a function, operator, test or row; nothing for other nodes.
    pub fn args(self) -> &'static [Self] {
        // SAFETY: the tag says what the node is, and its operands are expressions.
        unsafe {
            let only = |operand: *const *mut pg_sys::Expr| std::slice::from_raw_parts(operand.cast(), 1);
            match self.tag() {
                NodeTag::T_FuncExpr => Self::each_in((*self.raw::<pg_sys::FuncExpr>()).args),
                NodeTag::T_OpExpr => Self::each_in((*self.raw::<pg_sys::OpExpr>()).args),
                NodeTag::T_ScalarArrayOpExpr => Self::each_in((*self.raw::<pg_sys::ScalarArrayOpExpr>()).args),
                NodeTag::T_BoolExpr => Self::each_in((*self.raw::<pg_sys::BoolExpr>()).args),
                NodeTag::T_MinMaxExpr => Self::each_in((*self.raw::<pg_sys::MinMaxExpr>()).args),
                NodeTag::T_CoalesceExpr => Self::each_in((*self.raw::<pg_sys::CoalesceExpr>()).args),
                NodeTag::T_RowExpr => Self::each_in((*self.raw::<pg_sys::RowExpr>()).args),
                NodeTag::T_NullTest => only(&raw const (*self.raw::<pg_sys::NullTest>()).arg),
                NodeTag::T_BooleanTest => only(&raw const (*self.raw::<pg_sys::BooleanTest>()).arg),
                _ => &[],
            }
        }
    }

    /// The columns of a row, or any other expression by itself.
    pub fn parts(&self) -> &[Self] {
        if self.tag() == NodeTag::T_RowExpr { self.args() } else { std::slice::from_ref(self) }
    }

    pub fn is_boolean(self, operator: pg_sys::BoolExprType::Type) -> bool {
        self.get::<pg_sys::BoolExpr>().is_some_and(|node| node.boolop == operator)
    }

    /// The conditions that all must hold for this one, or this list of them, to hold.
    pub fn conjuncts(self) -> Vec<Self> {
        let parts = match self.tag() {
            // SAFETY: the tag says that it is a list.
            NodeTag::T_List => unsafe { Self::each_in(self.raw()) },
            _ if self.is_boolean(pg_sys::BoolExprType::AND_EXPR) => self.args(),
            _ => return vec![self],
        };
        parts.iter().flat_map(|part| part.conjuncts()).collect()
    }

    /// Without the casts and collations that change no bytes.
    pub fn bare(self) -> Self {
        let relabeled = self.get::<pg_sys::RelabelType>().map(|node| node.arg);
        let keeps_elements = |cast: &&pg_sys::ArrayCoerceExpr| {
            // SAFETY: an array's cast has an expression for its elements.
            unsafe { Self::at(cast.elemexpr) }.bare().tag() == NodeTag::T_CaseTestExpr
        };
        let array = || self.get::<pg_sys::ArrayCoerceExpr>().filter(keeps_elements).map(|node| node.arg);
        let inner = relabeled.or_else(|| self.get::<pg_sys::CollateExpr>().map(|node| node.arg)).or_else(array);
        // SAFETY: these nodes have an operand.
        inner.map_or(self, |inner| unsafe { Self::at(inner) }.bare())
    }

    /// The value of a constant that is not NULL.
    pub fn value(self) -> Option<Datum> {
        self.get::<pg_sys::Const>().filter(|node| !node.constisnull).map(|node| node.constvalue)
    }

    /// The function that a call or an operator runs.
    pub fn function(self) -> Option<Oid> {
        let operator = self.get::<pg_sys::OpExpr>().map(|node| node.opfuncid);
        operator.or(self.get::<pg_sys::FuncExpr>().map(|node| node.funcid))
    }

    pub fn function_name(self) -> Option<&'static CStr> {
        // SAFETY: a function in an expression exists, and its name is copied to the current memory context.
        self.function().map(|function| unsafe { CStr::from_ptr(pg_sys::get_func_name(function)) })
    }

    pub fn type_id(self) -> Oid {
        let known = self.get::<pg_sys::Const>().map(|node| node.consttype);
        // SAFETY: the type's invariant.
        known
            .or(self.get::<pg_sys::Var>().map(|node| node.vartype))
            .unwrap_or_else(|| unsafe { pg_sys::exprType(self.raw()) })
    }

    pub fn copy(self) -> Self {
        // SAFETY: the type's invariant.
        unsafe { Self::at(pg_sys::copyObjectImpl(self.raw())) }
    }

    pub fn is_volatile(self) -> bool {
        // SAFETY: the type's invariant.
        self.tag() != NodeTag::T_Const && unsafe { pg_sys::contain_volatile_functions(self.raw()) }
    }

    pub fn has_vars(self) -> bool {
        self.any(|node| matches!(node.tag(), NodeTag::T_Var | NodeTag::T_PlaceHolderVar))
    }

    /// Whether it reads the relation that has this number in the range table.
    pub fn reads(self, relation: i32) -> bool {
        self.any(|node| {
            // SAFETY: the set belongs to the node.
            let covers = |holder: &pg_sys::PlaceHolderVar| unsafe { pg_sys::bms_is_member(relation, holder.phrels) };
            node.get::<pg_sys::Var>().is_some_and(|var| var.varno == relation) || node.get().is_some_and(covers)
        })
    }

    /// Whether one evaluation serves a whole scan of `relation`.
    pub fn is_fixed_for(self, relation: i32) -> bool {
        let needs_its_parent = |node: Self| {
            matches!(
                node.tag(),
                NodeTag::T_SubPlan | NodeTag::T_Aggref | NodeTag::T_WindowFunc | NodeTag::T_GroupingFunc
            )
        };
        self.tag() == NodeTag::T_Const || !(self.reads(relation) || self.is_volatile() || self.any(needs_its_parent))
    }

    /// Whether this expression over `relation` is `column`, which is written as the catalog does, over relation 1.
    pub fn is_column(self, relation: i32, column: Self) -> bool {
        let (expr, column) = (self.bare(), column.bare());
        match (expr.get::<pg_sys::Var>(), column.get::<pg_sys::Var>()) {
            (Some(var), Some(column)) => var.varno == relation && var.varattno == column.varattno,
            (None, None) => expr.tag() == column.tag() && expr == column.map_vars(|var| var.varno = relation),
            _ => false,
        }
    }

    /// What this condition, over relation 1, says that `column` equals.
    pub fn value_of(self, column: Self) -> Option<Self> {
        let (operator, &[left, right]) = (self.get::<pg_sys::OpExpr>()?, self.args()) else { return None };
        let (_, value) = [(left, right), (right, left)].into_iter().find(|(side, _)| side.is_column(1, column))?;
        // SAFETY: a catalog lookup.
        unsafe { pg_sys::op_mergejoinable(operator.opno, left.type_id()) }.then_some(value)
    }

    /// Like [`Self::is_column`] for a part of a document, where the cast that trims a `char` changes no word.
    pub fn is_field(self, relation: i32, field: Self) -> bool {
        let is_trimmed = |expr: Self| {
            expr.get::<pg_sys::FuncExpr>().is_some_and(|cast| cast.funcid.to_u32() == pg_sys::F_TEXT_BPCHAR)
        };
        let untrimmed = |expr: Self| if is_trimmed(expr) { expr.args()[0] } else { expr };
        untrimmed(self).is_column(relation, untrimmed(field))
    }

    /// Evaluates an expression that has no variables, parameters or subqueries, in the current memory context.
    pub fn evaluate(self) -> Option<Datum> {
        if self.tag() == NodeTag::T_Const {
            return self.value();
        }
        // SAFETY: the type's invariant.
        unsafe { Self::at(pg_sys::evaluate_expr(self.raw(), self.type_id(), -1, pg_sys::InvalidOid)) }.value()
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        // SAFETY: the type's invariant.
        self.0 == other.0 || self.tag() == other.tag() && unsafe { pg_sys::equal(self.raw(), other.raw()) }
    }
}
