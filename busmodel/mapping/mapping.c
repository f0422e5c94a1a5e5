#include "busmodel/mapping/mapping.h"
#include "busmodel/bus/state.h"
#include "busmodel/mapping/proxy.h"

/* Keeps a control message far below its limit, and the loop free for others. */
enum { CHANGES_PER_MESSAGE = 1024, CHANGE_BYTES_PER_MESSAGE = 1 << 20 };

static Broker *broker_of(const Mapping *mapping)
{
    return mapping->foreign->bus->broker;
}

static const char *path_of(const Mapping *mapping, const char *key)
{
    return interest_path(mapping->watch.space, key, mapping->here, mapping->there);
}

static void announce(Mapping *mapping)
{
    Broker *broker = broker_of(mapping);
    if (mapping->foreign->in_process != NULL)
        list_join(&broker->changed_mappings, &mapping->changed_node, mapping);
    else if (broker->hooks.interest_changed != NULL)
        broker->hooks.interest_changed(broker->hooks.context, mapping->foreign);
}

static void on_changed(InterestWatch *watch, const char *key)
{
    Mapping *mapping = OWNER_OF(watch, Mapping, watch);
    /* A restart withdraws what it does not list, so this cannot grow while the link is down. */
    if (mapping->restart && path_of(mapping, key) == NULL)
        g_hash_table_remove(mapping->changed, key);
    else if (g_hash_table_add(mapping->changed, g_strdup(key)))
        announce(mapping);
}

void mapping_restart(Mapping *mapping)
{
    mapping->restart = true;
    announce(mapping);
}

/* Moves changes into the lists, up to a message's worth unless `all`. */
static void take(Mapping *mapping, json_t *added, json_t *removed, bool all)
{
    GHashTableIter at;
    const char *key;
    size_t count = 0, bytes = 0;

    g_hash_table_iter_init(&at, mapping->changed);
    while ((all || (count++ < CHANGES_PER_MESSAGE && bytes < CHANGE_BYTES_PER_MESSAGE)) &&
           g_hash_table_iter_next(&at, (gpointer *)&key, NULL)) {
        const char *before = path_of(mapping, key);
        g_autofree char *path = before ? g_strconcat(before, mapping->here, "\n", NULL) : NULL;
        json_array_append_new(path ? added : removed, interest_item(key, path));
        bytes += strlen(key) + bytes_of(path).size;
        g_hash_table_iter_remove(&at);
    }
}

json_t *mapping_take_changes(Mapping *mapping)
{
    bool restart = mapping->restart;
    if (!restart && !mapping->listing && g_hash_table_size(mapping->changed) == 0)
        return NULL;
    if (restart)
        interest_list(&mapping->watch);

    json_t *added = json_array(), *removed = json_array();
    take(mapping, added, removed, false);
    bool complete = (restart || mapping->listing) && g_hash_table_size(mapping->changed) == 0;
    mapping->listing = (restart || mapping->listing) && !complete;
    mapping->restart = false;
    return json_pack("{ss ss ss sb so so sb}", "type", "changes", "remote", mapping->remote,
                     "local", mapping->local, "restart", restart, "add", added, "remove", removed,
                     "complete", complete);
}

json_t *mappings_list(const ForeignBus *foreign, bool whole)
{
    json_t *rows = json_array();

    EACH_VALUE (Mapping, mapping, foreign->mappings) {
        json_t *patterns = whole ? json_array() : NULL;
        if (whole) {
            json_auto_t *removed = json_array();
            interest_list(&mapping->watch);
            take(mapping, patterns, removed, true);
            mapping->restart = mapping->listing = false;
        }
        json_array_append_new(rows, json_pack("{ss ss so*}", "remote", mapping->remote, "local",
                                              mapping->local, "patterns", patterns));
    }
    return json_pack("{ss so}", "type", "interest", "mappings", rows);
}

static bool arrive(void *context, Message *copy, GError **error)
{
    return forward_arrive(&((Mapping *)context)->route, copy, error);
}

static void start_in_process(Mapping *mapping)
{
    const ForeignBus *foreign = mapping->foreign;
    g_autoptr(GError) error = NULL;
    Subscription *proxy = proxy_open(foreign->in_process, NULL, foreign->bus->name, mapping->remote,
                                     mapping->local, &error);

    mapping->transfer = (Transfer){.label = mapping->here, .step = arrive, .context = mapping};
    g_clear_pointer(&mapping->error, g_free);
    if (proxy != NULL && transfer_start(&mapping->transfer, proxy->queue, &error))
        mapping_restart(mapping);
    else
        mapping->error = g_strdup(error->message);
}

