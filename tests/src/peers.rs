//! NVIDIA's own profilers, whose results gputrace's are compared with.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use crate::{Finished, Sandbox, Table};

/// The start of an ncu command. It leaves the GPU's clocks and caches alone, as gputrace does.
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

/// One kernel on ncu's source page.
#[derive(Default)]
pub struct SourcePage {
    /// By the file's name and the line, the numbers in each of ncu's columns. A line in a header has its own entry.
    pub lines: BTreeMap<(String, u32), BTreeMap<String, u64>>,
    /// The same for each instruction, by its address.
    pub instructions: BTreeMap<String, BTreeMap<String, u64>>,
}

/// The source pages of a program that launches each kernel once, by the kernels' names. `flags` are ncu's.
pub fn ncu_source_pages(
    sandbox: &Sandbox,
    flags: &str,
    program: &str,
) -> BTreeMap<String, SourcePage> {
    let collect = format!(
        "{NCU} --section SourceCounters --import-source yes -f -o source {flags} {program}"
    );
    sandbox.run(&collect).succeeded();
    let print = "ncu -i source.ncu-rep --page source --print-source cuda,sass --csv";
    let text = sandbox.run(print).succeeded().stdout;
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
    let mut pages = BTreeMap::<String, SourcePage>::new();
    let mut file = String::new();
    let mut kernel = String::new();
    let mut columns = csv::StringRecord::new();
    for row in reader.records().map(Result::unwrap) {
        let number = |(column, cell): (&str, &str)| Some((column.to_owned(), cell.parse().ok()?));
        let numbers = columns.iter().zip(&row).filter_map(number).collect();
        match &row[0] {
            "File Path" => file = row[1].rsplit('/').next().unwrap().to_owned(),
            "Function Name" => kernel = row[1].to_owned(),
            "Line No" => columns = row,
            "" => {
                _ = pages
                    .entry(kernel.clone())
                    .or_default()
                    .instructions
                    .insert(row[2].to_owned(), numbers)
            }
            line => {
                _ = pages
                    .entry(kernel.clone())
                    .or_default()
                    .lines
                    .insert((file.clone(), line.parse().unwrap()), numbers)
            }
        }
    }
    pages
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
    let nsys = nsys_tracing("cuda");
    let options = "--cuda-graph-trace=node --export=sqlite -o nsys";
    let run = sandbox.run(&format!("{nsys} {options} {program}")).succeeded();
    // nsys exits with 0 even when it makes no report.
    assert!(
        sandbox.path("nsys.sqlite").exists(),
        "nsys made no report. Its importer needs libdw.so.1 and libelf.so.1.\n{}{}",
        run.stdout,
        run.stderr
    );
    let counts = Finished::of(sandbox.command("python3 -c").arg(QUERY)).succeeded().stdout;
    counts.lines().map(|count| count.parse().unwrap()).collect::<Vec<_>>().try_into().unwrap()
}

/// The start of an nsys command that traces the same APIs as gputrace, and samples nothing.
pub fn nsys_profile() -> String {
    nsys_tracing("cuda,nvtx")
}

fn nsys_tracing(apis: &str) -> String {
    format!("{} profile -t {apis} -s none --cpuctxsw=none -f true", nsys().display())
}

/// The path of the CUPTI that gputrace picks for a program that brings none.
pub fn cupti(sandbox: &Sandbox) -> String {
    sandbox.gputrace("-d cupti -f json -- @workloads launches 1");
    let results = sandbox.json("cupti/results.json");
    results["rocprofiler-sdk-tool"][0]["metadata"]["libraries"][0]["path"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// The nsys on the PATH, or else the copy inside Nsight Compute.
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
