//! How far a total of GPU time may differ between runs of the same program, judged from one run.
//! docs/ci.md states the method.

use foldhash::HashMap;
use model::{Body, MemoryKind};
use timeline::{CallSite, Event};

use crate::Spread;

/// What is gathered for one kernel, or one kind of copy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scatter {
    pub(crate) launches: u64,
    /// The squared distances of durations from the mean of those at the same position.
    squares: f64,
    /// By how much the time in copies may shift, since it also depends on the host and on where its memory lies.
    transfer_shift: f64,
}

impl Scatter {
    pub const STANDARD_ERRORS: f64 = 3.0;
    /// Where code and data land shifts every launch of a kernel by up to this.
    const SHIFT_NS: f64 = 350.0;
    const TRANSFER_SHIFT: f64 = 0.35;
    /// The host's own processor moves pageable memory, and one host can be three times as slow as another at that.
    const PAGEABLE_SHIFT: f64 = 1.0;

    /// The first launch at a position shows no scatter, so it is taken to have a usual amount.
    pub fn assumed_square(duration: f64) -> f64 {
        (0.05 * duration).powi(2) + 1000f64.powi(2)
    }

    pub fn new(launches: u64, squares: f64) -> Self {
        Self { launches, squares, transfer_shift: 0.0 }
    }

    #[inline]
    pub fn add(&mut self, more: Self) {
        self.launches += more.launches;
        self.squares += more.squares;
        self.transfer_shift += more.transfer_shift;
    }

    /// The square of the noise, which can be added up over different kernels.
    pub fn noise_squared(self) -> f64 {
        let shift = Self::SHIFT_NS * self.launches as f64 + self.transfer_shift;
        Self::STANDARD_ERRORS.powi(2) * self.squares + shift.powi(2)
    }
}

/// Compares each launch with those that should take as long.
///
/// One launch shape can hide several problem sizes, as a matrix product's does its inner dimension. So launches are also
/// told apart by their stack, and by the shapes just before them on their stream, which stand for a place in the step.
#[derive(Default)]
pub struct Positions {
    spreads: HashMap<Position, Spread>,
    /// By stream, the latest shapes, the newest first.
    latest_shapes: HashMap<u32, [u32; Self::SHAPES_BEFORE]>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Position {
    shape: u32,
    shapes_before: [u32; Positions::SHAPES_BEFORE],
    site: CallSite,
}

impl Positions {
    const SHAPES_BEFORE: usize = 3;
    /// Past this many positions, launches at new ones are told apart only by their shape.
    const MAX_POSITIONS: usize = 200_000;

    /// Returns what a launch that took `time` adds to the scatter.
    pub fn add(&mut self, work: &Event, shape: usize, time: f64) -> Scatter {
        let shape = shape as u32;
        let stream = work.placement().map_or(0, |placement| placement.stream);
        let latest = self.latest_shapes.entry(stream).or_default();
        let mut position = Position { shape, shapes_before: *latest, site: work.site };
        latest.rotate_right(1);
        latest[0] = shape;
        if self.spreads.len() >= Self::MAX_POSITIONS && !self.spreads.contains_key(&position) {
            position = Position { shape, ..Position::default() };
        }
        let spread = self.spreads.entry(position).or_default();
        let assumed = if spread.count == 0 { Scatter::assumed_square(time) } else { 0.0 };
        let shift = match &work.body {
            Body::Kernel(_) | Body::GraphLaunch(_) => 0.0,
            Body::Copy(copy)
                if [copy.source.kind, copy.destination.kind].contains(&MemoryKind::Pageable) =>
            {
                Scatter::PAGEABLE_SHIFT
            }
            _ => Scatter::TRANSFER_SHIFT,
        };
        Scatter { launches: 1, squares: spread.add(time) + assumed, transfer_shift: shift * time }
    }
}