static void start_or_stop(const ForeignBus *foreign)
{
    EACH_VALUE (Mapping, mapping, foreign->mappings) {
        if (foreign->stopped)
            transfer_stop(&mapping->transfer);
        else if (!transfer_is_running(&mapping->transfer))
            start_in_process(mapping);
    }
}

void mappings_start(Broker *broker)
{
    EACH_VALUE (Bus, bus, broker->buses)
        EACH_VALUE (ForeignBus, foreign, bus->foreign_buses)
            if (foreign->in_process != NULL)
                start_or_stop(foreign);
}

void mappings_pass_changes(Broker *broker)
{
    for (Mapping *mapping; (mapping = g_queue_peek_head(&broker->changed_mappings)) != NULL;) {
        const ForeignBus *foreign = mapping->foreign;
        list_leave(&broker->changed_mappings, &mapping->changed_node);
        for (json_t *notice; (notice = mapping_take_changes(mapping)) != NULL; json_decref(notice))
            proxies_apply(foreign->in_process, NULL, foreign->bus->name, notice);
    }
}

static void mapping_new(ForeignBus *foreign, const Definition *definition)
{
    const char *local = definition_text(definition, "local");
    Destination *space = bus_destination(foreign->bus, local);
    if (space == NULL || space->topics == NULL)
        return;

    Mapping *mapping = g_new(Mapping, 1);
    *mapping = (Mapping){.foreign = foreign,
                         .remote = g_strdup(definition->name),
                         .local = g_strdup(local),
                         .here = g_strjoin("/", foreign->bus->name, local, NULL),
                         .there = g_strjoin("/", foreign->name, definition->name, NULL),
                         .watch.changed = on_changed,
                         .changed = name_table_new(g_free, NULL),
                         .restart = true};
    g_autofree char *address = interest_space_address(local);
    inbound_route_init(&mapping->route, foreign->bus, NULL, foreign->name, address);
    interest_watch(&mapping->watch, space);
    g_hash_table_insert(foreign->mappings, mapping->remote, mapping);
}

static void mapping_free(Mapping *mapping)
{
    g_hash_table_remove(mapping->foreign->mappings, mapping->remote);
    list_leave(&broker_of(mapping)->changed_mappings, &mapping->changed_node);
    transfer_stop(&mapping->transfer);
    inbound_route_clear(&mapping->route);
    interest_unwatch(&mapping->watch);
    g_hash_table_unref(mapping->changed);
    char *texts[] = {mapping->remote, mapping->local, mapping->here, mapping->there,
                     mapping->error};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_free(mapping);
}

static bool stays(const Mapping *mapping, const Topology *topology)
{
    const ForeignBus *foreign = mapping->foreign;
    const char *bus = foreign->bus->name;
    const Definition *own =
        topology_find(topology, DEFINITION_MAPPING, bus, foreign->name, mapping->remote);
    const Definition *parent =
        topology_find(topology, DEFINITION_FOREIGN_BUS, bus, NULL, foreign->name);

    return own != NULL && parent != NULL && foreign_mode_of(topology, parent) == foreign->mode &&
           strcmp(definition_text(own, "local"), mapping->local) == 0;
}

static void prune(ForeignBus *foreign, const Topology *topology)
{
    g_autoptr(GList) mappings = g_hash_table_get_values(foreign->mappings);
    bool pruned = false;

    for (GList *at = mappings; at != NULL; at = at->next) {
        if (!stays(at->data, topology)) {
            mapping_free(at->data);
            pruned = true;
        }
    }
    if (pruned && foreign->in_process != NULL) {
        json_auto_t *notice = mappings_list(foreign, false);
        proxies_apply(foreign->in_process, NULL, foreign->bus->name, notice);
    }
}

void mappings_prune(Broker *broker, const Topology *topology)
{
    EACH_VALUE (Bus, bus, broker->buses)
        EACH_VALUE (ForeignBus, foreign, bus->foreign_buses)
            prune(foreign, topology);
}

void mappings_build(Broker *broker)
{
    EACH_VALUE (Definition, definition, broker->topology->definitions) {
        ForeignBus *foreign =
            definition->kind == DEFINITION_MAPPING
                ? bus_foreign(broker_bus(broker, definition->bus), definition->scope)
                : NULL;
        if (foreign != NULL && !g_hash_table_contains(foreign->mappings, definition->name))
            mapping_new(foreign, definition);
    }
}
