// What the parts of the double share. README.md says what each part does.
#pragma once

#include <cupti.h>

#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

using Bytes = std::vector<uint8_t>;

// One of CUPTI's functions. A test's libcupti passes each call on to the function with this prefix.
#define CUPTI_FUNCTION(name, ...) extern "C" int double_##name(__VA_ARGS__)

// ---- recording.cpp

struct ActivityRecord {
  Bytes bytes;
  std::string kernel_name;

  template <typename Layout> Layout &as() { return *(Layout *)bytes.data(); }
  CUpti_ActivityKind &kind() { return as<CUpti_ActivityKind>(); }
  bool is_kernel() { return kind() == CUPTI_ACTIVITY_KIND_KERNEL || kind() == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL; }
  // Pointers to its fields. They are null where its kind has none, and `end` is null for an instant too.
  struct Fields {
    void *correlation, *start, *end;
  };
  Fields fields();
  uint32_t correlation();
  uint64_t start();
  uint64_t end();
  void set_times(uint64_t start, uint64_t end);
};

struct Event {
  uint64_t time;
  std::vector<std::string> words;
};

struct Recording {
  uint32_t cupti_version, driver_version;
  std::map<std::pair<int, uint32_t>, std::string> functions;
  std::set<std::pair<int, uint32_t>> refused_callbacks;
  std::vector<std::string> metrics, output;
  std::multimap<uint32_t, std::vector<double>> ranges;
  std::vector<ActivityRecord> records;
  // The events are in the order of time. A record is the event `deliver INDEX`.
  std::vector<Event> events;
};

// The recording that CUPTI_DOUBLE_RECORDING names.
Recording &recording();
Bytes from_hex(const std::string &text);

// The value of an injected fault, which is empty if it was given none.
std::optional<std::string> fault(const std::string &name);
// The status with which a function is to fail, or 0.
int injected_status(const std::string &function);
// Ends the program, since gputrace has done something that the real libraries do not survive.
[[noreturn]] void misuse(const std::string &what);
uint64_t now();

// Guards all the state below. It is never held during a call into gputrace.
extern std::mutex state_lock;

// ---- activity.cpp

// What was on when a call was made, which decides the records of its work.
struct CallState {
  std::set<int> kinds;
  bool is_measured = false;
  bool has_end_marker = false;
};

extern std::map<uint32_t, CallState> calls;
// The correlation id of the program's latest call.
extern uint32_t present_correlation;

std::set<int> kinds_on_in(CUcontext context);
bool traces_function(CUpti_CallbackDomain domain, uint32_t id);
// The time on the clock that gputrace registered.
uint64_t timestamp();
void call_back(CUpti_CallbackDomain domain, uint32_t id, const void *data);
void add_record(ActivityRecord record);

// ---- profiler.cpp

// Makes the ranges of a launch, and returns whether the profiler was running.
bool measure(uint32_t correlation, bool is_graph);

// ---- driver.cpp

void set_answer(const std::vector<std::string> &words);
// Whether a kernel that has been launched needs one that has not, as communication kernels do.
bool is_waiting_for_a_later_launch();
bool runs_beside_a_peer(uint32_t correlation);
