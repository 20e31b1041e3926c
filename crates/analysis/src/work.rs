//! GPU work in groups: kernels as `--group-by` says, graphs, and copies by direction.

use std::collections::BTreeSet;

use filter::NameStyle;
use foldhash::HashMap;
use record::{GroupBy, KernelSymbol, MemoryKind};
use timeline::{Catalog, Dispatch, Event, OTHER_NAMES, What};

use crate::noise::Scatter;
use crate::{Durations, Occupancy, Spread};

/// A program can have a new shape at every launch. Past this many, the rest are not told apart.
const MAX_SHAPES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkKind {
    Kernel,
    Graph,
    /// A copy or a memset.
    Transfer,
}

pub struct Group {
    pub kind: WorkKind,
    pub name: String,
    /// With those that have no times.
    pub launches: u64,
    pub durations: Durations,
    pub bytes: u128,
    /// The most of any of its kernels.
    pub registers: u32,
    pub communicates: bool,
    pub(crate) scatter: Scatter,
    /// Its shape with the most time.
    main_shape: usize,
}

/// Launches that should take about as long as each other.
pub(crate) struct Shape {
    pub group: usize,
    pub spread: Spread,
    pub launch: Option<Launch>,
}

pub(crate) struct Launch {
    pub blocks: u64,
    pub compute_units: u32,
    pub local_bytes: u32,
    occupancy: Option<Occupancy>,
}

#[derive(PartialEq, Eq, Hash)]
enum ShapeKey {
    /// A symbol, an agent, a grid, a workgroup, dynamic shared bytes and a new name.
    Kernel(u32, u32, [u64; 3], [u32; 3], u32, Option<String>),
    Graph(u32),
    Transfer(&'static str, Option<[MemoryKind; 2]>, u64),
}

/// What one piece of work added.
#[derive(Clone, Copy)]
pub(crate) struct Added {
    pub group: usize,
    pub shape: usize,
    pub bytes: u64,
    pub scatter: Scatter,
}

pub struct Work {
    style: NameStyle,
    group_by: GroupBy,
    /// In the order of first launch.
    pub groups: Vec<Group>,
    /// Those that did any of it.
    pub agents: BTreeSet<u32>,
    pub(crate) shapes: Vec<Shape>,
    group_index: HashMap<(WorkKind, String), usize>,
    shape_index: HashMap<ShapeKey, usize>,
}

impl Work {
    pub(crate) fn new(style: NameStyle, group_by: GroupBy) -> Self {
        let (groups, agents, shapes, group_index, shape_index) = Default::default();
        Self { style, group_by, groups, agents, shapes, group_index, shape_index }
    }

    /// Theoretical, for the shape in which the group spent the most time.
    pub fn occupancy(&self, group: &Group) -> Option<Occupancy> {
        self.shapes[group.main_shape].launch.as_ref()?.occupancy
    }

    /// `None` if it is not GPU work.
    #[inline]
    pub(crate) fn add(&mut self, catalog: &Catalog, event: &Event) -> Option<Added> {
        let (mut key, mut is_exact) = (shape_key(event, true)?, true);
        if self.shapes.len() >= MAX_SHAPES && !self.shape_index.contains_key(&key) {
            (key, is_exact) = (shape_key(event, false)?, false);
        }
        let shape = match self.shape_index.get(&key) {
            Some(&known) => known,
            None => self.add_shape(catalog, event, key, is_exact),
        };
        let bytes = match &event.what {
            What::Copy(record::MemoryCopy { bytes, .. }, _)
            | What::Fill(record::MemoryFill { bytes, .. }) => *bytes,
            _ => 0,
        };
        let Shape { group: number, spread, .. } = &mut self.shapes[shape];
        let (number, mut scatter) = (*number, Scatter::default());
        let group = &mut self.groups[number];
        group.launches += 1;
        group.bytes += u128::from(bytes);
        if let Some(duration) = event.duration() {
            let time = duration as f64;
            let assumed = if spread.count == 0 { Scatter::assumed_square(time) } else { 0.0 };
            let transfer_time = if group.kind == WorkKind::Transfer { time } else { 0.0 };
            scatter = Scatter::new(1, spread.add(time) + assumed, transfer_time);
            group.durations.add(duration);
            group.scatter.add(scatter);
            if spread.total > self.shapes[group.main_shape].spread.total {
                group.main_shape = shape;
            }
        }
        Some(Added { group: number, shape, bytes, scatter })
    }

