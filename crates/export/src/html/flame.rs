//! The boxes of the flame graph.

use analysis::{Flame, FlameNode, FlameSubject, Statistics};
use serde_json::{Value, json};
use timeline::Catalog;

use super::budget::{FLAME_BYTES, NAME_WIDTH, cut, fitting};
use super::links::Links;

/// `None` for a run without stacks, whose graph would only repeat the table of kernels.
pub fn of_run(catalog: &Catalog, statistics: &Statistics, links: &mut Links) -> Option<Value> {
    statistics.sources.as_ref()?;
    let Flame { nodes } = Flame::of(catalog, statistics);
    let weights = Vec::from_iter(nodes.iter().map(|node| node.gpu_time + node.idle_time));
    let describe = |index: usize| {
        let node = &nodes[index];
        let mut cells = flame_box(node);
        cells["gpu"] = node.gpu_time.into();
        cells["idle"] = node.idle_time.into();
        match node.subject {
            FlameSubject::Line(line) => cells["line"] = links.line(Some(line)).into(),
            FlameSubject::Work(_) => cells["kernel"] = links.kernel(&node.label).into(),
            _ => {}
        }
        cells
    };
    (weights[0] > 0.0).then(|| heaviest(&weights, describe).into())
}

/// The members of a box that the graph of one run and the differential graph have in common.
pub fn flame_box(node: &FlameNode) -> Value {
    let kind = match node.subject {
        FlameSubject::Line(_) => "line",
        FlameSubject::Everything | FlameSubject::Library(_) => "library",
        FlameSubject::Work(_) => "work",
        FlameSubject::Idle => "idle",
    };
    let label = match node.subject {
        FlameSubject::Work(_) => filter::shortened_apart(&[&node.label], NAME_WIDTH).concat(),
        _ => cut(&node.label, 2 * NAME_WIDTH),
    };
    json!({ "parent": node.parent, "kind": kind, "label": label })
}

/// As many of the heaviest boxes as the page has room for, each with its index as its id. No box weighs more than
/// its parent, so none is kept without its parent.
pub fn heaviest(weights: &[f64], mut describe: impl FnMut(usize) -> Value) -> Vec<Value> {
    let mut order = Vec::from_iter(0..weights.len());
    order.sort_by(|&one, &other| weights[other].total_cmp(&weights[one]));
    let boxes = order.into_iter().map(|index| {
        let mut cells = describe(index);
        cells["id"] = index.into();
        cells
    });
    fitting(FLAME_BYTES, boxes)
}
