//! GPU work in groups: kernels as `--group-by` says, graphs by their ids, and copies by direction.

use std::collections::BTreeSet;

use filter::KernelNames;
use foldhash::HashMap;
use model::{
    Body, GroupBy, Kernel, KernelSymbol, Kind, MemoryCopy, MemoryKind, Memset, NameStyle, Text,
};
use timeline::{Catalog, Event, OTHER_NAMES};

use crate::noise::{Positions, Scatter};
use crate::{Durations, Occupancy, Options};

/// A program can have a new shape at every launch. Past this many, the rest are not told apart.
const MAX_SHAPES: usize = 100_000;
/// What `--group-by shape` adds to the names of those launches.
pub(crate) const OTHER_SHAPES: &str = " [other shapes]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkKind {
    Kernel,
    Graph,
    /// A copy, a memset, or any other work that runs no kernel of the program's.
    Transfer,
}

/// The work that shares a row of statistics.
pub struct WorkGroup {
    pub kind: WorkKind,
    pub name: String,
    /// The number of launches includes those that have no times.
    pub launches: u64,
    pub durations: Durations,
    pub bytes: u128,
    /// Whether `bytes` leaves out some work, whose size is not known.
    pub lacks_bytes: bool,
    /// The most registers that any of the group's kernels uses.
    pub registers: u32,
    pub communicates: bool,
    /// Whether the kernel is a vendor's or a framework's, which the user cannot tune.
    pub(crate) is_from_a_library: bool,
    pub(crate) scatter: Scatter,
    /// The group's shape with the most time.
    main_shape: usize,
}

/// Launches that should take about as long as each other.
pub(crate) struct Shape {
    pub group: usize,
    /// For a kernel, its index in the catalog.
    pub kernel: Option<u32>,
    /// The time and the count both cover only the launches that have times.
    pub total_time: u128,
    pub timed_launches: u64,
    pub launch: Option<LaunchConfiguration>,
}

pub(crate) struct LaunchConfiguration {
    pub blocks: u64,
    /// The mean number of threads in a wave. It is less than a full wave if the workgroup's size is not a multiple of
    /// the wave's.
    pub threads_per_wave: f64,
    /// An index into the catalog's agents.
    pub agent: u32,
    pub compute_units: u32,
    pub local_bytes: u32,
    pub occupancy: Option<Occupancy>,
}

#[derive(PartialEq, Eq, Hash)]
enum ShapeKey {
    Kernel { sizes: KernelSizes, new_name: Option<Text> },
    Graph(u32),
    Copy { direction: &'static str, memory: [MemoryKind; 2], bytes: u64 },
    Other { kind: Kind, bytes: u64 },
}

/// A kernel's symbol, GPU, grid, workgroup and dynamic shared bytes, packed into words that hash quickly.
#[derive(PartialEq, Eq, Hash)]
struct KernelSizes(u64, u64, u64, u64, u64, u64);

impl KernelSizes {
    #[inline]
    fn of(kernel: &Kernel) -> Self {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let [grid_x, grid_y, grid_z] = kernel.grid;
        let [x, y, z] = kernel.workgroup;
        let code = pair(kernel.symbol, kernel.placement.device);
        Self(code, grid_x, grid_y, grid_z, pair(x, y), pair(z, kernel.dynamic_shared_bytes))
    }

    fn of_any_launch(kernel: &Kernel) -> Self {
        Self(u64::from(kernel.symbol) << 32, 0, 0, 0, 0, 0)
    }
}

/// Where one piece of work was counted, and what it added.
pub(crate) struct AddedWork {
    pub group: usize,
    pub shape: usize,
    pub bytes: u64,
    pub scatter: Scatter,
}

#[derive(Default)]
pub struct WorkStatistics {
    pub(crate) style: NameStyle,
    group_by: GroupBy,
    /// In the order of first launch.
    pub groups: Vec<WorkGroup>,
    /// The agents that did any of the work.
    pub agents: BTreeSet<u32>,
    pub(crate) shapes: Vec<Shape>,
    group_index: HashMap<(WorkKind, String), usize>,
    shape_index: HashMap<ShapeKey, usize>,
    /// Positions are tracked only if the noise is to be judged.
    positions: Option<Positions>,
}

impl WorkStatistics {
    pub(crate) fn new(options: &Options) -> Self {
        let positions = options.judges_noise.then(Positions::default);
        Self { style: options.names, group_by: options.group_by, positions, ..Self::default() }
    }

