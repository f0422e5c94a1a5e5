#include "bridge/admin/lookup.h"

bool call_may(const AdminCall *call, const Bus *bus, Role role, Definition *definition,
              GError **error)
{
    /* call.c has already limited a caller with no login to names and statistics. */
    if (!call->who || (!call->who->user && role == ROLE_CONNECT))
        return true;
    if (role == ROLE_CONNECT && access_check(bus, call->who, ROLE_ADMINISTER, NULL, 0, NULL, NULL))
        return true;
    return access_check(bus, call->who, role, &definition, definition ? 1 : 0, NULL, error);
}

bool call_may_reach(const AdminCall *call, const Bus *bus, Role role, Definition *definition,
                    GError **error)
{
    return (definition || call_may(call, bus, ROLE_ADMINISTER, NULL, error)) &&
           call_may(call, bus, role, definition, error);
}

bool call_may_administer_all(const AdminCall *call, GError **error)
{
    if (!call->who)
        return true;
    if (!call->broker || g_hash_table_size(broker_buses(call->broker)) == 0)
        return bus_fail(error, BUS_ERROR_UNAUTHORIZED, "there is no bus, so no administrator");
    EACH_VALUE (Bus, bus, broker_buses(call->broker))
        if (!call_may(call, bus, ROLE_ADMINISTER, NULL, error))
            return false;
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

GPtrArray *values_by_name(GHashTable *table)
{
    GPtrArray *values = g_ptr_array_new();
    g_autoptr(GList) names =
        table ? g_list_sort(g_hash_table_get_keys(table), compare_names) : NULL;
    for (GList *name = names; name; name = name->next)
        g_ptr_array_add(values, g_hash_table_lookup(table, name->data));
    return values;
}

bool fail_unknown(GError **error, const char *what, const char *name, const Bus *bus,
                  GHashTable *known)
{
    g_autofree char *quoted = text_quote(name);
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "no %s %s", what, quoted);
    if (bus)
        g_string_append_printf(text, " on bus '%s'", bus->name);

    Suggestion suggestion = {.wanted = name};
    g_autoptr(GList) names = known ? g_hash_table_get_keys(known) : NULL;
    for (GList *candidate = names; candidate; candidate = candidate->next)
        suggestion_offer(&suggestion, candidate->data);
    g_autofree char *hint = suggestion_hint(&suggestion);
    if (hint)
        g_string_append_printf(text, "\n  hint: %s", hint);
    return bus_fail(error, BUS_ERROR_NOT_FOUND, "%s", text->str);
}

Bus *lookup_bus(const AdminCall *call, const char *key, GError **error)
{
    const char *name = call_text(call, key);
    if (name) {
        Bus *bus = broker_bus(call->broker, name);
        if (!bus)
            fail_unknown(error, "bus", name, NULL, broker_buses(call->broker));
        return bus;
    }

    g_autoptr(GPtrArray) buses = values_by_name(broker_buses(call->broker));
    if (buses->len == 1)
        return buses->pdata[0];
    g_autoptr(GString) names = g_string_new(NULL);
    for (guint i = 0; i < buses->len; i++)
        g_string_append_printf(names, "%s%s", i ? ", " : ": ", ((Bus *)buses->pdata[i])->name);
    bus_fail(error, BUS_ERROR_INVALID, "there are %u buses, so name one with --bus%s", buses->len,
             names->str);
    return NULL;
}

Bus *call_bus(const AdminCall *call, Role role, GError **error)
{
    Bus *bus = lookup_bus(call, "bus", error);
    return bus && call_may(call, bus, role, NULL, error) ? bus : NULL;
}

GPtrArray *call_buses(const AdminCall *call, Role role, GError **error)
{
    Bus *named = NULL;
    if (call_text(call, "bus") && !(named = call_bus(call, role, error)))
        return NULL;

    GPtrArray *buses = values_by_name(broker_buses(call->broker));
    for (guint i = buses->len; i-- > 0;)
        if (named ? buses->pdata[i] != named : !call_may(call, buses->pdata[i], role, NULL, NULL))
            g_ptr_array_remove_index(buses, i);
    return buses;
}

Destination *lookup_destination(const Bus *bus, const char *name, GError **error)
{
    Destination *destination = bus_destination(bus, name);
    if (!destination)
        destination = g_hash_table_lookup(broker_temporaries(bus->broker), name);
    if (destination && destination->bus == bus)
        return destination;
    fail_unknown(error, "destination", name, bus, bus->destinations);
    return NULL;
}

ForeignBus *lookup_foreign_bus(const Bus *bus, const char *name, GError **error)
{
    ForeignBus *foreign = bus_foreign(bus, name);
    if (!foreign)
        fail_unknown(error, "foreign bus", name, bus, bus->foreign_buses);
    return foreign;
}

Subscription *lookup_subscription(const Bus *bus, const char *name, GError **error)
{
    guint64 id;
    if (g_ascii_string_to_unsigned(name, 10, 1, G_MAXUINT64, &id, NULL)) {
        const Queue *queue = broker_queue(bus->broker, id);
        if (queue && queue->subscription && queue->bus == bus)
            return queue->subscription;
    }

    Subscription *found = NULL;
    EACH_VALUE (Subscription, subscription, bus->subscriptions) {
        if (g_strcmp0(subscription->name, name) != 0)
            continue;
        if (found) {
            g_autofree char *quoted = text_quote(name);
            bus_fail(error, BUS_ERROR_INVALID,
                     "several subscriptions are named %s; give the id from 'subscription list'",
                     quoted);
            return NULL;
        }
        found = subscription;
    }
    if (!found)
        fail_unknown(error, "subscription", name, bus, NULL);
    return found;
}

bool call_selector(const AdminCall *call, Selector **selector, GError **error)
{
    const char *text = call_text(call, "selector");
    int64_t longest = broker_limits(call->broker)->selector_length;
    if (!text)
        return true;
    if (strlen(text) > (size_t)longest)
        return bus_fail(error, BUS_ERROR_LIMIT, "the selector is longer than %" PRId64 " bytes",
                        longest);
    /* An unset shell variable must not select everything. */
    if (text[strspn(text, " \t\r\n")] == '\0')
        return bus_fail(error, BUS_ERROR_INVALID, "the selector is empty");
    *selector = selector_compile(text, error);
    return *selector != NULL;
}
