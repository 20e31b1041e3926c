//! What one call had the GPU do.

use record::Span;
use serde::{Deserialize, Serialize};

use crate::{Event, What, direction};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IssuingCall {
    pub call: Event,
    pub first_work: Event,
    /// Its kernels, copies and memsets. A graph launch has many.
    pub pieces: u64,
    /// Their durations added up, if all are known.
    pub gpu_time: Option<u64>,
    pub bytes: Option<u64>,
    /// Of its copies and memsets, each once.
    pub directions: Vec<String>,
    /// For each agent, from the start of the first to the end of the last.
    pub reach: Vec<(u32, Span)>,
}

impl IssuingCall {
    pub(crate) fn new(call: &Event, work: &Event) -> Self {
        Self {
            call: call.clone(),
            first_work: work.clone(),
            pieces: 0,
            gpu_time: Some(0),
            bytes: None,
            directions: Vec::new(),
            reach: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, work: &Event) {
        self.pieces += 1;
        self.gpu_time =
            self.gpu_time.zip(work.duration()).map(|(sum, more)| sum.saturating_add(more));
        if let What::Copy(record::MemoryCopy { bytes, .. }, _)
        | What::Fill(record::MemoryFill { bytes, .. }) = work.what
        {
            self.bytes = Some(self.bytes.unwrap_or(0).saturating_add(bytes));
        }
        let way = match &work.what {
            What::Copy(copy, _) => Some(direction(copy)),
            What::Fill(_) => Some("MEMSET"),
            _ => None,
        };
        if let Some(way) = way.filter(|way| !self.directions.iter().any(|known| known == way)) {
            self.directions.push(way.into());
        }
        if let Some((at, span)) = work.placement().zip(work.times()) {
            extend_reach(&mut self.reach, at.device, span);
        }
    }
}

pub(crate) fn extend_reach(reach: &mut Vec<(u32, Span)>, agent: u32, span: Span) {
    match reach.iter_mut().find(|known| known.0 == agent) {
        Some(known) => known.1 = known.1.joined(span),
        None => reach.push((agent, span)),
    }
}
