#include "store/readers.h"
#include "busmodel/commit/batch.h"

#include "store/open.h"
#include "store/segments.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

enum {
    THREADS_MAX = 4, /* A disk is quicker with several requests at once. */
    LOCAL_PARTS = 4, /* To a query; a server gets as many as a query can name. */
};

struct Readers {
    StoreOptions options;
    int news;
    GThread *threads[THREADS_MAX];
    unsigned thread_count;

    /* Not GLib's locks, which ThreadSanitizer cannot see. */
    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t work;
    GQueue wanted; /* Part ids, as pointers. */
    GArray *answers;
    unsigned idle;
    uint64_t generation; /* Connections from an earlier one are made again. */
    bool closing;
};

static bool read_parts(Database *database, Part *parts, size_t count, GError **error)
{
    bool ok = parts_read(database, parts, count, error);
    for (size_t i = 0; ok && i < count; i++)
        ok = IS_CHUNK_ID(parts[i].id) || segments_read_rest(database, &parts[i], error);
    return ok;
}

/* After a failure each part is read by itself, so that one bad part costs no others. Returns
 * whether it could connect. */
// NOLINTNEXTLINE(misc-no-recursion): one level deep.
static bool read_all(Database **database, const StoreOptions *options, Part *parts, char **failures,
                     size_t count)
{
    g_autoptr(GError) error = NULL;
    bool connected =
        *database != NULL || (*database = database_open(options, DATABASE_PAGER, &error)) != NULL;
    if (connected && read_parts(*database, parts, count, &error))
        return true;
    g_clear_pointer(database, database_close);
    for (size_t i = 0; i < count; i++) {
        part_clear(&parts[i]);
        parts[i].sound = false;
        if (connected && count > 1)
            connected = read_all(database, options, &parts[i], &failures[i], 1);
        else
            failures[i] = g_strdup(error->message);
    }
    return connected;
}

/* With the lock held. Returns how many it took; 0 when closing. */
static size_t take_wanted(Readers *readers, Part parts[VALUES_MAX])
{
    readers->idle++;
    while (readers->wanted.length == 0 && !readers->closing)
        pthread_cond_wait(&readers->work, &readers->lock);
    readers->idle--;
    size_t most = readers->options.url ? VALUES_MAX : LOCAL_PARTS;
    size_t count = MIN(readers->wanted.length, most);
    for (size_t i = 0; i < count; i++)
        parts[i] = (Part){.id = GPOINTER_TO_SIZE(g_queue_pop_head(&readers->wanted))};
    return readers->closing ? 0 : count;
}

static void answer_clear(gpointer answer)
{
    part_clear(&((ReadAnswer *)answer)->part);
    g_free(((ReadAnswer *)answer)->failure);
}

/* With the lock held. */
static void answer(Readers *readers, const Part *parts, char *const *failures, size_t count)
{
    if (readers->answers == NULL) {
        readers->answers = g_array_new(FALSE, FALSE, sizeof(ReadAnswer));
        g_array_set_clear_func(readers->answers, answer_clear);
        eventfd_write(readers->news, 1);
    }
    for (size_t i = 0; i < count; i++)
        g_array_append_vals(readers->answers, &(ReadAnswer){parts[i], failures[i]}, 1);
}

static gpointer run(gpointer data)
{
    Readers *readers = data;
    sigset_t all; /* Signals are the main thread's. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);

    g_autoptr(Database) database = NULL;
    uint64_t generation = 0;
    Part parts[VALUES_MAX];
    pthread_mutex_lock(&readers->lock);
    for (size_t count; (count = take_wanted(readers, parts)) > 0;) {
        bool outdated = generation != readers->generation;
        generation = readers->generation;
        pthread_mutex_unlock(&readers->lock);

        char *failures[VALUES_MAX] = {0};
        if (outdated)
            g_clear_pointer(&database, database_close);
        read_all(&database, &readers->options, parts, failures, count);
        pthread_mutex_lock(&readers->lock);
        answer(readers, parts, failures, count);
    }
    pthread_mutex_unlock(&readers->lock);
    return NULL;
}

Readers *readers_new(const StoreOptions *options, int news)
{
    Readers *readers = g_new(Readers, 1);
    *readers = (Readers){
        .options = {.data_dir = g_strdup(options->data_dir), .url = g_strdup(options->url)},
        .news = news};
    pthread_mutex_init(&readers->lock, NULL);
    pthread_cond_init(&readers->work, NULL);
    return readers;
}

void readers_free(Readers *readers)
{
    pthread_mutex_lock(&readers->lock);
    readers->closing = true;
    pthread_mutex_unlock(&readers->lock);
    pthread_cond_broadcast(&readers->work);
    for (unsigned i = 0; i < readers->thread_count; i++)
        g_thread_join(readers->threads[i]);

    g_queue_clear(&readers->wanted);
    g_clear_pointer(&readers->answers, g_array_unref);
    pthread_cond_destroy(&readers->work);
    pthread_mutex_destroy(&readers->lock);
    g_free((char *)readers->options.data_dir);
    g_free((char *)readers->options.url);
    g_free(readers);
}

void readers_request(Readers *readers, uint64_t part)
{
    guint each = readers->options.url ? VALUES_MAX : LOCAL_PARTS;
    pthread_mutex_lock(&readers->lock);
    g_queue_push_tail(&readers->wanted, GSIZE_TO_POINTER(part));
    bool needs_thread = readers->wanted.length % each == 1;
    bool none_idle = readers->idle == 0;
    pthread_mutex_unlock(&readers->lock);
    if (needs_thread && none_idle && readers->thread_count < THREADS_MAX)
        readers->threads[readers->thread_count++] = g_thread_new("store-reader", run, readers);
    else if (needs_thread)
        pthread_cond_signal(&readers->work);
}

GArray *readers_collect(Readers *readers)
{
    pthread_mutex_lock(&readers->lock);
    GArray *answers = g_steal_pointer(&readers->answers);
    pthread_mutex_unlock(&readers->lock);
    return answers;
}

void readers_reconnect(Readers *readers)
{
    pthread_mutex_lock(&readers->lock);
    readers->generation++;
    pthread_mutex_unlock(&readers->lock);
}
