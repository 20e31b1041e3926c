//! Reports of a real training run of a Llama with six layers, which was recorded with `--pytorch`.

use gputrace_tests::Sandbox;

#[test]
fn lines_operators_and_modules_account_for_the_same_time_as_the_traces() {
    let sandbox = Sandbox::with_capture("llama");
    sandbox.gputrace("report . --stats");
    let traces = ["kernel", "memory_copy", "memory_set"];
    let traced: u64 = traces
        .iter()
        .map(|name| sandbox.table(&format!("{name}_trace.csv")).total("Duration"))
        .sum();
    let lines = sandbox.table("source_stats.csv");
    assert_eq!(lines.total("GpuDurationNs"), traced);
    assert_eq!(sandbox.table("operator_stats.csv").total("GpuDurationNs"), traced);
    assert_eq!(lines.total("IdleNs"), sandbox.table("gpu_stats.csv").total("IdleNs"));

    let call_of_model = lines.only("LibraryFunction", "LlamaForCausalLM.forward");
    let modules = sandbox.table("module_stats.csv");
    let costs = "Kernels GpuDurationNs BackwardGpuDurationNs";
    assert_eq!(modules.only("Path", "LlamaForCausalLM").cells(costs), call_of_model.cells(costs));
    assert_eq!(modules.total("ExclusiveGpuDurationNs"), call_of_model.integer("GpuDurationNs"));
}

#[test]
fn a_budget_counts_a_module_inside_another_once() {
    let sandbox = Sandbox::with_capture("llama");
    sandbox.gputrace("report . --stats");
    let layer = sandbox.table("module_stats.csv").only("Path", "model.layers.3").integer("Kernels");
    let exactly = |launches| format!("{{launches: {{min: {launches}, max: {launches}}}}}");
    // Each of the four steps has three products for the head, and for each of a layer's seven matrices.
    let budget = format!(
        "modules:\n  'layers\\.3': {}\noperators:\n  'aten::mm': {{launches: {{min: {}}}}}\n",
        exactly(layer),
        4 * 3 * (1 + 6 * 7)
    );
    sandbox.write("budget.yaml", budget);
    sandbox.gputrace("check --budget budget.yaml .");
}
