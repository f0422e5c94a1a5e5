/* bridge/foreign/managed_link.c: attaches one AMQP link, and again after each detach. */
#include "bridge/foreign/foreign_link.h"

enum { BACKOFF_FIRST = 100, BACKOFF_LONGEST = 8000 };

int64_t backoff_milliseconds(unsigned failures)
{
    int32_t ceiling = MIN(BACKOFF_FIRST << MIN(failures, 10), BACKOFF_LONGEST);
    return g_random_int_range(ceiling / 2, ceiling + 1);
}

void timer_start(struct event *timer, int64_t milliseconds)
{
    struct timeval delay = {milliseconds / 1000, milliseconds % 1000 * 1000};
    evtimer_add(timer, &delay);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    ManagedLink *managed = context;
    ForeignLink *foreign_link = managed->foreign_link;

    if (managed->link != NULL || !foreign_link_is_up(foreign_link))
        return;
    if (foreign_link->profile->begins_once &&
        connection_lost_its_sessions(foreign_link->peer->connection))
        peer_close(foreign_link->peer, NULL, "the far side ended its only session");
    else
        managed->calls->start(managed);
}

void managed_link_init(ManagedLink *managed, const ManagedLinkCalls *calls,
                       ForeignLink *foreign_link, char *label, Definition *definition)
{
    *managed = (ManagedLink){
        .calls = calls,
        .foreign_link = foreign_link,
        .label = label,
        .definition = definition ? definition_ref(definition) : NULL,
        .timer = evtimer_new(foreign_link->foreign_links->network->base, on_timer, managed),
        .node.data = managed};
    g_queue_push_tail_link(&foreign_link->managed_links, &managed->node);
    managed_link_start_soon(managed);
}

void managed_link_clear(ManagedLink *managed)
{
    if (managed->link != NULL)
        amqp_link_end(managed->link, false, NULL, NULL);
    g_queue_unlink(&managed->foreign_link->managed_links, &managed->node);
    event_free(managed->timer);
    g_clear_pointer(&managed->definition, definition_unref);
    g_free(managed->label);
    g_free(managed->error);
}

void managed_link_start_soon(ManagedLink *managed)
{
    timer_start(managed->timer, 0);
}

Attach managed_link_attach(ManagedLink *managed, AmqpLink *link, bool sends, const char *name)
{
    managed->link = link;
    return (Attach){
        .name = name, .sends = sends, .sessions = managed->foreign_link->profile->sessions};
}

void managed_link_opened(ManagedLink *managed)
{
    managed->working = true;
    managed->foreign_link->failures = 0;
    managed_link_recovered(managed);
}

void managed_link_recovered(ManagedLink *managed)
{
    g_clear_pointer(&managed->error, g_free);
}

void managed_link_fail(ManagedLink *managed, const char *text)
{
    if (g_strcmp0(managed->error, text) == 0)
        return;
    g_free(managed->error);
    managed->error = g_strdup(text);
    foreign_link_fail(managed->foreign_link, "%s: %s", managed->label, text);
}

void managed_link_retry(ManagedLink *managed)
{
    managed->working = false;
    timer_start(managed->timer, backoff_milliseconds(managed->failures++));
}

void managed_link_ended(ManagedLink *managed, DetachCause cause, const Condition *why)
{

    managed->link = NULL;
    if (why != NULL && cause != DETACH_LOST) {
        g_autofree char *text = condition_text(why->name, why->description);
        managed_link_fail(managed, text);
    }
    managed_link_retry(managed);
}
