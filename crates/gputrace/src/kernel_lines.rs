//! Keeping the line tables and the source text of the GPU functions that were measured, once their process has ended.

use std::collections::BTreeMap;
use std::path::Path;

use capture::{ProcessReader, Sources};
use model::{GpuFunction, Metadata, Request};
use symbols::Cubin;
use timeline::Stacks;

pub fn add(
    sources: &mut Sources,
    reader: &ProcessReader,
    metadata: &[Metadata],
    request: &Request,
) {
    let mut by_module = BTreeMap::<u64, Vec<&GpuFunction>>::new();
    for entry in metadata {
        if let Metadata::GpuFunction(function) = entry {
            by_module.entry(function.module).or_default().push(function);
        }
    }
    for (module, functions) in by_module {
        let Some(cubin) = Cubin::open(&reader.module_path(module)) else { continue };
        let mut stacks = Stacks::new(&request.user_code);
        let mut wanted_lines = BTreeMap::new();
        for function in functions {
            let Some(table) = cubin.line_table(&function.mangled_name) else { continue };
            let locations = stacks.add_line_table(&table, "", &Sources::default());
            stacks.add_kernel_lines_to_keep(locations.into_iter().flatten(), &mut wanted_lines);
            sources.line_tables.insert(function.id, table);
        }
        wanted_lines
            .retain(|file, _| !request.hides_source_text && !cubin.edited_files.contains(file));
        for (file, lines) in wanted_lines {
            let texts = symbols::read_lines(Path::new(&file), &lines, None, cubin.loaded_at);
            if !texts.is_empty() {
                sources.texts.entry(file).or_default().extend(texts);
            }
        }
    }
}
