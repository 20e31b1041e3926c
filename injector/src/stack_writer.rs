//! Storing what the recorder of stacks has gathered.

use std::sync::Mutex;

use model::{Metadata, Request};
use stacks::{Options, Recorder};

use crate::session::Session;

pub struct StackWriter {
    pub recorder: &'static Recorder,
    pub follows_pytorch: bool,
    session: &'static Session,
    /// Held from taking new stacks until they are stored, so that no other thread's records can overtake them.
    storing: Mutex<()>,
}

impl StackWriter {
    pub fn start(session: &'static Session, request: &Request) -> Self {
        let recorder = Recorder::start(Options {
            pytorch: request.pytorch,
            samples: request.samples_host(),
            starts_paused: sdk::tool::is_paused(),
            warn: Box::new(|message| session.write_metadata(&Metadata::Warning { message })),
        });
        Self { recorder, follows_pytorch: request.pytorch, session, storing: Mutex::default() }
    }

    /// This must come before storing any records that have stacks.
    pub fn store_new_stacks(&self) {
        let _storing = host::lock(&self.storing);
        let stacks = self.recorder.take_new_stacks();
        if !stacks.is_empty() {
            self.session.write_metadata(&Metadata::Stacks(stacks));
        }
    }

    pub fn store_finished_samples(&self) {
        self.store_samples(false);
    }

    pub fn store_everything(&self) {
        self.store_samples(true);
    }

    fn store_samples(&self, is_last: bool) {
        let samples = self.recorder.take_samples(is_last);
        self.store_new_stacks();
        self.session.write(|writer| writer.records(&samples));
    }
}
