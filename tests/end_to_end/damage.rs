//! A damaged capture is reported or refused, and never crashes the reader. `GPUTRACE_FUZZ_CASES`
//! makes the run longer.

use std::fs;
use std::path::PathBuf;

use capture::{Capture, ProcessReader};
use gputrace_tests::Sandbox;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const HEADER_BYTES: usize = 16;

fn files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let run = Capture::open(&sandbox.path("capture.gputrace")).unwrap().run_path(0);
    assert_eq!(ProcessReader::of_running(&run).unwrap().len(), 1);
    let process = fs::read_dir(run).unwrap().flatten().find(|entry| entry.path().is_dir()).unwrap();
    let mut files: Vec<_> =
        fs::read_dir(process.path()).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

/// The content of each chunk in a compressed file, apart from its index.
fn unpack(mut bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut contents = Vec::new();
    while !bytes.is_empty() {
        let (chunk, rest) = bytes
            .split_at(HEADER_BYTES + u32::from_le_bytes(bytes[4..8].try_into().unwrap()) as usize);
        if !chunk.starts_with(b"GTCx") {
            contents.push(zstd::decode_all(&chunk[HEADER_BYTES..]).unwrap());
        }
        bytes = rest;
    }
    contents
}

/// Wraps `content` as a page, because a page has no checksum to catch the damage.
fn page(content: &[u8]) -> Vec<u8> {
    let length = (content.len() as u32).to_le_bytes();
    [b"GTCp", &length, &length, &[0; 4], content].concat()
}

fn report(sandbox: &Sandbox) -> gputrace_tests::Finished {
    sandbox
        .attempt("report . -f csv json pftrace rocpd --stats --calls --explain -S --kernel-rename")
}

/// The settings of a property test that runs the binary, and so can afford few cases.
pub fn seeded(usual_cases: u32) -> ProptestConfig {
    let cases =
        std::env::var("GPUTRACE_FUZZ_CASES").map_or(usual_cases, |cases| cases.parse().unwrap());
    let rng_seed = prop::test_runner::RngSeed::Fixed(1);
    ProptestConfig {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 32,
        ..Default::default()
    }
}

/// The first six have format 1, and the rest format 2.
const CAPTURES: &[&str] = &[
    "mixed",
    "steps",
    "scratch",
    "graph-counters",
    "regions",
    "overlap",
    "advice/slow-loader",
    "kernels/memory-set",
    "kernels/no-lines",
    "kernels/triton",
];

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_flipped_bit_or_a_cut_is_noticed(capture in select(CAPTURES), file: Index, at: Index, bit in 0..9u32) {
        let sandbox = Sandbox::with_capture(capture);
        let path = file.get(&files(&sandbox)).clone();
        let mut bytes = fs::read(&path).unwrap();
        // The damage lands in the first chunk's payload.
        let at = HEADER_BYTES + at.index(u32::from_le_bytes(bytes[4..8].try_into().unwrap()) as usize);
        match 1u8.checked_shl(bit) {
            Some(mask) => bytes[at] ^= mask,
            None => bytes.truncate(at),
        }
        fs::write(path, bytes).unwrap();
        report(&sandbox).succeeded().said("of the capture could not be read");
    }

    #[test]
    fn wrong_content_never_crashes_it(
        capture in select(CAPTURES),
        file: Index,
        changes in prop::collection::vec((any::<Index>(), any::<Index>(), any::<u8>(), 1..12usize), 1..6),
    ) {
        let sandbox = Sandbox::with_capture(capture);
        let path = file.get(&files(&sandbox)).clone();
        let mut contents = unpack(&fs::read(&path).unwrap());
        prop_assume!(!contents.is_empty());
        for (chunk, at, byte, repeats) in changes {
            let content = chunk.get_mut(&mut contents);
            if path.ends_with("facts") || path.ends_with("metadata") {
                // Only a digit is replaced, with other digits, so that the content is still JSON.
                let digits: Vec<_> = (0..content.len()).filter(|&at| content[at].is_ascii_digit()).collect();
                let at = *at.get(&digits);
                content.splice(at..=at, vec![b'0' + byte % 10; repeats]);
            } else {
                let at = at.index(content.len());
                content.iter_mut().skip(at).take(if byte % 2 == 0 { 1 } else { repeats }).for_each(|old| *old = byte);
            }
        }
        fs::write(path, contents.iter().flat_map(|content| page(content)).collect::<Vec<_>>()).unwrap();
        let finished = report(&sandbox);
        prop_assert!([0, 125].contains(&finished.status), "{}", finished.stderr);
    }
}
