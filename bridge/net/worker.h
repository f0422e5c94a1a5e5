/* bridge/net/worker.h: runs a call that blocks on a thread of its own, which ends with the call. */
#pragma once
#include "busmodel/base/base.h"
#include <event2/event.h>

typedef struct Worker Worker;

typedef struct {
    void (*run)(void *data);                 /* On the worker's thread, which alone has `data`. */
    void (*done)(void *context, void *data); /* On the event loop; the Worker is then gone. */
    GDestroyNotify free;                     /* Of `data`, last, on either thread. */
} WorkerCalls;

/* Takes `data`. Returns NULL, with errno set, if the process is out of threads or descriptors. */
Worker *worker_start(struct event_base *base, const WorkerCalls *calls, void *data, void *context);
/* Does not wait: `run` goes on to its end, and `done` is not called. */
void worker_cancel(Worker *worker);
