//! What the calls and scans of one statement share: one view of each index, and one compiled query, set of statistics
//! and scorer for each search.
//!
//! That state hangs on the executor's memory context, so it lasts as long as the statement or cursor and no longer.
//! It holds no resource of Postgres's, and can be dropped during an abort.

mod aggregate;
pub mod binding;
pub mod call;
mod call_site;
pub mod collection;
pub mod document;
pub mod filter;
pub mod gather;
pub mod heap;
pub mod part;
pub mod policy;
mod search;
pub mod shape;
mod subquery;
pub mod tally;
pub mod target;

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::rc::Rc;

use foldhash::HashMap;
use pgrx::PgMemoryContexts;
use pgrx::pg_sys::{self, Datum, MemoryContext};

pub use self::aggregate::AggregateDocument;
use self::binding::{Origin, Packed};
pub use self::call_site::CallSite;
use self::collection::Collection;
use self::document::Parts;
use self::part::Snapshots;
pub use self::search::Search;
use self::target::Target;
use super::column::Detoasted;
use super::column::query::query_from_bytes;
use super::expr::Expr;

/// A join can bring a new query with every row. Forgetting a search changes nothing, as the views are kept.
const MOST_SEARCHES: usize = 256;

#[derive(Default)]
pub struct Execution {
    snapshots: Rc<Snapshots>,
    collections: RefCell<Vec<Rc<Collection>>>,
    searches: RefCell<HashMap<Vec<u8>, Rc<Search>>>,
    /// The key of the search being looked up, kept for its buffer.
    key: Cell<Vec<u8>>,
}

thread_local! {
    static EXECUTIONS: &'static RefCell<HashMap<MemoryContext, Rc<Execution>>> = Box::leak(Box::default());
}

struct Registration(MemoryContext);

impl Drop for Registration {
    fn drop(&mut self) {
        let _ended = EXECUTIONS.with(|all| all.borrow_mut().remove(&self.0));
    }
}

impl Execution {
    /// The execution that `context` belongs to.
    ///
    /// # Safety
    /// `context` is a live memory context.
    pub unsafe fn of(context: MemoryContext) -> Rc<Self> {
        // SAFETY: the caller's promise holds for the context's ancestors too, and every context has a name.
        let owner = unsafe {
            let is_executor = |context: &MemoryContext| CStr::from_ptr((**context).name) == c"ExecutorState";
            let ancestors =
                std::iter::successors(Some(context), |&child| Some((*child).parent).filter(|p| !p.is_null()));
            // The executor that rechecks a locked row is a child of the statement's.
            ancestors.skip_while(|context| !is_executor(context)).take_while(is_executor).last().unwrap_or(context)
        };
        EXECUTIONS.with(|all| {
            let register = || {
                PgMemoryContexts::For(owner).leak_and_drop_on_delete(Registration(owner));
                Rc::default()
            };
            all.borrow_mut().entry(owner).or_insert_with(register).clone()
        })
    }

    /// # Safety
    /// `query` is not NULL, and is a `text` or a `bm25query` as `is_text` says.
    pub unsafe fn search(&self, binding: Option<Packed>, parts: Parts, query: Datum, is_text: bool) -> Rc<Search> {
        // SAFETY: the caller's promise; both types are varlenas.
        let query = unsafe { Detoasted::packed(query) };
        let mut key = self.key.take();
        key.clear();
        key.reserve(64 + query.bytes().len());
        key.extend([u8::from(is_text), u8::from(binding.is_some())]);
        key.extend(parts.key());
        match binding {
            Some(binding) => key.extend_from_slice(binding.key()),
            None => key.extend(unbound_key()),
        }
        key.extend_from_slice(query.bytes());
        let known = self.searches.borrow().get(&key).cloned();
        let search = known.unwrap_or_else(|| {
            let query = query_from_bytes(query.bytes(), is_text);
            let target = Target::resolve(binding.map(Packed::unpack).unwrap_or_default(), query.index_name(), parts);
            let collection = match binding {
                Some(_) => self.collection(&target.binding.origins),
                None => Rc::new(Collection::open(&target.binding.origins, Rc::default())),
            };
            let search = Rc::new(Search::new(collection, target, query));
            // A policy can depend on settings, which the key does not hold.
            if binding.is_none() && search.collection().origins().iter().copied().any(policy::applies) {
                return search;
            }
            let mut searches = self.searches.borrow_mut();
            if searches.len() >= MOST_SEARCHES {
                searches.clear();
            }
            searches.insert(key.clone(), search.clone());
            search
        });
        self.key.set(key);
        search
    }

    /// The search of a bound call for one value of its query.
    ///
    /// # Safety
    /// `value` is of `query_type`, which is `text` or `bm25query`.
    pub unsafe fn bound_search(
        &self,
        binding: Packed,
        document: Expr,
        query_type: pg_sys::Oid,
        value: Datum,
    ) -> Rc<Search> {
        // SAFETY: the caller's promise.
        unsafe {
            self.search(Some(binding), Parts::Texts(document.parts().len()), value, query_type == pg_sys::TEXTOID)
        }
    }

    fn collection(&self, origins: &[Origin]) -> Rc<Collection> {
        let known = self.collections.borrow().iter().find(|known| known.origins() == origins).cloned();
        known.unwrap_or_else(|| {
            let collection = Rc::new(Collection::open(origins, self.snapshots.clone()));
            self.collections.borrow_mut().push(collection.clone());
            collection
        })
    }

    pub fn snapshots(&self) -> &Snapshots {
        &self.snapshots
    }
}

/// A call that reads no table can be a PL/pgSQL expression, whose executor lasts the whole transaction. Its search is
/// good only for the same role and snapshot.
fn unbound_key() -> [u8; 20] {
    // SAFETY: reads the backend's state.
    let words = unsafe {
        let snapshot = pg_sys::ActiveSnapshotSet().then(|| &*pg_sys::GetActiveSnapshot());
        let [xmin, xmax, running, command] =
            snapshot.map_or([0; 4], |seen| [seen.xmin.into_inner(), seen.xmax.into_inner(), seen.xcnt, seen.curcid]);
        [pg_sys::GetUserId().to_u32(), xmin, xmax, running, command]
    };
    bytemuck::cast(words)
}
