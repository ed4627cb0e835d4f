//! Searches and rewrites of a whole tree.

use std::ffi::c_void;
use std::ptr::NonNull;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, Node, NodeTag};
use smallvec::SmallVec;

use super::{Expr, items, make};

impl Expr {
    /// Whether `test` holds for this node or any beneath it. Subqueries are not entered.
    pub fn any(self, mut test: impl FnMut(Self) -> bool) -> bool {
        self.search(&mut test, 0)
    }

    /// Takes the usual nodes apart itself, as each call into Postgres and back costs more than a test. Postgres walks
    /// the others, and one level in so many, since it checks the depth of the stack.
    fn search(self, mut test: &mut dyn FnMut(Self) -> bool, depth: u8) -> bool {
        use NodeTag::*;
        const UNCHECKED_LEVELS: u8 = 16;
        #[pg_guard]
        unsafe extern "C-unwind" fn walk(node: *mut Node, context: *mut c_void) -> bool {
            // SAFETY: Postgres passes back the context given below, and nodes of the same tree.
            unsafe {
                Expr::new(node).is_some_and(|expr| expr.search(*context.cast::<&mut dyn FnMut(Expr) -> bool>(), 0))
            }
        }
        if test(self) {
            return true;
        }
        // SAFETY: the tag says what the node is, and the context is what `walk` expects.
        unsafe {
            let mut below = |node: *mut Node| Self::new(node).is_some_and(|node| node.search(test, depth + 1));
            match (self.tag(), depth < UNCHECKED_LEVELS) {
                (T_Var | T_Const | T_Param, _) => false,
                (T_FuncExpr | T_OpExpr | T_BoolExpr | T_RowExpr, true) => {
                    self.args().iter().any(|arg| below(arg.raw()))
                }
                (T_List, true) => items(self.raw()).any(below),
                (T_TargetEntry, true) => below((*self.raw::<pg_sys::TargetEntry>()).expr.cast()),
                _ => pg_sys::expression_tree_walker(self.raw(), Some(walk), (&raw mut test).cast()),
            }
        }
    }

    /// A copy in which `replace` has had its say on each node, from the top down.
    pub fn map(self, mut replace: impl FnMut(Self) -> Option<Self>) -> Self {
        type Replace<'a> = &'a mut dyn FnMut(Expr) -> Option<Expr>;
        #[pg_guard]
        unsafe extern "C-unwind" fn mutate(node: *mut Node, context: *mut c_void) -> *mut Node {
            // SAFETY: Postgres passes back the context given below, and nodes of the same tree.
            unsafe {
                match Expr::new(node).and_then(|expr| (*context.cast::<Replace>())(expr)) {
                    Some(replacement) => replacement.raw(),
                    #[cfg(feature = "pg15")]
                    None => {
                        type Typed = unsafe extern "C-unwind" fn(*mut Node, *mut c_void) -> *mut Node;
                        type Untyped = unsafe extern "C-unwind" fn() -> *mut Node;
                        pg_sys::expression_tree_mutator(
                            node,
                            Some(std::mem::transmute::<Typed, Untyped>(mutate)),
                            context,
                        )
                    }
                    #[cfg(not(feature = "pg15"))]
                    None => pg_sys::expression_tree_mutator_impl(node, Some(mutate), context),
                }
            }
        }
        let mut replace: Replace = &mut replace;
        // SAFETY: the context is what `mutate` expects.
        unsafe { Self::at(mutate(self.raw(), (&raw mut replace).cast())) }
    }

    /// The nodes for which `test` holds, from the top down.
    pub fn find_all(self, mut test: impl FnMut(Self) -> bool) -> SmallVec<[Self; 8]> {
        let mut found = SmallVec::new();
        self.any(|node| {
            found.extend(test(node).then_some(node));
            false
        });
        found
    }

    pub fn map_vars(self, mut edit: impl FnMut(&mut pg_sys::Var)) -> Self {
        self.map(|node| {
            let copy = make::<pg_sys::Var>();
            *copy = *node.get()?;
            edit(copy);
            Some(Self(NonNull::from(copy).cast()))
        })
    }
}
