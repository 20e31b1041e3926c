// `markers NAME [NUMBER]`: programs that use NVIDIA's NVTX headers and no GPU.
#define _GNU_SOURCE
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static nvtxEventAttributes_t with_text(const char *text) {
  return (nvtxEventAttributes_t){.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                 .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = text};
}

static void *end_on_another_thread(void *range) {
  nvtxNameOsThreadW(gettid(), L"wörker");
  nvtxMarkA("on the worker");
  nvtxRangeEnd(*(nvtxRangeId_t *)range);
  return NULL;
}

// Every form of call. Prints the levels that push and pop return.
static void every_form(int number) {
  nvtxNameOsThreadA(gettid(), "main");
  printf("%d", nvtxRangePushA("outer"));
  printf(" %d", nvtxRangePushW(L"wide 世界"));
  usleep(20000);
  printf(" %d", nvtxRangePop());

  // A domain has a stack of its own, so its range can outlast one that was open before it.
  nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  nvtxEventAttributes_t registered = with_text(NULL);
  registered.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  registered.message.registered = nvtxDomainRegisterStringA(domain, "registered");
  registered.category = 7;
  registered.payloadType = NVTX_PAYLOAD_TYPE_INT64;
  registered.payload.llValue = -42;
  printf(" %d", nvtxDomainRangePushEx(domain, &registered));
  printf(" %d", nvtxRangePop());
  printf(" %d", nvtxDomainRangePop(nvtxDomainCreateW(L"library")));
  printf(" %d\n", nvtxRangePop());

  nvtxRangeId_t range = nvtxRangeStartA("across threads");
  pthread_t thread;
  pthread_create(&thread, NULL, end_on_another_thread, &range);
  pthread_join(thread, NULL);
  nvtxRangePushA("never popped");
  nvtxMarkA(NULL);
}

static void *make_ranges(void *count) {
  for (int i = 0; i < *(int *)count; i++) {
    nvtxRangePushA(i % 2 ? "odd" : "even");
    nvtxRangePop();
  }
  return NULL;
}

// NUMBER ranges on each of four threads.
static void many(int number) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, make_ranges, &number);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

static void killed(int number) {
  make_ranges(&number);
  raise(SIGKILL);
}

// A forked child that leaves by _exit, and one that becomes another program.
static void family(int number) {
  nvtxRangePushA("parent");
  for (int child = 0; child < 2; child++) {
    if (fork() == 0) {
      nvtxMarkA("child");
      if (child == 1) execl("/proc/self/exe", "markers", "many", "1", NULL);
      _exit(0);
    }
    wait(NULL);
  }
  nvtxRangePop();
}

static void awkward_text(int number) {
  static char huge[100001];
  nvtxMarkA("say \"hi\",\nthen stop");
  nvtxMarkA("=cmd()");
  nvtxMarkA("\x1b[2J bad \xff byte");
  nvtxMarkA(memset(huge, 'x', sizeof huge - 1));
}

// Ranges with names that a page or a table could take for markup.
static void hostile(int number) {
  const char *names[] = {"</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>", "<!--<script>", "a | b ` [link](x) @someone"};
  for (int i = 0; i < 4; i++) nvtxRangePushA(names[i]), nvtxRangePop();
}

// NUMBER ranges, each with a name of its own that takes 1 MiB.
static void huge_names(int number) {
  static char text[1 << 20];
  for (int i = 0; i < number; i++) {
    memset(text, 'x', sizeof text - 1);
    text[sprintf(text, "%d", i)] = ' ';
    nvtxRangePushA(text);
    nvtxRangePop();
  }
}

// NUMBER pushes, and no pop.
static void unpopped(int number) {
  for (int i = 0; i < number; i++) nvtxRangePushA("never popped");
}

// NUMBER domains, with one range in each.
static void domains(int number) {
  nvtxEventAttributes_t range = with_text("range");
  for (int i = 0; i < number; i++) {
    char name[24];
    snprintf(name, sizeof name, "domain %d", i);
    nvtxDomainHandle_t domain = nvtxDomainCreateA(name);
    nvtxDomainRangePushEx(domain, &range);
    nvtxDomainRangePop(domain);
  }
}

