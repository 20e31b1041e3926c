//! The page of `gputrace diff --format html`.

use analysis::gate::Overview;
use analysis::{FlameNode, FlameSubject, Part};
use foldhash::HashMap;
use serde_json::{Value, json};

use super::flame::{flame_box, heaviest};
use super::page;
use crate::answer::part_name;

/// `blocks` are the tables and lines that the terminal would show. `runs` are the base and the new run. Each is `None`
/// if that side is a baseline or a table.
pub fn comparison_page(blocks: Value, runs: &[Option<Overview>; 2]) -> String {
    let flame = match runs {
        [Some(base), Some(new)] => differential_flame([base, new]),
        _ => Value::Null,
    };
    let sides = runs.each_ref().map(|run| run.as_ref().map(side));
    page::comparison(&json!({ "blocks": blocks, "sides": sides, "flame": flame }))
}

fn side(run: &Overview) -> Value {
    let part = |&(part, time): &(Part, f64)| json!({ "id": part.id(), "name": part_name(part), "time": time });
    json!({ "stepParts": Vec::from_iter(run.step.iter().map(part)), "findings": run.findings })
}

/// A node of either run's graph, with its time in each.
struct Merged {
    node: FlameNode,
    times: [f64; 2],
}

/// The flame graph of both runs together. They may differ in length, so times are those of one step where both runs
/// allow that.
fn differential_flame(runs: [&Overview; 2]) -> Value {
    let is_per_step = runs.iter().all(|run| run.step_scale.is_some());
    let is_frame =
        |node: &FlameNode| matches!(node.subject, FlameSubject::Line(_) | FlameSubject::Library(_));
    let both_have_stacks = runs.iter().all(|run| run.flame.nodes.iter().any(is_frame));
    let mut merged = Vec::<Merged>::new();
    let mut index_of = HashMap::<(Option<usize>, &str), usize>::default();
    for (side, run) in runs.into_iter().enumerate() {
        // The place in `merged` of each of this run's nodes.
        let mut places = Vec::new();
        for node in &run.flame.nodes {
            // If only one run has stacks, its kernels move up into the root, where those of the other run are.
            if is_frame(node) && !both_have_stacks {
                places.push(0);
                continue;
            }
            let parent = places.get(node.parent).copied();
            let place = *index_of.entry((parent, &node.key)).or_insert_with(|| {
                merged.push(Merged {
                    node: FlameNode { parent: parent.unwrap_or(0), ..node.clone() },
                    times: [0.0; 2],
                });
                merged.len() - 1
            });
            // A line that has moved is shown under its new number.
            merged[place].node.label.clone_from(&node.label);
            merged[place].times[side] += match run.step_scale.filter(|_| is_per_step) {
                Some(scale) => scale.gpu_time * node.gpu_time + scale.steady_idle * node.idle_time,
                // Without steps, idle time is mostly start-up, and one run may count it while the other does not.
                None => node.gpu_time,
            };
            places.push(place);
        }
    }
    let weights = Vec::from_iter(merged.iter().map(|node| node.times[0] + node.times[1]));
    let describe = |index: usize| {
        let Merged { node, times: [base, new] } = &merged[index];
        let mut cells = flame_box(node);
        cells["base"] = base.round().into();
        cells["new"] = new.round().into();
        cells
    };
    json!({ "boxes": heaviest(&weights, describe), "isPerStep": is_per_step })
}
