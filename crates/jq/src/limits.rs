//! The memory and the stack that one record may use, so that no filter and no record can abort the process.

use std::cell::Cell;

/// The deepest nesting of arrays and objects that is read, compared or written, as in jq.
pub(crate) const MAX_DEPTH: usize = 10_000;
/// Converting an integer takes time that is quadratic in its length.
pub(crate) const MAX_INTEGER_DIGITS: usize = 10_000;
const MAX_MEMORY: usize = 1 << 30;
/// How much stack a filter's recursion may take. An unoptimised build needs several times as much for each call.
const RECURSION_STACK: usize = if cfg!(debug_assertions) { 256 << 20 } else { 64 << 20 };

#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    Memory,
    Recursion,
    IntegerDigits,
    Nesting,
}

impl Limit {
    pub fn message(self) -> &'static str {
        match self {
            Self::Memory => "the jq filter needs more than 1 GiB of memory for this record",
            Self::Recursion => "the jq filter recurses too deeply",
            Self::IntegerDigits => "the jq filter computes with an integer of more than 10,000 digits",
            Self::Nesting => "the jq filter made a value with more than 10,000 levels of nesting",
        }
    }
}

/// Runs `work` on a stack that is large enough for any filter. Only the pages that are used take memory.
///
/// [`Evaluator::run`](crate::Evaluator::run) calls it itself. Calling it around many records saves making a stack for
/// each of them.
pub fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    // A result made at the deepest point passes through a callback of every open call, which needs room below it.
    stacker::maybe_grow(3 * RECURSION_STACK, 4 * RECURSION_STACK, work)
}

/// Drops the contents of something that may be nested to any depth.
#[inline]
pub(crate) fn drop_nested(drop: impl FnOnce()) {
    stacker::maybe_grow(64 << 10, 8 << 20, drop);
}

/// The lowest address that a filter's recursion may reach. Stacks grow downwards on every supported processor.
#[derive(Clone, Copy)]
pub(crate) struct StackLimit(usize);

impl StackLimit {
    pub fn from_here() -> Self {
        Self(stack_address().saturating_sub(RECURSION_STACK))
    }

    #[inline]
    pub fn check(self) -> Result<(), Limit> {
        if stack_address() < self.0 { Err(Limit::Recursion) } else { Ok(()) }
    }
}

#[inline(always)]
fn stack_address() -> usize {
    let marker = 0_u8;
    (&raw const marker).addr()
}

thread_local! {
    /// The bytes that this thread's values hold. Values never move between threads.
    static IN_USE: Cell<usize> = const { Cell::new(0) };
}

#[inline]
pub(crate) fn memory_in_use() -> usize {
    IN_USE.get()
}

/// How many more bytes this thread's values may take.
#[inline]
pub(crate) fn memory_left() -> usize {
    MAX_MEMORY.saturating_sub(IN_USE.get())
}

/// Fails unless `bytes` more would fit.
#[inline]
pub(crate) fn check_memory(bytes: usize) -> Result<(), Limit> {
    if bytes < memory_left() { Ok(()) } else { Err(Limit::Memory) }
}

/// Memory that counts against the limit until this is dropped.
pub(crate) struct Charge(usize);

impl Charge {
    /// What a shared allocation costs beside its contents.
    const OVERHEAD: usize = 96;

    /// It cannot fail, so it is for sizes that existing values bound. Every loop of a filter checks the total.
    #[inline]
    pub fn new(bytes: usize) -> Self {
        IN_USE.set(IN_USE.get() + bytes + Self::OVERHEAD);
        Self(bytes + Self::OVERHEAD)
    }

    /// Pays for a buffer to grow from `capacity` to at least `needed` items of `size` bytes, and returns its new
    /// capacity.
    pub fn grow(&mut self, capacity: usize, needed: usize, size: usize) -> Result<usize, Limit> {
        check_memory((needed - capacity).saturating_mul(size))?;
        let granted = needed.max((2 * capacity).max(4).min(capacity + memory_left() / size / 2));
        self.0 += (granted - capacity) * size;
        IN_USE.set(IN_USE.get() + (granted - capacity) * size);
        Ok(granted)
    }
}

impl Clone for Charge {
    fn clone(&self) -> Self {
        Self::new(self.0 - Self::OVERHEAD)
    }
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        IN_USE.set(IN_USE.get() - self.0);
    }
}
