#!/usr/bin/env bash
# `record.sh FOLDER` writes the CUPTI double's recordings. It runs from a GPU bundle, on a GPU host.
set -euo pipefail
bundle=$(dirname "$(realpath "$0")")
mkdir -p "$1"
recordings=$(realpath "$1")
releases=$(mktemp -d)
trap 'rm -rf "$releases"' EXIT
python3 -W ignore -m tarfile --extract "$bundle/cupti-releases.tar.xz" "$releases"

# `record RELEASE MODE PROGRAM [WORKLOAD [NUMBER]]` makes a file such as conditional-1.trace.13.0.gz.
record() {
  local release=$1 mode=$2 program=$3
  shift 3
  local name=${*:-$program} cupti
  local file="$recordings/${name// /-}${SUFFIX:-}.$mode.$release"
  cupti=$(echo "$releases/$release"/libcupti.so.*)
  local variables=(CUDA_INJECTION64_PATH="$bundle/librecorder.so" RECORD_CUPTI="$cupti" RECORD_MODE="$mode" RECORD_TO="$file")
  if [ "$program" = workloads ]; then variables+=(NVTX_INJECTION64_PATH="$cupti"); fi
  # Some workloads are meant to fail.
  local printed
  printed=$(env "${variables[@]}" "$bundle/$program" "$@") || echo "$file: status $?"
  if [ "$printed" ]; then echo "output ${printed//$'\n'/$'\n'output }" >>"$file"; fi
  gzip --force --no-name --best "$file"
}

for release in 12.1 12.4 12.6 12.8 13.0 13.2 13.5; do record $release trace vector-ops; done
for release in 12.1 13.0 13.5; do record $release trace workloads mixed; done
for release in 12.4 13.0 13.5; do record $release trace workloads conditional 0; done
record 13.0 whole-graphs workloads mixed
for workload in regions "ticks 400" "fault 0" "conditional 1" "reloads 0" "reloads 1" "reloads 2" graph_memory graph_ranges \
  host_graphs device_graph batched_copies pool carve_out scratch "peers 0" "peers 1" "peers 2"; do
  # shellcheck disable=SC2086 # A workload's name and number are two arguments.
  record 13.0 trace workloads $workload
done

export RECORD_METRICS="smsp__warps_launched.sum gpc__cycles_elapsed.max gr__cycles_active.max gr__cycles_elapsed.max"
RECORD_METRICS+=" dram__bytes_read.sum dram__bytes_write.sum"
for release in 13.0 13.2 13.5; do record $release count vector-ops; done
export RECORD_METRICS=smsp__warps_launched.sum
record 13.0 count workloads launches 600
record 13.0 count workloads waits_for_host
for release in 13.0 13.5; do record $release trace workloads disabled_nodes; done
record 13.0 replay workloads disabled_nodes
for release in 13.0 13.5; do record $release replay workloads mixed_nodes 1; done
SUFFIX=-passes RECORD_METRICS="$RECORD_METRICS lts__t_sector_hit_rate.pct" record 13.0 replay workloads mixed_nodes 0
