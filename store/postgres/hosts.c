/* store/postgres/hosts.c: finds the primary among a URL's hosts.
 *
 * Given a list, libpq gives up at a host that accepts and then closes, as a proxy in front of a
 * dead server does, and waits for a silent one at every connection. So it gets one at a time. */
#include "store/postgres/connection.h"

/* Atomic: the place in the list of the host that answered last. */
static int last_good;

static bool is_list(const PQconninfoOption *option)
{
    return g_strv_contains((const char *[]){"host", "hostaddr", "port", NULL}, option->keyword);
}

static int count_hosts(const PQconninfoOption *options)
{
    int count = 1;
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        g_auto(GStrv) items =
            option->val && is_list(option) ? g_strsplit(option->val, ",", 0) : NULL;
        count = MAX(count, items ? (int)g_strv_length(items) : 0);
    }
    return count;
}

static void add(GPtrArray *keys, GPtrArray *values, const char *key, const char *value)
{
    g_ptr_array_add(keys, (gpointer)key);
    g_ptr_array_add(values, g_strdup(value));
}

/* Of two values for one key, the later counts. */
static PGconn *connect_to_host(const PQconninfoOption *options, int host, const char *label)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    g_autoptr(GPtrArray) values = g_ptr_array_new_with_free_func(g_free);
    add(keys, values, "connect_timeout", "2");
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        if (option->val == NULL)
            continue;
        g_auto(GStrv) items = g_strsplit(option->val, ",", is_list(option) ? 0 : 1);
        add(keys, values, option->keyword,
            host < (int)g_strv_length(items) ? items[host] : option->val);
    }
    add(keys, values, "target_session_attrs", "primary");
    add(keys, values, "application_name", label);
    add(keys, values, NULL, NULL);
    return PQconnectdbParams((const char **)keys->pdata, (const char **)values->pdata, false);
}

PGconn *postgres_find_primary(const char *url, const char *label, GString *reasons)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    int count = count_hosts(options), first = g_atomic_int_get(&last_good);
    PGconn *handle = NULL;
    for (int i = 0; handle == NULL && i < count; i++) {
        handle = connect_to_host(options, (first + i) % count, label);
        if (PQstatus(handle) == CONNECTION_OK) {
            g_atomic_int_set(&last_good, (first + i) % count);
        } else {
            g_string_append(reasons, PQerrorMessage(handle));
            g_clear_pointer(&handle, PQfinish);
        }
    }
    PQconninfoFree(options);
    return handle;
}
