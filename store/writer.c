#include "store/writer.h"
#include "busmodel/paging/budget.h"
#include "store/compaction.h"
#include "store/garbage.h"
#include "store/history/keeper.h"

#include "store/commit.h"
#include "store/database/files.h"
#include "store/database/schema.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    RETRY_US = 100 * G_TIME_SPAN_MILLISECOND,
    PATIENCE_US = 10 * G_TIME_SPAN_SECOND, /* Of the model's thread, where it waits. */
    QUICK_COMMIT_US = 500,
    DIRECT_COMMITS_MAX = 32, /* In a row; the thread does maintenance only after its own. */
    HUNG_US = 6 * G_TIME_SPAN_SECOND, /* The model's thread runs at least once a second. */
    USABLE_STEP = 1 << 20,            /* A smaller change in disk space is no news. */
};

struct Writer {
    Database *database;
    GByteArray *scratch;
    HistoryKeeper history;
    Compaction *compaction;
    bool wait_for_database;
    int event_fd;
    GThread *thread;          /* Started by the first claim. */
    _Atomic int64_t alive_at; /* When the model's thread last ran; monotonic. 0 until it serves. */

    /* Not GLib's locks, which ThreadSanitizer cannot see. */
    pthread_mutex_t lock;      /* Guards the rest. */
    pthread_cond_t work, news; /* For the writer's thread, and for the model's. */
    bool tried, owned;         /* The claim. */
    bool closing;
    Batch *batch; /* From submission until it is collected. */
    bool committed;
    bool waiting;           /* The thread has left the database alone until it is signalled. */
    int direct_commits;     /* How many more may skip the thread. */
    GError *direct_failure; /* Of such a commit, for the thread to recover from. */
    GError *failure;        /* Set once, when the thread gives up. */
    bool fenced;
    uint64_t recoveries;
    StoreStatus status;
};

static void unlock(Writer **writer)
{
    pthread_mutex_unlock(&(*writer)->lock);
}

#define LOCK_UNTIL_RETURN(writer)                                                                  \
    pthread_mutex_lock(&(writer)->lock);                                                           \
    __attribute__((cleanup(unlock), unused)) Writer *locked = (writer)

/* `until` is in monotonic microseconds. False once it has passed. */
static bool wait_until(Writer *writer, pthread_cond_t *condition, int64_t until)
{
    struct timespec at = {until / G_USEC_PER_SEC, until % G_USEC_PER_SEC * 1000};
    return pthread_cond_clockwait(condition, &writer->lock, CLOCK_MONOTONIC, &at) == 0;
}

/* Unlocks first, or the thread that is woken would only block again. */
static void unlock_and_announce(Writer *writer)
{
    pthread_mutex_unlock(&writer->lock);
    eventfd_write(writer->event_fd, 1);
    pthread_cond_signal(&writer->news);
}

/* Sleeps, unless closing. Returns whether to go on. */
static bool pause_for(Writer *writer, int64_t microseconds)
{
    int64_t until = g_get_monotonic_time() + microseconds;
    pthread_mutex_lock(&writer->lock);
    while (!writer->closing && wait_until(writer, &writer->work, until))
        continue;
    bool go_on = !writer->closing;
    pthread_mutex_unlock(&writer->lock);
    return go_on;
}

/* Shows the database's statistics, and `problem` as the reason for a stall. */
static void publish_status(Writer *writer, const GError *problem)
{
    const Database *database = writer->database;
    StoreStatus *status = &writer->status;
    pthread_mutex_lock(&writer->lock);
    bool short_of_space = database_is_short_of_space(database);
    bool changed = status->stalled != (problem != NULL) ||
                   status->short_of_space != short_of_space ||
                   status->usable / USABLE_STEP != database->usable / USABLE_STEP;
    status->stalled = problem != NULL;
    g_strlcpy(status->problem, problem ? problem->message : "", sizeof status->problem);
    status->short_of_space = short_of_space;
    status->usable = database->usable;
    status->damaged = database->damaged;
    status->size = database->size;
    status->free_disk = database->free_disk;
    if (changed)
        unlock_and_announce(writer);
    else
        pthread_mutex_unlock(&writer->lock);
}

/* Returns true as the owner; false without an error when closing. */
static bool claim(Writer *writer, GError **error)
{
    Database *database = writer->database;
    for (bool first = true;; first = false) {
        g_autoptr(GError) problem = NULL;
        bool owned = false;
        if (database->driver->claim(database, &owned, &problem) && owned)
            owned = schema_upgrade(database, &store_schema, &problem);
        if (problem && (database->fault == FAULT_FATAL || (first && !writer->wait_for_database))) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
        publish_status(writer, problem);
        pthread_mutex_lock(&writer->lock);
        writer->tried = true;
        writer->owned = owned;
        pthread_mutex_unlock(&writer->lock);
        pthread_cond_signal(&writer->news);
        if (owned || !pause_for(writer, STORE_CLAIM_MS * G_TIME_SPAN_MILLISECOND))
            return owned;
    }
}

