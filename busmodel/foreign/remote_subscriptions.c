#include "busmodel/foreign/remote_subscriptions.h"
#include "busmodel/bus/records.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/foreign/high_water_marks.h"
#include "busmodel/topology/remote_address.h"

static const char *const RECORDS[] = {RECORD_PULL_SUBSCRIPTIONS, RECORD_PROXIES};

static json_t *names_of(const ForeignBus *foreign, RemoteSubscriptionKind kind)
{
    g_autofree char *key = bus_record_key(foreign->bus, foreign->key);
    return broker_record(foreign->bus->broker, RECORDS[kind], key);
}

static void set(const ForeignBus *foreign, RemoteSubscriptionKind kind, const char *name,
                bool exists)
{
    json_t *before = names_of(foreign, kind);
    if ((json_object_get(before, name) != NULL) == exists)
        return;

    json_auto_t *after = before ? json_copy(before) : json_object();
    if (exists)
        json_object_set_new(after, name, json_true());
    else
        json_object_del(after, name);
    g_autofree char *key = bus_record_key(foreign->bus, foreign->key);
    broker_put_record(foreign->bus->broker, RECORDS[kind], key,
                      json_object_size(after) > 0 ? json_incref(after) : NULL);
}

void remote_subscription_note(const ForeignBus *foreign, RemoteSubscriptionKind kind,
                              const char *name)
{
    set(foreign, kind, name, true);
}

void remote_subscription_forget(const ForeignBus *foreign, RemoteSubscriptionKind kind,
                                const char *name)
{
    if (kind == REMOTE_MAPPING) {
        g_autofree char *key = marks_key(foreign->bus, foreign->name, name);
        marks_forget(foreign->bus->broker, key);
    }
    set(foreign, kind, name, false);
}

/* Two ways of writing `from` can name one subscription. */
static bool is_pulled(const ForeignBus *foreign, const char *from)
{
    g_auto(RemoteTerminus) old = {0};

    if (g_hash_table_contains(foreign->pulls, from))
        return true;
    if (!remote_source(foreign_link_definition(foreign), from, &old, NULL) || old.link_name == NULL)
        return false;
    EACH_VALUE (PullRule, pull, foreign->pulls) {
        g_auto(RemoteTerminus) source = {0};
        if (remote_source(foreign_link_definition(foreign), pull->from, &source, NULL) &&
            g_strcmp0(source.link_name, old.link_name) == 0)
            return true;
    }
    return false;
}

static bool is_mapped(const ForeignBus *foreign, const char *stream)
{
    g_auto(GStrv) parts = g_strsplit(stream, "\n", 3);
    const Definition *mapping =
        g_strv_length(parts) == 3
            ? topology_find(broker_topology(foreign->bus->broker), DEFINITION_MAPPING,
                            foreign->bus->name, foreign->name, parts[1])
            : NULL;
    return mapping != NULL && strcmp(definition_text(mapping, "local"), parts[2]) == 0;
}

bool remote_subscription_is_left_over(const ForeignBus *foreign, RemoteSubscriptionKind kind,
                                      const char *name)
{
    return json_object_get(names_of(foreign, kind), name) != NULL &&
           !(kind == REMOTE_PULL ? is_pulled(foreign, name) : is_mapped(foreign, name));
}

char **remote_subscriptions_left_over(const ForeignBus *foreign, RemoteSubscriptionKind kind)
{
    g_autoptr(GStrvBuilder) found = g_strv_builder_new();
    json_t *names = names_of(foreign, kind), *unused;
    const char *name;

    json_object_foreach (names, name, unused)
        if (remote_subscription_is_left_over(foreign, kind, name))
            g_strv_builder_add(found, name);
    return g_strv_builder_end(found);
}

bool remote_subscriptions_keep_link(const ForeignBus *foreign)
{
    size_t count = 0;
    for (guint i = 0; i < engine_count(foreign); i++)
        count += json_object_size(names_of(engine_at(foreign, i), REMOTE_PULL)) +
                 json_object_size(names_of(engine_at(foreign, i), REMOTE_MAPPING));
    return !foreign->stopped && count > 0;
}
