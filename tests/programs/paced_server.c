// Plays a recording of the CUPTI double, and waits at the launches that a test names.
//
// Before its first launch it prints `at 0`. Each number on standard input lets it run on to that launch, where it
// prints `at NUMBER`. The word `state` prints what CUPTI is doing. When its input ends, it runs to its end.
//
// Without arguments, it puts a range around each launch, inside one that is open from start to end.
//
// Its other threads do what attaching must not disturb. It exits with 3 if one of them notices anything.
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

void replay(void (*before_launch)(int));
const char *cupti_state(void);

static int makes_ranges;

static void *allocate(void *unused) {
  for (size_t round = 0;; round++) {
    free(calloc(1, 64 + round % 5000));
    if (round % 1000 == 0) usleep(1000);
  }
}

// The wait fails with EINTR whenever its thread is stopped, unless the tracer puts that right.
static void *wait_for_events(void *unused) {
  int events = epoll_create1(0);
  struct epoll_event event;
  while (epoll_wait(events, &event, 1, 50) == 0) {}
  _exit(3);
}

static void before_launch(int launch) {
  static int next_stop;
  char line[32];
  if (makes_ranges && launch > 0) nvtxRangePop();
  if (launch == next_stop) {
    printf("at %d\n", launch);
    while (fgets(line, sizeof line, stdin) && strcmp(line, "state\n") == 0) puts(cupti_state());
    next_stop = feof(stdin) ? -1 : atoi(line);
  }
  if (makes_ranges) nvtxRangePushA("request");
  if (next_stop >= 0) usleep(5000);
}

int main(int count, char **arguments) {
  pthread_t thread;
  setlinebuf(stdout);
  pthread_create(&thread, NULL, allocate, NULL);
  pthread_create(&thread, NULL, wait_for_events, NULL);
  makes_ranges = count == 1;
  if (makes_ranges) nvtxRangePushA("serving");
  replay(before_launch);
  if (makes_ranges) nvtxRangePop(), nvtxRangePop();
}
