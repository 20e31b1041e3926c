//! Running gputrace against the CUPTI double, which tests/doubles/cupti/README.md describes.

use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use super::host::CudaHost;
use crate::{Finished, Sandbox, oracles, program};

const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/doubles/cupti/recordings");

pub struct Double {
    sandbox: Sandbox,
    /// The release of CUPTI that is replayed, such as `13.0`.
    release: &'static str,
    faults: String,
}

impl Double {
    /// The library is in the folder `cupti`, where gputrace finds it as it would a toolkit's.
    pub fn of_release(release: &'static str) -> Self {
        let double = Self { sandbox: Sandbox::default(), release, faults: String::new() };
        double.install(release, "cupti/lib");
        double.write("player.c", "void replay(void *); int main() { replay(0); }");
        double.compile("player.c -o player");
        double
    }

    /// A double of the release on which most programs were recorded.
    pub fn usual() -> Self {
        Self::of_release("13.0")
    }

    pub fn with_faults(self, faults: &str) -> Self {
        Self { faults: faults.to_owned(), ..self }
    }

    /// Makes a `libcupti` in `folder` with the version and the functions of a release, and returns its path.
    pub fn install(&self, release: &str, folder: &str) -> String {
        let recording = self.unzip(&format!("vector-ops.trace.{release}"));
        let versions = recording.lines().find_map(|line| line.strip_prefix("versions ")).unwrap();
        let (version, _) = versions.split_once(' ').unwrap();
        let mut source = format!(
            "int injected_status_of(const char *);\nint cuptiGetVersion(int *version) {{ *version = {version}; return 0; }}\n"
        );
        let symbols =
            Finished::of(self.command("nm -D --defined-only").arg(driver())).succeeded().stdout;
        for name in symbols.lines().filter_map(|line| Some(line.split_once(" double_")?.1)) {
            if !recording.contains(&format!("\nlacks {name} ")) {
                source += &format!(
                    "int double_{name}(long, long, long, long);\n\
                     int {name}(long a, long b, long c, long d) {{ return injected_status_of(\"{name}\") ?: double_{name}(a, b, c, d); }}\n"
                );
            }
        }
        self.write("libcupti.c", source);
        std::fs::create_dir_all(self.path(folder)).unwrap();
        let soname = format!("libcupti.so.{}", &release[..2]);
        self.compile(&format!(
            "-shared -fPIC libcupti.c -Wl,-soname,{soname} -o {folder}/{soname}"
        ));
        self.path(folder).join(soname).to_str().unwrap().to_owned()
    }

    /// Runs the C compiler, with NVIDIA's headers and the double's driver.
    pub fn compile(&self, arguments: &str) {
        let mut cc = self.command(&format!("cc {arguments}"));
        cc.arg("-isystem").arg(oracles::wheels("current/nvidia/cu13/include")).arg(driver());
        Finished::of(&mut cc).succeeded();
    }

    /// Builds `./server` from tests/programs/paced_server.c.
    pub fn with_paced_server(self) -> Self {
        self.write("server.c", include_str!("../../programs/paced_server.c"));
        self.compile("-g server.c -o server -pthread -ldl");
        self
    }

    /// A command whose programs play one recording, such as `mixed.trace`.
    pub fn command_playing(&self, recording: &str, line: &str) -> Command {
        self.write("recording.txt", self.unzip(&format!("{recording}.{}", self.release)));
        let mut command = self.command(line);
        command
            .env("CUPTI_DOUBLE_RECORDING", self.path("recording.txt"))
            .env("CUPTI_DOUBLE_FAULTS", &self.faults)
            .env("CUPTI_DOUBLE_PLANNER", oracles::wheels("current/nvidia/cu13/lib"))
            .env("CUDA_HOME", self.path("cupti"))
            .env("LD_LIBRARY_PATH", program("cupti-double"))
            .env("LD_PRELOAD", program("cupti-double/libdevice_node.so"));
        command
    }

    pub fn play(&self, recording: &str, flags: &str) -> Finished {
        Finished::of(
            &mut self.command_playing(recording, &format!("@gputrace {flags} -- ./player")),
        )
    }

    fn unzip(&self, recording: &str) -> String {
        Finished::of(self.command("gzip -dc").arg(format!("{RECORDINGS}/{recording}.gz")))
            .succeeded()
            .stdout
    }
}

fn driver() -> String {
    program("cupti-double/libcuda.so.1")
}

impl CudaHost for Double {
    /// With counters, a program that was only traced gets values that are worked out from its kernels' shapes.
    fn profile(&self, flags: &str, program: &str) -> Finished {
        let counts = flags.contains("--pmc") || flags.contains("-i ");
        let modes: &[&str] = if counts { &["count", "replay", "trace"] } else { &["trace"] };
        let mut recordings =
            modes.iter().map(|mode| format!("{}.{mode}", program.replace(' ', "-")));
        let exists =
            |name: &String| Path::new(&format!("{RECORDINGS}/{name}.{}.gz", self.release)).exists();
        self.play(&recordings.find(exists).expect("the program has been recorded"), flags)
    }
}

impl Deref for Double {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}
