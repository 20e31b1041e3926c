//! From a command line and an input file to runs.

use std::path::Path;

use gputrace_job::cli::{self, Invocation};
use gputrace_job::{Counters, InputFile, Job, Remarks, Surroundings, input_schema, jobs};
use model::Domain;
use proptest::prelude::*;

fn plan(flags: &str, file: Option<(&str, &[u8])>) -> Result<(Vec<Job>, Remarks), String> {
    let mut remarks = Remarks::default();
    let arguments = flags.split_whitespace().chain(["--", "app"]).map(Into::into).collect();
    let Invocation::Run { options, .. } =
        cli::parse(arguments, &mut remarks).map_err(|error| error.to_string())?
    else {
        panic!("not a run");
    };
    let file = file
        .map(|(name, bytes)| InputFile::parse(Path::new(name), bytes, &mut remarks))
        .transpose();
    let jobs = file
        .and_then(|file| jobs(&options, file.as_ref(), &Surroundings::default(), &mut remarks))
        .map_err(|error| error.to_string())?;
    Ok((jobs, remarks))
}

/// Each run's folder and counters.
fn runs(flags: &str, file: Option<(&str, &[u8])>) -> Vec<String> {
    let describe = |job: &Job| {
        format!(
            "{}:{}",
            job.folder,
            match job.row.as_ref().map(|row| &row.counters) {
                Some(Counters::Names(names)) => names.join(" "),
                Some(other) => format!("{other:?}"),
                None => String::new(),
            }
        )
    };
    plan(flags, file).unwrap().0.iter().map(describe).collect()
}

fn refusal(name: &str, text: &str) -> String {
    plan("", Some((name, text.as_bytes()))).unwrap_err()
}

