//! Recording in a process that gputrace did not start, and has loaded the injector into.
//!
//! The injector is never unloaded, since CUPTI keeps its callbacks. So a later attachment finds it there, and reuses
//! the back end and the session.

use std::path::Path;
use std::sync::Mutex;

use host::ForkLocal;
use model::{Metadata, Request};

use crate::control::SwitchFollower;
use crate::lifecycle::Injector;
use crate::tracing;

/// It is held for the length of an attachment, so that the next waits until this one has closed its files.
static ATTACHED: ForkLocal<Mutex<()>> = ForkLocal::new();

/// Records into a run for as long as its launcher asks. If this fails, the launcher notices that nothing was written.
pub fn record(run_folder: &Path) {
    let _attached = host::lock(ATTACHED.get_or_init(Mutex::default));
    let Ok(request) = capture::read_request(run_folder) else { return };
    let request: &'static Request = Box::leak(Box::new(request));
    let Some(injector) = Injector::for_attachments(request) else { return };
    let Some(session) = injector.session().filter(|it| it.attach(run_folder, request)) else {
        return;
    };
    let follow = || {
        let follower = SwitchFollower::new(injector, session)?;
        let (context, _) = tracing::context_for(injector, session, request)?;
        context.start()?;
        injector.prepare_for_attachment(session);
        if request.pytorch && injector.started_stacks().is_some_and(|it| !it.follows_pytorch) {
            let message = "--pytorch has no effect, since the first attachment to this process did not have it";
            session.write(|writer| writer.metadata(&Metadata::Warning { message: message.into() }));
        }
        follower.follow();
        context.stop()
    };
    follow().unwrap_or_else(|error| injector.report(&error));
    session.detach();
}
