#include "bridge/base/line_writer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

enum { QUEUE_BYTES = 1 << 20, FLUSH_SECONDS = 2 };

/* A failure has nowhere to be reported. */
static void write_all(int fd, const char *line)
{
    for (size_t left = strlen(line); left > 0;) {
        ssize_t written = write(fd, line, left);
        if (written >= 0) {
            line += written;
            left -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return;
        }
    }
}

static void *run(void *context)
{
    LineWriter *writer = context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);

    pthread_mutex_lock(&writer->lock);
    for (;;) {
        while (writer->lines.length == 0)
            pthread_cond_wait(&writer->changed, &writer->lock);
        g_autofree char *line = writer->lines.head->data;
        pthread_mutex_unlock(&writer->lock);
        write_all(writer->fd, line);
        pthread_mutex_lock(&writer->lock);
        g_queue_pop_head(&writer->lines);
        writer->bytes -= strlen(line);
        writer->given_up = false;
        pthread_cond_broadcast(&writer->changed);
    }
    return NULL;
}

static void start(LineWriter *writer)
{
    struct stat facts;
    pthread_t thread;
    writer->started = true;
    writer->has_thread = fstat(writer->fd, &facts) == 0 && !S_ISREG(facts.st_mode) &&
                         pthread_create(&thread, NULL, run, writer) == 0;
    if (writer->has_thread)
        pthread_detach(thread);
}

bool line_writer_put(LineWriter *writer, const char *line)
{
    pthread_mutex_lock(&writer->lock);
    if (!writer->started)
        start(writer);
    bool fits = writer->bytes < QUEUE_BYTES;
    if (!writer->has_thread) {
        write_all(writer->fd, line);
    } else if (fits) {
        g_queue_push_tail(&writer->lines, g_strdup(line));
        writer->bytes += strlen(line);
        pthread_cond_broadcast(&writer->changed);
    }
    pthread_mutex_unlock(&writer->lock);
    return fits;
}

bool line_writer_flush(LineWriter *writer)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += FLUSH_SECONDS;
    pthread_mutex_lock(&writer->lock);
    while (writer->lines.length > 0 && !writer->given_up)
        if (pthread_cond_clockwait(&writer->changed, &writer->lock, CLOCK_MONOTONIC, &until) != 0)
            writer->given_up = true;
    bool flushed = writer->lines.length == 0;
    pthread_mutex_unlock(&writer->lock);
    return flushed;
}
