#include "bridge/link/mapping.h"
#include "bridge/link/herald.h"
#include "bridge/link/receiver.h"
#include "busmodel/interest.h"
#include "busmodel/message_edit.h"

typedef struct {
    Duty duty;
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
    const ForeignBus *foreign = mapping->duty.link->foreign;
    g_autoptr(Message) copy = message_copy(message);

    if (forward_arrive(foreign->bus, NULL, foreign->name, mapping->address, &mapping->cache,
                       copy)) {
        mapping->duty.failures = 0;
        consumer_settle(consumer, entry, OUTCOME_ACCEPTED, NULL);
        return;
    }
    consumer_set_ready(consumer, false);
    consumer_settle(consumer, entry, OUTCOME_RELEASED, NULL);
    duty_fail(&mapping->duty, "the destination is full");
    duty_retry(&mapping->duty);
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
    duty_retry(&mapping->duty);
}

static const ConsumerCalls IN_PROCESS_CALLS = {.deliver = on_deliver, .evict = on_evict};

static bool start_consuming(Mapping *mapping, GError **error)
{
    const ForeignBus *foreign = mapping->duty.link->foreign;
    Subscription *proxy = interest_open_proxy(foreign->in_process, NULL, foreign->bus->name,
                                              mapping->remote, mapping->local, error);
    mapping->consumer = (Consumer){
        .calls = &IN_PROCESS_CALLS, .label = mapping->duty.label, .overrides = POLICY_UNSET};
    return proxy != NULL && consumer_attach(&mapping->consumer, proxy->queue, NULL, error);
}

static void start(Duty *duty)
{
    Mapping *mapping = OWNER_OF(duty, Mapping, duty);
    g_autoptr(GError) error = NULL;

    /* The proxy may have been deleted, or refused until now, and so know no patterns. */
    herald_repeat(duty->link->herald);
    if (duty->link->mode != LINK_IN_PROCESS) {
        receiver_attach_mapping(duty, mapping->remote, mapping->local);
    } else if (mapping->consumer.queue != NULL || start_consuming(mapping, &error)) {
        duty_opened(duty);
        consumer_set_ready(&mapping->consumer, true);
    } else {
        duty_fail(duty, error->message);
        duty_retry(duty);
    }
}

static void mapping_free(Duty *duty)
{
    Mapping *mapping = OWNER_OF(duty, Mapping, duty);
    stop_consuming(mapping);
    route_cache_clear(&mapping->cache);
    g_free(mapping->address);
    duty_clear(duty);
    g_free(mapping);
}

static void describe(const Duty *duty, json_t *row)
{
    const Mapping *mapping = OWNER_OF(duty, Mapping, duty);
    json_object_set_new(row, "remote", json_string(mapping->remote));
    json_object_set_new(row, "local", json_string(mapping->local));
}

static const DutyCalls MAPPING_CALLS = {"mappings", start, mapping_free, describe};

void mapping_add(Link *link, Definition *definition)
{
    if (g_hash_table_contains(link->mappings, definition->name))
        return;

    Mapping *mapping = g_new0(Mapping, 1);
    const char *local = definition_text(definition, "local");
    mapping->remote = definition->name;
    mapping->local = local ? local : definition->name;
    mapping->address = interest_space_address(mapping->local);
    duty_init(&mapping->duty, &MAPPING_CALLS, link,
              g_strdup_printf("mapping of '%s'", mapping->remote), definition);
    g_hash_table_insert(link->mappings, g_strdup(definition->name), &mapping->duty);
}

bool mappings_feed(const Link *link, const Destination *space)
{
    EACH_VALUE (Duty, duty, link->mappings)
        if (strcmp(OWNER_OF(duty, Mapping, duty)->local, space->name) == 0)
            return true;
    return false;
}

json_t *mappings_collect(const Link *link)
{
    json_t *mappings = json_array();
    EACH_VALUE (Duty, duty, link->mappings) {
        const Mapping *mapping = OWNER_OF(duty, Mapping, duty);
        const Destination *space = bus_destination(link->foreign->bus, mapping->local);
        if (space != NULL)
            json_array_append_new(mappings,
                                  interest_collect(space, link->foreign->name, mapping->remote));
    }
    return mappings;
}
