// Reading a recording, and the faults that a test asks for.
#include "double.h"

#include <algorithm>
#include <ctime>
#include <fstream>
#include <iterator>
#include <sstream>

std::mutex state_lock;

Bytes from_hex(const std::string &text) {
  Bytes bytes;
  for (size_t i = 0; i + 1 < text.size(); i += 2) bytes.push_back(std::stoi(text.substr(i, 2), nullptr, 16));
  return bytes;
}

template <typename Layout> static ActivityRecord::Fields spanning(Layout &record) { return {&record.correlationId, &record.start, &record.end}; }
template <typename Layout> static ActivityRecord::Fields instant(Layout &record) { return {&record.correlationId, &record.timestamp, nullptr}; }

ActivityRecord::Fields ActivityRecord::fields() {
  if (is_kernel()) return spanning(as<CUpti_ActivityKernel9>());
  switch (kind()) {
  case CUPTI_ACTIVITY_KIND_DRIVER:
  case CUPTI_ACTIVITY_KIND_RUNTIME: return spanning(as<CUpti_ActivityAPI>());
  case CUPTI_ACTIVITY_KIND_MEMCPY: return spanning(as<CUpti_ActivityMemcpy6>());
  case CUPTI_ACTIVITY_KIND_MEMSET: return spanning(as<CUpti_ActivityMemset4>());
  case CUPTI_ACTIVITY_KIND_GRAPH_TRACE: return spanning(as<CUpti_ActivityGraphTrace2>());
  case CUPTI_ACTIVITY_KIND_MEMORY2: return instant(as<CUpti_ActivityMemory4>());
  case CUPTI_ACTIVITY_KIND_MEMORY_POOL: return instant(as<CUpti_ActivityMemoryPool3>());
  default: return {};
  }
}

uint32_t ActivityRecord::correlation() { return fields().correlation ? *(uint32_t *)fields().correlation : 0; }
uint64_t ActivityRecord::start() { return fields().start ? *(uint64_t *)fields().start : 0; }
uint64_t ActivityRecord::end() { return fields().end ? *(uint64_t *)fields().end : start(); }

void ActivityRecord::set_times(uint64_t start, uint64_t end) {
  if (fields().start) *(uint64_t *)fields().start = start;
  if (fields().end) *(uint64_t *)fields().end = end;
}

// Makes an event of each record, at the time when its work began. A call's own record is left out, since
// it is made when the call returns.
static void schedule_records(Recording &recording) {
  std::map<uint32_t, uint64_t> entries, exits;
  for (Event &event : recording.events) {
    if (event.words[0] == "enter") entries[std::stoul(event.words[3])] = event.time;
    if (event.words[0] == "exit") exits.emplace(std::stoul(event.words[3]), event.time);
  }
  for (size_t index = 0; index < recording.records.size(); index++) {
    ActivityRecord &record = recording.records[index];
    if (record.kind() == CUPTI_ACTIVITY_KIND_DRIVER || record.kind() == CUPTI_ACTIVITY_KIND_RUNTIME) continue;
    uint64_t time = record.start() ? record.start() : exits[record.correlation()] - 1;
    if (!record.fields().start) time = entries.rbegin()->second;
    // The GPU's clock can put work a little before the call that issued it.
    if (record.fields().end) time = std::max(time, entries[record.correlation()] + 1);
    recording.events.push_back({time, {"deliver", std::to_string(index)}});
  }
  std::stable_sort(recording.events.begin(), recording.events.end(), [](auto &a, auto &b) { return a.time < b.time; });
}

static Recording read_recording(const char *path) {
  Recording recording;
  std::ifstream file(path ? path : "");
  if (!file) misuse("CUPTI_DOUBLE_RECORDING names no file");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::vector<std::string> words(std::istream_iterator<std::string>(fields), {});
    std::vector<std::string> rest(words.begin() + 1, words.end());
    if (std::isdigit(line[0])) {
      recording.events.push_back({std::stoull(words[0]), rest});
    } else if (words[0] == "versions") {
      recording.cupti_version = std::stoul(rest[0]);
      recording.driver_version = std::stoul(rest[1]);
    } else if (words[0] == "function") {
      recording.functions[{std::stoi(rest[0]), std::stoul(rest[1])}] = rest[2];
    } else if (words[0] == "refuses") {
      recording.refused_callbacks.insert({std::stoi(rest[0]), std::stoul(rest[1])});
    } else if (words[0] == "metrics") {
      recording.metrics = rest;
    } else if (words[0] == "range") {
      auto &values = recording.ranges.emplace(std::stoul(rest[0]), 0)->second;
      for (size_t i = 1; i < rest.size(); i++) values.push_back(std::stod(rest[i]));
    } else if (words[0] == "record") {
      recording.records.push_back({from_hex(rest[0]), rest[1]});
    } else if (words[0] == "output") {
      recording.output.push_back(line.substr(words[0].size() + 1));
    }
  }
  schedule_records(recording);
  return recording;
}

Recording &recording() {
  // It is never destroyed, since it is first used after gputrace has arranged to flush at exit.
  static Recording &loaded = *new Recording(read_recording(std::getenv("CUPTI_DOUBLE_RECORDING")));
  return loaded;
}

std::optional<std::string> fault(const std::string &name) {
  const char *list = std::getenv("CUPTI_DOUBLE_FAULTS");
  std::istringstream faults(list ? list : "");
  for (std::string entry; std::getline(faults, entry, ',');) {
    if (entry == name) return "";
    if (entry.find(name + "=") == 0) return entry.substr(name.size() + 1);
  }
  return std::nullopt;
}

int injected_status(const std::string &function) { return std::stoi(fault(function).value_or("0")); }

extern "C" int injected_status_of(const char *function) { return injected_status(function); }

void misuse(const std::string &what) {
  std::fprintf(stderr, "CUPTI double: %s\n", what.c_str());
  std::_Exit(99);
}

uint64_t now() {
  timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}