    /// The share of the multiprocessors that a shape leaves empty. `None` if the kernel is a library's, or has blocks
    /// for more than half of them.
    pub(crate) fn empty_share(&self, shape: usize) -> Option<f64> {
        let shape = &self.shapes[shape];
        let launch =
            shape.launch.as_ref().filter(|_| !self.groups[shape.group].is_from_a_library)?;
        let units = u64::from(launch.compute_units);
        (launch.blocks <= units / 2).then(|| 1.0 - launch.blocks as f64 / units as f64)
    }

    /// The theoretical occupancy of the shape in which the group spent the most time.
    pub fn occupancy(&self, group: &WorkGroup) -> Option<Occupancy> {
        self.shapes[group.main_shape].launch.as_ref()?.occupancy
    }

    /// `None` if the event is not GPU work.
    #[inline]
    pub(crate) fn add(&mut self, catalog: &Catalog, event: &Event) -> Option<AddedWork> {
        event.placement()?;
        let shape = match self.shape_index.get(&shape_key(event, true)) {
            Some(&known) => known,
            None => self.find_or_add_shape(catalog, event),
        };
        let bytes = bytes_of(event);
        let group_number = self.shapes[shape].group;
        let group = &mut self.groups[group_number];
        group.launches += 1;
        group.bytes += u128::from(bytes);
        group.lacks_bytes |= bytes == 0;

        let mut scatter = Scatter::default();
        if let Some(duration) = event.duration() {
            self.shapes[shape].total_time += u128::from(duration);
            self.shapes[shape].timed_launches += 1;
            scatter = match &mut self.positions {
                Some(positions) => positions.add(event, shape, duration as f64),
                None => Scatter::new(1, 0.0),
            };
            group.durations.add(duration);
            group.scatter.add(scatter);
            if self.shapes[shape].total_time > self.shapes[group.main_shape].total_time {
                group.main_shape = shape;
            }
        }
        Some(AddedWork { group: group_number, shape, bytes, scatter })
    }

    /// Once there are too many shapes, a new one is told apart only by its name, and is no longer exact.
    #[cold]
    fn find_or_add_shape(&mut self, catalog: &Catalog, event: &Event) -> usize {
        let is_exact = self.shapes.len() < MAX_SHAPES;
        let key = shape_key(event, is_exact);
        if let Some(&known) = self.shape_index.get(&key) {
            return known;
        }
        let group = self.find_or_add_group(catalog, event, is_exact);
        let launch = event.kernel().and_then(|kernel| {
            let info = catalog.kernel(kernel);
            let registers = &mut self.groups[group].registers;
            *registers = info.symbol.vector_registers.max(*registers);
            let gpu = catalog
                .gpu(kernel.placement.device)
                .filter(|_| is_exact && !kernel.grid.contains(&0))?;
            let threads: f64 = kernel.workgroup.map(f64::from).iter().product();
            Some(LaunchConfiguration {
                threads_per_wave: threads / (threads / f64::from(gpu.wave_size)).ceil(),
                blocks: blocks(kernel).into_iter().fold(1, u64::saturating_mul),
                agent: kernel.placement.device,
                compute_units: gpu.compute_units,
                local_bytes: info.symbol.scratch_bytes.unwrap_or(0),
                occupancy: Occupancy::of(kernel, info, gpu),
            })
        });
        self.agents.extend(event.placement().map(|placement| placement.device));
        self.shapes.push(Shape {
            group,
            kernel: event.kernel().map(|kernel| kernel.symbol),
            total_time: 0,
            timed_launches: 0,
            launch,
        });
        *self.shape_index.entry(key).or_insert(self.shapes.len() - 1)
    }

