//! The stored form of metadata: lines of JSON, each tagged by its `fact` field.
//!
//! Readers skip unknown tags and fields, so either can be added without a new format. A new field needs a default.

use model::{Convert, Domain, Layer, mirror_enums, mirror_structs};
use serde::{Deserialize, Serialize};

/// The line for one entry.
pub fn encode_metadata(metadata: &model::Metadata) -> Vec<u8> {
    let entry = Metadata::convert(metadata);
    let mut line = serde_json::to_vec(&entry).expect("metadata hold only strings and numbers");
    line.push(b'\n');
    line
}

/// Appends the entries in a chunk to `metadata`. Returns false if it had to stop at one that is malformed.
pub fn decode_metadata(content: &[u8], metadata: &mut Vec<model::Metadata>) -> bool {
    let mut entries = serde_json::Deserializer::from_slice(content).into_iter::<Metadata>();
    entries.all(|entry| entry.map(|entry| metadata.push(Convert::convert(&entry))).is_ok())
}

/// Leaves out the domains that only a later release knows.
fn known_domains<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<Domain>, D::Error> {
    let names = Vec::<serde_json::Value>::deserialize(input)?;
    Ok(names.iter().filter_map(|name| Domain::deserialize(name).ok()).collect())
}

mirror_structs! {
    both_ways;

    #[derive(Serialize, Deserialize)]
    struct Process {
        host: String,
        #[serde(default)]
        boot_id: String,
        pid: u32,
        parent_pid: u32,
        start_ticks: u64,
        command: Vec<String>,
        time: u64,
        environment: Vec<(String, String)>,
    }

    #[derive(Serialize, Deserialize)]
    struct Library {
        name: String,
        version: String,
        path: String,
        driver_version: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "known_domains")]
        lacks: Vec<Domain>,
    }

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Device {
        ordinal: u32,
        uuid: String,
        vendor: String,
        product: String,
        architecture: String,
        capability: [u32; 2],
        pci_vendor_id: u32,
        pci_device_id: u32,
        pci_domain: u32,
        pci_location: u32,
        compute_units: u32,
        simds_per_unit: u32,
        wave_size: u32,
        max_waves_per_unit: u32,
        max_workgroups_per_unit: u32,
        registers_per_unit: u32,
        shared_bytes_per_unit: u32,
        reserved_shared_bytes_per_workgroup: u32,
        register_granule: u32,
        shared_granule: u32,
        max_workgroup_size: u32,
        max_workgroup: [u32; 3],
        max_grid: [u32; 3],
        copy_engines: u32,
        clock_khz: u32,
        memory_bytes: u64,
        memory_bytes_per_second: u64,
        l2_bytes: u64,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        columns: Vec<(String, u64)>,
    }

    #[derive(Serialize, Deserialize)]
    struct Function {
        id: u32,
        name: String,
        layer: Layer,
        domain: String,
        family: String,
    }

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct KernelSymbol {
        id: u32,
        mangled_name: String,
        variant: u32,
        vector_registers: u32,
        accumulator_registers: u32,
        scalar_registers: u32,
        static_shared_bytes: u32,
        scratch_bytes: Option<u32>,
    }

    #[derive(Serialize, Deserialize)]
    struct GpuFunction {
        id: u32,
        mangled_name: String,
        module: u64,
    }

    #[derive(Serialize, Deserialize)]
    struct PoolSize {
        device: u32,
        pool: u64,
        bytes: u64,
        time: u64,
    }

    #[derive(Serialize, Deserialize)]
    struct CounterSet {
        id: u32,
        chip: String,
        group: u32,
        counters: Vec<String>,
    }

    #[derive(Serialize, Deserialize)]
    struct MarkerDefinition {
        domain: String,
        id: u64,
        meaning: Meaning,
    }

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct PayloadSchema {
        schema_type: u64,
        size: u64,
        packing: u64,
        entries: Vec<SchemaEntry>,
    }

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct SchemaEntry {
        name: String,
        entry_type: u64,
        flags: u64,
        length: u64,
        offset: u64,
        unit: Option<CounterUnit>,
    }

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct PayloadEnum {
        size: u64,
        names: Vec<(u64, String)>,
    }

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct MarkerCounter {
        name: String,
        schema: u64,
        unit: Option<CounterUnit>,
        clock: u64,
    }

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct NewStacks {
        first_frame: u32,
        frames: Vec<Frame>,
        first_stack: u32,
        stacks: Vec<(u32, u32)>,
        whole_stacks: Vec<u32>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        module_paths: Vec<(u32, String)>,
    }

    #[derive(Serialize, Deserialize)]
    struct CounterUnit {
        name: String,
        numerator: u64,
        denominator: u64,
    }
}

mirror_enums! {
    both_ways;

    #[derive(Serialize, Deserialize)]
    #[serde(tag = "fact", rename_all = "snake_case")]
    enum Metadata {
        Process(process: Process),
        Library(library: Library),
        Device(device: Device),
        DefaultStream { context: u32, stream: u32 },
        Function(function: Function),
        KernelSymbol(symbol: KernelSymbol),
        CounterSet(set: CounterSet),
        ThreadName { thread: u32, name: String },
        Region { open: bool, time: u64 },
        Loss { cause: LossCause, count: u64, time: u64 },
        Problem { message: String },
        Warning { message: String },
        UnrecordedLaunches { count: u64 },
        CarveOut { symbol: u32, bytes: u32 },
        PoolSize(size: PoolSize),
        Fault { cause: String },
        Finished { time: u64 },
        Resumed,
        MarkerDefinition(definition: MarkerDefinition),
        Stacks(stacks: NewStacks),
        GpuFunction(function: GpuFunction),
        InstructionMetric { id: u32, name: String },
        Switched { serial: u64, is_recording: bool, time: u64 },
        #[serde(other)]
        Unknown,
    }

    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum LossCause {
        DroppedByVendor,
        Discarded,
        CountersMismatched,
        GraphNotCounted,
        LaunchedDuringCapture,
        CommunicationSkipped,
        Unreadable,
        SamplesDropped,
        NotSampled,
        #[serde(other)]
        Unknown,
    }

    #[derive(Serialize, Deserialize)]
    #[serde(tag = "kind", rename_all = "snake_case")]
    enum Frame {
        Python { file: String, function: String, line: u32 },
        Native { binary: String, build_id: String, address: u64 },
        Operator { name: String },
        Module { id: u32, class: String },
        Backward { name: String },
        GarbageCollection,
        #[serde(other)]
        Unknown,
    }

    #[derive(Serialize, Deserialize)]
    #[serde(tag = "kind", rename_all = "snake_case")]
    enum Meaning {
        Category { name: String },
        Schema(schema: PayloadSchema),
        Enum(names: PayloadEnum),
        Counter(counter: MarkerCounter),
        #[serde(other)]
        Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_later_release_adds_is_skipped() {
        let lines = br#"{"fact":"weather","sky":"clear"}
            {"fact":"loss","cause":"eaten","count":2,"time":3,"by":"a grue"}
            {"fact":"library","name":"x","version":"","path":"","driver_version":"","lacks":["dreams","scratch"]}"#;
        let mut metadata = Vec::new();
        assert!(decode_metadata(lines, &mut metadata));
        let [_, loss, model::Metadata::Library(library)] = &metadata[..] else {
            panic!("{metadata:?}")
        };
        assert_eq!(
            *loss,
            model::Metadata::Loss { cause: model::LossCause::Unknown, count: 2, time: 3 }
        );
        assert_eq!(library.lacks, [Domain::Scratch]);
    }
}
