//! Each fault inside a kernel is found at its line, and the kernel's cured twin has no finding.

use serde_json::Value;

use crate::OnGpu;
use crate::kernel_lines::faulty_line;

const IDS: [&str; 7] = [
    "uncoalesced-access",
    "bank-conflicts",
    "divergence",
    "register-spills",
    "barrier-waits",
    "low-occupancy",
    "tail-wave",
];

/// The findings of a run that are about the inside of a kernel.
fn findings(gpu: &OnGpu, flags: &str, program: &str) -> Vec<Value> {
    gpu.gputrace(&format!("{flags} --format json -- {program}")).without_warnings();
    let summary = gpu.json("summary.json");
    let mut findings = summary["findings"].as_array().unwrap().clone();
    findings.retain(|finding| IDS.iter().any(|id| finding["id"] == *id));
    findings
}

#[track_caller]
fn check_twins(name: &str, id: &str) {
    let gpu = OnGpu::alone();
    let times = gpu.run(&format!("@kernel_faults 50 {name} {name}_cured")).succeeded().stdout;
    let times = Vec::from_iter(
        times.lines().map(|line| line.split(' ').nth(1).unwrap().parse::<f64>().unwrap()),
    );
    let found = findings(&gpu, "--set source", &format!("@kernel_faults 12 {name}"));
    println!(
        "{name}: the twin takes {:.0}% less. {}",
        100.0 * (1.0 - times[1] / times[0]),
        Value::from(found.clone())
    );
    assert_eq!(found[0]["id"], id);
    let place = format!("kernel_faults.cu:{}", faulty_line("kernel_faults.cu", name));
    assert!(found[0]["source"].as_str().unwrap().ends_with(&place), "{place}");
    let saving = found[0]["saving_ns"].as_f64().unwrap();
    gputrace_tests::assert_within(50.0, saving, times[0] - times[1], "the saving");
    assert_eq!(
        findings(&gpu, "--set source", &format!("@kernel_faults 12 {name}_cured")),
        [] as [Value; 0]
    );
}

#[test]
fn a_strided_load() {
    check_twins("strided_load", "uncoalesced-access");
}

#[test]
fn a_strided_store() {
    check_twins("strided_store", "uncoalesced-access");
}

#[test]
fn bank_conflicts() {
    check_twins("bank_conflicts", "bank-conflicts");
}

#[test]
fn divergence() {
    check_twins("divergence", "divergence");
}

#[test]
fn spills() {
    check_twins("spills", "register-spills");
}

#[test]
fn waiting_at_a_barrier() {
    check_twins("barrier", "barrier-waits");
}

#[test]
fn low_occupancy() {
    check_twins("low_occupancy", "low-occupancy");
}

#[test]
fn a_tail_wave() {
    check_twins("tail_wave", "tail-wave");
}

#[test]
fn the_memory_set_alone_finds_uncoalesced_access_and_bank_conflicts() {
    let gpu = OnGpu::alone();
    let found = findings(
        &gpu,
        "--set memory",
        "@kernel_faults 2 strided_store bank_conflicts bank_conflicts_cured low_occupancy_cured",
    );
    println!(
        "{}",
        gpu.gputrace("report . --format table --stats")
            .printed("gst_transactions_per_request 32 4 sectors/request")
            .stdout
    );
    let ids = Vec::from_iter(found.iter().map(|finding| finding["id"].as_str().unwrap()));
    assert_eq!(ids, ["uncoalesced-access", "bank-conflicts"]);
    assert!(found[1]["evidence"].as_str().unwrap().contains("tiled_transpose<0>"));
}

#[test]
fn programs_that_were_not_written_to_have_faults_have_none() {
    let gpu = OnGpu::alone();
    for program in ["@vector-ops", "@kernel_faults 12 inlined not_inlined"] {
        assert_eq!(findings(&gpu, "--set source", program), [] as [Value; 0], "{program}");
    }
}

#[test]
fn excess_counts_are_the_same_on_a_busy_gpu() {
    let gpu = OnGpu::alone();
    let count = |folder: &str, names: &str| {
        gpu.gputrace(&format!(
            "--set source --pc-sampling=no -T -d {folder} -- @kernel_faults 3 {names}"
        ))
    };
    count("quiet", "strided_load bank_conflicts");
    count("cured", "strided_load bank_conflicts_cured");
    let mut neighbour = gpu.command("@kernel_faults 10000 divergence").spawn().unwrap();
    count("busy", "strided_load bank_conflicts");
    assert!(neighbour.wait().unwrap().success());
    let gate = "--metric excess_sectors --metric excess_wavefronts --fail-above 0%";
    gpu.gputrace(&format!("diff quiet busy {gate}"));
    gpu.gputrace(&format!("diff busy quiet {gate}"));
    println!("{}", gpu.attempt(&format!("diff cured busy {gate}")).exited(1).stdout);
}
