//! AMD's PC samples under rocprofv3's names, for CSV and JSON.

use model::{IssueState, WaveSample};
use serde_json::{Value, json};
use timeline::Event;

// These lists are in the order of rocprofiler-sdk's enums and bit fields.
const INSTRUCTION_TYPES: &str = "NONE VALU MATRIX SCALAR TEX LDS LDS_DIRECT FLAT EXPORT MESSAGE BARRIER BRANCH_NOT_TAKEN \
    BRANCH_TAKEN JUMP OTHER NO_INST DUAL_VALU";
const STALL_REASONS: &str = "NONE NO_INSTRUCTION_AVAILABLE ALU_DEPENDENCY WAITCNT INTERNAL_INSTRUCTION BARRIER_WAIT \
    ARBITER_NOT_WIN ARBITER_WIN_EX_STALL OTHER_WAIT SLEEP_WAIT";
const ARBITER_UNITS: &str = "valu matrix lds lds_direct scalar vmem_tex flat exp misc brmsg";
/// Each field of the hardware id with its width in bits.
const HARDWARE_ID_FIELDS: [(&str, u32); 11] = [
    ("chiplet", 6),
    ("wave_id", 7),
    ("simd_id", 2),
    ("pipe_id", 4),
    ("cu_or_wgp_id", 4),
    ("shader_array_id", 1),
    ("shader_engine_id", 5),
    ("workgroup_id", 7),
    ("vm_id", 6),
    ("queue_id", 4),
    ("microengine_id", 2),
];
/// Where the parts of a snapshot begin, in bits. The stall reason has the lowest four.
const FIRST_ISSUE_BIT: u32 = 5;
const FIRST_STALL_BIT: u32 = 16;
const DUAL_ISSUE_BIT: u32 = 27;

fn enum_name(prefix: &str, names: &str, number: u32) -> String {
    let name = names
        .split_whitespace()
        .nth(number as usize)
        .map_or_else(|| number.to_string(), String::from);
    format!("ROCPROFILER_PC_SAMPLING_INSTRUCTION_{prefix}_{name}")
}

pub fn instruction_type(issue: &IssueState) -> String {
    enum_name("TYPE", INSTRUCTION_TYPES, issue.instruction_type.into())
}

pub fn stall_reason(issue: &IssueState) -> String {
    enum_name("NOT_ISSUED_REASON", STALL_REASONS, issue.snapshot & 0xf)
}

/// gputrace does not disassemble, so an instruction is known by its place.
pub fn place(code_object: u64, offset: u64) -> String {
    match code_object {
        0 => format!("address {offset:#x}"),
        _ => format!("code object {code_object} + {offset:#x}"),
    }
}

pub fn as_json(event: &Event, sample: &WaveSample) -> Value {
    let mut bits_left = sample.hardware_id;
    let hardware_id = Value::from_iter(HARDWARE_ID_FIELDS.map(|(name, width)| {
        let field = bits_left % (1 << width);
        bits_left >>= width;
        (name, field)
    }));
    let [x, y, z] = sample.workgroup;
    let mut record = json!({
        "hw_id": hardware_id,
        "pc": { "code_object_id": sample.code_object, "code_object_offset": sample.offset },
        "exec_mask": sample.exec_mask,
        "timestamp": event.span.start,
        "dispatch_id": event.dispatch,
        "corr_id": { "internal": event.id, "external": 0 },
        "wrkgrp_id": { "x": x, "y": y, "z": z },
        "wave_in_grp": sample.wave_in_workgroup,
    });
    if let Some(issue) = &sample.issue {
        let bit = |position: u32| issue.snapshot >> position & 1;
        let mut snapshot =
            json!({ "stall_reason": stall_reason(issue), "dual_issue_valu": bit(DUAL_ISSUE_BIT) });
        for (index, unit) in (0..).zip(ARBITER_UNITS.split(' ')) {
            snapshot[format!("arb_state_issue_{unit}")] = bit(FIRST_ISSUE_BIT + index).into();
            snapshot[format!("arb_state_stall_{unit}")] = bit(FIRST_STALL_BIT + index).into();
        }
        record["flags"] = json!({ "has_mem_cnt": u8::from(issue.has_memory_counters) });
        record["wave_issued"] = u8::from(issue.was_issued).into();
        record["inst_type"] = instruction_type(issue).into();
        record["wave_cnt"] = issue.wave_count.into();
        record["snapshot"] = snapshot;
    }
    // `inst_index` would point into the list of disassembled instructions, which gputrace leaves empty.
    json!({ "record": record, "inst_index": -1 })
}
