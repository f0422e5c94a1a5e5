#include "bridge/foreign/mapping.h"
#include "bridge/foreign/interest_sender.h"
#include "bridge/foreign/receiver.h"
#include "busmodel/foreign/interest.h"
#include "busmodel/queue/transfer.h"

typedef struct {
    ManagedLink managed;
    const char *remote, *local; /* Borrowed from the definition. */

    /* Within one process, it consumes the proxy subscription itself. */
    Transfer transfer;
    char *address;
    RouteCache cache;
} Mapping;

static bool arrive(void *context, Message *copy, GError **error)
{
    Mapping *mapping = context;
    const ForeignBus *foreign = mapping->managed.foreign_link->foreign;
    return forward_arrive(foreign->bus, NULL, foreign->name, mapping->address, &mapping->cache,
                          copy, error);
}

static void on_evicted(void *mapping)
{
    managed_link_retry(&((Mapping *)mapping)->managed);
}

static bool start_consuming(Mapping *mapping, GError **error)
{
    const ForeignBus *foreign = mapping->managed.foreign_link->foreign;
    Subscription *proxy = interest_open_proxy(foreign->in_process, NULL, foreign->bus->name,
                                              mapping->remote, mapping->local, error);
    mapping->transfer = (Transfer){
        .label = mapping->managed.label, .step = arrive, .evicted = on_evicted, .context = mapping};
    return proxy != NULL && transfer_start(&mapping->transfer, proxy->queue, error);
}

static void start(ManagedLink *managed)
{
    Mapping *mapping = OWNER_OF(managed, Mapping, managed);
    g_autoptr(GError) error = NULL;

    /* The proxy may have been deleted, or refused until now, and so know no patterns. */
    interest_sender_repeat(managed->foreign_link->interest_sender);
    if (managed->foreign_link->mode != LINK_IN_PROCESS) {
        receiver_attach_mapping(managed, mapping->remote, mapping->local);
    } else if (transfer_is_running(&mapping->transfer) || start_consuming(mapping, &error)) {
        managed_link_opened(managed);
        mapping->managed.failures = 0;
    } else {
        managed_link_fail(managed, error->message);
        managed_link_retry(managed);
    }
}

static void mapping_free(ManagedLink *managed)
{
    Mapping *mapping = OWNER_OF(managed, Mapping, managed);
    transfer_stop(&mapping->transfer);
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
    if (mapping->transfer.blocked != NULL)
        json_object_update_new(
            row, json_pack("{ssss}", "state", "blocked", "last_error", mapping->transfer.blocked));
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