// NUMBER numbered marks, a millisecond apart.
static void ticks(int number) {
  for (int i = 0; i < number; i++) {
    char text[16];
    snprintf(text, sizeof text, "%d", i);
    nvtxMarkA(text);
    usleep(1000);
  }
}

// NUMBER ranges and a mark. It prints a line, and makes one more mark when its input ends.
static void waits(int number) {
  make_ranges(&number);
  nvtxMarkA("waiting");
  puts("ready");
  fflush(stdout);
  while (getchar() != EOF) {}
  nvtxMarkA("done");
}

// Ranges in NCCL's domain, with one half made by the payload extension, as NCCL makes them.
static void collective(int number) {
  nvtxDomainHandle_t nccl = nvtxDomainCreateA("NCCL");
  nvtxEventAttributes_t init = with_text("ncclCommInitRank"), reduce = with_text("ncclAllReduce");
  nvtxDomainRangePushEx(nccl, &init);
  nvtxRangePushPayload(nccl, NULL, 0);
  nvtxDomainRangePop(nccl);
  nvtxMarkA("inside");
  nvtxRangePopPayload(nccl, NULL, 0);
  nvtxRangeEndPayload(nccl, nvtxDomainRangeStartEx(nccl, &reduce), NULL, 0);
  nvtxDomainRangeEnd(nccl, nvtxRangeStartPayload(nccl, NULL, 0));
  nvtxMarkPayload(nccl, NULL, 0);
}

// NUMBER ranges, each of which ends 100 ranges after it starts.
static void staggered(int number) {
  nvtxRangeId_t open[100];
  for (int i = 0; i < number + 100; i++) {
    if (i >= 100) nvtxRangeEnd(open[i % 100]);
    if (i < number) open[i % 100] = nvtxRangeStartA("request");
  }
}

// Prints the nanoseconds that each of NUMBER ranges takes.
static void timed(int number) {
  struct timespec before, after;
  nvtxMarkA("started");
  clock_gettime(CLOCK_MONOTONIC, &before);
  make_ranges(&number);
  clock_gettime(CLOCK_MONOTONIC, &after);
  printf("%f\n", (1e9 * (after.tv_sec - before.tv_sec) + (after.tv_nsec - before.tv_nsec)) / number);
}

// Three ranges and an open one, and then an end of kind NUMBER.
static void ends(int number) {
  make_ranges(&(int){3});
  nvtxRangePushA("open");
  if (number == 0) _exit(3);
  if (number == 1) execlp("true", "true", NULL);
  if (number == 2) abort();
  static int *volatile nowhere;
  if (number == 3) *nowhere = 0;
  raise(number == 4 ? SIGTERM : SIGINT);
}

static void *sleep_and_say(void *seconds) { return sleep((size_t)seconds), puts("survived"), NULL; }

// The first thread ends, and another lives for NUMBER seconds.
static void headless(int number) {
  pthread_create(&(pthread_t){0}, NULL, sleep_and_say, (void *)(size_t)number);
  pthread_exit(NULL);
}

int main(int argc, char **argv) {
  struct { const char *name; void (*run)(int); } programs[] = {
      {"every-form", every_form}, {"many", many}, {"killed", killed}, {"family", family}, {"awkward-text", awkward_text},
      {"ticks", ticks}, {"waits", waits}, {"collective", collective}, {"staggered", staggered},
      {"timed", timed}, {"ends", ends}, {"headless", headless}, {"hostile", hostile},
      {"huge-names", huge_names}, {"unpopped", unpopped}, {"domains", domains}};
  for (size_t i = 0; argc > 1 && i < sizeof programs / sizeof *programs; i++)
    if (strcmp(argv[1], programs[i].name) == 0) return programs[i].run(argc > 2 ? atoi(argv[2]) : 0), 0;
  return 2;
}
