/* tests/bench/sync_delay.c: preloaded into every broker, to count syncs and make them slower.
 * $SYNC_DELAY_FILE holds a Control, which the benchmark changes while the broker runs. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    atomic_int_least64_t delay_nanoseconds, syncs;
} Control;

static Control *control;
static int (*real_fsync)(int), (*real_fdatasync)(int);

__attribute__((constructor)) static void attach(void)
{
    real_fsync = dlsym(RTLD_NEXT, "fsync");
    real_fdatasync = dlsym(RTLD_NEXT, "fdatasync");
    const char *path = getenv("SYNC_DELAY_FILE");
    int file = path ? open(path, O_RDWR) : -1;
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (control == MAP_FAILED)
        abort();
    close(file);
}

static void delay(void)
{
    control->syncs++;
    struct timespec pause = {.tv_nsec = control->delay_nanoseconds};
    if (pause.tv_nsec > 0)
        nanosleep(&pause, NULL);
}

int fsync(int fd)
{
    delay();
    return real_fsync(fd);
}

int fdatasync(int fildes)
{
    delay();
    return real_fdatasync(fildes);
}
