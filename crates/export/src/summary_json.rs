//! The summary as JSON, for scripts and coding assistants. schemas/summary.schema.json describes it.

use analysis::{
    Costs, Finding, Line, LineRow, MainLoop, Outlier, Part, Statistics, StepStatistics,
};
use serde_json::{Value, json};
use timeline::{Catalog, FrameId, Paths};

use crate::names::domain_name;
use crate::{RunContext, RunResults, kernel_source};

/// Each list has this many rows at most. The CSV files have them all.
const ROWS: usize = 20;

pub fn summary_json(run: &RunContext, results: &RunResults, statistics: &Statistics) -> String {
    let catalog = run.catalog;
    let steps = statistics.steps.as_ref().and_then(|steps| Some((steps, steps.lead_loop()?)));
    let sources = statistics.sources.iter();
    let named = |name: &str, costs: &Costs| with_costs(json!({ "name": name }), costs);
    let mut summary = json!({
        "gputrace_summary": 1,
        "command": run.manifest.command,
        "pass": run.about.folder,
        "incomplete": results.gaps,
        "steps": steps.map(|(all, lead)| describe_steps(catalog, all, lead)),
        "breakdown": steps.map_or_else(Vec::new, |(all, lead)| breakdown(catalog, all, lead)),
        "findings": list(statistics.findings.iter().map(|it| finding(catalog, it))),
        "start_up": steps.map(|(all, lead)| start_up(run, all, lead)),
        "peak_memory_bytes": run.peak_memory(statistics).map(|bytes| bytes as u64),
        "gpus": gpus(catalog, statistics),
        "lines": list(sources.clone().flat_map(|it| &it.lines).map(|row| line(catalog, row))),
        "operators": list(sources.clone().flat_map(|it| &it.operators).map(|row| named(&row.name, &row.costs))),
        "modules": list(sources.flat_map(|it| &it.modules).map(|row| named(row.path(), &row.costs))),
        "ranges": ranges(results.paths, statistics),
        "domains": domains(catalog, statistics),
        "counters": counters(statistics),
        "kernel_lines": kernel_lines(catalog, statistics),
    });
    if !statistics.collectives.rows.is_empty() {
        summary["collectives"] = collectives(statistics).into();
    }
    if let Some(trigger) = &run.about.trigger {
        summary["trigger"] = trigger.as_str().into();
    }
    format!("{summary:#}\n")
}

fn collectives(statistics: &Statistics) -> Vec<Value> {
    list(statistics.collectives.by_kernel().into_iter().map(|(group, times)| {
        json!({
            "name": statistics.work.groups[group].name, "calls": times.calls, "total_ns": times.total,
            "transfer_ns": times.known_transfer(), "waiting_ns": times.known_waiting(), "overlapped_ns": times.overlapped,
            "waiting_is_lower_bound": statistics.collectives.is_lower_bound(&times),
        })
    }))
}

fn list(rows: impl Iterator<Item = Value>) -> Vec<Value> {
    rows.take(ROWS).collect()
}

/// Limits a total to 64 bits, since JSON's readers would not take more. No real total is that large.
fn clamped(time: u128) -> u64 {
    time.try_into().unwrap_or(u64::MAX)
}

fn place(catalog: &Catalog, line: Option<FrameId>) -> Option<&str> {
    line.map(|line| catalog.stacks.place(line))
}

fn describe_steps(catalog: &Catalog, all: &StepStatistics, lead: &MainLoop) -> Value {
    let outlier = |Outlier { number, duration, cause, excess, host_work }: Outlier| {
        let line = host_work.and_then(|(place, _)| catalog.stacks.origin(place.site()).line);
        json!({
            "step": number, "duration_ns": duration, "cause": cause.id(), "excess_ns": excess, "source": place(catalog, line),
            "garbage_collection_ns": host_work.map_or(0, |(_, time)| time.garbage_collection),
        })
    };
    json!({
        "process_id": all.lead_process.map(|process| catalog.processes[process as usize].process.pid),
        "processes": all.loops.len(),
        "warm_up": lead.warm_up_steps,
        "steady": lead.steady_steps(),
        "mean_ns": lead.durations.mean().round() as u64,
        "median_ns": lead.durations.percentile(50),
        "p99_ns": lead.durations.percentile(99),
        "untraced_estimate_ns": lead.untraced_time().round() as u64,
        "kernels": lead.per_step(lead.kernels),
        "outliers": list(lead.outliers().into_iter().map(outlier)),
    })
}

