//! The catalogue and the planner against the real libcupti, which answers for any chip with no GPU.

use std::path::PathBuf;

use gputrace_counters::{Catalogue, Entry, Error, Meaning, Oracle, Planner, Resolver};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

fn library(chip: &str) -> Box<dyn Oracle> {
    let wheels = PathBuf::from(std::env::var_os("GPUTRACE_TEST_WHEELS").unwrap());
    let mut search = sdk::Search::default();
    search.cupti = Some(wheels.join("current/nvidia/cu13/lib"));
    sdk::probe::oracle(&search, chip).unwrap()
}

fn planner<'a>(catalogue: &'a Catalogue, chip: &str) -> Planner<'a> {
    Planner::new(vec![Resolver::new(catalogue, library(chip)).unwrap()])
}

fn names(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}

fn defined(name: &str, formula: &str) -> Entry {
    let meaning = Meaning { formulas: vec![formula.into()], ..Meaning::default() };
    Entry { names: names(name), meanings: [("nvidia", meaning)].into(), ..Entry::default() }
}

/// `name = formula`, or the refusal.
fn meaning(catalogue: &Catalogue, chip: &str, name: &str) -> String {
    match planner(catalogue, chip).groups(&names(name)) {
        Ok(groups) => format!("{} = {}", groups[0].counters[0].name, groups[0].counters[0].formula),
        Err(error) => error.to_string(),
    }
}

/// A counter's value, if each raw counter has the value beside the first of `raw` that its name contains.
/// Other raw counters are 0.
fn value(chip: &str, name: &str, raw: &[(&str, f64)]) -> f64 {
    let catalogue = Catalogue::built_in();
    let (_, formula) = Resolver::new(&catalogue, library(chip)).unwrap().resolve(name).unwrap();
    let device = model::Device { clock_khz: 1, wave_size: 32, ..Default::default() };
    let measured = |counter: &str| {
        let given = raw.iter().find(|(part, _)| counter.contains(part));
        Some(given.map_or(0.0, |(_, value)| *value))
    };
    formula.evaluate(&device, &measured).unwrap()
}

#[test]
#[ignore = "needs NVIDIA's wheels: run `cargo xtask test`"]
fn every_entry_resolves_or_is_refused_by_name() {
    let catalogue = Catalogue::built_in();
    for chip in ["GH100", "TU104", "GA100", "AD102", "GB100", "GB202"] {
        let mut planner = planner(&catalogue, chip);
        for (entry, name) in
            catalogue.entries().flat_map(|entry| entry.names.iter().map(move |name| (entry, name)))
        {
            match planner.groups(std::slice::from_ref(name)) {
                Ok(groups) => assert!(
                    groups[0].passes >= 1
                        && entry.meaning("nvidia").refused.is_none()
                        && !entry.unit.is_empty(),
                    "{name} on {chip}"
                ),
                Err(Error::Unavailable { name: refused, why, .. }) => {
                    assert!(
                        refused == *name
                            && !why.is_empty()
                            && (chip != "GH100" || entry.meaning("nvidia").refused.is_some()),
                        "{name} on {chip}: {why}"
                    );
                }
                Err(error) => panic!("{name} on {chip}: {error}"),
            }
        }
    }
    assert!(catalogue.sets().values().flatten().all(|name| catalogue.find(name).is_some()));
}

