#include "bridge/foreign/managed_link.h"
#include "busmodel/foreign/send_policy.h"

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    ManagedLink *managed = context;
    ForeignLink *foreign_link = managed->foreign_link;

    if (managed->link != NULL || !foreign_link_is_up(foreign_link))
        return;
    if (foreign_link->profile->begins_once &&
        connection_lost_its_sessions(foreign_link->peer->connection))
        peer_close(foreign_link->peer, NULL, "the foreign side ended its only session");
    else if (managed->calls->start != NULL)
        managed->calls->start(managed);
}

void managed_link_init(ManagedLink *managed, const ManagedLinkCalls *calls,
                       ForeignLink *foreign_link, const char *label)
{
    *managed = (ManagedLink){
        .calls = calls,
        .foreign_link = foreign_link,
        .label = g_strdup(label),
        .timer = evtimer_new(foreign_link_network(foreign_link)->base, on_timer, managed)};
    list_join(&foreign_link->managed_links, &managed->node, managed);
    g_hash_table_insert(foreign_link->named, managed->label, managed);
    managed_link_start_soon(managed);
}

void managed_link_clear(ManagedLink *managed)
{
    if (managed->link != NULL)
        amqp_link_end(managed->link, false, NULL, NULL);
    list_leave(&managed->foreign_link->managed_links, &managed->node);
    g_hash_table_remove(managed->foreign_link->named, managed->label);
    event_free(managed->timer);
    g_free(managed->label);
    g_free(managed->error);
}

ManagedLink *managed_link_find(const ForeignLink *foreign_link, const char *label)
{
    return g_hash_table_lookup(foreign_link->named, label);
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
    /* Some brokers refuse an attach by ending its session. */
    if (why != NULL && (cause != DETACH_LOST || !managed->working)) {
        g_autofree char *text = condition_text(why->name, why->description);
        managed_link_fail(managed, text);
    }
    managed_link_retry(managed);
}

const char *managed_link_problem(const ManagedLink *managed)
{
    if (managed->error != NULL || managed->calls->obstacle == NULL)
        return managed->error;
    return managed->calls->obstacle(managed);
}

static void start_all(ForeignLink *foreign_link)
{
    for (GList *at = foreign_link->managed_links.head; at != NULL; at = at->next) {
        ManagedLink *managed = at->data;
        managed->failures = 0;
        managed_link_start_soon(managed);
    }
}

/* RabbitMQ can lose the last acknowledgements of links that end with their connection. */
static void detach_all(ForeignLink *foreign_link)
{
    for (GList *at = foreign_link->managed_links.head; at != NULL; at = at->next) {
        ManagedLink *managed = at->data;
        if (managed->link != NULL)
            amqp_link_end(managed->link, false, NULL, NULL);
    }
}

const ForeignLinkCalls MANAGED_LINKS_CALLS = {.connected = start_all, .disconnecting = detach_all};

void managed_links_tick(ForeignLink *foreign_link)
{
    managed_links_drop_unwanted(foreign_link);
    for (GList *at = foreign_link->managed_links.head, *next; at != NULL; at = next) {
        ManagedLink *managed = at->data;
        next = at->next;
        if (managed->calls->tick != NULL)
            managed->calls->tick(managed);
    }
}

void managed_links_drop_unwanted(ForeignLink *foreign_link)
{
    for (GList *at = foreign_link->managed_links.head, *next; at != NULL; at = next) {
        ManagedLink *managed = at->data;
        next = at->next;
        if (managed->calls->is_wanted != NULL && !managed->calls->is_wanted(managed))
            managed->calls->free(managed);
    }
}

void managed_links_free(ForeignLink *foreign_link)
{
    for (ManagedLink *managed; (managed = g_queue_peek_head(&foreign_link->managed_links)) != NULL;)
        managed->calls->free(managed);
}
