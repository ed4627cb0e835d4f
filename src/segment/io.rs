//! How a segment's bytes are written and read, and which of them a backend keeps.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

/// The stored bytes of one segment. They never change.
#[allow(clippy::len_without_is_empty)]
pub trait Source {
    fn len(&self) -> u64;
    /// The range lies within `len`.
    fn read(&self, offset: u64, into: &mut [u8]);
    /// Reports bytes that make no sense, by unwinding.
    fn damaged(&self, what: &str) -> !;
}

pub trait Sink {
    fn write(&mut self, bytes: &[u8]);
}

impl Sink for Vec<u8> {
    fn write(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Span {
    pub start: u64,
    pub len: u64,
}

impl Span {
    pub fn end(self) -> u64 {
        self.start.saturating_add(self.len)
    }
}

/// Bytes that are read whole and checked, and so can be trusted. They are kept while the budget lasts.
#[derive(Serialize, Deserialize)]
pub struct Chunk {
    span: Span,
    checksum: u32,
    #[serde(skip)]
    kept: RefCell<Option<Kept>>,
    /// Otherwise they are at hand for as long as they are among the `RECENT`.
    #[serde(skip)]
    recent: RefCell<Weak<Vec<u8>>>,
}

/// The bytes of chunks that one backend keeps, over all its segments.
const BUDGET: usize = if cfg!(test) { 16 << 10 } else { 16 << 20 };

/// Enough for the lengths of every field in a window, and a few chunks more.
const MOST_RECENT: usize = 40;

thread_local! {
    static SPENT: Cell<usize> = const { Cell::new(0) };
    static RECENT: RefCell<VecDeque<Rc<Vec<u8>>>> = const { RefCell::new(VecDeque::new()) };
}

/// Bytes that count against the budget.
pub struct Kept(pub Rc<Vec<u8>>);

impl Kept {
    /// Whether so many bytes can be kept once so many others are let go.
    pub fn has_room(len: usize, freed: usize) -> bool {
        len <= BUDGET / 2 && SPENT.get() - freed + len <= BUDGET + BUDGET / 16
    }

    pub fn new(bytes: Rc<Vec<u8>>) -> Self {
        SPENT.set(SPENT.get() + bytes.len());
        Self(bytes)
    }
}

impl Chunk {
    pub fn kept_bytes(&self) -> usize {
        self.kept.borrow().as_ref().map_or(0, |kept| kept.0.len())
    }

    pub fn forget(&self) {
        self.kept.take();
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        SPENT.set(SPENT.get() - self.0.len());
    }
}

pub fn budget_is_spent() -> bool {
    SPENT.get() >= BUDGET
}

/// Bytes of no meaning after a chunk, so that vector loads near its end need no special case.
pub const PADDING: usize = 64;
/// Short reads fetch aligned runs of this size, since the next one is often close by.
const NEARBY: u64 = 1024;
/// The runs grow to this size for as long as each follows the last.
const MOST_NEARBY: u64 = 8192;
/// The footer's length and checksum, then the checksum of all before.
const TRAILER: u64 = 12;

/// Reads a source, checking every range.
pub struct Input {
    source: Rc<dyn Source>,
    len: u64,
    keeps_chunks: bool,
    nearby: RefCell<(u64, Vec<u8>)>,
}

impl Input {
    pub fn new(source: Rc<dyn Source>) -> Self {
        Self { len: source.len(), source, keeps_chunks: true, nearby: RefCell::default() }
    }

    /// For a pass over everything, which would only crowd out what searches use.
    pub fn keeping_nothing(&self) -> Self {
        Self { keeps_chunks: false, ..Self::new(self.source.clone()) }
    }

    #[inline]
    pub fn need<T>(&self, decoded: Option<T>, what: &str) -> T {
        decoded.unwrap_or_else(|| self.source.damaged(what))
    }

    #[inline]
    pub fn require(&self, holds: bool, what: &str) {
        self.need(holds.then_some(()), what);
    }

    /// Puts the bytes at the start of `into`, which ends at least `PADDING` after them.
    pub fn read(&self, span: Span, into: &mut Vec<u8>) {
        self.check(span);
        let len = span.len as usize;
        if into.len() < len + PADDING {
            into.resize(len + PADDING, 0);
        }
        match span.len > NEARBY / 2 {
            true => self.source.read(span.start, &mut into[..len]),
            false => self.parse(span, |bytes| into[..len].copy_from_slice(bytes)),
        }
    }

    #[inline]
    fn check(&self, span: Span) {
        self.require(span.end() <= self.len, "a reference points past the end of the segment");
    }

    /// Lends a few bytes to a function that reads no others meanwhile.
    #[inline]
    pub fn parse<T>(&self, span: Span, parse: impl FnOnce(&[u8]) -> T) -> T {
        let (start, bytes) = &mut *self.nearby.borrow_mut();
        if span.start < *start || span.end() - *start > bytes.len() as u64 {
            self.fetch(span, start, bytes);
        }
        parse(&bytes[(span.start - *start) as usize..][..span.len as usize])
    }

    fn fetch(&self, span: Span, start: &mut u64, bytes: &mut Vec<u8>) {
        self.check(span);
        let first = span.start / NEARBY * NEARBY;
        let is_onward = (*start..=start.saturating_add(bytes.len() as u64)).contains(&first);
        let ahead = if is_onward { (2 * bytes.len() as u64).min(MOST_NEARBY) } else { 0 };
        // Out of reach while it is filled, in case the read unwinds.
        *start = u64::MAX;
        bytes.resize((span.end().max(first + ahead).next_multiple_of(NEARBY).min(self.len) - first) as usize, 0);
        self.source.read(first, bytes);
        *start = first;
    }

    /// The chunk's bytes, then `PADDING`.
    #[inline]
    pub fn chunk(&self, chunk: &Chunk) -> Rc<Vec<u8>> {
        let kept = chunk.kept.borrow().as_ref().map(|kept| kept.0.clone());
        kept.unwrap_or_else(|| self.load(chunk))
    }

    /// The same for a pass over more chunks than can be kept, which go one after another through `spare`, where the
    /// CPU has them at hand.
    pub fn chunk_in_passing(&self, chunk: &Chunk, spare: &mut Rc<Vec<u8>>) -> Rc<Vec<u8>> {
        if chunk.kept_bytes() > 0 || self.can_keep(chunk) {
            return self.chunk(chunk);
        }
        self.read_checked(chunk.span, chunk.checksum, Rc::make_mut(spare));
        spare.clone()
    }

    fn can_keep(&self, chunk: &Chunk) -> bool {
        self.keeps_chunks && Kept::has_room(chunk.span.len as usize + PADDING, 0)
    }

    fn load(&self, chunk: &Chunk) -> Rc<Vec<u8>> {
        if let Some(bytes) = chunk.recent.borrow().upgrade() {
            return bytes;
        }
        let is_kept = self.can_keep(chunk);
        let is_recent = self.keeps_chunks && !is_kept && chunk.span.len as usize <= 8 * super::WINDOW;
        let oldest =
            RECENT.with_borrow_mut(|all| if is_recent && all.len() == MOST_RECENT { all.pop_back() } else { None });
        // Its bytes spare the clearing of new ones.
        let mut bytes = oldest.and_then(Rc::into_inner).unwrap_or_default();
        self.read_checked(chunk.span, chunk.checksum, &mut bytes);
        let bytes = Rc::new(bytes);
        if is_kept {
            chunk.kept.replace(Some(Kept::new(bytes.clone())));
        } else if is_recent {
            chunk.recent.replace(Rc::downgrade(&bytes));
            RECENT.with_borrow_mut(|all| all.push_front(bytes.clone()));
        }
        bytes
    }

    fn read_checked(&self, span: Span, checksum: u32, into: &mut Vec<u8>) {
        self.read(span, into);
        self.require(crc32fast::hash(&into[..span.len as usize]) == checksum, "a checksum does not match");
    }

    fn trailer(&self) -> [u32; 3] {
        let mut bytes = Vec::new();
        self.read(Span { start: self.len.saturating_sub(TRAILER), len: TRAILER }, &mut bytes);
        std::array::from_fn(|nth| u32::from_le_bytes(bytes.as_chunks().0[nth]))
    }

    pub fn footer<T: DeserializeOwned>(&self) -> T {
        let [len, checksum, _] = self.trailer();
        let span = Span { start: self.len.saturating_sub(TRAILER + u64::from(len)), len: len.into() };
        let mut bytes = Vec::new();
        self.read_checked(span, checksum, &mut bytes);
        self.need(postcard::from_bytes(&bytes[..len as usize]).ok(), "the footer is unreadable")
    }

    /// Checks every byte against the checksum at the end.
    pub fn verify(&self) {
        let ([.., checksum], mut hasher, mut bytes) = (self.trailer(), crc32fast::Hasher::new(), Vec::new());
        for start in (0..self.len - 4).step_by(OUTPUT_BUFFER) {
            crate::interrupt::check();
            let len = (self.len - 4 - start).min(OUTPUT_BUFFER as u64);
            self.read(Span { start, len }, &mut bytes);
            hasher.update(&bytes[..len as usize]);
        }
        self.require(hasher.finalize() == checksum, "the checksum of the whole segment does not match");
    }
}

const OUTPUT_BUFFER: usize = 1 << 16;

/// Appends to a sink, and knows how far it has come.
pub struct Output<'a> {
    sink: &'a mut dyn Sink,
    buffer: Vec<u8>,
    flushed: u64,
    hasher: crc32fast::Hasher,
}

impl<'a> Output<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self { sink, buffer: Vec::new(), flushed: 0, hasher: crc32fast::Hasher::new() }
    }

    pub fn position(&self) -> u64 {
        self.flushed + self.buffer.len() as u64
    }

    /// Lets `write` append to the stream. It must leave alone what the buffer holds already.
    #[inline]
    pub fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Span {
        if self.buffer.len() >= OUTPUT_BUFFER {
            self.flush();
        }
        let start = self.position();
        write(&mut self.buffer);
        Span { start, len: self.position() - start }
    }

    pub fn chunk(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Chunk {
        let span = self.append(write);
        let checksum = crc32fast::hash(&self.buffer[(span.start - self.flushed) as usize..]);
        Chunk { span, checksum, kept: RefCell::default(), recent: RefCell::default() }
    }

    pub fn serialized(&mut self, value: &impl Serialize) -> Chunk {
        self.chunk(|out| out.extend(postcard::to_allocvec(value).expect("it is plain data")))
    }

    pub fn finish(mut self, footer: &impl Serialize) {
        let footer = self.serialized(footer);
        self.append(|out| out.extend([footer.span.len as u32, footer.checksum].map(u32::to_le_bytes).as_flattened()));
        self.flush();
        self.sink.write(&self.hasher.finalize().to_le_bytes());
    }

    fn flush(&mut self) {
        crate::interrupt::check();
        self.hasher.update(&self.buffer);
        self.sink.write(&self.buffer);
        self.flushed += self.buffer.len() as u64;
        self.buffer.clear();
    }
}
