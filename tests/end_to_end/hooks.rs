//! The injector's hooks on `exec`, exits and signals, which wake only once a GPU runtime has started.
//! A double starts them here. That the flush saves real records is for the GPU tests to show.

use gputrace_tests::{Finished, Sandbox, oracles};

fn with_double() -> Sandbox {
    add_double(Sandbox::default())
}

pub fn add_double(sandbox: Sandbox) -> Sandbox {
    let double = include_str!("../doubles/locking_cupti.c");
    let tables = [
        include_str!("../../crates/cupti/src/api.rs"),
        include_str!("../../crates/cupti/src/driver.rs"),
    ];
    let names = tables
        .into_iter()
        .flat_map(str::lines)
        .filter_map(|line| line.strip_prefix("        fn cu")?.split('(').next());
    let stubs = names
        .filter(|name| !double.contains(&format!("cu{name}(")))
        .map(|name| format!("int cu{name}() {{ return 0; }}\n"));
    sandbox.write("double.c", stubs.fold(double.to_owned(), |source, stub| source + &stub));
    sandbox.write("hooked.c", include_str!("../doubles/hooked.c"));
    for line in [
        "cc -shared -fPIC double.c -o libcuda.so.1",
        "cc hooked.c libcuda.so.1 -pthread -ldl -o hooked",
    ] {
        sandbox.run(line).succeeded();
    }
    sandbox
}

/// Runs a program that ends in the way that `how` names. Also returns whether the process got to flush.
fn end(sandbox: &Sandbox, how: &str) -> (Finished, bool) {
    let line = "env --default-signal LD_LIBRARY_PATH=. A=inherited @gputrace --cupti libcuda.so.1 -- ./hooked";
    let finished = Finished::of(sandbox.command(line).arg(how));
    assert!(!finished.stderr.contains("not recorded"), "{}", finished.stderr);
    let flushed = !finished.stderr.contains("did not finish recording");
    (finished, flushed)
}

#[test]
fn every_form_of_exec_flushes_and_keeps_its_arguments() {
    let sandbox = with_double();
    for (forms, environment) in
        [("execl execlp execv execvp", "inherited"), ("execle execve execvpe fexecve", "own")]
    {
        for form in forms.split(' ') {
            let (finished, flushed) = end(&sandbox, form);
            assert_eq!(
                (finished.succeeded().stdout, flushed),
                (format!("{environment} 1 2 3 4 5 6 7\n"), true),
                "{form}"
            );
        }
    }
    let (finished, flushed) = end(&sandbox, "failed-exec");
    assert_eq!((finished.exited(128 + 9).stdout.as_str(), flushed), ("refused\n", false));
}

#[test]
fn each_ending_flushes_and_keeps_its_status() {
    let sandbox = with_double();
    for (how, status) in [
        ("quick-exit", 4),
        ("abort", 128 + 6),
        ("crash", 128 + 11),
        ("crash-beside-exit", 128 + 11),
        ("signal-in-a-launch", 128 + 15),
        ("signal-in-a-sleep", 128 + 15),
        ("cancelled", 7),
        ("restored-default", 128 + 2),
        ("one-shot", 128 + 15),
        ("unseen", 0),
        ("forked", 0),
    ] {
        let (finished, flushed) = end(&sandbox, how);
        assert_eq!(
            (finished.status, finished.stdout.as_str(), flushed),
            (status, "", true),
            "{how}"
        );
    }
}

#[test]
fn a_thread_that_is_let_go_cannot_put_off_its_end() {
    let finished = end(&with_double(), "blocked-when-let-go").0;
    assert_eq!(finished.exited(128 + 15).stdout, "");
}

#[test]
fn a_crash_that_holds_the_lock_still_ends_the_program() {
    let (finished, flushed) = end(&with_double(), "crash-in-a-launch");
    assert_eq!((finished.status, flushed), (128 + 11, false));
}

#[test]
fn a_programs_own_subscription_reaches_the_real_cupti() {
    const SCRIPT: &str = "
import ctypes, sys
cupti, handle = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
print(*(library.cuptiSubscribe(None, None, None) for library in (cupti, ctypes.CDLL(None))))";
    let sandbox = Sandbox::default();
    let mut command = sandbox.command("@gputrace --marker-trace -- python3 -c");
    command.arg(SCRIPT).arg(oracles::wheels("current/nvidia/cu13/lib/libcupti.so.13"));
    let printed = Finished::of(&mut command).succeeded().stdout;
    let (direct, hooked) = printed.trim().split_once(' ').unwrap();
    // 15 is what the hook says when it finds no library.
    assert!(direct == hooked && hooked != "15", "{printed}");
}
