#include "bridge/foreign/unsubscriber.h"
#include "bridge/foreign/pull.h"
#include "bridge/peer/protocol.h"
#include "busmodel/foreign/remote_subscriptions.h"

typedef struct {
    ManagedLink managed;
    AmqpLink link;
    char *from;
} Unsubscriber;

static void on_opened(AmqpLink *link, const Attach *answer)
{
    Unsubscriber *unsubscriber = OWNER_OF(link, Unsubscriber, link);
    ManagedLink *managed = &unsubscriber->managed;

    if (managed->foreign_link->profile->connector &&
        !property_count(&answer->properties, KEY_UNSUBSCRIBE, &(uint64_t){0})) {
        managed_link_fail(managed, "the connector is too old to remove it; upgrade the connector");
        amqp_link_end(link, false, NULL, NULL);
        return;
    }
    managed_link_opened(managed);
    amqp_link_request_close(link);
}

static void on_ended(AmqpLink *link, DetachCause cause, const Condition *why, GError **error)
{
    Unsubscriber *unsubscriber = OWNER_OF(link, Unsubscriber, link);
    ManagedLink *managed = &unsubscriber->managed;
    bool answered = cause == DETACH_CLOSED || cause == DETACH_SUSPENDED;
    bool gone = why == NULL ? managed->working
                            : !managed->foreign_link->profile->connector &&
                                  g_strcmp0(why->name, "amqp:not-found") == 0;

    managed_link_ended(managed, cause, answered && gone ? NULL : why);
    if (answered && gone)
        remote_subscription_forget(managed->foreign_link->foreign, REMOTE_PULL, unsubscriber->from);
}

static bool is_wanted(const ManagedLink *managed)
{
    return remote_subscription_is_left_over(managed->foreign_link->foreign, REMOTE_PULL,
                                            OWNER_OF(managed, Unsubscriber, managed)->from);
}

static void unsubscriber_free(ManagedLink *managed)
{
    Unsubscriber *unsubscriber = OWNER_OF(managed, Unsubscriber, managed);
    managed_link_clear(managed);
    g_free(unsubscriber->from);
    g_free(unsubscriber);
}

/* It attaches as the pull did, but gives no credit. */
static void start(ManagedLink *managed)
{
    static const AmqpLinkCalls CALLS = {.opened = on_opened, .ended = on_ended};
    Unsubscriber *unsubscriber = OWNER_OF(managed, Unsubscriber, managed);
    ForeignBus *foreign = managed->foreign_link->foreign;
    g_auto(RemoteTerminus) source = {0};

    if (!is_wanted(managed))
        return;
    if (!remote_source(foreign_link_definition(foreign), unsubscriber->from, &source, NULL) ||
        !source.subscribes) {
        remote_subscription_forget(foreign, REMOTE_PULL, unsubscriber->from);
        return;
    }
    Attach attach = managed_link_attach(managed, &unsubscriber->link, false, source.link_name);
    pull_set_source(&attach, &source);
    amqp_link_bind(&unsubscriber->link, &CALLS, managed_link_connection(managed), &attach);
    if (foreign->profile->connector)
        property_put_count(&unsubscriber->link.properties, KEY_UNSUBSCRIBE, 1);
    amqp_link_open(&unsubscriber->link);
}

void unsubscribers_add(ForeignLink *foreign_link)
{
    static const ManagedLinkCalls CALLS = {
        .start = start, .free = unsubscriber_free, .is_wanted = is_wanted};
    g_auto(GStrv) sources = remote_subscriptions_left_over(foreign_link->foreign, REMOTE_PULL);

    for (char **from = sources; *from != NULL; from++) {
        g_autofree char *label = g_strdup_printf("removal of the subscription to '%s'", *from);
        if (managed_link_find(foreign_link, label) != NULL)
            continue;
        Unsubscriber *unsubscriber = g_new(Unsubscriber, 1);
        *unsubscriber = (Unsubscriber){.from = g_strdup(*from)};
        managed_link_init(&unsubscriber->managed, &CALLS, foreign_link, label);
    }
}