#[test]
#[ignore = "needs NVIDIA's wheels: run `cargo xtask test`"]
fn names_resolve_in_every_vocabulary_and_letter_case() {
    let catalogue = Catalogue::built_in();
    for (chip, name, expected) in [
        ("GH100", "IPC", "ipc = smsp__inst_executed.sum / sm__cycles_active.sum"),
        ("GH100", "fetch_size", "FETCH_SIZE = dram__bytes_read.sum / 1024"),
        ("GB202", "FETCH_SIZE", "FETCH_SIZE = dram__bytes_op_read.sum / 1024"),
        ("GH100", "DRAM__bytes_read", "dram__bytes_read.sum = dram__bytes_read.sum"),
        ("GH100", "lts__t_sector_hit_rate", "lts__t_sector_hit_rate.pct = "),
        ("GH100", "smsp__average_inst_executed_per_warp", "per_warp.ratio = "),
        ("GB100", "tensor_flop_count", "fp4_fp6_fp8_dst_fp32.sum"),
        ("GB202", "tensor_flop_count", "fp4_fp6_dst_fp32.sum"),
        ("TU104", "tensor_flop_count", "fp16_bf16_tf32_dst_fp32.sum"),
        (
            "GA100",
            "half_precision_fu_utilization",
            "pipe_fp16.avg.pct_of_peak_sustained_active / 10",
        ),
        ("GH100", "half_precision_fu_utilization", "= smsp__inst_executed_pipe_fma_type_fp16.avg"),
        (
            "GA100",
            "l2_global_load_bytes",
            "= lts__t_bytes_equiv_l1sectormiss_pipe_lsu_mem_global_op_ld",
        ),
        (
            "GH100",
            "l2_global_load_bytes",
            "= l1tex__t_bytes_pipe_lsu_mem_global_op_ld_lookup_miss.sum",
        ),
        ("GH100", "Active_Cycles", "active_cycles = sm__cycles_active.sum"),
        ("GH100", "ACTIVE_CYCLES", "ACTIVE_CYCLES = gr__cycles_active.max"),
        ("GH100", "tcc_read_sum", "TCC_READ_sum = lts__t_sectors_op_read.sum"),
        ("GH100", "GRBM_GUI_ACTIVE_sum", "GRBM_GUI_ACTIVE_sum = gr__cycles_active.max"),
        ("GH100", "TCC_HIT[0]", "on GH100: single instances cannot be collected"),
        ("GH100", "TCC_HIT_max", "on GH100: NVIDIA divides its hardware into other instances"),
        ("GH100", "TCC_EA_RDREQ[3]", "Try FETCH_SIZE"),
        ("GH100", "TCC_HYT_sum", "unknown counter `TCC_HYT_sum`. Nearest: TCC_HIT_sum"),
        ("GH100", "sm__throughput", "sm__throughput.avg.pct_of_peak_sustained_elapsed = "),
        ("GH100", "dram__bytes_raed.sum", "Nearest: dram__bytes_read"),
        ("GH100", "dram__bytes_read.total", "Nearest: dram__bytes_read."),
        ("GA10B", "dram__bytes_read.sum", "on GA10B: this GPU has no `dram__` counters"),
        ("GB10B", "FETCH_SIZE", "on GB10B: this GPU has no `dram__` counters"),
        ("GB20B", "arithmetic_intensity", "on GB20B: this GPU has no `dram__` counters"),
        ("GH100", "SQ_INSTS_SMEM", "no scalar memory unit"),
        ("GH100", "SQ_WAVES:gpu=1", "only `:device=N` may follow"),
    ] {
        let meaning = meaning(&catalogue, chip, name);
        assert!(meaning.contains(expected), "{meaning}");
    }
}

#[test]
#[ignore = "needs NVIDIA's wheels: run `cargo xtask test`"]
fn users_definitions_reduce_across_instances_and_cannot_be_circular() {
    let cases = [
        (
            "imbalance",
            "max(active_cycles) / avg(active_cycles)",
            "= sm__cycles_active.max / sm__cycles_active.avg",
        ),
        ("busiest", "reduce(FETCH_SIZE, max) * cu_num", "= dram__bytes_read.max / 1024 * CU_NUM"),
        ("like_amd", "reduce(GRBM_GUI_ACTIVE,max)*CU_NUM", "gpc__cycles_elapsed.max * CU_NUM"),
        ("of_a_ratio", "max(ipc)", "the max across instances cannot be taken of `ipc`"),
        ("twice", "avg(max(active_cycles))", "the avg across instances cannot be taken"),
        ("inst_issued", "2 * sm__inst_issued.max", "= 2 * sm__inst_issued.max"),
        ("issued", "issued_ipc", "inst_issued.sum"),
        ("ping", "pong + 1", "circular (ping -> pong -> ping)"),
        ("pong", "2 * ping", "circular (pong -> ping -> pong)"),
        ("fixed", "CU_NUM", "it reads no counter"),
        ("typo", "inst_exectued", "Nearest: inst_executed"),
    ];
    let mut catalogue = Catalogue::built_in();
    for (name, formula, _) in cases {
        catalogue.define(defined(name, formula)).unwrap();
    }
    for (name, _, expected) in cases {
        let meaning = meaning(&catalogue, "GH100", name);
        assert!(meaning.contains(expected), "{meaning}");
    }
    let rough = defined("rough", "2 * SQ_INSTS_VALU");
    catalogue.define(rough).unwrap();
    let group = planner(&catalogue, "GH100").groups(&names("rough")).unwrap().remove(0);
    assert_eq!(group.counters[0].approximate.as_deref(), Some("as SQ_INSTS_VALU"));
}

