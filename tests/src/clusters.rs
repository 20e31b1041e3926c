//! The queries of docs/clusters.md, held against gputrace's own statistics.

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

    let (ranks, real) = (Sandbox::default(), Sandbox::default());
    made_up::job(&ranks.path("out"), 6, 4);
    for rank in 0..6 {
        ranks.gputrace(&format!("report out/rank_{rank} -f parquet"));
    }
    real.add_capture("training", "out");
    real.gputrace("report out -f parquet");
    for sandbox in [&ranks, &real] {
        sandbox.gputrace("report out -d ours -f csv --stats");
        let [_, summary, by_rank] = oracles::sql(sandbox, engine, [view, kernels, stragglers]);
        let ours = sandbox.table("ours/kernel_stats.csv").rows.into_iter().map(|row| {
            let figures = ["Calls", "TotalDurationNs", "MinNs", "MaxNs"]
                .map(|column| json!(row.integer(column)));
            Value::from_iter([json!(row.text("Name"))].into_iter().chain(figures))
        });
        assert_eq!(summary, Value::from_iter(ours));
        if sandbox.path("ours/rank_stats.csv").exists() {
            let mut ours = sandbox.table("ours/rank_stats.csv").rows;
            ours.sort_by_key(|row| row.integer("CommunicationNs"));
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
