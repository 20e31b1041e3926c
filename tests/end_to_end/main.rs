//! The real binary and injector, on programs that need no GPU and on captures from a real one.

mod amd;
mod analysis;
mod bad_input;
mod budgets;
mod captures;
mod choosing;
mod damage;
mod diff;
mod doctor;
mod endings;
mod formats;
mod hooks;
mod html;
mod installed;
mod library;
mod live;
mod markers;
mod naming;
mod output_folder;
mod parquet;
mod perfetto;
mod planning;
mod program;
mod ranks;
mod summaries;
mod terminal;
