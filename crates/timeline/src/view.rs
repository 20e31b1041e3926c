//! Which part of a run is wanted, and what is to be worked out for it.

use model::{KernelFilter, Scope, Span};

/// What to take from a run, within what the run was asked to record.
#[derive(Clone, Default)]
pub struct View {
    pub filter: KernelFilter,
    pub scope: Scope,
    /// Takes only the events that overlap this span, and the calls that issued them.
    pub window: Option<Span>,
    /// The flags that gave the window. Unlike its times, they mean the same for any run.
    pub window_flags: Vec<String>,
    /// Patterns for files that count as the user's own code, besides those of the run's request.
    pub user_code: Vec<String>,
    /// Names each kernel after the innermost range around its launch.
    pub renames_kernels: bool,
    /// Fills [`crate::TimelineSummary::calls`].
    pub lists_calls: bool,
    /// Gives events their [`crate::Event::path`], and adds the [`crate::Event::hidden`] ones.
    pub for_analysis: bool,
    /// Fills [`crate::TimelineSummary::bookmarks`].
    pub makes_bookmarks: bool,
}

impl View {
    #[inline]
    pub(crate) fn overlaps(&self, span: Span) -> bool {
        self.window.is_none_or(|window| window.overlaps(span))
    }
}
