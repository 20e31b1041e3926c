// Stands in for CUPTI and the driver, and makes no record. Its flush needs a lock that each launch holds,
// which the real library cannot be made to show at will. The test adds the other functions.
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

int cuptiGetVersion(int *version) { return *version = 130001, 0; }
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuptiActivityFlushAll(int flags) { return pthread_mutex_lock(&lock) || pthread_mutex_unlock(&lock); }

void launch(void (*inside)(void)) {
  pthread_mutex_lock(&lock);
  inside();
  pthread_mutex_unlock(&lock);
}