    /// A new group's main shape is the one that is about to be added.
    fn find_or_add_group(&mut self, catalog: &Catalog, event: &Event, is_exact: bool) -> usize {
        let kind = match event.body {
            Body::Kernel(_) => WorkKind::Kernel,
            Body::GraphLaunch(_) => WorkKind::Graph,
            _ => WorkKind::Transfer,
        };
        let kernel = event.kernel().map(|kernel| (kernel, catalog.kernel(kernel)));
        let suffix =
            kernel.map(|(kernel, info)| suffix(self.group_by, kernel, &info.symbol, is_exact));
        let name_in = |style| {
            let is_folded = event.new_name().is_some() && !is_exact;
            let name = if is_folded { OTHER_NAMES.into() } else { catalog.name(event, style) };
            format!("{name}{}", suffix.as_deref().unwrap_or_default())
        };
        // Distinct kernels can demangle alike, so groups go by the mangled name unless short names were asked for.
        let key_style =
            if self.style == NameStyle::Short { self.style } else { NameStyle::Mangled };
        *self.group_index.entry((kind, name_in(key_style))).or_insert_with(|| {
            self.groups.push(WorkGroup {
                kind,
                name: name_in(self.style),
                launches: 0,
                durations: Durations::default(),
                bytes: 0,
                lacks_bytes: false,
                registers: 0,
                communicates: kernel.is_some_and(|(_, info)| info.communicates),
                is_from_a_library: kernel.is_some_and(|(_, info)| is_from_a_library(&info.names)),
                scatter: Scatter::default(),
                main_shape: self.shapes.len(),
            });
            self.groups.len() - 1
        })
    }
}

pub(crate) fn is_from_a_library(kernel: &KernelNames) -> bool {
    // A user's kernel may take a `thrust::complex`, so these count only as the namespace of the kernel itself.
    // Some imported traces have only demangled names.
    const NAMESPACES: [&str; 6] =
        ["_ZN2at6native", "_ZN3cub", "_ZN6thrust", "at::native::", "cub::", "thrust::"];
    const NAME_PARTS: &str = "cublas cudnn cutlass cufft cusparse xmma nvjet gemv2 gemmSN pytorch_flash \
        indexing_backward_kernel ampere_ turing_ volta_ triton_poi triton_per triton_red Cijk_";
    kernel.communicates()
        || NAMESPACES
            .iter()
            .any(|namespace| kernel.mangled.trim_start_matches("void ").starts_with(namespace))
        || NAME_PARTS.split_whitespace().any(|part| kernel.mangled.contains(part))
}

#[inline]
fn bytes_of(event: &Event) -> u64 {
    match event.body {
        Body::Copy(MemoryCopy { bytes, .. }) | Body::Memset(Memset { bytes, .. }) => bytes,
        _ => 0,
    }
}

#[inline(always)]
fn shape_key(event: &Event, is_exact: bool) -> ShapeKey {
    let bytes = if is_exact { bytes_of(event) } else { 0 };
    match &event.body {
        Body::Kernel(kernel) if is_exact => {
            ShapeKey::Kernel { sizes: KernelSizes::of(kernel), new_name: event.new_name().cloned() }
        }
        Body::Kernel(kernel) => {
            let new_name = event.new_name().map(|_| Text::EMPTY);
            ShapeKey::Kernel { sizes: KernelSizes::of_any_launch(kernel), new_name }
        }
        Body::GraphLaunch(launch) => ShapeKey::Graph(launch.graph),
        Body::Copy(copy) => {
            let memory = [copy.source.kind, copy.destination.kind];
            ShapeKey::Copy { direction: copy.direction(), memory, bytes }
        }
        other => ShapeKey::Other { kind: other.kind(), bytes },
    }
}

fn blocks(kernel: &Kernel) -> [u64; 3] {
    std::array::from_fn(|axis| kernel.grid[axis].div_ceil(kernel.workgroup[axis].max(1).into()))
}

/// What `--group-by` adds to a kernel's name.
fn suffix(group_by: GroupBy, kernel: &Kernel, symbol: &KernelSymbol, is_exact: bool) -> String {
    match group_by {
        GroupBy::Name => String::new(),
        GroupBy::Shape if !is_exact => OTHER_SHAPES.into(),
        GroupBy::Shape => {
            let workgroup = kernel.workgroup.map(u64::from);
            format!(" [{} blocks of {}]", sizes_text(blocks(kernel)), sizes_text(workgroup))
        }
        GroupBy::Variant => format!(" [variant {}]", u64::from(symbol.variant) + 1),
    }
}

/// Writes sizes as in `4x2`. The last axes are left out if their size is 1.
fn sizes_text(sizes: [u64; 3]) -> String {
    let last_axis = sizes.iter().rposition(|&size| size != 1).unwrap_or(0);
    Vec::from_iter(sizes[..=last_axis].iter().map(u64::to_string)).join("x")
}

#[cfg(test)]
mod tests {
    use model::Placement;

    use super::*;

    #[test]
    fn a_shape_is_written_in_blocks_without_its_unused_axes() {
        let kernel = Kernel {
            placement: Placement::default(),
            symbol: 0,
            grid: [1000, 1, 6],
            workgroup: [256, 1, 1],
            dynamic_shared_bytes: 0,
        };
        let suffix = suffix(GroupBy::Shape, &kernel, &KernelSymbol::default(), true);
        assert_eq!(suffix, " [4x1x6 blocks of 256]");
    }

    #[test]
    fn a_users_kernel_is_no_librarys_for_its_name_or_its_parameters() {
        let is_librarys = |mangled| is_from_a_library(&KernelNames::new(mangled));
        assert!(is_librarys("_ZN3cub11EmptyKernelIvEEvv"));
        assert!(!is_librarys("_Z13cube_elementsPf"));
        assert!(!is_librarys("_Z4stepPN6thrust7complexIfEE"));
    }
}
