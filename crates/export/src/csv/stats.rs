//! The `*_stats.csv` files.

use analysis::{Activity, Durations, RangeStatistics, RankRow, Statistics};
use model::Kind;
use timeline::Paths;

use super::table::{AgentId, Decimal, Table};
use crate::{Destination, Result, RunContext, names};

const HEADER: &str =
    "Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev,MedianNs,P95Ns,P99Ns";

pub fn tables(
    destination: &Destination,
    run: &RunContext,
    statistics: &Statistics,
    paths: &Paths,
) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    let mut domains = Vec::new();
    for domain in statistics.categories() {
        let own_columns = match domain.category.kind {
            Kind::Kernel => ",TheoreticalOccupancy,OccupancyLimit",
            Kind::Copy | Kind::Memset => ",Bytes,BytesPerSecond",
            _ => "",
        };
        let name = format!("{}_stats.csv", run.catalog.stem(domain.category));
        let table =
            tables.push_mut(Table::create(destination, &name, &format!("{HEADER}{own_columns}"))?);
        for row in &domain.rows {
            begin_row(table, row.name, row.durations, domain.all.total);
            if domain.category.kind == Kind::Kernel {
                table.cell(row.occupancy.map(|occupancy| Decimal::Percentage(occupancy.percent)));
                table.cell(row.occupancy.and_then(|occupancy| occupancy.limit));
            } else if matches!(domain.category.kind, Kind::Copy | Kind::Memset) {
                table.cell(row.bytes).cell(row.bytes_per_second.map(|rate| rate.round() as u64));
            }
            table.end_row()?;
        }
        domains.push((names::domain_name(run.catalog, domain.category), domain.all));
    }
    if !domains.is_empty() {
        domains.sort_by_key(|(_, durations)| std::cmp::Reverse(durations.total));
        let whole = domains.iter().map(|(_, durations)| durations.total).sum();
        let table = tables.push_mut(Table::create(destination, "domain_stats.csv", HEADER)?);
        domains.iter().try_for_each(|(name, all)| begin_row(table, name, all, whole).end_row())?;
    }
    tables.extend(ranges(destination, paths, &statistics.ranges)?);
    if let Some(activity) =
        statistics.activity.as_ref().filter(|activity| !activity.gpus.is_empty())
    {
        tables.push(gpus(destination, run, activity)?);
    }
    if !statistics.ranks.rows().is_empty() {
        tables.push(ranks(destination, statistics.ranks.rows())?);
    }
    Ok(tables)
}

fn begin_row<'a>(
    table: &'a mut Table,
    name: &str,
    durations: &Durations,
    whole: u128,
) -> &'a mut Table {
    table
        .cell(name)
        .cell(durations.count)
        .cell(durations.total)
        .cell(Decimal::Statistic(durations.mean()));
    table.cell(durations.percent_of(whole).map(Decimal::Percentage));
    table.cells([durations.min, durations.max]).cell(Decimal::Statistic(durations.deviation()));
    table.cells([50, 95, 99].map(|percent| durations.percentile(percent)))
}

fn ranges(
    destination: &Destination,
    paths: &Paths,
    ranges: &RangeStatistics,
) -> Result<Option<Table>> {
    const HEADER: &str = "Path,Name,Depth,Calls,HostDurationNs,Kernels,GpuDurationNs,ExclusiveKernels,\
        ExclusiveGpuDurationNs,CopyDurationNs,Bytes,Syncs";
    let rows = ranges.rows();
    if rows.is_empty() {
        return Ok(None);
    }
    let mut table = Table::create(destination, "range_stats.csv", HEADER)?;
    for row in rows {
        let path = paths.get(row.path);
        let all = &row.inclusive;
        table
            .cells([&*paths.text(row.path), &path.name])
            .cell(path.depth)
            .cell(row.calls)
            .cell(row.host_time());
        table
            .cell(all.kernels)
            .cell(all.known_gpu_time())
            .cell(row.own.kernels)
            .cell(row.own.known_gpu_time());
        table.cells([all.copy_time, all.bytes].map(|amount| ranges.has_copies.then_some(amount)));
        table.cell(all.waits).end_row()?;
    }
    Ok(Some(table))
}

fn gpus(destination: &Destination, run: &RunContext, activity: &Activity) -> Result<Table> {
    let mut table =
        Table::create(destination, "gpu_stats.csv", "Agent_Id,BusyNs,IdleNs,BusyPercentage")?;
    for (&agent, gpu) in &activity.gpus {
        table.cell(AgentId(agent, run.style)).cells([gpu.busy, gpu.idle]);
        table.cell(gpu.busy_percent().map(Decimal::Percentage)).end_row()?;
    }
    Ok(table)
}

fn ranks(destination: &Destination, ranks: &[RankRow]) -> Result<Table> {
    const HEADER: &str =
        "Label,Rank,Host,Kernels,ComputeNs,CommunicationNs,Start_Timestamp,End_Timestamp,Straggler";
    let mut table = Table::create(destination, "rank_stats.csv", HEADER)?;
    for row in ranks {
        table
            .cell(&*row.label)
            .cell(row.position.rank.map(|rank| rank.number))
            .cell(&*row.host)
            .cell(row.kernels);
        table.cells([row.compute_time, row.communication_time]);
        table.cells([row.span.map(|span| span.start), row.span.map(|span| span.end)]);
        table.cell(u32::from(row.straggles.is_some())).end_row()?;
    }
    Ok(table)
}
