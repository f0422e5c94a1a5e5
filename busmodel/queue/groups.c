#include "busmodel/queue/groups.h"
#include "busmodel/queue/dispatch.h"
#include "busmodel/queue/view.h"

enum {
    GROUPS_PER_GENERATION =
        65536, /* A group is forgotten after one to two times this many others. */
    SET_ASIDE_MAX = 4096,
};

static Consumer *owner_of(const Dispatch *dispatch, gpointer group)
{
    Consumer *owner = NULL;
    for (int i = 0; owner == NULL && i < 2; i++)
        if (dispatch->groups[i] != NULL)
            owner = g_hash_table_lookup(dispatch->groups[i], group);
    return owner;
}

static void remember(Dispatch *dispatch, gpointer group, Consumer *owner)
{
    if (dispatch->groups[0] == NULL ||
        g_hash_table_size(dispatch->groups[0]) >= GROUPS_PER_GENERATION) {
        g_clear_pointer(&dispatch->groups[1], g_hash_table_unref);
        dispatch->groups[1] = dispatch->groups[0];
        dispatch->groups[0] = g_hash_table_new(NULL, NULL);
    }
    g_hash_table_insert(dispatch->groups[0], group, owner);
    if (owner->set_aside == NULL)
        owner->set_aside = g_sequence_new(NULL);
}

Consumer *group_owner(Consumer *next, const Entry *entry, const Message *message)
{
    if (message->properties[PROPERTY_GROUP_ID] == 0 || next->queue->leaves_bus)
        return next;
    /* Consumers with another selector may not match the group's other messages. */
    uint64_t hash = bytes_hash(message_property(message, PROPERTY_GROUP_ID).content) ^
                    next->view->selector_hash;
    Dispatch *dispatch = next->queue->dispatch;
    Consumer *owner = owner_of(dispatch, GSIZE_TO_POINTER(hash));
    if (owner != NULL && view_refuses(owner->view, entry))
        return next;
    if (owner == NULL)
        owner = next;
    remember(dispatch, GSIZE_TO_POINTER(hash), owner);
    return owner;
}

static gint in_delivery_order(gconstpointer a, gconstpointer b, gpointer unused)
{
    const Entry *left = a, *right = b;
    if (left->priority != right->priority)
        return right->priority - left->priority;
    return compare_numbers(left->id, right->id);
}

bool group_set_aside(Consumer *owner, Entry *entry)
{
    if (g_sequence_get_length(owner->set_aside) >= SET_ASIDE_MAX)
        return false;
    g_sequence_insert_sorted(owner->set_aside, entry, in_delivery_order, NULL);
    return true;
}

bool group_is_owed(const Consumer *owner)
{
    return owner->set_aside != NULL && !g_sequence_is_empty(owner->set_aside);
}

Entry *group_take(Consumer *owner)
{
    if (!group_is_owed(owner))
        return NULL;
    GSequenceIter *first = g_sequence_get_begin_iter(owner->set_aside);
    Entry *entry = g_sequence_get(first);
    g_sequence_remove(first);
    return entry;
}

static gboolean is_owned_by(gpointer group, gpointer owner, gpointer consumer)
{
    return owner == consumer;
}

void group_leave(Consumer *consumer)
{
    if (consumer->set_aside == NULL)
        return;
    for (Entry *entry; (entry = group_take(consumer)) != NULL;)
        dispatch_return(consumer->queue, entry);
    g_clear_pointer(&consumer->set_aside, g_sequence_free);
    for (int i = 0; i < 2; i++)
        if (consumer->queue->dispatch->groups[i] != NULL)
            g_hash_table_foreach_remove(consumer->queue->dispatch->groups[i], is_owned_by,
                                        consumer);
}
