//! `gputrace doctor` with no GPU, programs that cannot be followed, and the manuals.

use gputrace_tests::{Finished, Sandbox, oracles};

fn build_static(sandbox: &Sandbox) {
    sandbox.write("alone.c", "#include <unistd.h>\nint main(void) { return usleep(500000); }");
    sandbox.run("cc -static alone.c -o alone").succeeded();
}

#[test]
fn each_thing_that_is_missing_comes_with_its_cure() {
    let sandbox = Sandbox::default();
    let cupti = oracles::wheels("current").join("nvidia/cu13/lib");
    let finished = sandbox.attempt(&format!("doctor --cupti {}", cupti.display())).exited(1);
    finished
        .printed("PROBLEM GPU no GPU was found")
        .printed("--gpus all")
        .printed("ok CUPTI 13.0 at")
        .printed("ok gputrace");
    sandbox
        .attempt("doctor --cupti nowhere")
        .exited(1)
        .printed("PROBLEM CUPTI cannot use")
        .printed("pip install 'nvidia-cuda-cupti==13.0.*'");
    build_static(&sandbox);
    sandbox
        .attempt("doctor -- ./alone")
        .printed("PROBLEM program ./alone cannot be followed: it is linked statically");
}

#[test]
fn a_program_that_could_not_be_followed_is_diagnosed_after_the_run() {
    let sandbox = Sandbox::default();
    build_static(&sandbox);
    sandbox.write("wrapper.sh", "./alone; true");
    for program in ["./alone", "sh wrapper.sh"] {
        sandbox
            .gputrace(&format!("-- {program}"))
            .said("alone could not be followed: it is linked statically");
    }
    sandbox
        .gputrace("-- env -i /bin/sleep 0.5")
        .said("sleep could not be followed: it was started with a cleared environment");
    sandbox.gputrace("report .").said("sleep could not be followed");
    for flags in ["--selected-regions", "-P 0:5:1", "--processes alone"] {
        sandbox.gputrace(&format!("{flags} -- ./alone")).said("alone could not be followed");
    }
    let followed = sandbox.gputrace("--marker-trace -- sleep 0.2").stderr;
    assert!(!followed.contains("followed"), "{followed}");
}

#[test]
fn a_static_program_that_maps_a_gpus_device_file_is_a_loss() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "maps.c",
        "#include <fcntl.h>\n#include <sys/mman.h>\n#include <unistd.h>\n\
         int main(void) { mmap(0, 1, PROT_READ, MAP_PRIVATE, open(\"dev/kfd\", O_RDONLY), 0); return sleep(1); }",
    );
    for line in ["mkdir dev", "touch dev/kfd", "cc -static maps.c -o maps"] {
        sandbox.run(line).succeeded();
    }
    sandbox
        .gputrace("-- ./maps")
        .said("maps used a GPU and was not traced: it is linked statically");
}

#[test]
fn a_setgid_program_is_diagnosed() {
    let sandbox = Sandbox::default();
    // Root may give it any group, and other users only one of their own.
    let script = "cp \"$0\" other; for group in $(id -G | cut -s -d' ' -f2-) 65534; do chgrp $group other && break; done; chmod g+s other";
    Finished::of(sandbox.command("sh -c").args([script, "/bin/sleep"])).succeeded();
    sandbox.gputrace("-- ./other 0").said("other could not be followed: it is setuid or setgid");
}

#[test]
fn what_can_be_followed_or_was_not_wanted_is_not_blamed() {
    let sandbox = Sandbox::default();
    sandbox.write("script", "#!/bin/sh\nsleep 0.1");
    let script = "chgrp 65534 script; chmod g+s,+x script; ldd /bin/sleep | grep -o '/[^ ]*ld-[^ ]*' | head -1";
    let loader = Finished::of(sandbox.command("sh -c").arg(script)).succeeded().stdout;
    for arguments in [
        "-- ./script",
        &format!("-- {} /bin/sleep 0.1", loader.trim()),
        "--processes python -- env -i /bin/sleep 0.3",
    ] {
        let said = sandbox.gputrace(arguments).stderr;
        assert!(!said.contains("followed"), "{said}");
    }
}

#[test]
fn an_amd_machine_is_checked_too() {
    let sandbox = crate::amd::with_rocm(10_000);
    sandbox
        .run("env ROCP_TOOL_LIBRARIES=libm.so.6 @gputrace doctor --rocm-root rocm")
        .printed("ok versions rocprofiler-sdk 1.0")
        .printed("permission")
        .printed("unset ROCP_TOOL_LIBRARIES");
}

#[test]
fn bash_completes_flags_and_subcommands() {
    let sandbox = Sandbox::default();
    sandbox.write("completions", sandbox.gputrace("completions bash").stdout);
    for (words, expected) in
        [("--kernel-tr", "--kernel-trace"), ("doc", "doctor"), ("diff --fail", "--fail-above")]
    {
        let script = format!(
            "source ./completions; COMP_WORDS=(gputrace {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _gputrace gputrace ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[*]}}"
        );
        assert_eq!(Finished::of(sandbox.command("bash -c").arg(script)).stdout.trim(), expected);
    }
    for shell in ["zsh", "fish"] {
        sandbox.gputrace(&format!("completions {shell}")).printed("save-baseline");
    }
}

#[test]
fn the_man_page_renders_with_every_subcommand() {
    let sandbox = Sandbox::default();
    sandbox.write("gputrace.1", sandbox.gputrace("man").stdout);
    let page = sandbox.run("groff -man -Tutf8 -P-cbou gputrace.1").succeeded();
    page.printed("profile a GPU program")
        .printed("--sys-trace")
        .printed("GPUTRACE DIFF")
        .printed("--fail-above")
        .printed("GPUTRACE DOCTOR");
}
