// Preloaded into gputrace, so that it finds NVIDIA's device node on a machine that has none.
#define _GNU_SOURCE
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int statx(int folder, const char *path, int flags, unsigned mask, struct statx *result) {
  // Rust passes a null path to learn whether the call exists, though glibc declares that none is.
  const char *volatile checked = path;
  if (checked && strcmp(path, "/dev/nvidiactl") == 0) path = "/dev/null";
  return syscall(SYS_statx, folder, path, flags, mask, result);
}
