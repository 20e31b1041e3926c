// `hazards NAME [NUMBER]`: correct programs that make markers where a profiler could easily harm them, or lose records.
// Each exits with 1 if it notices that its behaviour has changed.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "hazards: not true: %s\n", #condition), exit(1)))

enum { NOBODY = 65534 };

static void make_marks(const char *text, int count) {
  for (int i = 0; i < count; i++) nvtxMarkA(text);
}

// The request to cancel is pending during every call, and may take effect only at the thread's own cancellation point.
static void *mark_while_cancelled(void *remaining) {
  pthread_cancel(pthread_self());
  nvtxNameOsThreadA(gettid(), "cancelled");
  nvtxDomainRegisterStringA(nvtxDomainCreateA("library"), "registered");
  for (int *count = remaining; *count > 0; --*count) nvtxMarkA("work");
  pthread_testcancel();
  return NULL;
}

static void cancel(int number) {
  pthread_t thread;
  void *result;
  pthread_create(&thread, NULL, mark_while_cancelled, &number);
  pthread_join(thread, &result);
  REQUIRE(result == PTHREAD_CANCELED && number == 0);
}

static int marks_in_handler;

static void make_marks_in_handler(int signal) { make_marks("work", marks_in_handler); }

// The stack has an inaccessible page below it, so that an overflow is a crash and not silent damage.
static void *mark_on_small_stack(void *unused) {
  const size_t guard_bytes = sysconf(_SC_PAGESIZE);
  const size_t stack_bytes = 8 << 10;
  char *memory = mmap(NULL, guard_bytes + stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(mprotect(memory, guard_bytes, PROT_NONE) == 0);
  REQUIRE(sigaltstack(&(stack_t){.ss_sp = memory + guard_bytes, .ss_size = stack_bytes}, NULL) == 0);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = make_marks_in_handler, .sa_flags = SA_ONSTACK}, NULL);
  raise(SIGUSR1);
  return NULL;
}

// The handler makes the first marker of the process, and then the first of another thread.
static void small_stack(int number) {
  marks_in_handler = number / 2;
  mark_on_small_stack(NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, mark_on_small_stack, NULL);
  pthread_join(thread, NULL);
}

static void keep_errno(int number) {
  // No system call gives this value.
  const int sentinel = 12345;
  // NVTX's own code sets `errno` while it starts.
  nvtxInitialize(NULL);
  errno = sentinel;
  nvtxNameOsThreadA(gettid(), "main");
  nvtxNameCategoryA(1, "category");
  nvtxDomainRegisterStringA(nvtxDomainCreateA("library"), "registered");
  make_marks("work", number);
  REQUIRE(errno == sentinel);
}

static volatile sig_atomic_t interruptions;
static int wanted_interruptions;
static sigjmp_buf before_the_loop;

static void set_timer(int microseconds) {
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL);
}

static void mark_and_return(int signal) {
  nvtxMarkA("work");
  if (++interruptions < wanted_interruptions) set_timer(50);
}

// The main loop does little but make markers, so most signals arrive in the middle of one.
static void reenter(int number) {
  wanted_interruptions = number;
  nvtxMarkA("interrupted");
  signal(SIGALRM, mark_and_return);
  set_timer(50);
  while (interruptions < number) nvtxMarkA("interrupted");
}

static void jump_back(int signal) { siglongjmp(before_the_loop, 1); }

static void jump(int number) {
  nvtxMarkA("interrupted");
  signal(SIGALRM, jump_back);
  sigsetjmp(before_the_loop, 1);
  if (interruptions++ < 200) {
    set_timer(50);
    for (;;) nvtxMarkA("interrupted");
  }
  make_marks("work", number);
}

static void become_nobody(void) { REQUIRE(setgid(NOBODY) == 0 && setuid(NOBODY) == 0); }

static void change_root(void) { REQUIRE(mkdir("jail", 0755) == 0 && chroot("jail") == 0); }

static void use_up_descriptors(void) {
  REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
  while (dup(STDERR_FILENO) >= 0) continue;
}

static void close_all_descriptors(void) {
  for (int descriptor = 3; descriptor < 1024; descriptor++) close(descriptor);
}

// As a server does: it starts, gives something up, and then does its work.
static void work_after(void (*give_up)(void), int number) {
  nvtxMarkA("starting");
  give_up();
  make_marks("work", number);
}

static void drop_privileges(int number) { work_after(become_nobody, number); }
static void jail(int number) { work_after(change_root, number); }
static void no_descriptors(int number) { work_after(use_up_descriptors, number); }
static void close_descriptors(int number) { work_after(close_all_descriptors, number); }

static void close_all_and_become_nobody(void) {
  close_all_descriptors();
  become_nobody();
}

static void daemonise(int number) { work_after(close_all_and_become_nobody, number); }

static void unprivileged_worker(int number) {
  nvtxMarkA("starting");
  if (fork() == 0) {
    become_nobody();
    make_marks("work", number);
    _exit(0);
  }
  wait(NULL);
}

// The program puts its own file at every descriptor, including any that the profiler had.
static void take_descriptors(int number) {
  nvtxMarkA("starting");
  int own = open("own-file", O_RDWR | O_CREAT, 0644);
  REQUIRE(own == 3);
  for (int descriptor = 4; descriptor < 1000; descriptor++) dup2(own, descriptor);
  make_marks("work", number);
  REQUIRE(lseek(own, 0, SEEK_END) == 0);
  for (int descriptor = 4; descriptor < 1000; descriptor++) REQUIRE(close(descriptor) == 0);
}

int main(int argc, char **argv) {
  struct { const char *name; void (*run)(int); } programs[] = {
      {"cancel", cancel}, {"small-stack", small_stack}, {"keep-errno", keep_errno}, {"reenter", reenter}, {"jump", jump},
      {"drop-privileges", drop_privileges}, {"jail", jail}, {"no-descriptors", no_descriptors},
      {"close-descriptors", close_descriptors}, {"take-descriptors", take_descriptors}, {"daemonise", daemonise},
      {"unprivileged-worker", unprivileged_worker}};
  for (size_t i = 0; argc > 2 && i < sizeof programs / sizeof *programs; i++)
    if (strcmp(argv[1], programs[i].name) == 0) return programs[i].run(atoi(argv[2])), 0;
  return 2;
}
