#include "bridge/net/worker.h"
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { STACK_SIZE = 512 << 10 };

struct Worker {
    const WorkerCalls *calls;
    void *data, *context;
    pthread_t thread;
    int signal; /* An eventfd that the thread writes as it ends. */
    struct event *ended;
    atomic_bool settled; /* Set by the end of `run` and by a cancel; the second of them frees. */
};

static void worker_free(Worker *worker)
{
    worker->calls->free(worker->data);
    if (worker->signal >= 0)
        close(worker->signal);
    g_free(worker);
}

static void *run(void *context)
{
    Worker *worker = context;

    worker->calls->run(worker->data);
    if (atomic_exchange(&worker->settled, true))
        worker_free(worker);
    else
        eventfd_write(worker->signal, 1);
    return NULL;
}

static void on_ended(evutil_socket_t unused, short what, void *context)
{
    Worker *worker = context;

    event_free(worker->ended);
    pthread_join(worker->thread, NULL);
    worker->calls->done(worker->context, worker->data);
    worker_free(worker);
}

static int start_thread(Worker *worker)
{
    pthread_attr_t attributes;
    sigset_t all;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setsigmask_np(&attributes, &all);
    int failure = pthread_create(&worker->thread, &attributes, run, worker);
    pthread_attr_destroy(&attributes);
    return failure;
}

Worker *worker_start(struct event_base *base, const WorkerCalls *calls, void *data, void *context)
{
    Worker *worker = g_new(Worker, 1);

    *worker = (Worker){
        .calls = calls, .data = data, .context = context, .signal = eventfd(0, EFD_CLOEXEC)};
    int failure = worker->signal < 0 ? errno : start_thread(worker);
    if (failure) {
        worker_free(worker);
        errno = failure;
        return NULL;
    }
    worker->ended = event_new(base, worker->signal, EV_READ, on_ended, worker);
    event_add(worker->ended, NULL);
    return worker;
}

void worker_cancel(Worker *worker)
{
    pthread_t thread = worker->thread;

    event_free(worker->ended);
    if (atomic_exchange(&worker->settled, true)) {
        pthread_join(thread, NULL);
        worker_free(worker);
    } else {
        pthread_detach(thread);
    }
}
