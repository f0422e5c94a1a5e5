/* One iteration of the loop: events, commit, dispatch, credit, output. */
#include "bridge/server/loop.h"
#include "bridge/amqp/incoming_link.h"
#include "bridge/amqp/outgoing_link.h"
#include "bridge/base/clock.h"

/* Acknowledgements wait this long for a send to share their commit, so that a single sender does
 * not queue behind them. Losing them to a crash means a redelivery, never a loss. */
enum { LAZY_COMMIT_MS = 5 };

void server_watch_store(Server *server)
{
    ServerLoop *loop = server->loop;
    StoreStatus status = store_status(server->runtime.store);
    if (status.stalled && !loop->stalled)
        g_warning("the store %s: %s",
                  server->runtime.broker ? "cannot commit, so producers wait" : "cannot be reached",
                  status.problem);
    else if (!status.stalled && loop->stalled)
        g_message("the store commits again");
    loop->stalled = status.stalled;
    loop->usable_disk = status.usable;
    if (server->runtime.broker != NULL) {
        MemoryBudget *budget = broker_budget(server->runtime.broker);
        budget->store_is_full = status.stalled || status.short_of_space;
        budget->usable_disk = &loop->usable_disk;
    }
}

static void store_has_news(evutil_socket_t unused, short what, void *context)
{
    Server *server = context;
    ServerLoop *loop = server->loop;
    if (loop->failure != NULL)
        return;
    Batch *batch = NULL;
    StoreResult result = store_collect(server->runtime.store, &batch, &loop->failure);
    loop->fenced = result == STORE_FENCED;
    if (result == STORE_COMMITTED) {
        loop->committing = false;
        commit_complete(broker_commits(server->runtime.broker), batch);
    }
    server_watch_store(server);
}

static void timer_fired(evutil_socket_t unused, short what, void *context)
{
    ((ServerLoop *)context)->timer_at = 0;
}

void server_loop_start(Server *server)
{
    ServerLoop *loop = server->loop = g_new0(ServerLoop, 1);
    loop->timer = evtimer_new(server->runtime.base, timer_fired, loop);
    loop->store_news = event_new(server->runtime.base, store_event_fd(server->runtime.store),
                                 EV_READ | EV_PERSIST, store_has_news, server);
    event_add(loop->store_news, NULL);
}

void server_loop_free(ServerLoop *loop)
{
    for (size_t i = 0; i < G_N_ELEMENTS(loop->signals); i++)
        g_clear_pointer(&loop->signals[i], event_free);
    event_free(loop->store_news);
    event_free(loop->timer);
    g_clear_error(&loop->failure);
    g_free(loop);
}

void server_wake_in(Server *server, int64_t milliseconds)
{
    ServerLoop *loop = server->loop;
    int64_t at = monotonic_ms() + milliseconds;
    if (loop->timer_at != 0 && loop->timer_at <= at)
        return;
    loop->timer_at = at;
    event_add(loop->timer, &(struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000});
}

/* Returns the milliseconds after which to try again at the latest. */
static int64_t commit(Server *server)
{
    ServerLoop *loop = server->loop;
    Broker *broker = server->runtime.broker;
    if (loop->committing || !commit_is_needed(broker_commits(broker)))
        return INT64_MAX;
    int64_t now = broker_monotonic(broker);
    if (loop->lazy_since == 0)
        loop->lazy_since = now;
    if (!commit_is_awaited(broker_commits(broker)) && now < loop->lazy_since + LAZY_COMMIT_MS)
        return loop->lazy_since + LAZY_COMMIT_MS - now;

    loop->lazy_since = 0;
    Batch *batch = commit_seal(broker_commits(broker));
    /* On a shared database even an empty commit has a job: it proves that we are the owner. */
    if (batch_is_empty(batch) && server->runtime.settings->store == NULL) {
        commit_complete(broker_commits(broker), batch);
        return 0;
    }
    loop->committing = true;
    store_submit(server->runtime.store, batch);
    return INT64_MAX;
}

bool server_iterate(Server *server, GError **error)
{
    ServerLoop *loop = server->loop;
    Broker *broker = server->runtime.broker;
    Network *network = &server->runtime.network;
    event_base_loop(server->runtime.base, loop->busy ? EVLOOP_ONCE | EVLOOP_NONBLOCK : EVLOOP_ONCE);
    if (loop->failure != NULL) {
        g_propagate_error(error, g_error_copy(loop->failure));
        return false;
    }

    broker_set_time(broker, clock_now());
    store_note_alive(server->runtime.store);
    loop->busy = false;
    if (server->mode == SERVER_OFFLINE_READ)
        return true; /* Nothing expires or moves, as nothing is committed. */
    /* A small batch may be committed on this thread, so it follows the output. */
    if (!batch_is_small(commit_open_batch(broker_commits(broker))))
        commit(server);
    incoming_links_replenish(network);
    /* Acceptances leave first, so that senders work while we dispatch. */
    if (broker_is_busy(broker))
        network_flush(network);
    outgoing_links_resume(network);
    int64_t next = broker_work(broker);
    incoming_links_replenish(network);
    network_flush(network);

    int64_t next_commit = commit(server);

    next = MIN(next, next_commit);
    loop->busy = next == 0 || broker_is_busy(broker) || network->unflushed.length > 0 ||
                 network->paged_in.length > 0;
    if (!loop->busy)
        server_wake_in(server, next);
    return true;
}