#[test]
fn every_syntax_and_way_of_saving_gives_the_same_runs() {
    let files = [
        ("a.txt", "pmc: A b__c.sum\npmc: D\n"),
        ("a.txt", "# pmc: X\n\n\tPMC : A,\tb__c.sum; A # twice\npmc:D"),
        ("a", "pmc: A b__c.sum\npmc: D"),
        ("a.yaml", "metrics:\n  - pmc:\n      - A \n      - b__c.sum\n  - pmc: [D]\n"),
        ("a.YML", "metrics:\n\t- pmc:\n\t\t- A\n\t\t- b__c.sum\n\t- pmc: D\n"),
        ("a", "---\nmetrics:\n- pmc: A, b__c.sum\n- pmc: D"),
        ("a.json", r#"{"metrics": [{"pmc": ["A", "b__c.sum"]}, {"pmc": ["D"];}]}"#),
        (
            "a",
            "// it's a comment;\n{\"metrics\": [{\"pmc\": [\"A\"; \"b__c.sum\",]}, {\"pmc\": \"D\"},],};",
        ),
    ];
    for (name, text) in files {
        let utf16 = |unit: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
        };
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
        for bytes in
            [text.as_bytes().to_vec(), windows, utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
        {
            assert_eq!(runs("", Some((name, &bytes))), ["pmc_1:A b__c.sum", "pmc_2:D"], "{text}");
        }
    }
}

#[test]
fn folders_are_named_as_rocprofv3_names_them() {
    assert_eq!(runs("--pmc A,B", None), [":A B"]);
    assert_eq!(runs("--pmc A --pmc B", None), ["pass_1:A", "pass_2:B"]);
    assert_eq!(runs("", Some(("a.txt", b"pmc: A"))), ["pmc_1:A"]);
    assert_eq!(runs("--pmc A", Some(("a.txt", b"pmc: B"))), ["pass_1:A", "pmc_2:B"]);
    assert_eq!(runs("", Some(("a.yaml", b"jobs: [{pmc: A}]"))), ["pass_1:A"]);
    assert_eq!(runs("", Some(("a.yaml", b"jobs: [{sys_trace: True}]"))), [":"]);
    assert_eq!(
        runs("", Some(("a.yaml", b"jobs: [{stats: yes}, {pmc: A}]"))),
        ["pass_1:", "pass_2:A"]
    );
}

#[test]
fn aggregates_fill_only_what_is_unset() {
    let domains = |flags| plan(flags, None).unwrap().0.remove(0).request.domains;
    let everything = domains("--sys-trace");
    let runtime = domains("-r");
    assert_eq!((everything.len(), runtime.len()), (13, 8));
    assert_eq!(domains("--cuda-trace"), [Domain::RuntimeApi, Domain::CompilerApi].into());
    assert_eq!(domains("-s --hsa-trace=no"), &runtime | &domains("--hip-trace"));
    assert_eq!(domains("--driver-trace OFF -s --hip-compiler-trace=no"), runtime);
    assert_eq!(everything, &domains("-r --hip-trace") | &domains("--hsa-trace"));
}

#[test]
fn the_command_line_wins_with_a_note() {
    let (jobs, remarks) = plan(
        "-d flag -s",
        Some(("a.yaml", b"jobs: [{output_directory: file, output_file: 1.10, att: true}]")),
    )
    .unwrap();
    assert_eq!(
        (jobs[0].directory.to_str(), jobs[0].output.prefix.as_deref()),
        (Some("flag"), Some("1.10"))
    );
    assert_eq!(
        remarks.notes,
        ["--output-directory on the command line overrides `output_directory` in the input file"]
    );
    assert_eq!(remarks.warnings, ["--att is not supported, and is ignored"]);
}

#[test]
fn refusals_give_the_place_and_the_cause() {
    for (name, text, expected) in [
        ("a.txt", "pmc: A\n  SQ_WAVES\n", "a.txt:2:3: expected a line such as"),
        ("a.txt", "pmc:\n", "a.txt:1:1: `pmc`: it names no counter"),
        ("a.txt", "# nothing\n", "a.txt:1:1: the file has no `pmc:` line"),
        ("a.json", "{\"jobs\": [\n {\"pmc\": [\"A\" \"B\"]}]}", "a.json:2:14: malformed JSON"),
        (
            "a.json",
            r#"{"jobs": [{"stats": true, "stats": false}]}"#,
            "a.json:1:27: `stats` is set twice",
        ),
        ("a.yaml", "jobs:\n  - pmc: [A\n", "a.yaml:2:10: malformed YAML"),
        (
            "a.yaml",
            "jobs:\n  - kernal_trace: true\n",
            "a.yaml:2:5: unknown key `kernal_trace`. Nearest: kernel_trace",
        ),
        (
            "a.yaml",
            "jobs:\n  - stats: maybe\n",
            "a.yaml:2:5: `stats`: `maybe` is neither true nor false",
        ),
        ("a.yaml", "jobs:\n  - output_file: ../up\n", "leads out of the output folder"),
        ("a.yaml", "metrics: []", "a.yaml:1:1: `metrics` is empty"),
        ("a.yaml", "", "must begin with `jobs:` or `metrics:`"),
    ] {
        let refusal = refusal(name, text);
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn oversized_files_are_refused() {
    assert!(refusal("a.txt", &"#".repeat(2 << 20)).contains("larger than 1 MiB"));
    assert!(refusal("a.json", &"[".repeat(100_000)).contains("nested more than 32 deep"));
    assert!(refusal("a.yaml", &"[".repeat(100_000)).contains("malformed YAML"));
    let level = |n: u32| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    assert!(
        refusal("a.yaml", &format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>()))
            .contains("malformed YAML")
    );
}

#[test]
fn the_published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../schemas/input.schema.json");
    let schema = serde_json::to_string_pretty(&input_schema()).unwrap() + "\n";
    if std::env::var_os("UPDATE_SCHEMAS").is_some() {
        std::fs::write(path, &schema).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == schema, "run again with UPDATE_SCHEMAS=1");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

    #[test]
    fn any_text_is_read_or_refused_by_place(
        name in prop::sample::select(vec!["a.txt", "a.json", "a.yaml"]),
        pieces in prop::collection::vec(r#"jobs|metrics|pmc|A|é|1|//|/\*|[\[\]{}:;,"'\\#&*\n\t -]"#, 0..24),
    ) {
        match plan("", Some((name, pieces.concat().as_bytes()))) {
            Ok((jobs, _)) => prop_assert!(!jobs.is_empty()),
            Err(refusal) => prop_assert!(refusal.starts_with(&format!("{name}:")), "{refusal}"),
        }
    }

    #[test]
    fn any_rows_read_back_from_every_syntax(
        rows in prop::collection::vec(prop::collection::btree_set("[A-Z]{2}_[a-z_]{1,8}(\\.sum)?", 1..5), 1..4),
        separator in prop::sample::select(vec![" ", ",", "|", " + ", ", ", "\t", " ,\t"]),
        ending in prop::sample::select(vec!["\n", "\r\n", "\n\n", " # why\n"]),
    ) {
        let joined = |separator| rows.iter().map(move |row| Vec::from_iter(row.clone()).join(separator));
        let expected: Vec<_> = (1..).zip(joined(" ")).map(|(number, row)| format!("pmc_{number}:{row}")).collect();
        let lines = |before: &str, after: &str| {
            joined(separator).map(|row| format!("{before}{row}{after}{ending}")).collect::<String>()
        };
        let jobs: Vec<_> = rows.iter().map(|row| serde_json::json!({ "pmc": row })).collect();
        for text in [
            lines("pmc: ", ""),
            format!("metrics:\n{}", lines("- pmc: '", "'")),
            serde_json::json!({ "metrics": jobs }).to_string(),
        ] {
            prop_assert_eq!(&runs("", Some(("input", text.as_bytes()))), &expected, "{}", text);
        }
    }

    #[test]
    fn any_bytes_are_read_or_refused(bytes in prop::collection::vec(any::<u8>(), 0..64), mark in 0..4usize) {
        let bytes = [[&[][..], b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"][mark], &bytes].concat();
        prop_assert!(plan("", Some(("input", &bytes))).unwrap_err().contains("input"));
    }

    #[test]
    fn a_flag_and_its_key_make_the_same_job(
        options in prop::sample::subsequence(vec![
            ("sys_trace", "yes"), ("hsa_trace", "off"), ("stats", "1"), ("kernel_rename", "true"), ("agent_index", "absolute"),
            ("collection_period", "1:0.5:2"), ("collection_period_unit", "msec"), ("output_format", "json"), ("launch_count", "7"),
            ("output_file", "%tag%-x"), ("processes", "^a"), ("minimum_output_data", "4"), ("preload", "libm.so.6"),
            ("summary_groups", "A|B"), ("log_level", "info"), ("live_file", "lines"), ("group_by_queue", "n"),
        ], 1..8),
    ) {
        let flags: String = options.iter().map(|(key, value)| format!("--{} {value} ", key.replace('_', "-"))).collect();
        let keys: String = options.iter().map(|(key, value)| format!("  {key}: '{value}'\n")).collect();
        let file = format!("jobs:\n-\n{keys}");
        prop_assert_eq!(plan(&flags, None).unwrap().0, plan("", Some(("a.yaml", file.as_bytes()))).unwrap().0);
    }
}

#[test]
fn groups_rotate_within_one_run() {
    let file = b"jobs:\n  - pmc_groups: [[A, B], [C]]\n    pmc_group_interval: 2\n";
    assert_eq!(
        runs("", Some(("a.yml", file))),
        [r#":Rotation { turns: [["A", "B"], ["C"]], interval: 2 }"#]
    );
}

#[test]
fn iteration_ranges_are_read_in_every_spelling() {
    let ranges = |flags, file: Option<&str>| {
        plan(flags, file.map(|text| ("a.yaml", text.as_bytes())))
            .map(|(mut jobs, _)| jobs.remove(0).request.filter.iterations)
    };
    let expected = Ok(vec![1..=1, 3..=3, 8..=12]);
    assert_eq!(ranges("--kernel-iteration-range [1, 3, [8-12]]", None), expected);
    assert_eq!(ranges("", Some("jobs: [{kernel_iteration_range: [1, 3, [8-12]]}]")), expected);
    assert_eq!(
        ranges("", Some("jobs: [{kernel_iteration_range: '1,3 8-12', kernel_exclude_regex: ''}]")),
        expected
    );
    for wrong in [
        "--kernel-iteration-range 0",
        "--kernel-iteration-range 5-2",
        "--kernel-iteration-range 3-",
    ] {
        assert!(ranges(wrong, None).unwrap_err().contains("They count from 1"));
    }
}
