//! Telling the user's own code from that of libraries. docs/source-lines.md states these rules.

use filter::Pattern;

use super::frame::{FrameKind, SourceFrame};

/// A path that holds one of these is in an installed package, a toolchain, or code that one of those generated.
const LIBRARY_PATHS: &str = "/site-packages/ /dist-packages/ /lib/python3. /lib64/python3. /torchinductor_ /.triton/ \
    /include/c++/ /lib/gcc/ /lib/clang/ /.cargo/registry/ /.cargo/git/ /.rustup/ /lib/rustlib/ \
    /nvidia/cu /include/crt/ /include/cuda /include/cccl/ /include/thrust/ /include/cub/ /include/hip/ /include/cutlass/ /include/cute/ /tmpxft_ \
    .cudafe1.";
/// A path that begins with one of these is a library's too.
const SYSTEM_FOLDERS: &str = "/usr/include/ /usr/lib/ /usr/lib64/ /usr/local/include/ /usr/local/lib/ /usr/local/cuda \
    /usr/local/nvidia/ /lib/ /lib64/ /opt/rocm /opt/nvidia/ /rustc/ /rust/deps/";
/// The prefixes of the names of the vendors' and languages' own binaries, wherever they are installed.
const LIBRARY_BINARIES: &str = "libcuda. libcudart. libcublas libcudnn libcufft libcurand. libcusolver libcusparse \
    libcutensor libnccl. libnvinfer libnvrtc libnvshmem libamdhip64. libhipblas libhsa-runtime libMIOpen. librccl. \
    librocblas. librocfft. libtorch. libtorch_cpu. libtorch_cuda libtorch_hip. libtorch_python. libc10 libpython3. \
    python3. libstdc++. libgomp libgfortran libmpi. libc.so";
/// Names that Python gives to what is typed at a prompt.
const PROMPTS: &str = "<stdin <python-input <ipython-input";
/// The prefixes of the functions that a compiler or the CUDA runtime puts into the user's own binary.
const GENERATED_FUNCTIONS: &str =
    "__device_stub_ __wrapper__device_stub_ __cuda __sti__ __nv libcudart_static __hip 0x";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    User,
    /// Code with no file to judge it by, such as `<string>`. It counts as the user's if nothing else on its stack does.
    Uncertain,
    Library,
}

/// `user_code` holds the patterns of `--user-code`.
pub fn ownership(frame: &SourceFrame, user_code: &[Pattern]) -> Ownership {
    let file = &frame.file;
    let is_named = || user_code.iter().any(|pattern| pattern.is_in(file));
    match frame.kind {
        FrameKind::Python if is_named() || begins_with_any(file, PROMPTS) => Ownership::User,
        FrameKind::Python
            if file.starts_with("<frozen")
                || file == model::Frame::BUILT_IN_FILE
                || is_in_a_library(file) =>
        {
            Ownership::Library
        }
        FrameKind::Python if file.starts_with('<') => Ownership::Uncertain,
        FrameKind::Python => Ownership::User,
        FrameKind::Native if begins_with_any(&frame.name, GENERATED_FUNCTIONS) => {
            Ownership::Library
        }
        FrameKind::Native if is_named() => Ownership::User,
        FrameKind::Native if is_in_a_library(file) || is_a_library(&frame.binary) => {
            Ownership::Library
        }
        FrameKind::Native if frame.line.is_some() => Ownership::User,
        FrameKind::Native if is_a_library_function(&frame.name) => Ownership::Library,
        FrameKind::Native => Ownership::Uncertain,
        FrameKind::Gpu if frame.line.is_some() && (is_named() || !is_in_a_library(file)) => {
            Ownership::User
        }
        _ => Ownership::Library,
    }
}

fn begins_with_any(text: &str, beginnings: &str) -> bool {
    beginnings.split_whitespace().any(|beginning| text.starts_with(beginning))
}

fn is_in_a_library(path: &str) -> bool {
    LIBRARY_PATHS.split_whitespace().any(|part| path.contains(part))
        || begins_with_any(path, SYSTEM_FOLDERS)
}

fn is_a_library(binary: &str) -> bool {
    is_in_a_library(binary)
        || begins_with_any(binary.rsplit('/').next().unwrap_or_default(), LIBRARY_BINARIES)
}

/// Without debug information, only its name shows that a function was linked in from a static library or a header.
fn is_a_library_function(name: &str) -> bool {
    let is_api =
        |prefix| name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase));
    ["cuda", "cu", "hip", "cublas", "cufft"].into_iter().any(is_api)
        || name == "_start"
        || begins_with_any(name, "std:: thrust:: cub:: cudart::")
}

#[cfg(test)]
mod tests {
    use super::Ownership::*;
    use super::*;

    #[test]
    fn packages_headers_and_generated_code_are_not_the_users() {
        let python = |file: &str| SourceFrame {
            file: file.into(),
            ..SourceFrame::named(FrameKind::Python, "f")
        };
        let native = |name, file: &str, line, binary: &str| SourceFrame {
            file: file.into(),
            line,
            binary: binary.into(),
            ..SourceFrame::named(FrameKind::Native, name)
        };
        let user_code = [Pattern::new("/mylib/")];
        for (frame, expected) in [
            (python("/work/train.py"), User),
            (python("/usr/src/app/train.py"), User),
            (python("<ipython-input-3-abc>"), User),
            (python("/env/lib/python3.12/site-packages/mylib/a.py"), User),
            (python("/env/lib/python3.12/site-packages/torch/nn/linear.py"), Library),
            (python("/env/lib/python3.13t/threading.py"), Library),
            (python("/tmp/torchinductor_me/ab/cabc.py"), Library),
            (python("<frozen runpy>"), Library),
            (python("<string>"), Uncertain),
            (native("main", "/work/app.cu", Some(3), "/work/app"), User),
            (
                native(
                    "cudaMalloc<float>",
                    "/opt/cuda/include/cuda_runtime.h",
                    Some(9),
                    "/work/app",
                ),
                Library,
            ),
            (
                native("start_thread", "./nptl/pthread_create.c", Some(9), "/usr/lib/libc.so.6"),
                Library,
            ),
            (native("run", "/work/ops.cu", Some(3), "/work/libcustom_ops.so"), User),
            (native("PyGC_Collect", "/usr/bin/python3.12", None, "/usr/bin/python3.12"), Library),
            (native("cudaMemcpy", "/work/app", None, "/work/app"), Library),
            (native("cumulate", "/work/app", None, "/work/app"), Uncertain),
        ] {
            assert_eq!(ownership(&frame, &user_code), expected, "{frame:?}");
        }
    }
}
