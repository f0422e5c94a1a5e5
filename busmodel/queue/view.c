#include "busmodel/queue/view.h"

static void index_free(gpointer data)
{
    ViewIndex *index = data;
    g_hash_table_unref(index->by_key);
    g_free(index->identifier);
    g_free(index);
}

Dispatch *dispatch_new(Queue *queue)
{
    Dispatch *dispatch = g_new0(Dispatch, 1);
    dispatch->shared = name_table_new(NULL, NULL);
    dispatch->indexes = g_ptr_array_new_with_free_func(index_free);
    dispatch->returned = g_array_new(FALSE, FALSE, sizeof(EntryPosition));
    dispatch->wanted = g_ptr_array_new();
    dispatch->reader = dispatch_reader(queue);
    return dispatch;
}

void dispatch_free(Dispatch *dispatch)
{
    page_reader_release(&dispatch->reader.pages);
    g_hash_table_unref(dispatch->shared);
    g_ptr_array_unref(dispatch->indexes);
    g_array_unref(dispatch->returned);
    g_ptr_array_unref(dispatch->wanted);
    g_clear_pointer(&dispatch->groups[0], g_hash_table_unref);
    g_clear_pointer(&dispatch->groups[1], g_hash_table_unref);
    g_free(dispatch);
}

static ViewIndex *index_for(Dispatch *dispatch, const char *identifier)
{
    for (guint i = 0; i < dispatch->indexes->len; i++) {
        ViewIndex *index = dispatch->indexes->pdata[i];
        if (strcmp(index->identifier, identifier) == 0)
            return index;
    }
    ViewIndex *index = g_new(ViewIndex, 1);
    *index = (ViewIndex){g_strdup(identifier),
                         g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_queue_free)};
    g_ptr_array_add(dispatch->indexes, index);
    return index;
}

static const char *required_by(const View *view, SelectorKey *key)
{
    return view->selector ? selector_required(view->selector, key) : NULL;
}

static const char *text_of(const Selector *selector)
{
    return selector ? selector_text(selector) : "";
}

static View *view_new(Dispatch *dispatch, Selector *selector, bool browser)
{
    View *view = g_new(View, 1);
    *view = (View){.selector = selector,
                   .browser = browser,
                   .reader = dispatch_reader(dispatch->reader.queue),
                   .selector_hash = bytes_hash(bytes_of(text_of(selector))),
                   .behind = (1U << PRIORITY_LEVELS) - 1,
                   .peers = &dispatch->unindexed};
    SelectorKey key;
    const char *identifier = required_by(view, &key);
    if (identifier != NULL) {
        GHashTable *by_key = index_for(dispatch, identifier)->by_key;
        if ((view->peers = g_hash_table_lookup(by_key, GUINT_TO_POINTER(key))) == NULL)
            g_hash_table_insert(by_key, GUINT_TO_POINTER(key), view->peers = g_queue_new());
        if (strcmp(identifier, "JMSCorrelationID") == 0)
            view->correlation = key;
    }
    list_join(view->peers, &view->peer_node, view);
    return view;
}

static void stop_sharing(Dispatch *dispatch, const View *view)
{
    if (g_hash_table_lookup(dispatch->shared, text_of(view->selector)) == view)
        g_hash_table_remove(dispatch->shared, text_of(view->selector));
}

static void view_free(Dispatch *dispatch, View *view)
{
    stop_sharing(dispatch, view);
    list_leave(&dispatch->active, &view->active_node);
    list_leave(view->peers, &view->peer_node);
    SelectorKey key;
    const char *identifier = required_by(view, &key);
    if (identifier != NULL && view->peers->length == 0) {
        ViewIndex *index = index_for(dispatch, identifier);
        g_hash_table_remove(index->by_key, GUINT_TO_POINTER(key));
        if (g_hash_table_size(index->by_key) == 0)
            g_ptr_array_remove_fast(dispatch->indexes, index);
    }
    page_reader_release(&view->reader.pages);
    g_clear_pointer(&view->selector, selector_free);
    g_clear_pointer(&view->refused, g_hash_table_unref);
    g_free(view);
}

void view_join(Consumer *consumer, Selector *selector)
{
    Dispatch *dispatch = consumer->queue->dispatch;
    bool shared = !consumer->browser;
    View *view = shared ? g_hash_table_lookup(dispatch->shared, text_of(selector)) : NULL;
    if (view != NULL) {
        g_clear_pointer(&selector, selector_free);
    } else {
        view = view_new(dispatch, selector, consumer->browser);
        if (shared)
            g_hash_table_insert(dispatch->shared, (char *)text_of(selector), view);
    }
    view->consumers++;
    consumer->view = view;
}

void view_make_private(Consumer *consumer)
{
    Dispatch *dispatch = consumer->queue->dispatch;
    const View *shared = consumer->view;
    if (shared->consumers == 1) {
        stop_sharing(dispatch, shared);
        return;
    }
    View *view = view_new(
        dispatch, shared->selector ? selector_compile(text_of(shared->selector), NULL) : NULL,
        false);
    memcpy(view->cursors, shared->cursors, sizeof view->cursors);
    view->behind = shared->behind;
    view->consumers = 1;
    view_leave(consumer);
    consumer->view = view;
    consumer_refresh(consumer);
}

void view_leave(Consumer *consumer)
{
    View *view = g_steal_pointer(&consumer->view);
    list_leave(&view->ready, &consumer->ready_node);
    if (--view->consumers == 0)
        view_free(consumer->queue->dispatch, view);
    else
        view_update_activity(consumer->queue, view);
}

void view_update_activity(Queue *queue, View *view)
{
    if (view->behind != 0 && view->ready.length > 0)
        list_join(&queue->dispatch->active, &view->active_node, view);
    else
        list_leave(&queue->dispatch->active, &view->active_node);
}

void view_set_cursor(Queue *queue, View *view, int priority, uint64_t id)
{
    view->cursors[priority] = id;
    if (id == CAUGHT_UP)
        view->behind &= ~(1U << priority);
    else
        view->behind |= 1U << priority;
    view_update_activity(queue, view);
}
