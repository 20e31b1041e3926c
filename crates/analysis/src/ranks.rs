//! GPU time by rank, and which rank holds the others up.

use std::collections::{BTreeMap, BTreeSet};

use model::{Position, Span};
use timeline::{Catalog, Event};

use crate::{WorkGroup, WorkKind};

/// A straggler differs from the others' median by this share of their kernel time.
const LEAST_DIFFERENCE: f64 = 0.05;

#[derive(Clone, Debug, Default)]
pub struct RankRow {
    /// The name to show, such as `rank 3`. A capture with no rank has its number among the captures.
    pub label: String,
    pub position: Position,
    pub host: String,
    pub kernels: u64,
    pub compute_time: u128,
    pub communication_time: u128,
    /// From the rank's first kernel to its last.
    pub span: Option<Span>,
    pub straggles: Option<Straggling>,
}

/// What shows that a rank holds the others up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Straggling {
    /// The other ranks wait for the straggler inside their communication kernels.
    CommunicatesLeast,
    /// If some rank has no communication kernels, the time in computing is the only evidence.
    ComputesLongest,
}

pub struct RankStatistics {
    /// The row of each process.
    row_of: Vec<usize>,
    rows: Vec<RankRow>,
}

impl RankStatistics {
    pub(crate) fn new(catalog: &Catalog) -> Self {
        let keyed = catalog.processes.iter().map(|info| ((info.position, info.capture), info));
        let firsts: BTreeMap<_, _> = keyed.clone().rev().collect();
        let keys: Vec<_> = firsts.keys().copied().collect();
        let mut rows: Vec<_> = firsts
            .iter()
            .map(|(&(position, _), info)| RankRow {
                label: position.label(),
                position,
                host: info.process.host.clone(),
                ..RankRow::default()
            })
            .collect();
        let mut uses = BTreeMap::<_, usize>::new();
        rows.iter().for_each(|row| *uses.entry(row.label.clone()).or_default() += 1);
        for (row, (_, capture)) in rows
            .iter_mut()
            .zip(&keys)
            .filter(|(row, _)| row.label.is_empty() || uses[&row.label] > 1)
        {
            row.label = format!("capture {} {}", capture + 1, row.label).trim_end().into();
        }
        Self {
            row_of: keyed.map(|(key, _)| keys.partition_point(|known| *known < key)).collect(),
            rows,
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, event: &Event, group: &WorkGroup) {
        let Some(span) = event.times().filter(|_| group.kind != WorkKind::Transfer) else { return };
        let row = &mut self.rows[self.row_of[event.process as usize]];
        row.kernels += 1;
        row.span = Some(row.span.map_or(span, |earlier| earlier.joined(span)));
        let time =
            if group.communicates { &mut row.communication_time } else { &mut row.compute_time };
        *time += u128::from(span.end - span.start);
    }

    pub(crate) fn finish(&mut self) {
        self.rows.retain(|row| row.kernels > 0);
        if self.rows.len() < 2 {
            self.rows.clear();
        }
        self.rows
            .chunk_by_mut(|a, b| a.position.team() == b.position.team())
            .for_each(mark_straggler);
    }

    /// How many different ranks ran kernels. It is 1 outside a parallel job.
    pub(crate) fn count(&self) -> usize {
        let numbers = self.rows.iter().filter_map(|row| Some(row.position.rank?.number));
        BTreeSet::from_iter(numbers).len().max(1)
    }

    /// There are no rows unless several ranks or captures ran kernels.
    pub fn rows(&self) -> &[RankRow] {
        &self.rows
    }
}

fn mark_straggler(team: &mut [RankRow]) {
    let mut order: Vec<_> = team.iter_mut().filter(|row| row.position.rank.is_some()).collect();
    let sign = match order.iter().all(|row| row.communication_time > 0) {
        true => Straggling::CommunicatesLeast,
        false => Straggling::ComputesLongest,
    };
    let lateness = |row: &RankRow| match sign {
        Straggling::CommunicatesLeast => -(row.communication_time as f64),
        Straggling::ComputesLongest => row.compute_time as f64,
    };
    order.sort_by(|a, b| lateness(a).total_cmp(&lateness(b)));
    if let [others @ .., last] = &mut order[..]
        && let Some(usual) = others.get(others.len() / 2)
    {
        let whole = (usual.compute_time + usual.communication_time) as f64;
        last.straggles =
            (lateness(last) - lateness(usual) > LEAST_DIFFERENCE * whole).then_some(sign);
    }
}

#[cfg(test)]
mod tests {
    use model::Rank;

    use super::*;

    /// Each rank is given as its time in computation and in communication.
    fn stragglers<const RANKS: usize>(times: [(u128, u128); RANKS]) -> [Option<Straggling>; RANKS] {
        let position =
            Position { rank: Some(Rank { number: 0, of: RANKS as u64 }), ..Position::default() };
        let mut team = times.map(|(compute_time, communication_time)| RankRow {
            position,
            compute_time,
            communication_time,
            ..RankRow::default()
        });
        mark_straggler(&mut team);
        team.map(|row| row.straggles)
    }

    #[test]
    fn the_straggler_is_the_rank_that_the_others_wait_for() {
        let waited_for = Some(Straggling::CommunicatesLeast);
        assert_eq!(stragglers([(30, 70), (30, 10), (31, 69)]), [None, waited_for, None]);
        assert_eq!(stragglers([(30, 0), (60, 0)]), [None, Some(Straggling::ComputesLongest)]);
        assert_eq!(stragglers([(30, 70), (32, 68)]), [None, None]);
    }
}
