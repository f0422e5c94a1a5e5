#include "busmodel/foreign/engines.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/high_water_marks.h"
#include "busmodel/foreign/local_forwarder.h"
#include <sodium.h>

/* WINDOW is the most that is bound to one engine ahead of time: two of its transactions. */
enum { ENGINES_MAX = 64, WINDOW = 2000 };

/* The first engine keeps the key of the foreign bus, and so its records. No name holds a tab. */
static char *key_with_tab(const ForeignBus *foreign, const char *id)
{
    return g_strconcat(foreign->name, "\t", id, NULL);
}

static void save(const ForeignBus *foreign)
{
    g_autofree char *key = bus_record_key(foreign->bus, foreign->name);
    json_t *rows = json_array();
    for (guint i = 0; i < foreign->engines->len; i++) {
        const ForeignBus *engine = foreign->engines->pdata[i];
        json_array_append_new(
            rows, json_pack("[ssb]", engine->engine_id, engine->key, engine->forgotten));
    }
    broker_put_record(foreign->bus->broker, RECORD_ENGINES, key,
                      json_pack("{ss* so}", "only", foreign->engine_id, "engines", rows));
}

static void inherit(ForeignBus *engine)
{
    const ForeignBus *cluster = engine->cluster;
    engine->definition = cluster->definition;
    engine->former = cluster->former;
    engine->policy = cluster->policy;
    engine->profile = cluster->profile;
    engine->stopped = cluster->stopped;
    engine->forgotten |= !cluster->profile->connector || cluster->mode != FOREIGN_INBOUND;
}

static ForeignBus *add_engine(ForeignBus *cluster, const char *id, const char *key)
{
    ForeignBus *engine = g_new(ForeignBus, 1);
    *engine = (ForeignBus){.bus = cluster->bus,
                           .name = cluster->name,
                           .key = g_strdup(key),
                           .mode = FOREIGN_INBOUND,
                           .xmitqs = name_table_new(NULL, NULL),
                           .pulls = cluster->pulls,
                           .mappings = cluster->mappings,
                           .engines = g_ptr_array_new(),
                           .cluster = cluster,
                           .engine_id = g_strdup(id)};
    inherit(engine);
    g_ptr_array_add(cluster->engines, engine);
    g_free(cluster->key);
    cluster->key = key_with_tab(cluster, "");
    return engine;
}

static void drop_link(ForeignBus *foreign)
{
    const BrokerHooks *hooks = &foreign->bus->broker->hooks;
    if (hooks->foreign_bus_removed != NULL)
        hooks->foreign_bus_removed(hooks->context, foreign);
}

static void delete_engine(ForeignBus *engine)
{
    ForeignBus *cluster = engine->cluster;

    drop_link(engine);
    g_autoptr(GList) xmitqs = g_hash_table_get_values(engine->xmitqs);
    for (GList *node = xmitqs; node != NULL; node = node->next)
        xmitq_delete(node->data);
    g_ptr_array_remove(cluster->engines, engine);
    g_hash_table_unref(engine->xmitqs);
    g_ptr_array_unref(engine->engines);
    g_free(engine->engine_id);
    g_free(engine->key);
    g_free(engine);
    if (cluster->engines->len == 0) {
        g_free(cluster->key);
        cluster->key = g_strdup(cluster->name);
    }
}

void engines_update(ForeignBus *foreign)
{
    if (foreign->engines->len == 0 && foreign->engine_id == NULL) {
        g_autofree char *key = bus_record_key(foreign->bus, foreign->name);
        json_t *record = broker_record(foreign->bus->broker, RECORD_ENGINES, key), *row;
        const char *id, *engine_key;
        int forgotten;
        size_t i;
        foreign->engine_id = g_strdup(json_string_value(json_object_get(record, "only")));
        json_array_foreach (json_object_get(record, "engines"), i, row)
            if (json_unpack(row, "[ssb]", &id, &engine_key, &forgotten) == 0)
                add_engine(foreign, id, engine_key)->forgotten |= forgotten;
    }
    for (guint i = 0; i < foreign->engines->len; i++)
        inherit(foreign->engines->pdata[i]);
}

void engines_sweep(ForeignBus *foreign)
{
    for (guint i = foreign->engines->len; i-- > 0;) {
        ForeignBus *engine = foreign->engines->pdata[i];
        if (engine->forgotten && g_hash_table_size(engine->xmitqs) == 0) {
            delete_engine(engine);
            save(foreign);
            if (foreign->engines->len == 0) { /* It has a link of its own again. */
                forwarders_stop(foreign->bus->broker);
                broker_topology_changed(foreign->bus->broker);
                forwarders_start(foreign->bus->broker);
            }
        }
    }
}

void engines_delete(ForeignBus *foreign)
{
    while (foreign->engines->len > 0)
        delete_engine(foreign->engines->pdata[0]);
    g_ptr_array_unref(foreign->engines);
    g_free(foreign->engine_id);
}

static ForeignBus *find(const ForeignBus *foreign, const char *id)
{
    for (guint i = 0; id != NULL && i < engine_count(foreign); i++)
        if (g_strcmp0(engine_at(foreign, i)->engine_id, id) == 0)
            return engine_at(foreign, i);
    return NULL;
}

/* Any message that waits may have reached the first engine, so all of them stay with it. */
static void become_cluster(ForeignBus *foreign)
{
    g_autofree char *id = g_steal_pointer(&foreign->engine_id);
    drop_link(foreign);
    ForeignBus *first = add_engine(foreign, id, foreign->name);

    g_autoptr(GList) xmitqs = g_hash_table_get_values(foreign->xmitqs);
    for (GList *node = xmitqs; node != NULL; node = node->next)
        if (!((TransmissionQueue *)node->data)->holds_delayed)
            xmitq_hand_over(node->data, first);
}

