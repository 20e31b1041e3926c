//! What an API function does to the program's pace, told from its name.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The function returns only once GPU work has ended.
    Waits,
    /// The function allocates outside any stream, which is slow.
    Allocates,
    /// The function frees outside any stream, and waits for the GPU.
    Frees,
}

impl Purpose {
    pub(crate) fn of(function: &str) -> Option<Self> {
        let has = |words: &[&str]| words.iter().any(|word| function.contains(word));
        match () {
            _ if has(&["Async", "Node", "DtoD"]) => None,
            _ if has(&["Synchronize", "Memcpy"]) => Some(Self::Waits),
            _ if has(&["Malloc", "MemAlloc", "HostAlloc"]) => Some(Self::Allocates),
            _ => has(&["Free"]).then_some(Self::Frees),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Purpose::{self, *};

    #[test]
    fn calls_that_are_ordered_in_a_stream_hold_nothing_up() {
        for (functions, purpose) in [
            ("cudaDeviceSynchronize hipStreamSynchronize cudaMemcpy cuMemcpyDtoH_v2", Some(Waits)),
            ("cudaMalloc cuMemAlloc_v2 hipHostMalloc", Some(Allocates)),
            ("cudaFree cuMemFreeHost", Some(Frees)),
            (
                "cudaMemcpyAsync cudaMallocFromPoolAsync cuGraphAddMemFreeNode cudaLaunchKernel",
                None,
            ),
        ] {
            functions.split(' ').for_each(|name| assert_eq!(Purpose::of(name), purpose, "{name}"));
        }
    }
}