#[test]
#[ignore = "needs NVIDIA's wheels: run `cargo xtask test`"]
fn splitting_keeps_cheap_counters_together() {
    let catalogue = Catalogue::built_in();
    let runs = planner(&catalogue, "GH100")
        .split(&names("FETCH_SIZE flop_count_sp sm__throughput GRBM_COUNT WRITE_SIZE"))
        .unwrap();
    assert_eq!(
        runs,
        ["FETCH_SIZE GRBM_COUNT WRITE_SIZE", "flop_count_sp", "sm__throughput"].map(names)
    );
    let together = names("gpu_time flop_count_sp dram_read_bytes flop_rate arithmetic_intensity");
    assert_eq!(planner(&catalogue, "GH100").split(&together).unwrap(), [together]);
}

#[test]
#[ignore = "needs NVIDIA's wheels: run `cargo xtask test`"]
fn every_planned_run_fits_one_pass_or_replays() {
    // CUPTI takes a while over each question, so the chips are asked side by side.
    std::thread::scope(|scope| {
        for chip in ["GH100", "AD102", "GB202"] {
            scope.spawn(move || check_random_rows(chip));
        }
    });
}

fn check_random_rows(chip: &str) {
    let catalogue = Catalogue::built_in();
    let mut resolver = Resolver::new(&catalogue, library(chip)).unwrap();
    let planner = std::cell::RefCell::new(planner(&catalogue, chip));
    let oracle = std::cell::RefCell::new(library(chip));
    let usable = catalogue
        .entries()
        .map(|entry| entry.names[0].clone())
        // The counters that need patched kernels share a run with no other, which a test of their own shows.
        .filter(|name| {
            resolver.resolve(name).is_ok_and(|(counter, _)| !counter.formula.contains("_ideal"))
        });
    let rows = prop::sample::subsequence(usable.collect::<Vec<_>>(), 1..12).prop_shuffle();
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 25,
        failure_persistence: None,
        ..Default::default()
    };
    let checked = TestRunner::new(config).run(&rows, |row| {
        let planner = &mut *planner.borrow_mut();
        let runs = planner.split(&row).unwrap();
        let mut planned = runs.concat();
        let mut written = row.clone();
        planned.sort();
        written.sort();
        prop_assert_eq!(planned, written);
        for (number, run) in (1..).zip(&runs) {
            let mut group = planner.groups(run).unwrap().remove(0);
            Planner::add_rollups(&mut group);
            prop_assert_eq!(
                oracle.borrow_mut().passes(&group.raw).unwrap() > 1,
                group.replay,
                "{:?}",
                run
            );
            if group.replay {
                prop_assert_eq!(number, runs.len());
                let mut alone = run.chunks(1).map(|name| planner.groups(name).unwrap());
                prop_assert!(alone.any(|groups| groups[0].replay));
            }
        }
        Ok(())
    });
    checked.unwrap();
}

