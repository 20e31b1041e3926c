//! What the host did between two calls, according to the samples of its threads.

use std::collections::{BTreeMap, VecDeque};

use model::Span;
use timeline::{CallSite, Event, Stacks};

use super::operation::{length, overlap};

/// The host counts as busy with work of its own once it has made no call for this long. Nothing shorter is sampled.
pub const HOST_BUSY_NS: u64 = 250_000;
/// This bounds a thread's samples while its process leaves the GPU alone.
const MAX_SAMPLES: usize = 1 << 16;

/// Some of the host's time, by the state in which its thread was seen. Time with no sample counts only in the total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HostTime {
    pub total: u64,
    pub running: u64,
    pub blocked: u64,
    pub garbage_collection: u64,
}

impl HostTime {
    pub fn add(&mut self, more: Self) {
        self.total += more.total;
        self.running += more.running;
        self.blocked += more.blocked;
        self.garbage_collection += more.garbage_collection;
    }
}

struct Sample {
    span: Span,
    site: CallSite,
    is_running: bool,
}

#[derive(Default)]
pub struct Samples {
    /// By thread, in the order of time.
    threads: BTreeMap<u32, VecDeque<Sample>>,
}

impl Samples {
    pub fn add(&mut self, event: &Event, is_running: bool) {
        let samples = self.threads.entry(event.thread).or_default();
        samples.drain(..usize::from(samples.len() == MAX_SAMPLES));
        samples.push_back(Sample { span: event.span, site: event.site, is_running });
    }

    pub fn forget_before(&mut self, time: u64) {
        self.threads.retain(|_, samples| {
            samples.drain(..samples.partition_point(|sample| sample.span.end <= time));
            !samples.is_empty()
        });
    }

    /// Shares a span out among the stacks at which the host was seen. The empty site has the time that has no stack.
    ///
    /// `threads` made the calls after the span and before it. The first of them that was in the user's code is taken,
    /// or else any thread that was, since autograd's threads and those of a pool only wait for the main one.
    pub fn share_out(
        &self,
        stacks: &Stacks,
        span: Span,
        threads: [u32; 2],
    ) -> BTreeMap<CallSite, HostTime> {
        let has_line = |sample: &Sample| stacks.origin(sample.site).line.is_some();
        let mut candidates = threads.into_iter().chain(self.threads.keys().copied());
        let in_users_code = candidates.find(|&thread| self.during(thread, span).any(has_line));
        let mut shares = BTreeMap::<CallSite, HostTime>::new();
        let mut unsampled = length(span);
        for sample in self.during(in_users_code.unwrap_or(threads[0]), span) {
            let time = length(overlap(sample.span, span)).min(unsampled);
            unsampled -= time;
            let share = shares.entry(sample.site).or_default();
            share.total += time;
            match sample.is_running {
                _ if stacks.origin(sample.site).is_collecting_garbage => {
                    share.garbage_collection += time
                }
                true => share.running += time,
                false => share.blocked += time,
            }
        }
        // Sampling starts a little after the last call. If it covers most of the span, the rest is taken to be alike.
        let is_mostly_sampled = 2 * unsampled < length(span);
        let commonest = shares.iter().max_by_key(|(_, share)| share.total).map(|(&site, _)| site);
        let site = commonest.filter(|_| is_mostly_sampled).unwrap_or_default();
        shares.entry(site).or_default().total += unsampled;
        shares
    }

    fn during(&self, thread: u32, span: Span) -> impl Iterator<Item = &Sample> {
        self.threads.get(&thread).into_iter().flat_map(move |samples| {
            let first = samples.partition_point(|sample| sample.span.end <= span.start);
            samples.range(first..).take_while(move |sample| sample.span.start < span.end)
        })
    }
}
