//! Storing what the recorder of stacks has gathered.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use model::{Metadata, Request};
use stacks::{Options, Recorder};

use crate::session::Session;

/// Samples go in chunks of their own, which a reader takes ahead of the rest. So they are stored only this often.
const SAMPLE_PERIOD_NS: u64 = 1_000_000_000;

pub struct StackWriter {
    pub recorder: &'static Recorder,
    session: &'static Session,
    /// Held from taking new stacks until they are stored, so that no other thread's records can overtake them.
    storing: Mutex<()>,
    samples_stored_at: AtomicU64,
}

impl StackWriter {
    pub fn start(session: &'static Session, request: &Request) -> Self {
        let recorder = Recorder::start(Options {
            pytorch: request.pytorch,
            samples: request.samples_host(),
            warn: Box::new(|message| session.write_metadata(&Metadata::Warning { message })),
        });
        Self { recorder, session, storing: Mutex::default(), samples_stored_at: host::now().into() }
    }

    /// This must come before storing any records that have stacks.
    pub fn store_new_stacks(&self) {
        let _storing = host::lock(&self.storing);
        let stacks = self.recorder.take_new_stacks();
        if !stacks.is_empty() {
            self.session.write_metadata(&Metadata::Stacks(stacks));
        }
    }

    pub fn store_samples_if_due(&self) {
        if host::now() >= self.samples_stored_at.load(Ordering::Relaxed) + SAMPLE_PERIOD_NS {
            self.store_samples(false);
        }
    }

    pub fn store_everything(&self) {
        self.store_samples(true);
    }

    fn store_samples(&self, is_last: bool) {
        self.samples_stored_at.store(host::now(), Ordering::Relaxed);
        let samples = self.recorder.take_samples(is_last);
        self.store_new_stacks();
        self.session.write(|writer| writer.records(&samples));
    }
}
