//! The real binary and injector, on programs that need no GPU and on captures from a real one.

mod amd;
mod bad_input;
mod captures;
mod choosing;
mod damage;
mod endings;
mod formats;
mod hooks;
mod library;
mod live;
mod markers;
mod naming;
mod output_folder;
mod perfetto;
mod planning;
mod program;
mod summaries;
mod terminal;
