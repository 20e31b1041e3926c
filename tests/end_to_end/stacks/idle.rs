//! Idle time goes to what the host was doing. Each cause lasts far longer than a sample, so no exact time is relied on.

use gputrace_tests::Row;

use super::{profile_script, run, with_hip};

#[track_caller]
fn assert_mostly(gap: &Row, column: &str) {
    assert!(2 * gap.integer(column) > gap.integer("IdleNs"), "{column} in {gap:?}");
}

#[test]
fn python_is_sampled_while_it_waits_or_collects_garbage() {
    let sandbox = with_hip();
    let script = "\
import gc, queue, threading
batches = queue.Queue()
threading.Timer(0.3, lambda: [batches.put(1), batches.put(None)]).start()
hip.hipLaunchKernel(1)
for batch in iter(batches.get, None):
    hip.hipLaunchKernel(1)
objects = [[] for _ in range(300_000)]
hip.hipLaunchKernel(1)
for _ in range(10): gc.collect()
hip.hipLaunchKernel(1)";
    profile_script(&sandbox, "", script).said("for the host at app.py:6. It was blocked");
    let gaps = sandbox.table("idle_stats.csv");
    let longest_at = |line: u32| {
        let place = format!("app.py:{line}");
        gaps.rows.iter().find(|gap| gap.text("Source").ends_with(&place)).unwrap()
    };
    assert_mostly(longest_at(6), "BlockedNs");
    assert_mostly(longest_at(10), "GarbageCollectionNs");
    let waiting = sandbox.table("source_stats.csv").only("Line", "6");
    assert_eq!(waiting.cells("Kernels LibraryFunction"), "0 Queue.get");
    assert!(2 * waiting.integer("IdleNs") > longest_at(6).integer("IdleNs"));
}

#[test]
fn a_stack_that_changes_under_the_sampler_is_not_taken_for_library_code() {
    let sandbox = with_hip();
    // `ast.walk` enters and leaves the library's generators millions of times a second.
    let script = "\
import ast
tree = ast.parse(open(ast.__file__).read())
hip.hipLaunchKernel(1)
for _ in range(40): sum(1 for _ in ast.walk(tree))
hip.hipLaunchKernel(1)";
    profile_script(&sandbox, "", script);
    let lines = sandbox.table("source_stats.csv");
    assert_eq!(lines.rows[0].text("Line"), "5");
    assert_eq!(lines.with("File", "(library code)").rows, []);
}

#[test]
fn a_gap_that_a_new_thread_ends_goes_to_the_thread_that_was_in_the_users_code() {
    let sandbox = with_hip();
    let script = "\
import threading
hip.hipLaunchKernel(1)
time.sleep(0.3)
threading.Thread(target=lambda: hip.hipLaunchKernel(1)).start()";
    profile_script(&sandbox, "", script).said("for the host at app.py:4. It was blocked");
}

#[test]
fn native_code_gets_the_calls_around_the_gap_and_its_sleep_is_not_interrupted() {
    let sandbox = with_hip();
    let source = "\
#include <unistd.h>
void hipLaunchKernel(int);
int main(void) {
  hipLaunchKernel(1);
  int was_interrupted = usleep(300000);
  hipLaunchKernel(1);
  return was_interrupted;
}";
    sandbox.write("app.c", source);
    run(&sandbox, "cc -O2 -g app.c ./libamdhip64.so -o app");
    sandbox
        .gputrace("--rocm-root rocm -- ./app")
        .said("between app.c:4 and app.c:6. It was blocked");
    assert_mostly(&sandbox.table("idle_stats.csv").rows[0], "BlockedNs");
}
