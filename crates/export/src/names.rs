//! rocprofv3's names for the kinds of record. A kind that rocprofv3 lacks goes by the name that it declares.

use std::sync::LazyLock;

use model::{Body, Kind, Layer};
use timeline::{Catalog, Category, Event};

/// The `Kind` or `Domain` column, such as `KERNEL_DISPATCH` or `CUDA_RUNTIME_API`.
#[inline]
pub(crate) fn kind_name<'a>(catalog: &'a Catalog, event: &Event) -> &'a str {
    static UPPER_CASE: LazyLock<Vec<String>> = LazyLock::new(|| {
        Kind::ALL.iter().map(|kind| kind.declaration().name.to_uppercase()).collect()
    });
    match &event.body {
        Body::Call(call) => &catalog.functions[call.function as usize].domain,
        Body::Kernel(_) => "KERNEL_DISPATCH",
        Body::Range(_) => "MARKER_CORE_RANGE_API",
        body => &UPPER_CASE[body.kind() as usize],
    }
}

/// A category's name in statistics, such as `KERNEL_DISPATCH` or `CUDA_API`.
pub fn domain_name(catalog: &Catalog, category: Category) -> String {
    match category.kind {
        Kind::Kernel => "KERNEL_DISPATCH".into(),
        _ => catalog.stem(category).to_uppercase(),
    }
}

/// A category's name in JSON and Perfetto. It is the same for every vendor, so CUDA's runtime is `hip_api`.
#[inline]
pub(crate) fn neutral_name(catalog: &Catalog, category: Category) -> &str {
    match catalog.layer(category) {
        Some(Layer::Runtime) => "hip_api",
        Some(_) => "hsa_api",
        None if category.kind == Kind::Kernel => "kernel_dispatch",
        None => catalog.stem(category),
    }
}
