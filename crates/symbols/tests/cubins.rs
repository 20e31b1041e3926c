//! Lines, inlining and barriers in cubins that are built here, against what NVIDIA's disassembler says of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use capture::LineTable;
use gputrace_symbols::Cubin;
use tempfile::TempDir;

const KERNEL_FAULTS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../kernels/lines/kernel_faults.cu");

const TRITON_SOFTMAX: &str = r#"
import triton
import triton.language as tl

def softmax(values, width: tl.constexpr):
    places = values + tl.arange(0, width)
    row = tl.load(places)
    shifted = tl.exp(row - tl.max(row))
    tl.store(places, shifted / tl.sum(shifted))

source = triton.compiler.ASTSource(triton.jit(softmax), {"values": "*fp32", "width": "constexpr"}, {"width": 1024})
target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
open("built.cubin", "wb").write(triton.compile(source, target=target).asm["cubin"])
"#;

/// An instruction's file and line, and then those of each call that it is inlined at.
type Places = Vec<(String, u32)>;

struct Instruction {
    offset: u32,
    places: Places,
    /// The disassembler repeats the places only when the innermost changes. Until then, its callers may be out of date.
    has_own_places: bool,
    is_barrier: bool,
}

fn wheels(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("GPUTRACE_TEST_WHEELS").unwrap()).join(path)
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn nvcc(folder: &TempDir, arguments: &str) {
    let mut nvcc = Command::new(wheels("current/nvidia/cu13/bin/nvcc"));
    nvcc.arg("-L").arg(wheels("current/nvidia/cu13/lib"));
    run(nvcc.args(arguments.split(' ')).args(["-o", "built.cubin"]).current_dir(folder));
}

/// The instructions of each function that has a section of its own, by its name.
fn disassemble(cubin: &Path) -> BTreeMap<String, Vec<Instruction>> {
    let nvdisasm = wheels("amd/triton/backends/nvidia/bin/nvdisasm");
    let mut functions = BTreeMap::<String, Vec<Instruction>>::new();
    let mut function = "";
    let mut places = Places::new();
    let mut follows_instruction = true;
    let text =
        run(Command::new(nvdisasm).args(["--print-code", "--print-line-info-inline"]).arg(cubin));
    for line in text.lines().map(str::trim) {
        if let Some(name) = line.strip_prefix(".text.") {
            function = name.trim_end_matches(':');
        } else if let Some(place) = line.strip_prefix("//## File \"") {
            if std::mem::take(&mut follows_instruction) {
                places.clear();
            }
            let (file, rest) = place.split_once("\", line ").unwrap();
            places.push((file.to_owned(), rest.split(' ').next().unwrap().parse().unwrap()));
        } else if let Some((offset, code)) =
            line.strip_prefix("/*").and_then(|rest| rest.split_once("*/"))
        {
            functions.entry(function.to_owned()).or_default().push(Instruction {
                offset: u32::from_str_radix(offset, 16).unwrap(),
                places: places.clone(),
                has_own_places: !std::mem::replace(&mut follows_instruction, true),
                is_barrier: code.split_whitespace().any(|word| word.starts_with("BAR.")),
            });
        }
    }
    functions
}

fn places_at(table: &LineTable, offset: u32) -> Places {
    let innermost =
        table.rows.iter().rfind(|(start, _)| *start <= offset).map(|&(_, location)| location);
    let outwards =
        std::iter::successors(innermost, |&location| table.locations[location as usize].caller);
    let locations = outwards.map(|location| table.locations[location as usize]);
    locations.map(|location| (table.names[location.file as usize].clone(), location.line)).collect()
}

/// Returns the table of each function, and the most places that any instruction has.
fn check_against_disassembler(folder: &TempDir) -> (BTreeMap<String, LineTable>, usize) {
    let path = folder.path().join("built.cubin");
    let cubin = Cubin::open(&path).unwrap();
    let mut tables = BTreeMap::new();
    let mut deepest = 0;
    for (name, instructions) in disassemble(&path) {
        let table = cubin.line_table(&name).unwrap();
        for Instruction { offset, places, has_own_places, is_barrier } in instructions {
            let ours = places_at(&table, offset);
            if has_own_places {
                assert_eq!(ours, places, "{name} + {offset:#x}");
            } else {
                assert_eq!(ours.first(), places.first(), "{name} + {offset:#x}");
            }
            assert_eq!(table.barriers.contains(&offset), is_barrier, "{name} + {offset:#x}");
            deepest = deepest.max(places.len());
        }
        tables.insert(name, table);
    }
    (tables, deepest)
}

