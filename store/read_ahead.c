#include "store/read_ahead.h"
#include "store/open.h"

#include "store/segments.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

/* Requests that are still served after the last sign of a read from the disk. */
enum { REQUESTS_WHILE_COLD = 16 };
/* A disk answers several reads almost as soon as one. */
enum { READERS = 4 };

struct ReadAhead {
    const char *data_dir;
    GThread *threads[READERS]; /* Started by the first request that is served. */
    int pipe[2];               /* Carries segment ids. When it is full, requests are dropped. */
    int closing;               /* Atomic. */
    long blocks_read;
    int cold_requests;
};

static gpointer run(gpointer data)
{
    ReadAhead *ahead = data;
    g_autoptr(Database) database =
        database_open(&(StoreOptions){.data_dir = ahead->data_dir}, DATABASE_PAGER, NULL);
    uint64_t segment = 0;
    while (read(ahead->pipe[0], &segment, sizeof segment) != 0 &&
           !g_atomic_int_get(&ahead->closing))
        if (database != NULL)
            segments_touch(database, segment);
    return NULL;
}

ReadAhead *read_ahead_new(const char *data_dir)
{
    ReadAhead *ahead = g_new(ReadAhead, 1);
    *ahead = (ReadAhead){.data_dir = data_dir};
    return ahead;
}

void read_ahead_free(ReadAhead *ahead)
{
    if (ahead->threads[0] != NULL) {
        g_atomic_int_set(&ahead->closing, true);
        close(ahead->pipe[1]);
        for (int i = 0; i < READERS; i++)
            g_thread_join(ahead->threads[i]);
        close(ahead->pipe[0]);
    }
    g_free(ahead);
}

static bool is_cold(ReadAhead *ahead)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    ahead->cold_requests = usage.ru_inblock != ahead->blocks_read
                               ? REQUESTS_WHILE_COLD
                               : MAX(ahead->cold_requests - 1, 0);
    ahead->blocks_read = usage.ru_inblock;
    return ahead->cold_requests > 0;
}

static bool start(ReadAhead *ahead)
{
    if (pipe2(ahead->pipe, O_CLOEXEC) != 0)
        return false;
    fcntl(ahead->pipe[1], F_SETFL, O_NONBLOCK);
    for (int i = 0; i < READERS; i++)
        ahead->threads[i] = g_thread_new("read-ahead", run, ahead);
    return true;
}

void read_ahead_request(ReadAhead *ahead, const uint64_t *segments, size_t count)
{
    if (is_cold(ahead) && (ahead->threads[0] != NULL || start(ahead)) &&
        write(ahead->pipe[1], segments, count * sizeof *segments) < 0)
        ahead->cold_requests = 0;
}
