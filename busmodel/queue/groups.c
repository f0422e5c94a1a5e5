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

bool group_may_set_aside(const Consumer *owner)
{
    return g_sequence_get_length(owner->set_aside) < SET_ASIDE_MAX;
}

void group_set_aside(Consumer *owner, Entry *entry)
{
    g_sequence_insert_sorted(owner->set_aside, entry, in_delivery_order, NULL);
}

void group_leave_behind(Consumer *owner, const Entry *entry)
{
    if (!owner->rereads)
        view_make_private(owner);
    owner->rereads = true;
    if (owner->view->cursors[entry->priority] > entry->id)
        view_set_cursor(owner->queue, owner->view, entry->priority, entry->id);
}

bool group_is_overflowing(const Consumer *owner)
{
    return owner->rereads && owner->view->behind != 0;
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

/* Makes the other consumers look again at what they left behind for it. */
static void rewind_others(const Consumer *owner)
{
    Queue *queue = owner->queue;
    const uint64_t *cursors = owner->view->cursors;
    for (GList *node = queue->consumers.head; node != NULL; node = node->next) {
        View *view = ((Consumer *)node->data)->view;
        for (int priority = 0; !view->browser && priority < PRIORITY_LEVELS; priority++)
            if (view->cursors[priority] > cursors[priority])
                view_set_cursor(queue, view, priority, cursors[priority]);
    }
    dispatch_wake(queue);
}

void group_leave(Consumer *consumer)
{
    if (group_is_overflowing(consumer))
        rewind_others(consumer);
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
