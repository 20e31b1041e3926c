//! Needs Java. `cargo xtask spark-test` runs it.

#[test]
fn sparks_answers_equal_our_own_statistics() {
    gputrace_tests::clusters::check_queries("spark");
}
