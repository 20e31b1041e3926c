//! What a page shows of each run, beside the comparison. Nothing here gates, and a baseline does not store it.

use timeline::Catalog;

use super::explanation::StepScale;
use crate::{Flame, Part, Statistics};

/// The whole run's GPU time, shared out among its steps, may be this far from that of a steady step.
const MOST_SCALING_ERROR: f64 = 0.1;

#[derive(Clone, Debug, PartialEq)]
pub struct Overview {
    /// The time of each part of a mean steady step. It is empty if the run has no loop.
    pub step: Vec<(Part, f64)>,
    /// The scale is given only if the loop has nearly all of the GPU's work, since the flame's GPU time is that of the
    /// whole run.
    pub step_scale: Option<StepScale>,
    pub findings: Vec<String>,
    pub flame: Flame,
}

impl Overview {
    pub(super) fn of(catalog: &Catalog, statistics: &Statistics) -> Self {
        let step = statistics
            .lead_loop()
            .map(|lead| Part::ALL.map(|part| (part, lead.per_step(lead.breakdown.of(part)))));
        let findings = statistics.findings.iter();
        Self {
            step: step.into_iter().flatten().collect(),
            step_scale: StepScale::of(statistics)
                .filter(|scale| is_true_to_step(scale, statistics)),
            findings: findings
                .map(|finding| finding.heading(&catalog.stacks, statistics))
                .collect(),
            flame: Flame::of(catalog, statistics),
        }
    }
}

fn is_true_to_step(scale: &StepScale, statistics: &Statistics) -> bool {
    let Some(lead) = statistics.lead_loop() else {
        return false;
    };
    let gpus = statistics.activity.iter().flat_map(|activity| activity.gpus.values());
    let shared_out = scale.gpu_time * gpus.map(|gpu| gpu.busy as f64).sum::<f64>();
    let in_step = lead.per_step(lead.breakdown.total() - lead.breakdown.idle());
    (shared_out - in_step).abs() <= MOST_SCALING_ERROR * in_step
}