fn breakdown(catalog: &Catalog, all: &StepStatistics, lead: &MainLoop) -> Vec<Value> {
    let idle = all.idle_of_lead(true);
    let per_step = |total| lead.per_step(total).round() as u64;
    let row = |part: Part| {
        let own = idle.iter().filter(|(cause, line, _)| *cause == part && line.is_some());
        let lines = own.map(
            |&(_, line, time)| json!({ "source": place(catalog, line), "time_ns": per_step(time) }),
        );
        json!({ "part": part.id(), "idle": part.is_idle(), "time_ns": per_step(lead.breakdown.of(part)), "lines": list(lines) })
    };
    let is_listed = |&part: &Part| part != Part::Unknown || lead.breakdown.of(part) > 0;
    Part::ALL.into_iter().filter(is_listed).map(row).collect()
}

fn finding(
    catalog: &Catalog,
    Finding { kind, line, saving, evidence, cure, .. }: &Finding,
) -> Value {
    let (id, title) = kind.id_and_title();
    json!({
        "id": id, "title": title, "source": place(catalog, *line), "text": line.and_then(|line| catalog.stacks.text(line)),
        "saving_ns": saving.map(|saving| saving.round() as u64), "evidence": evidence, "cure": cure,
    })
}

fn start_up(run: &RunContext, all: &StepStatistics, lead: &MainLoop) -> Value {
    let idle = all.idle_of_lead(false).into_iter();
    let row = |(part, line, time): (Part, _, u64)| json!({ "cause": part.id(), "source": place(run.catalog, line), "time_ns": time });
    json!({ "before_first_step_ns": lead.time_to_first_step(run.about.start), "warm_up_ns": lead.warm_up_time, "idle": list(idle.map(row)) })
}

fn gpus(catalog: &Catalog, statistics: &Statistics) -> Vec<Value> {
    let gpus = statistics.activity.iter().flat_map(|activity| &activity.gpus);
    list(gpus.filter_map(|(&agent, gpu)| {
        Some(json!({ "agent": agent, "name": catalog.gpu(agent)?.product, "busy_ns": gpu.busy, "idle_ns": gpu.idle }))
    }))
}

fn with_costs(mut row: Value, costs: &Costs) -> Value {
    row["kernels"] = costs.work.kernels.into();
    row["gpu_ns"] = costs.work.known_gpu_time().map(clamped).into();
    row["backward_gpu_ns"] = clamped(costs.backward_time).into();
    row["wait_ns"] = clamped(costs.wait_time).into();
    row["idle_ns"] = clamped(costs.idle_time).into();
    row
}

fn line(catalog: &Catalog, row: &LineRow) -> Value {
    let (name, text) = match row.line {
        Line::User(line) => (catalog.stacks.place(line), catalog.stacks.text(line)),
        Line::LibraryCode => (Line::LIBRARY_CODE, None),
        Line::Unknown => (timeline::UNKNOWN, None),
    };
    with_costs(json!({ "name": name, "text": text }), &row.costs)
}

fn kernel_lines(catalog: &Catalog, statistics: &Statistics) -> Vec<Value> {
    let hottest = analysis::hottest_lines(&statistics.kernel_sources).into_iter();
    list(hottest.map(|(kernel, line, _)| {
        kernel_source::as_json(kernel_source::row(&catalog.stacks, kernel, line))
    }))
}

fn ranges(paths: &Paths, statistics: &Statistics) -> Vec<Value> {
    let mut rows = statistics.ranges.rows();
    rows.sort_by_key(|row| std::cmp::Reverse(row.inclusive.gpu_time));
    list(rows.into_iter().map(|row| {
        let gpu_time = row.inclusive.known_gpu_time().map(clamped);
        json!({ "name": paths.text(row.path), "calls": row.calls, "kernels": row.inclusive.kernels, "gpu_ns": gpu_time })
    }))
}

fn domains(catalog: &Catalog, statistics: &Statistics) -> Vec<Value> {
    list(statistics.categories().map(|domain| {
        let rows = domain.rows.iter().map(|analysis::Row { name, durations, .. }| {
            json!({
                "name": name, "calls": durations.count, "total_ns": clamped(durations.total),
                "median_ns": durations.percentile(50), "p99_ns": durations.percentile(99),
            })
        });
        json!({ "domain": domain_name(catalog, domain.category), "rows": list(rows) })
    }))
}

fn counters(statistics: &Statistics) -> Vec<Value> {
    list(statistics.counters.kernels().iter().map(|kernel| {
        let means = kernel.counters.iter();
        let means = means.map(|(counter, spread)| json!({ "name": counter.name, "unit": counter.unit, "mean": spread.mean(), "ideal": analysis::ideal_of(kernel, &counter.name) }));
        json!({ "kernel": kernel.name, "dispatches": kernel.dispatches, "values": Vec::from_iter(means) })
    }))
}
