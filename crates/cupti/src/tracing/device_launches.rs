//! Noticing code that launches kernels from the GPU, which CUPTI neither traces nor reports.

use elf::ElfBytes;
use elf::endian::LittleEndian;

/// Whether a module calls the driver's function for dynamic parallelism.
pub fn can_launch_kernels(cubin: &[u8]) -> bool {
    let Ok(file) = ElfBytes::<LittleEndian>::minimal_parse(cubin) else { return false };
    let Ok(Some((symbols, names))) = file.symbol_table() else { return false };
    let imports = symbols.iter().filter(|symbol| symbol.is_undefined());
    let mut names = imports.filter_map(|symbol| names.get(symbol.st_name as usize).ok());
    // The function has a name such as `__cuda_syscall_cnpv2LaunchDeviceV2`.
    names.any(|name| name.contains("cnp") && name.contains("LaunchDevice"))
}
