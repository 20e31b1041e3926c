//! Samples and exact counts land on the lines that ncu gives them, for each kind of compiler, and survive trouble.

use std::collections::BTreeMap;

use gputrace_tests::peers::{self, SourcePage};
use gputrace_tests::{Row, Sandbox, Table, line_with};

use crate::OnGpu;
use crate::on_gpu::cupti_folder;

/// How many warp-sized accesses cover one of the matrices in kernel_faults.cu.
const WARPS: u64 = 8192 * 8192 / 32;
/// Each column of exact counts, with ncu's name for it.
const COUNTS: [(&str, &str); 6] = [
    ("Instructions", "Instructions Executed"),
    ("Thread_Instructions", "Thread Instructions Executed"),
    ("Sectors", "L2 Theoretical Sectors Global"),
    ("Ideal_Sectors", "L2 Theoretical Sectors Global Ideal"),
    ("Wavefronts", "L1 Wavefronts Shared"),
    ("Ideal_Wavefronts", "L1 Wavefronts Shared Ideal"),
];

pub fn faulty_line(source: &str, fault: &str) -> String {
    line_with(source, |line| line.ends_with(&format!("fault: {fault}"))).to_string()
}

fn lines_of(sandbox: &Sandbox, kernel: &str) -> Table {
    let mut table = sandbox.table("kernel_source_stats.csv");
    table.rows.retain(|row| row.text("Kernel_Name").contains(kernel));
    table
}

#[track_caller]
fn hottest_line(sandbox: &Sandbox, kernel: &str) -> Row {
    lines_of(sandbox, kernel)
        .rows
        .first()
        .unwrap_or_else(|| panic!("{kernel} has no lines"))
        .clone()
}

fn page_of<'a>(pages: &'a BTreeMap<String, SourcePage>, kernel: &str) -> &'a SourcePage {
    pages.iter().find(|(name, _)| name.contains(kernel)).unwrap().1
}

/// ncu shows inlined code at its own line. So does the innermost frame of our flame graph, which is compared with it.
#[track_caller]
fn check_hottest_line(sandbox: &Sandbox, kernel: &str, page: &SourcePage) {
    let mut times = BTreeMap::<String, u64>::new();
    for stack in sandbox.read("results.folded").lines().filter(|stack| stack.contains(kernel)) {
        let (frames, time) = stack.rsplit_once(' ').unwrap();
        let place = frames.rsplit('(').next().unwrap().trim_end_matches(')');
        *times.entry(place.to_owned()).or_default() += time.parse::<u64>().unwrap();
    }
    let (our_place, _) = times.into_iter().max_by_key(|(_, time)| *time).unwrap();
    let ((file, line), numbers) =
        page.lines.iter().max_by_key(|(_, numbers)| numbers.get("# Samples")).unwrap();
    let stalls = numbers
        .iter()
        .filter(|(column, _)| column.starts_with("stall_") && !column.contains("Not Issued"));
    let stall = match &stalls.max_by_key(|(_, samples)| **samples).unwrap().0["stall_".len()..] {
        "long_sb" => "long_scoreboard",
        "short_sb" => "short_scoreboard",
        "mio" => "mio_throttle",
        "lg" => "lg_throttle",
        same => same,
    };
    let ours = format!("{our_place} {}", hottest_line(sandbox, kernel).text("Top_Stall"));
    println!("{kernel}: {ours}");
    assert_eq!(ours, format!("{file}:{line} {stall}"), "{kernel}");
}

/// Compares our counts with ncu's, which are of one launch. They can be compared line by line only in a kernel that has
/// no inlined code.
#[track_caller]
fn check_counts(sandbox: &Sandbox, kernel: &str, page: &SourcePage, compares_lines: bool) {
    let lines = lines_of(sandbox, kernel);
    let launches = lines.rows[0].integer("Counted_Launches");
    for (ours, theirs) in COUNTS {
        let total: u64 = page.instructions.values().filter_map(|numbers| numbers.get(theirs)).sum();
        assert_eq!(lines.total(ours), launches * total, "{ours} of {kernel}");
        for row in lines.rows.iter().filter(|_| compares_lines) {
            let numbers = &page.lines[&("kernel_faults.cu".into(), row.integer("Line") as u32)];
            assert_eq!(
                row.integer(ours),
                launches * numbers.get(theirs).unwrap_or(&0),
                "{ours} in {row:?}"
            );
        }
    }
}

