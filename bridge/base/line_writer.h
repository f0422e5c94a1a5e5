/* bridge/base/line_writer.h: writes lines to a descriptor whose reader may stall, without waiting.
 *
 * A regular file is written at once. Anything else gets a thread and a bounded queue. A writer
 * lasts as long as the process, and any thread may use it. */
#pragma once
#include <glib.h>
#include <pthread.h>
#include <stdbool.h>

typedef struct {
    int fd;
    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t changed;
    bool started, has_thread;
    bool given_up; /* A flush has timed out, and nothing was written since. */
    GQueue lines;  /* The first is being written. */
    size_t bytes;
} LineWriter;

#define LINE_WRITER_INIT(descriptor)                                                               \
    {                                                                                              \
        .fd = (descriptor), .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER \
    }

/* `line` ends with its newline. False if it was dropped because the queue is full. */
bool line_writer_put(LineWriter *writer, const char *line);
/* Gives the reader two seconds to take what is queued, and returns whether it did. */
bool line_writer_flush(LineWriter *writer);
