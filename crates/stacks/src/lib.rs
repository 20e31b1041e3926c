//! Reading call stacks inside the profiled program.
//!
//! A back end calls the [`Recorder`] on the thread that is calling the GPU. That thread's frames cannot change
//! meanwhile, so they are read directly, with no lock and without Python's GIL. A thread that is in Python code gets
//! its Python frames, and any other thread gets its native ones. PyTorch's autograd nodes and operators are added
//! from its own callbacks.
//!
//! Each distinct stack is stored once, and records carry only its number. A sampler thread notes what the calling
//! threads do between their calls. docs/source-lines.md says what users get from all this.
#![allow(unsafe_code)]

mod interner;
mod loader;
mod memory;
mod native;
mod python;
mod recorder;
mod ring;
mod sampler;
mod table;
mod torch;

pub use recorder::{Options, Recorder};