    #[cold]
    fn add_shape(
        &mut self,
        catalog: &Catalog,
        event: &Event,
        key: ShapeKey,
        is_exact: bool,
    ) -> usize {
        let (kind, dispatch) = match &event.what {
            What::Kernel(dispatch) => (WorkKind::Kernel, Some(dispatch)),
            What::Graph(_) => (WorkKind::Graph, None),
            _ => (WorkKind::Transfer, None),
        };
        let kernel = dispatch.map(|dispatch| (dispatch, catalog.kernel(dispatch)));
        let suffix = kernel.map_or_else(String::new, |(dispatch, kernel)| {
            suffix(self.group_by, dispatch, &kernel.symbol, is_exact)
        });
        let is_renamed = dispatch.is_some_and(|dispatch| dispatch.renamed.is_some());
        let named = |style| {
            let name =
                if is_renamed && !is_exact { OTHER_NAMES } else { catalog.name(event, style) };
            format!("{name}{suffix}")
        };
        // Distinct kernels can demangle alike.
        let exact_style =
            if self.style == NameStyle::Short { self.style } else { NameStyle::Mangled };
        let shape = self.shapes.len();
        self.agents.extend(event.placement().map(|at| at.device));
        let group = *self.group_index.entry((kind, named(exact_style))).or_insert_with(|| {
            self.groups.push(Group {
                kind,
                name: named(self.style),
                launches: 0,
                durations: Durations::default(),
                bytes: 0,
                registers: 0,
                communicates: kernel.is_some_and(|(_, kernel)| kernel.communicates),
                scatter: Scatter::default(),
                main_shape: shape,
            });
            self.groups.len() - 1
        });
        let launch = kernel.and_then(|(Dispatch { kernel, .. }, info)| {
            let registers = &mut self.groups[group].registers;
            *registers = info.symbol.vector_registers.max(*registers);
            let gpu = catalog.gpu(kernel.placement.device).filter(|_| is_exact)?;
            Some(Launch {
                blocks: blocks(kernel).into_iter().fold(1, u64::saturating_mul),
                compute_units: gpu.compute_units,
                local_bytes: info.symbol.scratch_bytes.unwrap_or(0),
                occupancy: Occupancy::of(kernel, info, gpu),
            })
        });
        self.shapes.push(Shape { group, spread: Spread::default(), launch });
        self.shape_index.insert(key, shape);
        shape
    }
}

#[inline]
fn shape_key(event: &Event, is_exact: bool) -> Option<ShapeKey> {
    let size = |bytes: u64| if is_exact { bytes } else { 0 };
    Some(match &event.what {
        What::Kernel(Dispatch { kernel, renamed, .. }) if is_exact => ShapeKey::Kernel(
            kernel.symbol,
            kernel.placement.device,
            kernel.grid,
            kernel.workgroup,
            kernel.dynamic_shared_bytes,
            renamed.clone(),
        ),
        What::Kernel(Dispatch { kernel, renamed, .. }) => {
            let renamed = renamed.as_ref().map(|_| String::new());
            ShapeKey::Kernel(kernel.symbol, 0, [0; 3], [0; 3], 0, renamed)
        }
        What::Graph(graph) => ShapeKey::Graph(graph.launch.graph),
        What::Copy(copy, _) => {
            let kinds = [copy.source.kind, copy.destination.kind];
            ShapeKey::Transfer(timeline::direction(copy), Some(kinds), size(copy.bytes))
        }
        What::Fill(fill) => ShapeKey::Transfer("", None, size(fill.bytes)),
        _ => return None,
    })
}

fn blocks(kernel: &record::Kernel) -> [u64; 3] {
    std::array::from_fn(|axis| kernel.grid[axis].div_ceil(kernel.workgroup[axis].max(1).into()))
}

fn suffix(group_by: GroupBy, dispatch: &Dispatch, symbol: &KernelSymbol, is_exact: bool) -> String {
    let written = |sizes: [u64; 3]| {
        let axes = sizes.iter().rposition(|&size| size != 1).unwrap_or(0);
        sizes[..=axes].iter().map(u64::to_string).collect::<Vec<_>>().join("x")
    };
    match group_by {
        GroupBy::Name => String::new(),
        GroupBy::Shape if !is_exact => " [other shapes]".into(),
        GroupBy::Shape => {
            let workgroup = dispatch.kernel.workgroup.map(u64::from);
            format!(" [{} blocks of {}]", written(blocks(&dispatch.kernel)), written(workgroup))
        }
        GroupBy::Variant => format!(" [variant {}]", u64::from(symbol.variant) + 1),
    }
}
