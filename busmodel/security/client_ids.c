#include "busmodel/security/client_ids.h"

typedef struct ClientId {
    char *key;
    GQueue holders; /* Never empty. */
} ClientId;

static bool stands_alone(const ClientIdHolder *holder)
{
    return holder->sole || holder->takes_over;
}

bool client_id_claim(GHashTable *ids, const char *bus, const char *name, ClientIdHolder *holder,
                     ClientIdHolder **replaced, GError **error)
{
    g_autofree char *key = g_strconcat(bus, "\n", name, NULL);
    ClientId *id = g_hash_table_lookup(ids, key);
    ClientIdHolder *older = id ? id->holders.head->data : NULL;
    *replaced = NULL;
    if (older == NULL) {
        id = g_memdup2(&(ClientId){.key = g_steal_pointer(&key)}, sizeof *id);
        g_hash_table_insert(ids, id->key, id);
    } else if (older->takes_over && holder->takes_over &&
               g_strcmp0(older->user, holder->user) == 0) {
        *replaced = older;
    } else if (stands_alone(older) || stands_alone(holder)) {
        return bus_fail(error, BUS_ERROR_IN_USE, "client id '%s' is in use by another connection",
                        name);
    }
    holder->id = id;
    list_join(&id->holders, &holder->node, holder);
    if (*replaced != NULL)
        client_id_release(ids, *replaced);
    return true;
}

void client_id_release(GHashTable *ids, ClientIdHolder *holder)
{
    ClientId *id = g_steal_pointer(&holder->id);
    if (id == NULL)
        return;
    list_leave(&id->holders, &holder->node);
    if (id->holders.length > 0)
        return;
    g_hash_table_remove(ids, id->key);
    g_free(id->key);
    g_free(id);
}
