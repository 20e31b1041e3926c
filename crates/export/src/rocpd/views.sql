-- rocpd's everyday views. A process's id is its pid, and a thread's its tid.

CREATE VIEW events AS
SELECT event.id AS event_id, category.string AS category, stack_id, parent_stack_id,
    correlation_id AS corr_id, extdata, call_stack, line_info
FROM rocpd_event event JOIN rocpd_string category ON category.id = event.category_id;

CREATE VIEW agents AS
SELECT id AS agent_id, name AS agent_name, absolute_index AS agent_abs_index, logical_index AS agent_log_index,
    type_index AS agent_type_index, type AS agent_type
FROM rocpd_info_agent;

CREATE VIEW processes AS
SELECT nid, machine_id, system_name, hostname, node.release AS system_release, node.version AS system_version,
    process.guid, ppid, pid, init, start, process.end, fini, command
FROM rocpd_info_process process JOIN rocpd_info_node node ON node.id = process.nid;

CREATE VIEW threads AS
SELECT thread.nid, machine_id, system_name, hostname, system_release, system_version, thread.guid, thread.ppid, pid,
    tid, thread.start, thread.end, name
FROM rocpd_info_thread thread JOIN processes USING (pid);

CREATE VIEW kernel_symbols AS
SELECT id, guid, nid, pid, code_object_id, kernel_name, display_name, kernel_object, kernarg_segment_size,
    kernarg_segment_alignment, group_segment_size, private_segment_size, sgpr_count, arch_vgpr_count,
    accum_vgpr_count, id AS kernel_id, display_name AS formatted_kernel_name,
    json_extract(extdata, '$.demangled_kernel_name') AS demangled_kernel_name,
    json_extract(extdata, '$.truncated_kernel_name') AS truncated_kernel_name
FROM rocpd_info_kernel_symbol;

CREATE VIEW regions AS
SELECT region.id, region.guid, category, name.string AS name, nid, pid, tid, start, region.end,
    iif(json_extract(events.extdata, '$.unfinished'), NULL, region.end - start) AS duration,
    event_id, stack_id, parent_stack_id, corr_id, events.extdata, call_stack, line_info
FROM rocpd_region region JOIN events USING (event_id) JOIN rocpd_string name ON name.id = region.name_id;

CREATE VIEW samples AS
SELECT sample.id, sample.guid, category, name.string AS name, nid, pid, tid, timestamp, event_id, stack_id,
    parent_stack_id, corr_id, events.extdata, call_stack, line_info
FROM rocpd_sample sample JOIN events USING (event_id)
JOIN rocpd_track track ON track.id = sample.track_id JOIN rocpd_string name ON name.id = track.name_id;

CREATE VIEW sample_regions AS
SELECT id, guid, category, name, nid, pid, tid, timestamp AS start, timestamp AS "end", 0 AS duration, event_id,
    stack_id, parent_stack_id, corr_id, extdata, call_stack, line_info
FROM samples;

CREATE VIEW regions_and_samples AS SELECT * FROM regions UNION ALL SELECT * FROM sample_regions;

CREATE VIEW kernels AS
SELECT run.id, run.guid, tid, category, region.string AS region, display_name AS name, run.nid, run.pid,
    agent_abs_index, agent_log_index, agent_type_index, agent_type, code_object_id, kernel_id, dispatch_id, stream_id,
    queue_id, queue.name AS queue, stream.name AS stream, start, run.end, run.end - start AS duration,
    grid_size_x AS grid_x, grid_size_y AS grid_y, grid_size_z AS grid_z,
    workgroup_size_x AS workgroup_x, workgroup_size_y AS workgroup_y, workgroup_size_z AS workgroup_z,
    run.group_segment_size AS lds_size, run.private_segment_size AS scratch_size,
    symbol.group_segment_size AS static_lds_size, symbol.private_segment_size AS static_scratch_size,
    stack_id, parent_stack_id, corr_id, event_id, agent_id, arch_vgpr_count AS vgpr_count, accum_vgpr_count, sgpr_count
FROM rocpd_kernel_dispatch run JOIN events USING (event_id) JOIN agents USING (agent_id)
JOIN rocpd_info_kernel_symbol symbol ON symbol.id = kernel_id
JOIN rocpd_string region ON region.id = region_name_id
JOIN rocpd_info_queue queue ON queue.id = queue_id JOIN rocpd_info_stream stream ON stream.id = stream_id;

CREATE VIEW memory_copies AS
SELECT copy.id, copy.guid, category, copy.nid, copy.pid, tid, start, copy.end, copy.end - start AS duration,
    name.string AS name, '' AS region_name, stream_id, queue_id, stream.name AS stream_name, queue.name AS queue_name,
    size, dst.name AS dst_device, dst.absolute_index AS dst_agent_abs_index, dst.logical_index AS dst_agent_log_index,
    dst.type_index AS dst_agent_type_index, dst.type AS dst_agent_type, dst_address,
    src.name AS src_device, src.absolute_index AS src_agent_abs_index, src.logical_index AS src_agent_log_index,
    src.type_index AS src_agent_type_index, src.type AS src_agent_type, src_address, stack_id, parent_stack_id, corr_id
