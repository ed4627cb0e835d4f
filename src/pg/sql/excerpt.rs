//! `bm25_highlight`, `bm25_snippet` and `bm25_suggest`.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::{Rc, Weak};

use pgrx::pg_sys::FunctionCallInfo;
use pgrx::prelude::*;
use pgrx::{Internal, PgMemoryContexts, pg_getarg_datum};

use crate::excerpt::{Excerpt, Marked, Markup, Suggester};
use crate::pattern::Pattern;
use crate::pg::column::{from_utf8, to_utf8};
use crate::pg::error::Error;
use crate::pg::statement::{AggregateDocument, CallSite, Search};

/// What Postgres can allocate, less a value's header.
const MAX_TEXT_BYTES: usize = (1 << 30) - 5;
/// The buffers of a longer text are not kept for the next.
const MOST_KEPT_BYTES: usize = 1 << 16;
/// For the form of `bm25_snippet` that has only a document and a query. The other declares the same as its defaults.
const USUAL_WORDS: usize = 30;
const USUAL_MARKUP: Markup = Markup { start_tag: "<b>", end_tag: "</b>", escape_html: true };

thread_local!(static KEPT: RefCell<Vec<(Weak<Pattern>, Box<Marked>)>> = const { RefCell::new(Vec::new()) });

#[pg_extern]
fn bm25_highlight(fcinfo: FunctionCallInfo) -> Option<Vec<u8>> {
    // SAFETY: declared with a document, a query and the markup, and strict.
    unsafe { show_as_told(fcinfo, 2, |marked| marked.whole()) }
}

#[pg_extern]
fn bm25_snippet(fcinfo: FunctionCallInfo) -> Option<Vec<u8>> {
    // SAFETY: declared with a document and a query, perhaps an integer and the markup, and strict. The planner may add
    // one argument.
    unsafe {
        if (*fcinfo).nargs <= 3 {
            return show(&CallSite::new(fcinfo), &USUAL_MARKUP, |marked| marked.best_passage(USUAL_WORDS));
        }
        let max_words: i32 = pgrx::pg_getarg(fcinfo, 2)?;
        if max_words < 1 {
            Error::invalid_parameter("max_words must be at least 1")
                .detail(format!("The value is {max_words}."))
                .raise();
        }
        show_as_told(fcinfo, 3, |marked| marked.best_passage(max_words as usize))
    }
}

/// # Safety
/// As for [`CallSite::new`], with two tags and a boolean from argument `markup_at` on.
unsafe fn show_as_told(
    fcinfo: FunctionCallInfo,
    markup_at: usize,
    choose: impl for<'a> FnOnce(&'a Marked) -> Excerpt<'a>,
) -> Option<Vec<u8>> {
    // SAFETY: the caller's promise.
    let (call, start_tag, end_tag, escape_html) = unsafe {
        let tag = |at| pgrx::pg_getarg::<&[u8]>(fcinfo, at).map(to_utf8);
        (CallSite::new(fcinfo), tag(markup_at)?, tag(markup_at + 1)?, pgrx::pg_getarg(fcinfo, markup_at + 2)?)
    };
    show(&call, &Markup { start_tag: &start_tag, end_tag: &end_tag, escape_html }, choose)
}

fn show(call: &CallSite, markup: &Markup, choose: impl for<'a> FnOnce(&'a Marked) -> Excerpt<'a>) -> Option<Vec<u8>> {
    let search = call.search()?;
    let mut marked = take_marked(&search);
    call.each_text(&search, |field, text| marked.push(field, text));
    let shown = choose(&marked).render(markup, MAX_TEXT_BYTES).unwrap_or_else(|| {
        Error::new(PgSqlErrorCode::ERRCODE_PROGRAM_LIMIT_EXCEEDED, "highlighted text is too long")
            .detail("With its tags and entities, it would take more than 1 GB.")
            .raise()
    });
    if marked.size() <= MOST_KEPT_BYTES {
        marked.clear();
        KEPT.with_borrow_mut(|kept| kept.push((Rc::downgrade(search.pattern()), marked)));
    }
    Some(match from_utf8(&shown) {
        Cow::Borrowed(_) => shown.into_bytes(),
        Cow::Owned(converted) => converted,
    })
}

/// The one that served the search's last row, which remembers the words that it has met, or else a new one.
fn take_marked(search: &Search) -> Box<Marked> {
    let known = KEPT.with_borrow_mut(|kept| {
        kept.retain(|(pattern, _)| pattern.strong_count() > 0);
        let at = kept.iter().position(|(pattern, _)| pattern.as_ptr() == Rc::as_ptr(search.pattern()))?;
        Some(kept.swap_remove(at).1)
    });
    known.unwrap_or_else(|| Box::new(Marked::new(search.analyzer(), search.pattern())))
}

/// The state of `bm25_suggest` for one group.
struct Suggesting {
    document: AggregateDocument,
    suggester: Suggester,
}

#[pg_extern]
fn bm25_suggest_step(mut state: Internal, fcinfo: FunctionCallInfo) -> Internal {
    // SAFETY: declared with the state, a document and a text. Only this function makes a state, and in memory that
    // lasts for the group.
    unsafe {
        if !state.initialized()
            && let Some(text) = pgrx::pg_getarg::<&[u8]>(fcinfo, 2)
        {
            let mut group_memory = std::ptr::null_mut();
            assert!(pg_sys::AggCheckCallContext(fcinfo, &mut group_memory) != 0, "not called as an aggregate");
            let document = AggregateDocument::of(fcinfo);
            let suggester = Suggester::new(document.analyzer(), &to_utf8(text));
            let suggester = suggester.unwrap_or_else(|error| Error::from(error).raise());
            state =
                PgMemoryContexts::For(group_memory).switch_to(|_| Internal::new(Suggesting { document, suggester }));
        }
        if let Some(Suggesting { document, suggester }) = state.get_mut()
            && let Some(value) = pg_getarg_datum(fcinfo, 1).filter(|_| !suggester.is_settled())
        {
            document.each_text(value, |text| suggester.read(text));
        }
    }
    state
}

#[pg_extern]
fn bm25_suggest_final(state: Internal) -> Option<Vec<u8>> {
    // SAFETY: `bm25_suggest_step` made the state.
    let Suggesting { suggester, .. } = unsafe { state.get() }?;
    Some(from_utf8(&suggester.suggestion()).into_owned())
}