#[test]
fn cuda_kernels_have_ncus_lines_stalls_and_counts() {
    const NAMES: &str = "strided_load strided_store barrier low_occupancy tail_wave bank_conflicts inlined not_inlined";
    let gpu = OnGpu::alone();
    gpu.gputrace(&format!("--set source -f csv folded --strict -- @kernel_faults 20 {NAMES}"))
        .without_warnings();
    println!("{}", gpu.gputrace("annotate . block_sums").stdout);
    let pages = peers::ncu_source_pages(&gpu, "", &format!("@kernel_faults 1 {NAMES}"));
    for kernel in ["strided_load", "strided_store", "shared_table", "scale", "follow_chain"] {
        check_hottest_line(&gpu, kernel, page_of(&pages, kernel));
    }
    for kernel in ["strided_load", "strided_store", "scale", "tiled_transpose"] {
        check_counts(&gpu, kernel, page_of(&pages, kernel), true);
    }
    for kernel in ["shared_table", "follow_chain", "block_sums"] {
        check_counts(&gpu, kernel, page_of(&pages, kernel), false);
    }

    let at_fault = |kernel, fault| {
        lines_of(&gpu, kernel).only("Line", &faulty_line("kernel_faults.cu", fault))
    };
    // A warp's 32 floats fit four sectors, and one wavefront.
    let accesses = 20 * WARPS;
    assert_eq!(
        at_fault("strided_load", "strided_load").cells("Sectors Ideal_Sectors"),
        format!("{} {}", 32 * accesses, 4 * accesses)
    );
    assert_eq!(
        at_fault("tiled_transpose", "bank_conflicts").cells("Wavefronts Ideal_Wavefronts"),
        format!("{} {accesses}", 32 * accesses)
    );
    assert_eq!(
        hottest_line(&gpu, "block_sums").cells("Line Callee"),
        format!("{} BlockReduce::Sum", faulty_line("kernel_faults.cu", "inlined"))
    );
    let not_inlined = gpu
        .table("kernel_source_stats.csv")
        .only("Line", &faulty_line("kernel_faults.cu", "not_inlined"));
    assert!(not_inlined.number("Percentage") > 50.0, "{not_inlined:?}");
}

#[test]
fn triton_kernels_have_ncus_lines_stalls_and_counts() {
    const KERNELS: [&str; 2] = ["column_sums", "normalise_often"];
    let gpu = OnGpu::alone();
    let names = KERNELS.join(" ");
    gpu.gputrace(&format!(
        "--set source -f csv folded --kernel-names {names} -- python3 @kernel_lines.py 10 {names}"
    ))
    .without_warnings();
    println!(
        "{}",
        gpu.gputrace("annotate .")
            .printed("total = tl.sum(values)")
            .printed("in sum (standard.py)")
            .stdout
    );
    let pages = peers::ncu_source_pages(
        &gpu,
        "-k regex:column|normalise",
        &format!("python3 @kernel_lines.py 1 {names}"),
    );
    for kernel in KERNELS {
        assert_eq!(hottest_line(&gpu, kernel).text("Line"), faulty_line("kernel_lines.py", kernel));
        check_hottest_line(&gpu, kernel, &pages[kernel]);
        check_counts(&gpu, kernel, &pages[kernel], false);
    }
}

#[test]
fn nvrtc_and_torch_compile_get_lines_and_only_sampled_code_is_stored() {
    let gpu = OnGpu::alone();
    let run = gpu
        .gputrace("--pc-sampling --strict -- python3 @kernel_lines.py 200 nvrtc compiled")
        .without_warnings();
    println!("{}{}", run.stderr, gpu.gputrace("annotate .").stdout);
    assert_eq!(hottest_line(&gpu, "nvrtc_series").text("Line"), "3");
    let compiled = hottest_line(&gpu, "triton_");
    assert!(
        compiled.text("File").contains("torchinductor") && !compiled.text("Text").is_empty(),
        "{compiled:?}"
    );
    let size = gpu.run("du -sk capture.gputrace").succeeded().stdout;
    assert!(size.split_whitespace().next().unwrap().parse::<u32>().unwrap() < 1024, "{size}");
}

#[test]
fn a_graphs_kernels_are_sampled_and_counted() {
    let gpu = OnGpu::alone();
    gpu.gputrace("--set source -T --strict -- @kernel_faults 5 graph").said("is given their mean");
    let load = lines_of(&gpu, "strided_load");
    assert_eq!(load.total("Sectors"), 10 * 36 * WARPS);
    assert!(load.total("Samples") > 1000);
    let counters =
        gpu.table("source_counts/counter_collection.csv").with("Counter_Name", "excess_sectors");
    let excess =
        |row: &Row| (row.text("Kernel_Name").to_owned(), row.number("Counter_Value") as u64);
    let one_launch =
        [("strided_load", 28 * WARPS), ("tiled_transpose", 0), ("strided_load", 28 * WARPS)];
    let expected = one_launch.repeat(5).into_iter().map(|(name, excess)| (name.to_owned(), excess));
    assert_eq!(Vec::from_iter(counters.rows.iter().map(excess)), Vec::from_iter(expected));
}