ForeignBus *engines_admit(ForeignBus *foreign, const char *id, GError **error)
{
    ForeignBus *known = find(foreign, id);

    if (id == NULL && foreign->engines->len == 0)
        return foreign;
    const char *fault =
        id == NULL ? "the foreign bus has several engines, and this connector is too old for that"
        : !incarnation_is_valid(bytes_of(id))            ? "the engine's id is not valid"
        : known && known->forgotten                      ? "this engine is being forgotten"
        : !known && foreign->engines->len >= ENGINES_MAX ? "the foreign bus has 64 engines already"
                                                         : NULL;
    if (fault != NULL) {
        bus_fail(error, BUS_ERROR_NOT_ALLOWED, "%s", fault);
        return NULL;
    }
    if (known != NULL)
        return known;
    if (foreign->engines->len == 0 && foreign->engine_id == NULL) {
        foreign->engine_id = g_strdup(id);
        save(foreign);
        return foreign;
    }
    if (foreign->engines->len == 0)
        become_cluster(foreign);
    g_autofree char *key = key_with_tab(foreign, id);
    ForeignBus *engine = add_engine(foreign, id, key);
    save(foreign);
    g_message("link from '%s' to '%s': engine %s has joined, which makes %u", foreign->bus->name,
              foreign->name, id, foreign->engines->len);
    broker_topology_changed(foreign->bus->broker);
    return engine;
}

bool engines_forget(ForeignBus *foreign, const char *id, GError **error)
{
    ForeignBus *engine = find(foreign, id);
    guint others = 0;

    for (guint i = 0; i < engine_count(foreign); i++)
        others += engine_at(foreign, i) != engine && !engine_at(foreign, i)->forgotten;
    if (engine == NULL)
        return bus_fail(error, BUS_ERROR_NOT_FOUND,
                        "foreign bus '%s' has no such engine; 'link show' lists them",
                        foreign->name);
    if (engine->connected || others == 0)
        return bus_fail(error, BUS_ERROR_IN_USE, "engine %s is %s", id,
                        engine->connected ? "connected" : "the only one");
    engine->forgotten = true;
    drop_link(engine);
    save(foreign);
    forwarders_start(foreign->bus->broker);
    return true;
}

/* Rendezvous hashing, so that a group changes engines only if its own is forgotten, or if one joins
 * that scores higher. The result must not vary between starts. */
static ForeignBus *engine_of_group(const ForeignBus *cluster, Bytes group)
{
    ForeignBus *best = NULL;
    uint64_t best_score = 0;

    for (guint i = 0; i < cluster->engines->len; i++) {
        ForeignBus *engine = cluster->engines->pdata[i];
        unsigned char key[crypto_shorthash_KEYBYTES] = {0};
        uint64_t score;
        memcpy(key, engine->engine_id, MIN(strlen(engine->engine_id), sizeof key));
        crypto_shorthash((unsigned char *)&score, group.data, group.size, key);
        if (!engine->forgotten && (best == NULL || GUINT64_FROM_LE(score) > best_score)) {
            best = engine;
            best_score = GUINT64_FROM_LE(score);
        }
    }
    return best;
}

static ForeignBus *next_with_room(TransmissionQueue *xmitq)
{
    const GPtrArray *engines = xmitq->first_hop->engines;
    for (guint tried = 0; tried < engines->len; tried++) {
        ForeignBus *engine = engines->pdata[xmitq->first_hop->rotation++ % engines->len];
        const TransmissionQueue *own = g_hash_table_lookup(engine->xmitqs, xmitq->key);
        if (engine->connected && (own == NULL || queue_depth(own->queue) < WINDOW))
            return engine;
    }
    return NULL;
}

bool engines_share_out(TransmissionQueue *xmitq, Message *message, GError **error)
{
    g_auto(Address) address = {0};
    WireValue group = message_property(message, PROPERTY_GROUP_ID);
    ForeignBus *engine = xmitq->options && address_parse(xmitq->address, false, &address, NULL)
                             ? find(xmitq->first_hop, address.options[ADDRESS_ENGINE])
                             : NULL;

    if (engine == NULL || engine->forgotten)
        engine = wire_is_text(&group) ? engine_of_group(xmitq->first_hop, group.content)
                                      : next_with_room(xmitq);
    if (engine == NULL)
        return bus_fail(error, BUS_ERROR_FULL, "no engine that is connected has room");
    Queue *queue = xmitq_on_engine(xmitq, engine)->queue;
    queue_add(&queue, 1, message, true);
    return true;
}

GPtrArray *engines_xmitqs(const ForeignBus *foreign)
{
    GPtrArray *all = g_ptr_array_new();
    EACH_VALUE (TransmissionQueue, xmitq, foreign->xmitqs)
        g_ptr_array_add(all, xmitq);
    for (guint i = 0; i < foreign->engines->len; i++)
        g_ptr_array_extend_and_steal(all, engines_xmitqs(foreign->engines->pdata[i]));
    return all;
}

ForeignBus *engine_of_key(const Bus *bus, const char *key)
{
    g_autofree char *name = g_strndup(key, strcspn(key, "\t"));
    const ForeignBus *foreign = bus_foreign(bus, name);
    for (guint i = 0; foreign != NULL && i < engine_count(foreign); i++)
        if (g_str_equal(engine_at(foreign, i)->key, key))
            return engine_at(foreign, i);
    return NULL;
}