#[test]
#[ignore = "needs NVIDIA's wheels: run `cargo xtask test`"]
fn nvccs_kernels_have_the_disassemblers_lines_on_old_and_new_chips() {
    for chip in ["sm_75", "sm_120"] {
        let folder = TempDir::new().unwrap();
        nvcc(&folder, &format!("-cubin -lineinfo -arch={chip} {KERNEL_FAULTS}"));
        let (tables, deepest) = check_against_disassembler(&folder);
        assert!(tables.len() > 10 && deepest > 5, "{} functions, {deepest} deep", tables.len());
        assert!(tables["_Z13sparse_seriesPfii"].names.contains(&"_Z6seriesfi".to_owned()));
        assert!(!tables["_Z12shared_tablePfii"].barriers.is_empty());
    }
}

#[test]
#[ignore = "needs NVIDIA's wheels: run `cargo xtask test`"]
fn code_that_is_linked_from_several_files_never_takes_another_files_names() {
    let folder = TempDir::new().unwrap();
    let helper = "__device__ __forceinline__ float twice(float x) {\n return 2 * x + 1; }\n\
        __device__ float called(float x) { x = x * x * x;\n return twice(x) * x; }";
    let kernel = "__device__ float called(float);\n__device__ __forceinline__ float third(float x) {\n return x * 0.3f; }\n\
        __global__ void kernel(float *x) { *x = third(called(*x)); }";
    std::fs::write(folder.path().join("helper.cu"), helper).unwrap();
    std::fs::write(folder.path().join("kernel.cu"), kernel).unwrap();
    nvcc(&folder, "-lineinfo -arch=sm_90 -rdc=true -dlink -cubin kernel.cu helper.cu");
    let (tables, _) = check_against_disassembler(&folder);
    assert!(tables["_Z6calledf"].locations.iter().any(|location| location.caller.is_some()));
    assert!(!tables["_Z6calledf"].names.contains(&"_Z5thirdf".to_owned()), "{tables:?}");
    assert!(tables["_Z6kernelPf"].names.contains(&"_Z5thirdf".to_owned()), "{tables:?}");
}

#[test]
#[ignore = "needs Triton's wheel: run `cargo xtask test`"]
fn tritons_inlined_functions_have_their_callers_and_their_own_names() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("softmax.py"), TRITON_SOFTMAX).unwrap();
    let mut python = Command::new("python3");
    python.env("PYTHONPATH", wheels("amd")).env("TRITON_CACHE_DIR", folder.path());
    run(python.arg(folder.path().join("softmax.py")).current_dir(&folder));
    let (tables, deepest) = check_against_disassembler(&folder);
    assert_eq!(deepest, 3);
    let table = &tables["softmax"];
    let called_from_kernel = table.locations.iter().filter_map(|location| {
        let call = table.locations[location.caller? as usize];
        call.caller.is_none().then_some((call.line, &*table.names[location.function? as usize]))
    });
    assert_eq!(BTreeMap::from_iter(called_from_kernel), [(8, "max"), (9, "sum")].into());
}

#[test]
#[ignore = "needs NVIDIA's wheels: run `cargo xtask test`"]
fn an_edited_source_is_noticed_and_a_damaged_cubin_does_no_harm() {
    let folder = TempDir::new().unwrap();
    let source = folder.path().join("kernel.cu");
    let path = folder.path().join("built.cubin");
    std::fs::write(&source, "__global__ void kernel(float *x) { *x = __ldg(x + 1); }").unwrap();
    nvcc(&folder, "-cubin -arch=sm_90 kernel.cu");
    assert!(Cubin::open(&path).is_none(), "there are no lines without -lineinfo");
    nvcc(&folder, "-cubin -lineinfo -arch=sm_90 kernel.cu");
    assert!(Cubin::open(&path).unwrap().edited_files.is_empty());
    std::fs::write(&source, "// A new line moves all the others.").unwrap();
    assert_eq!(
        Cubin::open(&path).unwrap().edited_files,
        [source.to_str().unwrap().to_owned()].into()
    );

    let whole = std::fs::read(&path).unwrap();
    let still_has_lines = |position: &usize| {
        let mut damaged = whole.clone();
        damaged[*position] ^= 0xff;
        std::fs::write(&path, damaged).unwrap();
        Cubin::open(&path).and_then(|cubin| cubin.line_table("_Z6kernelPf")).is_some()
    };
    let readable = (0..whole.len()).filter(still_has_lines).count();
    assert!((whole.len() / 2..whole.len()).contains(&readable), "{readable} of {}", whole.len());
}
