//! NVIDIA's own profilers, as independent witnesses.

use std::path::PathBuf;
use std::process::Command;

use crate::{Finished, Sandbox, Table};

/// The card's clocks and caches are left alone, as gputrace leaves them.
pub const NCU: &str = "ncu --clock-control none --cache-control none";

/// A row for each kernel and counter, with ncu's `Kernel Name`, `Metric Name` and `Metric Value`.
pub fn ncu(sandbox: &Sandbox, counters: &[&str], program: &str) -> Table {
    let options =
        "--csv --print-units base --print-fp --print-kernel-base function --log-file ncu.csv";
    Finished::of(
        sandbox
            .command(&format!("{NCU} {options} --metrics {} {program}", counters.join(",")))
            .env("LC_ALL", "C"),
    )
    .succeeded();
    let log = sandbox.read("ncu.csv");
    Table::parse(&log.lines().filter(|line| line.starts_with('"')).collect::<Vec<_>>().join("\n"))
}

/// As [`nsys_counts`], from gputrace's traces in the sandbox.
pub fn our_counts(sandbox: &Sandbox) -> [u64; 4] {
    let rows = |stem| {
        let name = format!("{stem}_trace.csv");
        if sandbox.path(&name).exists() { sandbox.table(&name).rows } else { Vec::new() }
    };
    let [kernels, copies, memsets] = ["kernel", "memory_copy", "memory_set"].map(rows);
    let bytes = copies.iter().map(|copy| copy.integer("Bytes")).sum();
    [kernels.len() as u64, copies.len() as u64, memsets.len() as u64, bytes]
}

/// The numbers of kernels, copies and memsets, and the bytes copied, according to nsys.
pub fn nsys_counts(sandbox: &Sandbox, program: &str) -> [u64; 4] {
    const QUERY: &str = "
import sqlite3
db = sqlite3.connect('nsys.sqlite')
tables = {name for name, in db.execute('select name from sqlite_master')}
for what, kind in ('count(*)', 'KERNEL'), ('count(*)', 'MEMCPY'), ('count(*)', 'MEMSET'), ('sum(bytes)', 'MEMCPY'):
    table = 'CUPTI_ACTIVITY_KIND_' + kind
    print(db.execute(f'select {what} from {table}').fetchone()[0] if table in tables else 0)";
    // With NVTX too, nsys 2025.3 fails on a JAX program and keeps no GPU work.
    let (nsys, options) = (nsys_tracing("cuda"), "--cuda-graph-trace=node --export=sqlite -o nsys");
    let run =
        Finished::of(&mut sandbox.command(&format!("{nsys} {options} {program}"))).succeeded();
    // It exits 0 even then.
    assert!(
        sandbox.path("nsys.sqlite").exists(),
        "nsys made no report. Its importer needs libdw.so.1 and libelf.so.1.\n{}{}",
        run.stdout,
        run.stderr
    );
    let counts = Finished::of(sandbox.command("python3 -c").arg(QUERY)).succeeded().stdout;
    counts.lines().map(|count| count.parse().unwrap()).collect::<Vec<_>>().try_into().unwrap()
}

/// The beginning of a command line. It traces what gputrace does, and samples nothing.
pub fn nsys_profile() -> String {
    nsys_tracing("cuda,nvtx")
}

fn nsys_tracing(apis: &str) -> String {
    format!("{} profile -t {apis} -s none --cpuctxsw=none -f true", nsys().display())
}

/// The path of the CUPTI that gputrace picks for a program that brings none.
pub fn cupti(sandbox: &Sandbox) -> String {
    sandbox.gputrace("-d cupti -f json -- @workloads launches 1");
    let results: serde_json::Value =
        serde_json::from_str(&sandbox.read("cupti/results.json")).unwrap();
    results["rocprofiler-sdk-tool"][0]["metadata"]["libraries"][0]["path"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// On the PATH, or else the copy inside Nsight Compute.
pub fn nsys() -> PathBuf {
    if Command::new("nsys").arg("--version").output().is_ok_and(|output| output.status.success()) {
        return "nsys".into();
    }
    let releases =
        std::fs::read_dir("/opt/nvidia/nsight-compute").expect("nsys is needed").flatten();
    releases
        .map(|release| release.path().join("host/target-linux-x64/nsys"))
        .filter(|path| path.exists())
        .max()
        .expect("nsys is needed")
}
