//! The NVIDIA back end, through the real launcher and injector, against a double that replays the real CUPTI.
//! This guards against regressions, and shows nothing about hardware.

mod attaching;
mod counting;
mod failures;
mod releases;
mod rivals;
mod selection;
mod servers;
mod snapshots;
mod tracing;
