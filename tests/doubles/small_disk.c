// Preloaded, it makes every disk one of 100 MiB with SPARE_KIB free beyond its last twentieth.
#include <stdlib.h>
#include <sys/statvfs.h>

int fstatvfs(int file, struct statvfs *disk) {
  *disk = (struct statvfs){.f_frsize = 1024, .f_blocks = 102400, .f_bavail = 5120 + atoi(getenv("SPARE_KIB"))};
  return 0;
}