/* Waits out the fault in `error`, and clears it. Fails if it is not one that passes. */
static bool recover(Writer *writer, bool at_once, bool *committed, GError **error)
{
    Database *database = writer->database;
    for (; database->fault == FAULT_PASSING; at_once = false) {
        publish_status(writer, *error);
        if (!pause_for(writer, at_once ? 0 : RETRY_US))
            return false;
        g_clear_error(error);
        if (database->driver->recover(database, committed, error)) {
            pthread_mutex_lock(&writer->lock);
            writer->recoveries++;
            pthread_mutex_unlock(&writer->lock);
            return true;
        }
    }
    return false;
}

/* With the lock held. Returns whether the commit was quick. */
static bool note_commit(Writer *writer, int64_t start)
{
    int64_t took = g_get_monotonic_time() - start;
    writer->committed = true;
    compaction_note(writer->compaction, writer->batch);
    history_keeper_note_commit(&writer->history, writer->batch);
    writer->status.stalled = false;
    writer->status.commits++;
    /* Until the disk is next measured. */
    Database *database = writer->database;
    if (database->usable != USABLE_UNKNOWN)
        writer->status.usable = database->usable -= budget_disk_cost(writer->batch);
    writer->status.commit_seconds += (double)took / G_TIME_SPAN_SECOND;
    return took < QUICK_COMMIT_US;
}

/* `error` is set already if the first attempt was a direct one. */
static bool commit(Writer *writer, Batch *batch, GError **error)
{
    int64_t start = g_get_monotonic_time();
    bool committed = false;
    for (bool first = true; !committed; first = false) {
        committed = *error == NULL && commit_batch(writer->database, batch, writer->scratch, error);
        if (!committed && !recover(writer, first, &committed, error))
            return false;
    }
    pthread_mutex_lock(&writer->lock);
    bool quick = note_commit(writer, start) && writer->database->driver->local;
    writer->direct_commits =
        quick && batch_is_small(batch) && !writer->status.short_of_space ? DIRECT_COMMITS_MAX : 0;
    unlock_and_announce(writer);
    return true;
}

/* This thread's heartbeats must not keep the store for a process that no longer serves. */
static bool check_alive(Writer *writer, GError **error)
{
    Database *database = writer->database;
    int64_t alive_at = writer->alive_at;
    if (!database->has_standby || alive_at == 0 || g_get_monotonic_time() - alive_at < HUNG_US)
        return true;
    database->driver->release(database);
    database_fail(database, FAULT_FENCED, error,
                  "this process stopped serving for %d s, so it has left the store to a standby",
                  (int)(HUNG_US / G_TIME_SPAN_SECOND));
    g_warning("%s", (*error)->message);
    return false;
}

static bool maintain(Writer *writer, bool quiet, GError **error)
{
    Database *database = writer->database;
    bool ignored, more = false, more_history = false;
    /* Compaction writes before it frees, which the reserve is not for. */
    bool ok = (database->usable < 0 ||
               compaction_step(writer->compaction, database, writer->scratch, &more, error)) &&
              /* The store is left untouched until it has loaded. */
              (writer->status.commits == 0 || garbage_step(database, &more, error)) &&
              database->driver->maintain(database, quiet, error) &&
              history_keeper_step(&writer->history, database, &more_history, error);
    if (!ok && !recover(writer, true, &ignored, error))
        return false;
    if (more || more_history)

        database->maintain_after = MIN(database->maintain_after, G_TIME_SPAN_MILLISECOND);
    publish_status(writer, NULL);
    return check_alive(writer, error);
}

/* Waits for a batch until maintenance is due. Returns false when closing with none. */
static bool next_batch(Writer *writer, Batch **batch, GError **error)
{
    int64_t until = g_get_monotonic_time() + writer->database->maintain_after;
    pthread_mutex_lock(&writer->lock);
    writer->waiting = true;
    while ((writer->batch == NULL || writer->committed) && !writer->closing &&
           wait_until(writer, &writer->work, until))
        continue;
    writer->waiting = false;
    *error = g_steal_pointer(&writer->direct_failure);
    *batch = writer->committed ? NULL : writer->batch;
    bool go_on = *batch != NULL || !writer->closing;
    pthread_mutex_unlock(&writer->lock);
    return go_on;
}

static gpointer run(gpointer data)
{
    Writer *writer = data;
    /* Signals are the main thread's. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);

    GError *error = NULL;
    Batch *batch;
    bool ok = claim(writer, &error);
    while (ok && next_batch(writer, &batch, &error))
        ok = (batch == NULL || commit(writer, batch, &error)) && maintain(writer, !batch, &error);

    pthread_mutex_lock(&writer->lock);
    writer->failure = error;
    writer->fenced = writer->database->fault == FAULT_FENCED;
    unlock_and_announce(writer);
    return NULL;
}

Writer *writer_new(Database *database, bool wait_for_database, GError **error)
{
    int event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (event_fd < 0) {
        files_fail(error, "create an event descriptor for", database->name);
        database_close(database);
        return NULL;
    }
    signal(SIGXFSZ, SIG_IGN); /* A file size limit is then a failed write. */
    Writer *writer = g_new(Writer, 1);
    *writer = (Writer){.database = database,
                       .scratch = g_byte_array_new(),
                       .compaction = compaction_new(),
                       .wait_for_database = wait_for_database,
                       .event_fd = event_fd,
                       .status = {.kind = database->driver->kind, .usable = database->usable}};
    pthread_mutex_init(&writer->lock, NULL);
    pthread_cond_init(&writer->work, NULL);
    pthread_cond_init(&writer->news, NULL);
    return writer;
}

