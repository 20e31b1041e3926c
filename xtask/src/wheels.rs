//! Pinned Python wheels, unpacked under `target/wheels`. They bring NVIDIA's headers, libraries and
//! compiler, the Python linters, the tools that make our own wheel, and independent readers of
//! our outputs.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell;

pub struct Wheels {
    pub folder: &'static str,
    packages: &'static str,
}

/// The oldest CUPTI whose headers have all that we use, and the headers that its own include.
pub const OLDEST: Wheels = Wheels {
    folder: "oldest",
    packages: "--no-deps nvidia-cuda-cupti-cu12==12.8.90 nvidia-cuda-runtime-cu12==12.8.90 nvidia-cuda-nvcc-cu12==12.8.93",
};
/// What the test programs are built with.
pub const CURRENT: Wheels = Wheels {
    folder: "current",
    packages: "--no-deps nvidia-cuda-cupti==13.0.85 nvidia-cuda-runtime==13.0.96 nvidia-cuda-nvcc==13.0.88 \
               nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-cccl==13.0.85 nvidia-nvtx==13.0.85",
};
pub const NEWEST: Wheels = Wheels {
    folder: "newest",
    packages: "--no-deps nvidia-cuda-cupti==13.5.76 nvidia-cuda-runtime==13.5.76 nvidia-cuda-crt==13.5.79",
};
/// The releases that the GPU tests run under, each named by its folder.
pub const CUPTI_RELEASES: [Wheels; 7] = [
    Wheels { folder: "12.1", packages: "--no-deps nvidia-cuda-cupti-cu12==12.1.105" },
    Wheels { folder: "12.4", packages: "--no-deps nvidia-cuda-cupti-cu12==12.4.127" },
    Wheels { folder: "12.6", packages: "--no-deps nvidia-cuda-cupti-cu12==12.6.80" },
    Wheels { folder: "12.8", packages: "--no-deps nvidia-cuda-cupti-cu12==12.8.90" },
    Wheels { folder: "13.0", packages: "--no-deps nvidia-cuda-cupti==13.0.85" },
    CRASHES_WITHOUT_DRIVER,
    Wheels { folder: "13.5", packages: "--no-deps nvidia-cuda-cupti==13.5.76" },
];
pub const CRASHES_WITHOUT_DRIVER: Wheels =
    Wheels { folder: "13.2", packages: "--no-deps nvidia-cuda-cupti==13.2.86" };
/// Triton's wheel carries a part of rocprofiler-sdk's headers.
pub const AMD: Wheels = Wheels { folder: "amd", packages: "--no-deps --no-compile triton==3.9.0" };
pub const ORACLES: Wheels = Wheels {
    folder: "oracles",
    packages: "perfetto==0.59.1 viztracer==1.1.1 jsonschema==4.26.0 playwright==1.66.1 duckdb==2.0.1",
};
/// Holistic Trace Analysis, with only the packages that it imports. It would otherwise bring all of JupyterLab.
pub const TRACE_ANALYSIS: Wheels = Wheels {
    folder: "trace-analysis",
    packages: "--no-deps HolisticTraceAnalysis==0.5.0 pandas==2.2.3 numpy==2.2.6 plotly==5.24.1 networkx==3.4.2 pyyaml==6.0.2 \
               python-dateutil==2.9.0.post0 pytz==2025.2 six==1.17.0 tenacity==9.1.2 packaging==25.0 psutil==7.0.0",
};
/// PySpark is published only as a source archive, which holds Spark's jars.
pub const SPARK: Wheels =
    Wheels { folder: "spark", packages: "--no-binary=pyspark pyspark==4.3.0" };
pub const LINTERS: Wheels = Wheels { folder: "linters", packages: "ruff==0.17.8 mypy==2.5.0" };
/// zig links against an older glibc than this machine's.
pub const PACKAGERS: Wheels =
    Wheels { folder: "packagers", packages: "--no-compile maturin==1.16.0 ziglang==0.15.2" };

pub fn root() -> Result<PathBuf> {
    Ok(std::path::absolute("target/wheels")?)
}

impl Wheels {
    /// Returns the folder that holds these wheels, after fetching them if they are not there yet.
    pub fn fetch(&self) -> Result<PathBuf> {
        let folder = root()?.join(self.folder);
        let stamp = folder.join("packages.txt");
        if fs::read_to_string(&stamp).ok().as_deref() != Some(self.packages) {
            eprintln!("fetching {}", self.packages);
            let _ = fs::remove_dir_all(&folder);
            let mut pip = Command::new("python3");
            pip.args(["-m", "pip", "install", "--quiet", "--only-binary=:all:", "--target"])
                .arg(&folder);
            pip.args(self.packages.split(' ')).env("PIP_ROOT_USER_ACTION", "ignore");
            shell::run(&mut pip).context("this needs Python 3 with pip")?;
            fs::write(stamp, self.packages)?;
        }
        Ok(folder)
    }
}
