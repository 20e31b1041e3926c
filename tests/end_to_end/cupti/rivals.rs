//! Another profiler in the program takes nothing from gputrace, however it finds CUPTI.

use gputrace_tests::Finished;
use gputrace_tests::cuda::double::Double;

/// A program whose own profiler runs twice: from before CUDA starts to the third launch, and from the sixth to the ninth.
const PLAYER: &str = "
void replay(void (*)(int)), start_profile(void), stop_profile(void);
void before_launch(int launch) {
  if (launch == 5) start_profile();
  if (launch == 2 || launch == 8) stop_profile();
}
int main() { start_profile(); replay(before_launch); }";

/// `library` is the rival's file name. If it `looks_up` CUPTI's functions, it does so in a copy of its own.
fn run_beside(library: &str, looks_up: bool, flags: &str) -> Finished {
    let double = Double::usual();
    let cupti = double.install("13.0", if looks_up { "private" } else { "cupti/lib" });
    let linking = if looks_up { "-DLOOK_UP -ldl" } else { &cupti };
    let here = double.path("");
    let folders = format!("-Wl,-rpath,{0}:{0}/cupti/lib", here.display());
    double.write("kineto.c", include_str!("../../doubles/cupti/kineto.c"));
    double.write("player.c", PLAYER);
    double.compile(&format!("-shared -fPIC kineto.c {linking} {folders} -o {library}"));
    double.compile(&format!("player.c {library} {folders} -o player"));
    let mut command =
        double.command_playing("vector-ops.trace", &format!("@gputrace {flags} -- ./player"));
    Finished::of(command.env("RIVAL_CUPTI", cupti)).succeeded()
}

#[test]
fn every_record_is_kept_and_there_is_one_warning() {
    for (library, looks_up, tool) in [
        ("libtorch_cpu.so", false, "torch.profiler"),
        ("xla_cuda_plugin.so", true, "jax.profiler"),
        ("libproton.so", true, "Proton"),
        ("libother.so", false, "a profiler in libother.so"),
    ] {
        let finished = run_beside(library, looks_up, "--sys-trace --strict")
            .said(&format!("the program started {tool}, which"))
            .said("recorded 16 kernels, 6 copies")
            .printed("the rival took 0 buffers, after 0 refusals");
        assert_eq!(finished.stderr.matches("warning").count(), 1, "{}", finished.stderr);
    }
}

#[test]
fn a_run_that_leaves_the_gpu_alone_leaves_cupti_to_the_program() {
    for looks_up in [false, true] {
        let finished = run_beside("libother.so", looks_up, "--marker-trace").without_warnings();
        assert!(
            finished
                .printed("after 0 refusals")
                .stdout
                .lines()
                .all(|line| !line.contains("took 0"))
        );
    }
}

#[test]
fn look_ups_that_depend_on_their_caller_are_unchanged() {
    const WRAPPER: &str = "
#define _GNU_SOURCE
#include <dlfcn.h>
int answer(void) { return 1 + ((int (*)(void))dlsym(RTLD_NEXT, \"answer\"))(); }";
    const MAIN: &str = "
#include <dlfcn.h>
#include <stdio.h>
int answer(void);
int main() {
  void *missing = dlsym(dlopen(\"libinner.so\", RTLD_LAZY), \"cuptiSubscribe\");
  int has_error = dlerror() != 0;
  printf(\"%d %d %d\", answer(), missing == 0, has_error);
}";
    let double = Double::usual();
    double.write("inner.c", "int answer(void) { return 41; }");
    double.write("wrapper.c", WRAPPER);
    double.write("main.c", MAIN);
    double.compile("-shared -fPIC inner.c -o libinner.so");
    double.compile("-shared -fPIC wrapper.c -ldl -o libwrapper.so");
    for sanitizer in ["", "-fsanitize=address -static-libasan"] {
        double.compile(&format!("{sanitizer} main.c -L. -Wl,--no-as-needed,-rpath,$ORIGIN -lwrapper -linner -ldl -o player"));
        assert_eq!(double.play("vector-ops.trace", "--kernel-trace").succeeded().stdout, "42 1 1");
    }
}

#[test]
fn a_program_without_cupti_does_not_find_our_stand_ins() {
    const MAIN: &str = "
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
int main() {
  void *found = dlsym(RTLD_DEFAULT, \"cuptiActivityEnable\");
  printf(\"%d %d\", found == 0, dlerror() != 0);
}";
    let double = Double::usual();
    double.write("main.c", MAIN);
    double.compile("main.c -ldl -o player");
    assert_eq!(double.play("vector-ops.trace", "--kernel-trace").succeeded().stdout, "1 1");
}

#[test]
fn an_earlier_wrapper_of_dlsym_does_not_make_gputrace_its_own_rival() {
    const WRAPPER: &str = "
#define _GNU_SOURCE
#include <dlfcn.h>
int look_ups;
void *dlsym(void *library, const char *name) {
  void *(*libcs)(void *, const char *) = dlvsym(RTLD_NEXT, \"dlsym\", \"GLIBC_2.34\");
  void *(*next)(void *, const char *) = libcs(RTLD_NEXT, \"dlsym\");
  void *found = next(library, name);
  look_ups++;
  return found;
}";
    let double = Double::usual();
    double.write("wrapper.c", WRAPPER);
    double.compile("-shared -fPIC wrapper.c -o libwrapper.so");
    double.write("start.sh", "LD_PRELOAD=./libwrapper.so:$LD_PRELOAD exec ./player");
    let mut command =
        double.command_playing("vector-ops.trace", "@gputrace --kernel-trace -- sh start.sh");
    Finished::of(&mut command).succeeded().said("recorded 16 kernels").without_warnings();
}