#[test]
fn sampling_goes_with_the_graph_captures_of_a_real_model() {
    let gpu = OnGpu::alone();
    let run = gpu.gputrace("--pc-sampling --strict -- python3 @loops.py decode").without_warnings();
    println!("{}", run.stderr);
    assert!(gpu.table("kernel_source_stats.csv").total("Samples") > 10_000);
}

#[test]
fn filters_and_windows_choose_the_kernels() {
    let gpu = OnGpu::alone();
    let kernels = || {
        let mut names = gpu.table("kernel_source_stats.csv").cells("Kernel_Name");
        names.dedup();
        names
    };
    let program = "@kernel_faults 20 strided_load start_profiler barrier stop_profiler divergence";
    gpu.gputrace(&format!("--pc-sampling --selected-regions -T -- {program}"));
    assert_eq!(kernels(), ["shared_table"]);
    gpu.gputrace(&format!(
        "--set source --kernel-names sparse_series --kernel-iteration-range 2-3 -T -- {program}"
    ));
    assert_eq!(kernels(), ["sparse_series"]);
    assert_eq!(hottest_line(&gpu, "sparse_series").integer("Counted_Launches"), 2);
}

#[test]
fn the_interval_sets_the_number_of_samples_with_any_trace_flag() {
    let gpu = OnGpu::alone();
    let samples = |flags: &str| {
        gpu.gputrace(&format!("{flags} --strict -- @kernel_faults 100 divergence"))
            .without_warnings();
        gpu.table("kernel_source_stats.csv").total("Samples") as f64
    };
    let rocprofv3s =
        "--pc-sampling-beta-enabled --pc-sampling-method stochastic --pc-sampling-unit cycles";
    let often = samples(&format!("--sys-trace {rocprofv3s} --pc-sampling-interval 65536"));
    let seldom = samples(&format!("--cuda-trace {rocprofv3s} --pc-sampling-interval 1000000"));
    gputrace_tests::assert_within(10.0, often / seldom, 16.0, "the ratio of the samples");
}

#[test]
fn an_overflow_is_counted_and_sampling_goes_on() {
    let gpu = OnGpu::alone();
    let program = gputrace_tests::program("kernel_faults");
    // The shell keeps gputrace from seeing the program stop.
    gpu.write(
        "run.sh",
        format!("{program} 400 freeze strided_store strided_store low_occupancy; exit $?"),
    );
    let run = gpu
        .attempt("--pc-sampling-interval 8192 --strict -- sh run.sh")
        .exited(125)
        .said("did not fit a buffer");
    println!("{}", run.stderr);
    assert!(lines_of(&gpu, "scale").total("Samples") > 1_000_000);
    assert_eq!(gpu.table("kernel_trace.csv").rows.len(), 1600);
}

#[test]
fn a_second_process_is_told_why_it_has_no_samples() {
    let gpu = OnGpu::alone();
    let program = gputrace_tests::program("kernel_faults");
    gpu.write("run.sh", format!("{program} 6000 divergence & {program} 6000 divergence; wait"));
    let run = gpu.gputrace("--pc-sampling -- sh run.sh").said("another process");
    println!("{}", run.stderr);
    assert_eq!(gpu.table("kernel_trace.csv").rows.len(), 12_000);
    assert_eq!(
        hottest_line(&gpu, "sparse_series").text("Line"),
        faulty_line("kernel_faults.cu", "divergence")
    );
}

#[test]
fn a_gpu_that_another_tool_holds_is_traced_without_samples() {
    let gpu = OnGpu::alone();
    let mut holder = gpu
        .command("@gputrace --pmc inst_executed -d holder -- @kernel_faults 1 divergence idle")
        .spawn()
        .unwrap();
    std::thread::sleep(std::time::Duration::from_secs(3));
    let run = gpu.gputrace("--pc-sampling -- @kernel_faults 20 divergence");
    holder.wait().unwrap();
    println!("{}", run.said("held by another process").said("recorded 20 kernels").stderr);
}

#[test]
fn other_releases_of_cupti_sample_too_or_say_why_not() {
    let gpu = OnGpu::alone();
    let profile = |release, flags| {
        let cupti = cupti_folder(release);
        gpu.gputrace(&format!(
            "--cupti {} {flags} -- @kernel_faults 20 strided_load",
            cupti.display()
        ))
    };
    profile("12.1", "--pc-sampling").said("is too old for this").said("recorded 20 kernels");
    for (release, flags) in
        [("12.8", "--pc-sampling"), ("13.2", "--set source"), ("13.5", "--set source")]
    {
        println!("{release}: {}", profile(release, flags).stderr);
        assert_eq!(
            hottest_line(&gpu, "strided_load").text("Top_Stall"),
            "long_scoreboard",
            "{release}"
        );
    }
}
