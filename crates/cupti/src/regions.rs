//! The edges of pauses: the program's calls that start and stop profilers, and the correlation id at an edge.

use std::cell::Cell;

use model::Metadata;

use crate::client::Client;
use crate::clock;
use crate::subscriber::{Action, DriverCall, Service};

thread_local! {
    /// The correlation id of the thread's last call that can mark the edge of a pause.
    static EDGE: Cell<Option<u64>> = const { Cell::new(None) };
}

pub struct Regions {
    pub client: &'static Client,
}

impl Regions {
    /// The latest correlation id. CUPTI gives that only in a callback, so this makes a call that has
    /// one. Inside `cudaProfilerStart` or `cudaProfilerStop`, the id is that call's.
    pub fn current_id(&self) -> Option<u64> {
        let driver = self.client.driver;
        clock::untraced(|| drop(driver.version()));
        EDGE.take().or_else(|| (!driver.has_started()).then_some(0))
    }
}

impl Service for Regions {
    fn call_begins(&self, call: &DriverCall) {
        match call.action {
            Action::GetVersion => EDGE.set(Some(call.correlation)),
            Action::Region { open } if self.client.sink.is_region_edge(open) => {
                EDGE.set(Some(call.correlation));
                self.client.sink.metadata(Metadata::Region { open, time: host::now() });
            }
            _ => {}
        }
    }
}
