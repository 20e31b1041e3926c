//! What a kernel's memory counters would be if its accesses were as tidy as they can be.

use crate::KernelCounters;

/// The counter's ideal, as a mean for one dispatch. `None` if the counter has no ideal, or the run lacks the counters
/// that give it.
pub fn ideal_of(kernel: &KernelCounters, counter: &str) -> Option<f64> {
    match counter {
        "global_sectors" => kernel.mean("ideal_sectors"),
        "shared_wavefronts" => kernel.mean("ideal_wavefronts"),
        "excess_sectors"
        | "excess_wavefronts"
        | "shared_ld_bank_conflict"
        | "shared_st_bank_conflict" => Some(0.0),
        "gld_transactions" | "gld_transactions_per_request" => {
            Some(kernel.mean(counter)? * needed_share(kernel, "gld")?)
        }
        "gst_transactions" | "gst_transactions_per_request" => {
            Some(kernel.mean(counter)? * needed_share(kernel, "gst")?)
        }
        "shared_load_transactions" => {
            Some((kernel.mean(counter)? - kernel.mean("shared_ld_bank_conflict")?).max(0.0))
        }
        "shared_store_transactions" => {
            Some((kernel.mean(counter)? - kernel.mean("shared_st_bank_conflict")?).max(0.0))
        }
        _ => None,
    }
}

/// The share of the sectors that could hold all the bytes that were asked for. `access` is `gld` or `gst`.
fn needed_share(kernel: &KernelCounters, access: &str) -> Option<f64> {
    let mean = |ending: &str| kernel.mean(&format!("{access}_{ending}"));
    let used_share = mean("efficiency")? / 100.0;
    // A request takes one sector even if every thread asks for the same four bytes.
    let one_for_each_request = 1.0 / mean("transactions_per_request")?;
    Some(used_share.max(one_for_each_request).min(1.0))
}
