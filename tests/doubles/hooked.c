// `hooked NAME`: starts the injector as the driver would, and then ends in the way that is named.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void launch(void (*inside)(void));

static void crash(void) {
  static int *volatile nowhere;
  *nowhere = 0;
}

static void *crash_soon(void *unused) { return crash(), NULL; }
static void linger(void) { pthread_create(&(pthread_t){0}, NULL, crash_soon, NULL), usleep(500000); }
static void nothing(void) {}
static void work(void) {
  for (volatile int i = 0; i < 100000; i++) {}
}
static void again(int number) { raise(number); }

static void terminate_from_outside(void) {
  if (fork() == 0) usleep(50000), kill(getppid(), SIGTERM), _exit(0);
}

// Only a thread that the handler has let go sees this much time pass between two looks at the clock.
static void work_past_the_signal(void) {
  terminate_from_outside();
  struct timespec before, now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  do before = now, clock_gettime(CLOCK_MONOTONIC, &now);
  while ((now.tv_sec - before.tv_sec) * 1e9 + now.tv_nsec - before.tv_nsec < 45e6);
}

int main(int argc, char **argv) {
  ((int (*)(void))dlsym(RTLD_DEFAULT, "InitializeInjection"))();
  setbuf(stdout, NULL);
  launch(nothing);
  char *words[] = {"sh", "-c", "echo $A $*", "0", "1", "2", "3", "4", "5", "6", "7", NULL}, *variables[] = {"A=own", NULL};
#define WORDS "sh", "-c", words[2], "0", "1", "2", "3", "4", "5", "6", "7", NULL
#define ON(name) if (strcmp(argv[1], name) == 0)
  ON("execl") execl("/bin/sh", WORDS);
  ON("execlp") execlp("sh", WORDS);
  ON("execle") execle("/bin/sh", WORDS, variables);
  ON("execv") execv("/bin/sh", words);
  ON("execvp") execvp("sh", words);
  ON("execve") execve("/bin/sh", words, variables);
  ON("execvpe") execvpe("sh", words, variables);
  ON("fexecve") fexecve(open("/bin/sh", O_RDONLY), words, variables);
  ON("failed-exec") {
    if (execl("/", "", NULL) == -1 && errno == EACCES) puts("refused");
    raise(SIGKILL);
  }
  ON("quick-exit") quick_exit(4);
  ON("abort") abort();
  ON("crash") crash();
  ON("crash-beside-exit") return launch(linger), 0;
  ON("crash-in-a-launch") launch(crash);
  ON("signal-in-a-launch") for (terminate_from_outside();;) launch(work);
  ON("signal-in-a-sleep") terminate_from_outside(), sleep(10);
  ON("blocked-when-let-go") {
    sigset_t all;
    launch(work_past_the_signal), sigfillset(&all), sigprocmask(SIG_BLOCK, &all, NULL), sleep(10);
  }
  ON("cancelled") pthread_cancel(pthread_self()), _exit(7);
  ON("restored-default") signal(SIGINT, again), signal(SIGINT, SIG_DFL), kill(getpid(), SIGINT);
  ON("one-shot") sigaction(SIGTERM, &(struct sigaction){.sa_handler = again, .sa_flags = SA_RESETHAND}, NULL), raise(SIGTERM);
  ON("unseen") {
    struct sigaction before;
    sigaction(SIGSEGV, NULL, &before);
    return before.sa_handler != SIG_DFL || sysv_signal(SIGHUP, again) != SIG_DFL || signal(SIGTERM, SIG_IGN) != SIG_DFL || raise(SIGTERM);
  }
  ON("forked") {
    int status;
    if (fork() == 0) raise(SIGTERM);
    return wait(&status), !WIFSIGNALED(status);
  }
  puts("survived");
}
