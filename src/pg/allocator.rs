//! Keeps small freed blocks for reuse, in front of `malloc`.
//!
//! A statement takes a few hundred and frees them together. glibc keeps seven of each size at hand, and sorts and merges
//! the rest anew for every statement. Every block is still `malloc`'s, and at most 2 MB of them wait here.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

/// Sizes are rounded up to 8, 24, 40 and so on, as glibc would round them anyway.
const STEP: usize = 16;
const CLASSES: usize = 65;
const MOST_KEPT: usize = 64;

#[global_allocator]
static ALLOCATOR: Recycler = Recycler;

struct Recycler;

/// Free blocks of one size, each of which begins with the address of the next.
struct Pile {
    top: Cell<*mut u8>,
    count: Cell<usize>,
}

thread_local! {
    static PILES: [Pile; CLASSES] =
        const { [const { Pile { top: Cell::new(ptr::null_mut()), count: Cell::new(0) } }; CLASSES] };
}

/// The pile for a small block, and the layout of all that pile's blocks.
fn class_of(layout: Layout) -> Option<(usize, Layout)> {
    let class = (layout.size() + STEP / 2 - 1) / STEP;
    (class < CLASSES && layout.align() <= STEP).then_some(())?;
    let class = class.max(1);
    Some((class, Layout::from_size_align(class * STEP + STEP / 2, STEP).ok()?))
}

// SAFETY: a block comes from the system with its class's layout, which covers the one asked for and has room for an
// address. It is in a pile only between being freed and being handed out again.
unsafe impl GlobalAlloc for Recycler {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, and a block in a pile begins with an address.
        unsafe {
            let Some((class, rounded)) = class_of(layout) else { return System.alloc(layout) };
            PILES.with(|piles| {
                let (pile, block) = (&piles[class], piles[class].top.get());
                if block.is_null() {
                    return System.alloc(rounded);
                }
                pile.top.set(*block.cast());
                pile.count.update(|count| count - 1);
                block
            })
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from `alloc` with this layout, and is no longer used.
        unsafe {
            let Some((class, rounded)) = class_of(layout) else { return System.dealloc(block, layout) };
            PILES.with(|piles| {
                let pile = &piles[class];
                if pile.count.get() == MOST_KEPT {
                    return System.dealloc(block, rounded);
                }
                *block.cast() = pile.top.replace(block);
                pile.count.update(|count| count + 1);
            });
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, and the block has that size.
        unsafe {
            if class_of(layout).is_none() {
                return System.alloc_zeroed(layout);
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that the new layout is valid, and both blocks have the bytes that are copied.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            match (class_of(layout), class_of(wanted)) {
                (None, None) => return System.realloc(block, layout, size),
                (old, new) if old == new => return block,
                _ => {}
            }
            let moved = self.alloc(wanted);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