#[test]
#[ignore = "needs NVIDIA's wheels: run `cargo xtask test`"]
fn blackwells_own_instructions_are_counted() {
    let peaks = [("op_utchmma", 8.0), ("op_hgmma", 4.0), ("op_hmma", 2.0)];
    for (chip, peak) in [("GB100", 8000.0), ("GH100", 4000.0), ("GB202", 2000.0)] {
        assert_eq!(value(chip, "peak_tensor_flop_rate", &peaks), peak, "{chip}");
    }

    let arithmetic = [("ffma_", 1.0), ("fadd2", 10.0), ("fmul2", 100.0), ("ffma2", 1000.0)];
    assert_eq!(value("GB100", "flop_count_sp", &arithmetic), 4222.0);
    assert_eq!(value("GH100", "flop_count_sp", &arithmetic), 2.0);

    let matrix = [("hfma2", 1.0), ("pipe_tensor", 3.0), ("op_utcmma", 10.0), ("pipe_tc", 100.0)];
    assert_eq!(value("GB100", "SQ_INSTS_MFMA", &matrix), 13.0);
    assert_eq!(value("GH100", "SQ_INSTS_MFMA", &matrix), 2.0);
}

#[test]
#[ignore = "needs NVIDIA's wheels: run `cargo xtask test`"]
fn half_precision_has_nvprofs_weights_under_its_name_and_ncus_in_the_total() {
    let instructions = [("hadd", 1.0), ("hmul", 10.0), ("hfma", 100.0)];
    assert_eq!(value("GH100", "flop_count_hp", &instructions), 211.0);
    assert_eq!(value("GH100", "flop_count", &instructions), 422.0);
}

#[test]
#[ignore = "needs NVIDIA's wheels: run `cargo xtask test`"]
fn the_stalls_set_has_each_of_a_chips_reasons_once() {
    let catalogue = Catalogue::built_in();
    for chip in ["TU104", "GH100", "GB100"] {
        let mut reasons = library(chip).counters().unwrap();
        reasons.retain(|name| name.starts_with("smsp__warp_issue_stalled_"));
        // A selected warp is not stalled, and the other two are parts of reasons that are counted whole.
        let overlapping = ["stalled_selected", "_pipe_mio_", "_pipe_l1tex_"];
        reasons.retain(|name| !overlapping.iter().any(|part| name.contains(part)));

        let mut resolver = Resolver::new(&catalogue, library(chip)).unwrap();
        let mut covered = Vec::new();
        for name in catalogue.sets()["stalls"].iter().filter(|name| name.starts_with("stall_")) {
            if let Ok((_, formula)) = resolver.resolve(name) {
                covered.extend(formula.counters().iter().map(|raw| raw.replace(".pct", "")));
            }
        }
        covered.sort();
        assert_eq!(covered, reasons, "{chip}");
    }
    let shares = [("math_pipe_throttle", 1.0), ("mio_throttle", 60.0)];
    assert_eq!(value("GH100", "stall_pipe_busy", &shares), 1.0);
    assert_eq!(value("GH100", "stall_mio_throttle", &shares), 60.0);
}

#[test]
#[ignore = "needs NVIDIA's wheels: run `cargo xtask test`"]
fn amds_names_are_in_amds_units() {
    let raw = [
        ("warps_launched", 4.0),
        ("op_shared_ld", 8.0),
        ("op_shared_st", 4.0),
        ("op_dfma", 128.0),
        ("src_fp16", 4096.0),
        ("src_bf16", 1024.0),
        ("src_tf32", 512.0),
        ("warps_active", 400.0),
        ("bank_conflicts", 31.0),
        ("wavefronts_mem_shared_op_ld", 32.0),
    ];
    for (name, expected) in [
        ("LDSInsts", 3.0),
        ("SQ_INSTS_VALU_FMA_F64", 4.0),
        ("SQ_INSTS_VALU_MFMA_MOPS_F16", 8.0),
        ("SQ_INSTS_VALU_MFMA_MOPS_XF32", 1.0),
        ("MfmaFlops", 5120.0),
        ("WaveDuration", 100.0),
        ("LdsBankConflict", 31.0),
    ] {
        assert_eq!(value("GH100", name, &raw), expected, "{name}");
    }
}
