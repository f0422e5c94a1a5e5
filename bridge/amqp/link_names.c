/* A link is known by its container, name and direction, and a newer one steals it. The bus and the
 * user count too, so that nobody can end the links of another. */
#include "bridge/amqp/connection_io.h"

static guint hash_name(gconstpointer key)
{
    const AmqpLink *link = key;
    return (guint)(bytes_hash(bytes_of(link->name)) ^
                   bytes_hash(bytes_of(link->connection->remote_container)) >> 1);
}

static gboolean is_same_link(gconstpointer one, gconstpointer other)
{
    const AmqpLink *a = one, *b = other;
    const Connection *x = a->connection, *y = b->connection;
    if (a->sends != b->sends || strcmp(a->name, b->name) != 0)
        return false;
    /* Clients that set no container id are strangers to each other. */
    return x == y || (x->bus == y->bus && g_strcmp0(x->identity.user, y->identity.user) == 0 &&
                      x->remote_container[0] != '\0' &&
                      strcmp(x->remote_container, y->remote_container) == 0);
}

AmqpLink *amqp_link_namesake(const AmqpLink *link)
{
    GHashTable *named = link->connection->network->named_links;
    return named ? g_hash_table_lookup(named, link) : NULL;
}

void amqp_link_take_name(AmqpLink *link)
{
    Network *network = link->connection->network;
    AmqpLink *older = amqp_link_namesake(link);
    if (older == link)
        return;
    if (older != NULL)
        amqp_link_close(older, G_LOG_LEVEL_MESSAGE, "amqp:link:stolen",
                        "a newer link has the same container id and name");
    if (network->named_links == NULL)
        network->named_links = g_hash_table_new(hash_name, is_same_link);
    g_hash_table_add(network->named_links, link);
}

void amqp_link_forget_name(AmqpLink *link)
{
    if (amqp_link_namesake(link) == link)
        g_hash_table_remove(link->connection->network->named_links, link);
}
