//! The three spellings of a kernel's name.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use model::NameStyle;

use crate::shortening::{ANONYMOUS, bare_name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelNames {
    pub mangled: String,
    /// The name with its return type, template arguments and parameters.
    pub demangled: String,
    /// The bare identifier, as `-T` shows it.
    pub short: String,
}

impl KernelNames {
    pub fn new(mangled: &str) -> Self {
        let (demangled, short) = demangle(mangled)
            .unwrap_or_else(|| (mangled.to_owned(), short_name(mangled).to_owned()));
        Self { mangled: mangled.to_owned(), demangled, short }
    }

    #[inline]
    pub fn styled(&self, style: NameStyle) -> &str {
        match style {
            NameStyle::Demangled => &self.demangled,
            NameStyle::Short => &self.short,
            NameStyle::Mangled => &self.mangled,
        }
    }

    /// Whether this looks like a kernel that waits for its twin on another GPU, and so cannot run alone.
    pub fn communicates(&self) -> bool {
        const LIBRARIES: [&str; 4] = ["nccl", "rccl", "msccl", "nvshmem"];
        const OPERATIONS: [&str; 4] =
            ["crossdevicereduce", "allreduce", "allgather", "reducescatter"];
        let name = self.short.to_ascii_lowercase();
        let joined = name.replace("small", "").replace('_', "");
        name.split('_').any(|word| LIBRARIES.iter().any(|library| word.starts_with(library)))
            || OPERATIONS.iter().any(|operation| joined.contains(operation))
    }

    /// Whether `name` is one of the three spellings.
    pub fn is_called(&self, name: &str) -> bool {
        name == self.short
            || name == self.mangled
            || comparable_name(name) == comparable_name(&self.demangled)
    }
}

/// The form in which demangled names are compared. It has no spaces, because demanglers place them differently.
pub fn comparable_name(demangled: &str) -> String {
    demangled.replace(' ', "")
}

/// The short form of a name that is not mangled. Some other tools' traces have only demangled names.
fn short_name(name: &str) -> &str {
    Some(name)
        .filter(|name| name.contains(['(', '<']))
        .map(bare_name)
        .filter(|it| !it.is_empty())
        .unwrap_or(name)
}

/// The demangled and the short name.
fn demangle(mangled: &str) -> Option<(String, String)> {
    /// CUTLASS nests templates deeper than the library's default allows.
    const DEPTH: u32 = 192;
    // Without the prefix, a C name such as `f` would be read as the type `float`.
    if !mangled.starts_with("_Z") {
        return None;
    }
    let symbol =
        Symbol::new_with_options(mangled, &ParseOptions::default().recursion_limit(DEPTH)).ok()?;
    let options = DemangleOptions::new().recursion_limit(DEPTH);
    let demangled = symbol.demangle_with_options(&options).ok()?;
    // A kernel is never a member of a class, so its identifier ends at the first bracket. Working back
    // from the end would trip over `>` in template arguments.
    let qualified = symbol.demangle_with_options(&options.no_params().no_return_type()).ok()?;
    let qualified = qualified.replace(ANONYMOUS, "");
    let short = qualified.split(['<', '(', '[']).next()?.rsplit([' ', ':']).next()?;
    Some((demangled, short.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_are_the_bare_identifier() {
        for (mangled, short) in [
            ("_ZN2ns1kIfEEvi", "k"),
            ("_ZN12_GLOBAL__N_11kEPFviE", "k"),
            ("_ZN2at1kILi4EEENSt9enable_ifIXgtT_Li2EEvE4typeEi", "k"),
            ("_Z1kB5cxx11i", "k"),
            ("void at::native::(anonymous namespace)::k<4, at::f(int)>(int)", "k"),
            ("triton_poi_fused_0", "triton_poi_fused_0"),
        ] {
            assert_eq!(KernelNames::new(mangled).short, short);
        }
    }

    #[test]
    fn a_name_matches_only_whole() {
        let kernel = KernelNames::new("_Z13divide_kernelPfPKfi");
        for name in
            ["divide_kernel", "_Z13divide_kernelPfPKfi", "divide_kernel(float *,float const *,int)"]
        {
            assert!(kernel.is_called(name), "{name}");
        }
        for name in ["divide", "divide_kernel_v2", "Divide_Kernel"] {
            assert!(!kernel.is_called(name), "{name}");
        }
    }

    #[test]
    fn a_c_name_is_not_read_as_a_type() {
        assert_eq!(KernelNames::new("f").demangled, "f");
    }

    #[test]
    fn communication_is_told_by_whole_words() {
        let communicates = |name| KernelNames::new(name).communicates();
        assert!(
            ["ncclDevKernel_SendRecv", "one_shot_all_reduce", "nvshmemi_barrier"]
                .into_iter()
                .all(communicates)
        );
        assert!(!["sync_clocks", "src_clip", "small_reduce"].into_iter().any(communicates));
    }
}
