//! Communication that no computing hides.

use super::{Finding, FindingKind};
use crate::words::duration;
use crate::{Part, Statistics};

/// Communication is reported only if it runs alone for this share of a step.
const LEAST_SHARE: f64 = 0.1;

/// The finding has no predicted saving, since a trace of one rank does not show what the others would do after a cure.
pub fn finding(statistics: &Statistics) -> Option<Finding> {
    let steps = statistics.steps.as_ref()?;
    let lead = steps.lead_loop()?;
    let exposed = lead.breakdown.of(Part::Communication);
    let share = Some(exposed as f64 / lead.breakdown.total() as f64)
        .filter(|&share| share >= LEAST_SHARE)?;
    let times = statistics.collectives.of_process(steps.lead_process?);
    let waiting_share = times.known_waiting().map(|waiting| waiting as f64 / times.total as f64);
    let is_lower_bound = statistics.collectives.is_lower_bound(&times);
    let waiting = match waiting_share {
        None => {
            "One rank's trace cannot show how much of that is waiting for a slower rank".to_owned()
        }
        Some(share) if is_lower_bound => {
            format!("At least {:.0}% of their time is waiting for a slower rank", 100.0 * share)
        }
        Some(share) => format!("{:.0}% of their time is waiting for a slower rank", 100.0 * share),
    };
    let cure = match waiting_share {
        Some(share) if share >= 0.5 => {
            "Even out the work of the ranks, or find what holds the late ones up"
        }
        Some(_) if !is_lower_bound => {
            "Start them earlier, so that they run beside computing, or send less"
        }
        _ => {
            "Some ranks are missing here, so report all together first. If they wait little, overlap the collectives with computing or send less"
        }
    };
    Some(Finding {
        kind: FindingKind::ExposedCommunication,
        line: None,
        kernel: None,
        example: None,
        saving: None,
        evidence: format!(
            "collectives run alone for {} a step, which is {:.0}% of it. {waiting}",
            duration(lead.per_step(exposed)),
            100.0 * share
        ),
        cure,
        is_outside_steps: false,
    })
}