void writer_free(Writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->closing = true;
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->work);
    writer->database->abandoned = true;
    if (writer->thread)
        g_thread_join(writer->thread);

    database_close(writer->database);
    close(writer->event_fd);
    g_clear_pointer(&writer->batch, batch_free);
    g_clear_error(&writer->failure);
    g_byte_array_unref(writer->scratch);
    compaction_free(writer->compaction);
    pthread_cond_destroy(&writer->work);
    pthread_cond_destroy(&writer->news);
    pthread_mutex_destroy(&writer->lock);
    g_free(writer);
}

StoreClaim writer_claim(Writer *writer, GError **error)
{
    if (writer->thread == NULL)
        writer->thread = g_thread_new("store", run, writer);
    LOCK_UNTIL_RETURN(writer);
    int64_t until = g_get_monotonic_time() + PATIENCE_US;
    while (!writer->tried && writer->failure == NULL)
        if (!wait_until(writer, &writer->news, until))
            writer->tried = true; /* The claim goes on, but a standby can answer meanwhile. */
    if (writer->failure) {
        g_propagate_error(error, g_error_copy(writer->failure));
        return STORE_FAILED;
    }
    return writer->owned ? STORE_OWNED : STORE_STANDBY;
}

/* Waking the thread and being woken by it is a good part of a single sender's round trip. So while
 * the disk is quick and batches are small, the caller commits them itself. */
void writer_submit(Writer *writer, Batch *batch)
{
    pthread_mutex_lock(&writer->lock);
    g_assert(writer->owned && writer->batch == NULL);
    writer->batch = batch;
    if (writer->waiting && writer->direct_commits > 0 && batch_is_small(batch)) {
        int64_t start = g_get_monotonic_time();
        if (commit_batch(writer->database, batch, writer->scratch, &writer->direct_failure)) {
            writer->direct_commits = note_commit(writer, start) ? writer->direct_commits - 1 : 0;
            unlock_and_announce(writer);
            return;
        }
    }
    writer->direct_commits = 0;
    pthread_mutex_unlock(&writer->lock);
    pthread_cond_signal(&writer->work);
}

int writer_event_fd(const Writer *writer)
{
    return writer->event_fd;
}

/* With the lock held. */
static StoreResult take_result(Writer *writer, Batch **batch, GError **error)
{
    if (writer->committed) {
        writer->committed = false;
        *batch = g_steal_pointer(&writer->batch);
        if (writer->failure)
            eventfd_write(writer->event_fd, 1); /* That news is still to be collected. */
        return STORE_COMMITTED;
    }
    if (writer->failure == NULL)
        return STORE_WORKING;
    g_propagate_error(error, g_error_copy(writer->failure));
    return writer->fenced ? STORE_FENCED : STORE_BROKEN;
}

StoreResult writer_collect(Writer *writer, Batch **batch, GError **error)
{
    eventfd_t count;
    eventfd_read(writer->event_fd, &count);
    LOCK_UNTIL_RETURN(writer);
    return take_result(writer, batch, error);
}

StoreResult writer_wait(Writer *writer, Batch **batch, GError **error)
{
    LOCK_UNTIL_RETURN(writer);
    *batch = NULL;
    while (writer->batch && !writer->committed && writer->failure == NULL) {
        int64_t until = g_get_monotonic_time() + PATIENCE_US;
        if (!wait_until(writer, &writer->news, until) && writer->status.stalled) {
            bus_fail(error, BUS_ERROR_SYSTEM, "%s", writer->status.problem);
            return STORE_WORKING;
        }
    }
    if (writer->alive_at != 0)
        writer_note_alive(writer); /* The wait was for this thread. */
    StoreResult result = take_result(writer, batch, error);
    return result == STORE_WORKING ? STORE_COMMITTED : result;
}

void writer_note_alive(Writer *writer)
{
    writer->alive_at = g_get_monotonic_time();
}

void writer_set_history(Writer *writer, const HistorySettings *settings)
{
    history_keeper_configure(&writer->history, settings);
}

void writer_set_free_disk(Writer *writer, int64_t bytes)
{
    LOCK_UNTIL_RETURN(writer);
    writer->database->wanted_free = bytes;
    writer->status.short_of_space = writer->status.usable < bytes;
    eventfd_write(writer->event_fd, 1);
}

StoreStatus writer_status(Writer *writer)
{
    LOCK_UNTIL_RETURN(writer);
    return writer->status;
}

uint64_t writer_recoveries(Writer *writer)
{
    LOCK_UNTIL_RETURN(writer);
    return writer->recoveries;
}
