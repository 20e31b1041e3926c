//! The queries of docs/clusters.md, compared with gputrace's own statistics.

use serde_json::{Value, json};

use crate::{Sandbox, made_up, oracles};

/// `engine` is `duckdb` or `spark`.
pub fn check_queries(engine: &str) {
    let blocks = include_str!("../../docs/clusters.md")
        .split("```sql\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap());
    let [duckdb, spark, kernels, stragglers] = blocks.collect::<Vec<_>>().try_into().unwrap();
    let view = if engine == "spark" { spark } else { duckdb };

    let [ranks, one_silent, real] = [(); 3].map(|()| Sandbox::default());
    for sandbox in [&ranks, &one_silent] {
        made_up::job(&sandbox.path("out"), 6, 4);
    }
    one_silent.edit("out/rank_2/capture.gputrace/manifest.json", |it| {
        it["runs"][0]["request"]["filter"]["exclude"] = json!("nccl")
    });
    for rank in 0..6 {
        ranks.gputrace(&format!("report out/rank_{rank} -f parquet"));
        one_silent.gputrace(&format!("report out/rank_{rank} -f parquet -o named"));
    }
    real.add_capture("training", "out");
    real.gputrace("report out -f parquet");
    for sandbox in [&ranks, &one_silent, &real] {
        sandbox.gputrace("report out -d ours -f csv --stats");
        let [_, summary, by_rank] = oracles::sql(sandbox, engine, [view, kernels, stragglers]);
        let ours = sandbox.table("ours/kernel_stats.csv").rows.into_iter().map(|row| {
            let figures = ["Calls", "TotalDurationNs", "MinNs", "MaxNs"]
                .map(|column| json!(row.integer(column)));
            Value::from_iter([json!("local"), json!(row.text("Name"))].into_iter().chain(figures))
        });
        assert_eq!(summary, Value::from_iter(ours));
        if sandbox.path("ours/rank_stats.csv").exists() {
            let mut ours = sandbox.table("ours/rank_stats.csv").rows;
            // In these jobs a rank communicates for whatever is left of each step.
            ours.sort_by_key(|row| std::cmp::Reverse(row.integer("ComputeNs")));
            assert_eq!(ours[0].cells("Rank Straggler"), "4 1");
            let ours = ours.iter().map(|row| {
                json!([
                    "local",
                    row.integer("Rank"),
                    row.integer("ComputeNs"),
                    row.integer("CommunicationNs")
                ])
            });
            assert_eq!(by_rank, Value::from_iter(ours));
        }
    }
}