FROM rocpd_memory_copy copy JOIN events USING (event_id) JOIN rocpd_string name ON name.id = name_id
JOIN rocpd_info_agent dst ON dst.id = dst_agent_id JOIN rocpd_info_agent src ON src.id = src_agent_id
JOIN rocpd_info_queue queue ON queue.id = queue_id JOIN rocpd_info_stream stream ON stream.id = stream_id;

CREATE VIEW memory_sets AS
SELECT id, guid, category, nid, pid, tid, start, fill.end, fill.end - start AS duration, stream_id, queue_id, size,
    value, agent_name, agent_abs_index, agent_log_index, agent_type_index, agent_type, stack_id, parent_stack_id, corr_id
FROM rocpd_memory_set fill JOIN events USING (event_id) JOIN agents USING (agent_id);

CREATE VIEW graph_launches AS
SELECT id, guid, category, nid, pid, tid, start, launch.end, launch.end - start AS duration, stream_id, graph_exec_id,
    agent_name, agent_abs_index, agent_log_index, agent_type_index, agent_type, stack_id, parent_stack_id, corr_id
FROM rocpd_graph_launch launch JOIN events USING (event_id) JOIN agents USING (agent_id);

CREATE VIEW memory_allocations AS
SELECT id, guid, category, nid, pid, tid, start, change.end, nullif(change.end - start, 0) AS duration, type, level, agent_name,
    agent_abs_index, agent_log_index, agent_type_index, agent_type, address, size, queue_id, NULL AS queue_name,
    stream_id, NULL AS stream_name, stack_id, parent_stack_id, corr_id
FROM rocpd_memory_allocate change JOIN events USING (event_id) JOIN agents USING (agent_id);

CREATE VIEW scratch_memory AS
SELECT *, type AS operation, 0 AS alloc_flags, corr_id AS correlation_id FROM memory_allocations WHERE level = 'SCRATCH';

CREATE VIEW pmc_info AS
SELECT id, guid, nid, pid, agent_abs_index, is_constant, is_derived, name, description, block, expression
FROM rocpd_info_pmc JOIN agents USING (agent_id);

CREATE VIEW counters_collection AS
SELECT measured.id, measured.guid, dispatch_id, kernel_id, event_id, corr_id AS correlation_id, stack_id,
    parent_stack_id, kernels.pid, tid, kernels.agent_id, agent_abs_index, agent_log_index, agent_type_index, agent_type,
    queue_id, grid_x AS grid_size_x, grid_y AS grid_size_y, grid_z AS grid_size_z, grid_x * grid_y * grid_z AS grid_size,
    kernels.name AS kernel_name, region AS kernel_region,
    workgroup_x AS workgroup_size_x, workgroup_y AS workgroup_size_y, workgroup_z AS workgroup_size_z,
    workgroup_x * workgroup_y * workgroup_z AS workgroup_size, lds_size AS lds_block_size, scratch_size, vgpr_count,
    accum_vgpr_count, sgpr_count, counter.name AS counter_name, symbol AS counter_symbol, component, description, block,
    expression, value_type, pmc_id AS counter_id, value, start, kernels.end, is_constant, is_derived, duration, category,
    kernels.nid, measured.extdata, code_object_id
FROM kernels JOIN rocpd_pmc_event measured USING (event_id) JOIN rocpd_info_pmc counter ON counter.id = pmc_id;

CREATE VIEW pmc_events AS
SELECT id, guid, counter_id AS pmc_id, event_id, category, kernel_name AS name, nid, pid, dispatch_id, start, "end",
    duration, counter_name, value AS counter_value
FROM counters_collection;

-- In microseconds. Work without times is left out.
CREATE VIEW top_kernels AS
SELECT name, count(*) AS total_calls, sum(duration) / 1e3 AS total_duration, avg(duration) / 1e3 AS average,
    100.0 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM kernels WHERE duration IS NOT NULL GROUP BY name ORDER BY total_duration DESC;

CREATE VIEW top AS
SELECT name, count(*) AS total_calls, sum(duration) / 1e3 AS total_duration, avg(duration) / 1e3 AS average,
    100.0 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM (SELECT name, duration FROM kernels
    UNION ALL SELECT name, duration FROM memory_copies UNION ALL SELECT name, duration FROM regions)
WHERE duration IS NOT NULL GROUP BY name ORDER BY total_duration DESC;

-- As in rocprofv3, a copy counts for the agent that it goes to, and overlaps count twice.
CREATE VIEW busy AS
WITH work AS (SELECT agent_id, start, "end" FROM rocpd_kernel_dispatch
    UNION ALL SELECT dst_agent_id, start, "end" FROM rocpd_memory_copy),
wall AS (SELECT max("end") - min(start) AS WallTime FROM work)
SELECT agent_id, agent_type AS type, sum("end" - start) AS GpuTime, WallTime, 1.0 * sum("end" - start) / WallTime AS Busy
FROM work JOIN agents USING (agent_id), wall GROUP BY agent_id;
