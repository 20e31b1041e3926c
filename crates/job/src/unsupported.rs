//! rocprofv3's options that gputrace does not have. They are accepted with a warning, so that scripts
//! and input files made for it still run.

use crate::options::flag;
use crate::value::Shape;
use crate::{Options, Remarks};

/// The options that ask for something to be collected.
const COLLECTING: &[(Shape, &str)] = &[
    (
        Shape::Switch,
        "hip_graph_trace hip_event_trace hipfile_trace \
         rocdecode_trace rocjpeg_trace rocshmem_trace kfd_trace \
         kfd_page_migration_trace kfd_page_mapping_trace kfd_queue_trace kfd_dropped_events_trace att \
         advanced_thread_trace",
    ),
    (Shape::OptionalWords, "ompt_trace spm"),
];

const SETTINGS: &[(Shape, &str)] = &[
    (
        Shape::Switch,
        "spm_beta_enabled kernel_replay_beta_enabled \
         disable_signal_handlers process_sync attach_sync_output att_serialize_all att_no_intercept \
         att_no_detail att_perfcounter_target_only readlink realpath suppress_marker_preload",
    ),
    (
        Shape::Word,
        "perfetto_backend perfetto_buffer_size perfetto_shmem_size_hint perfetto_buffer_fill_policy \
         perfetto_fill_policy sdk_soversion sdk_version spm_sample_interval spm_sample_interval_unit \
         benchmark_mode att_target_cu att_simd_select att_buffer_size att_shader_engine_mask \
         att_gpu_index att_perfcounters att_perfcounter_ctrl att_activity att_consecutive_kernels att_resource_mode",
    ),
    (Shape::Words, "att_library_path"),
];

#[derive(Clone, Copy)]
pub struct Unsupported {
    pub key: &'static str,
    pub shape: Shape,
    collects: bool,
}

impl Unsupported {
    pub fn all() -> impl Iterator<Item = Self> {
        let lists = COLLECTING
            .iter()
            .map(|list| (list, true))
            .chain(SETTINGS.iter().map(|list| (list, false)));
        lists.flat_map(|(&(shape, entries), collects)| {
            entries.split(' ').map(move |key| Self { key, shape, collects })
        })
    }

    /// Warns that the option is ignored and notes that in `options`, unless `value` switches it off.
    pub fn warn_if_set(self, value: &str, options: &mut Options, remarks: &mut Remarks) {
        if self.shape == Shape::Word || crate::value::boolean(value) != Some(false) {
            remarks.warn(format!("--{} is not supported, and is ignored", flag(self.key)));
            options.ignored.get_or_insert(self.key);
            options.uncollectable = options.uncollectable.or(self.collects.then_some(self.key));
        }
    }
}
