/* One iteration of the loop: events, commit, dispatch, credit, output. */
#include "bridge/server/loop.h"
#include "bridge/amqp/incoming_link.h"
#include "bridge/amqp/large_message_permit.h"
#include "bridge/base/clock.h"

/* Acknowledgements wait this long for a send to share their commit, so that a lone sender does
 * not queue behind them. Losing them to a crash means a redelivery, never a loss. */
enum { LAZY_COMMIT_MS = 5 };

void server_watch_store(Server *server)
{
    ServerLoop *loop = server->loop;
    StoreStatus status = store_status(server->store);
    if (status.stalled && !loop->stalled)
        g_warning("the store %s: %s",
                  server->broker ? "cannot commit, so producers wait" : "cannot be reached",
                  status.problem);
    else if (!status.stalled && loop->stalled)
        g_message("the store commits again");
    if (status.short_of_space && !loop->short_of_space)
        g_warning("the store's disk is nearly full (limits.free_disk), so producers wait");
    else if (!status.short_of_space && loop->short_of_space)
        g_message("the store's disk has room again");
    loop->stalled = status.stalled;
    loop->short_of_space = status.short_of_space;
    server->network.withhold = status.stalled || status.short_of_space;
}

static void store_has_news(evutil_socket_t unused, short what, void *context)
{
    Server *server = context;
    ServerLoop *loop = server->loop;
    if (loop->failure != NULL)
        return;
    Batch *batch = NULL;
    StoreResult result = store_collect(server->store, &batch, &loop->failure);
    loop->fenced = result == STORE_FENCED;
    if (result == STORE_COMMITTED) {
        loop->committing = false;
        broker_committed(server->broker, batch);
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
    loop->timer = evtimer_new(server->base, timer_fired, loop);
    loop->store_news = event_new(server->base, store_event_fd(server->store), EV_READ | EV_PERSIST,
                                 store_has_news, server);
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

void server_wake_at(Server *server, int64_t at, int64_t now)
{
    ServerLoop *loop = server->loop;
    if (loop->timer_at != 0 && loop->timer_at <= at)
        return;
    loop->timer_at = at;
    event_add(loop->timer, &(struct timeval){(at - now) / 1000, (at - now) % 1000 * 1000});
}

/* Returns when to try again at the latest. */
static int64_t commit(Server *server)
{
    ServerLoop *loop = server->loop;
    Broker *broker = server->broker;
    if (loop->committing || !broker_has_batch(broker))
        return INT64_MAX;
    if (loop->lazy_since == 0 || loop->lazy_since > broker->now)
        loop->lazy_since = broker->now;
    if (!broker->batch->urgent && broker->now < loop->lazy_since + LAZY_COMMIT_MS)
        return loop->lazy_since + LAZY_COMMIT_MS;

    loop->lazy_since = 0;
    Batch *batch = broker_seal(broker);
    /* On a shared database even an empty commit has a job: it proves that we are the owner. */
    if (batch_is_empty(batch) && server->settings->store == NULL) {
        broker_committed(broker, batch);
        return broker->now;
    }
    loop->committing = true;
    store_submit(server->store, batch);
    return INT64_MAX;
}

bool server_iterate(Server *server, GError **error)
{
    ServerLoop *loop = server->loop;
    Broker *broker = server->broker;
    Network *network = &server->network;
    event_base_loop(server->base, loop->busy ? EVLOOP_ONCE | EVLOOP_NONBLOCK : EVLOOP_ONCE);
    if (loop->failure != NULL) {
        g_propagate_error(error, g_error_copy(loop->failure));
        return false;
    }

    broker->now = epoch_ms();
    /* A lone batch may be committed on this thread, so it follows the output. */
    if (!batch_is_small(broker->batch))
        commit(server);
    incoming_links_replenish(network);
    /* Acceptances leave first, so that senders work while we dispatch. */
    if (broker->busy.length > 0)
        network_flush(network);
    int64_t next = broker_work(broker);
    incoming_links_replenish(network);
    network_flush(network);
    permits_grant(network);
    int64_t next_commit = commit(server);

    next = MIN(next, next_commit);
    loop->busy = next <= broker->now || broker->busy.length > 0 || network->unflushed.length > 0;
    if (!loop->busy)
        server_wake_at(server, next, broker->now);
    return true;
}
