//! What a page shows of each run, beside the comparison. Nothing here gates, and a baseline does not store it.

use timeline::Catalog;

use super::explanation::StepScale;
use crate::{Flame, Part, Statistics};

#[derive(Clone, Debug, PartialEq)]
pub struct Overview {
    /// The time of each part of a mean steady step. It is empty if the run has no loop.
    pub step: Vec<(Part, f64)>,
    pub step_scale: Option<StepScale>,
    pub findings: Vec<String>,
    pub flame: Flame,
}

impl Overview {
    pub(super) fn of(catalog: &Catalog, statistics: &Statistics) -> Self {
        let lead = statistics.steps.as_ref().and_then(|steps| steps.lead_loop());
        let step =
            lead.map(|lead| Part::ALL.map(|part| (part, lead.per_step(lead.breakdown.of(part)))));
        let findings = statistics.findings.iter();
        Self {
            step: step.into_iter().flatten().collect(),
            step_scale: StepScale::of(statistics),
            findings: findings
                .map(|finding| finding.heading(&catalog.stacks, statistics))
                .collect(),
            flame: Flame::of(catalog, statistics),
        }
    }
}
