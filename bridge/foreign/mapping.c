#include "bridge/foreign/mapping.h"
#include "bridge/foreign/interest_sender.h"
#include "bridge/foreign/receiver.h"
#include "busmodel/foreign/interest.h"
#include "busmodel/message/message_edit.h"

typedef struct {
    ManagedLink managed;
    const char *remote, *local; /* Borrowed from the definition. */

    /* Within one process, it consumes the proxy subscription itself. */
    Consumer consumer;
    char *address;
    RouteCache cache;
} Mapping;

/* The move is in one batch, so it happens once. */
static void on_deliver(Consumer *consumer, Entry *entry, Message *message)
{
    Mapping *mapping = OWNER_OF(consumer, Mapping, consumer);
    const ForeignBus *foreign = mapping->managed.foreign_link->foreign;
    g_autoptr(Message) copy = message_copy(message);

    if (forward_arrive(foreign->bus, NULL, foreign->name, mapping->address, &mapping->cache,
                       copy)) {
        mapping->managed.failures = 0;
        consumer_settle(consumer, entry, OUTCOME_ACCEPTED, NULL);
        return;
    }
    consumer_set_ready(consumer, false);
    consumer_settle(consumer, entry, OUTCOME_RELEASED, NULL);
    managed_link_fail(&mapping->managed, "the destination is full");
    managed_link_retry(&mapping->managed);
}

static void stop_consuming(Mapping *mapping)
{
    if (mapping->consumer.queue != NULL)
        consumer_detach(&mapping->consumer);
    mapping->consumer = (Consumer){0};
}

static void on_evict(Consumer *consumer, const GError *reason)
{
    Mapping *mapping = OWNER_OF(consumer, Mapping, consumer);
    stop_consuming(mapping);
    managed_link_retry(&mapping->managed);
}

static const ConsumerCalls IN_PROCESS_CALLS = {.deliver = on_deliver, .evict = on_evict};

static bool start_consuming(Mapping *mapping, GError **error)
{
    const ForeignBus *foreign = mapping->managed.foreign_link->foreign;
    Subscription *proxy = interest_open_proxy(foreign->in_process, NULL, foreign->bus->name,
                                              mapping->remote, mapping->local, error);
    mapping->consumer = (Consumer){
        .calls = &IN_PROCESS_CALLS, .label = mapping->managed.label, .overrides = POLICY_UNSET};
    return proxy != NULL && consumer_attach(&mapping->consumer, proxy->queue, NULL, error);
}

static void start(ManagedLink *managed)
{
    Mapping *mapping = OWNER_OF(managed, Mapping, managed);
    g_autoptr(GError) error = NULL;

    /* The proxy may have been deleted, or refused until now, and so know no patterns. */
    interest_sender_repeat(managed->foreign_link->interest_sender);
    if (managed->foreign_link->mode != LINK_IN_PROCESS) {
        receiver_attach_mapping(managed, mapping->remote, mapping->local);
    } else if (mapping->consumer.queue != NULL || start_consuming(mapping, &error)) {
        managed_link_opened(managed);
        consumer_set_ready(&mapping->consumer, true);
    } else {
        managed_link_fail(managed, error->message);
        managed_link_retry(managed);
    }
}

static void mapping_free(ManagedLink *managed)
{
    Mapping *mapping = OWNER_OF(managed, Mapping, managed);
    stop_consuming(mapping);
    route_cache_clear(&mapping->cache);
    g_free(mapping->address);
    managed_link_clear(managed);
    g_free(mapping);
}

static void describe(const ManagedLink *managed, json_t *row)
{
    const Mapping *mapping = OWNER_OF(managed, Mapping, managed);
    json_object_set_new(row, "remote", json_string(mapping->remote));
    json_object_set_new(row, "local", json_string(mapping->local));
}

static const ManagedLinkCalls MAPPING_CALLS = {"mappings", start, mapping_free, describe};

void mapping_add(ForeignLink *foreign_link, Definition *definition)
{
    if (g_hash_table_contains(foreign_link->mappings, definition->name))
        return;

    Mapping *mapping = g_new0(Mapping, 1);
    const char *local = definition_text(definition, "local");
    mapping->remote = definition->name;
    mapping->local = local ? local : definition->name;
    mapping->address = interest_space_address(mapping->local);
    managed_link_init(&mapping->managed, &MAPPING_CALLS, foreign_link,
                      g_strdup_printf("mapping of '%s'", mapping->remote), definition);
    g_hash_table_insert(foreign_link->mappings, g_strdup(definition->name), &mapping->managed);
}

bool mappings_feed(const ForeignLink *foreign_link, const Destination *space)
{
    EACH_VALUE (ManagedLink, managed, foreign_link->mappings)
        if (strcmp(OWNER_OF(managed, Mapping, managed)->local, space->name) == 0)
            return true;
    return false;
}

json_t *mappings_collect(const ForeignLink *foreign_link)
{
    json_t *mappings = json_array();
    EACH_VALUE (ManagedLink, managed, foreign_link->mappings) {
        const Mapping *mapping = OWNER_OF(managed, Mapping, managed);
        const Destination *space = bus_destination(foreign_link->foreign->bus, mapping->local);
        if (space != NULL)
            json_array_append_new(
                mappings, interest_collect(space, foreign_link->foreign->name, mapping->remote));
    }
    return mappings;
}
