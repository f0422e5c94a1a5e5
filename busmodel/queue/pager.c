#include "busmodel/queue/pager.h"
#include "busmodel/bus/annotations.h"
#include "busmodel/bus/state.h"
#include "busmodel/queue/budget.h"

enum { READ_AHEAD_STEP = 16 }; /* Segments. */

typedef struct {
    Segment segment;
    GList node;
} Page;

struct Pager {
    GHashTable *pages; /* By a pointer to the segment id. */
    GQueue by_use;     /* Least recently used first. */
    size_t bytes;
};

static void page_drop(Pager *pager, Page *page)
{
    list_leave(&pager->by_use, &page->node);
    g_hash_table_remove(pager->pages, &page->segment.id);
    pager->bytes -= page->segment.bytes;
    for (int slot = 0; slot < SEGMENT_SLOTS; slot++)
        message_unref(page->segment.messages[slot]);
    g_free(page);
}

static void pager_shrink(Pager *pager, size_t bytes)
{
    while (pager->bytes > bytes)
        page_drop(pager, pager->by_use.head->data);
}

void pager_free(Pager *pager)
{
    if (pager == NULL)
        return;
    pager_shrink(pager, 0);
    g_hash_table_unref(pager->pages);
    g_free(pager);
}

static Page *page_read(Broker *broker, uint64_t segment, GError **error)
{
    Page *page = g_new0(Page, 1);
    page->segment = (Segment){.id = segment, .bytes = sizeof(Page)};
    bool read = broker->store.page(broker->store.context, segment, page->segment.messages, error);
    for (int slot = 0; slot < SEGMENT_SLOTS; slot++)
        if (page->segment.messages[slot] != NULL)
            page->segment.bytes += sizeof(Message) + page->segment.messages[slot]->size;
    broker->pager->bytes += page->segment.bytes;
    g_hash_table_insert(broker->pager->pages, &page->segment.id, page);
    if (read)
        return page;
    page_drop(broker->pager, page);
    return NULL;
}

/* After every READ_AHEAD_STEP segments read, asks for as many again, that far ahead. */
static void read_ahead(Queue *queue, const Entry *entry)
{
    const StoreHooks *hooks = &queue->bus->broker->store;
    if (hooks->read_ahead == NULL || ++queue->pages_read % READ_AHEAD_STEP != 0)
        return;
    uint64_t segments[2 * READ_AHEAD_STEP];
    size_t count = 0;
    while (count < G_N_ELEMENTS(segments) &&
           (entry = prioq_seek(&queue->entries, entry->priority,
                               ENTRY_ID(ENTRY_SEGMENT(entry->id) + 1, 0), (PrioqFilter){0})))
        segments[count++] = ENTRY_SEGMENT(entry->id);
    if (count > READ_AHEAD_STEP)
        hooks->read_ahead(hooks->context, segments + READ_AHEAD_STEP, count - READ_AHEAD_STEP);
}

static Message *load_as_queued(Queue *queue, const Entry *entry)
{
    if (entry->message != NULL)
        return message_ref(entry->message);
    Broker *broker = queue->bus->broker;
    if (broker->pager == NULL) {
        broker->pager = g_new0(Pager, 1);
        broker->pager->pages = g_hash_table_new(g_int64_hash, g_int64_equal);
    }

    Pager *pager = broker->pager;
    g_autoptr(GError) error = NULL;
    uint64_t segment = ENTRY_SEGMENT(entry->id);
    Page *page = g_hash_table_lookup(pager->pages, &segment);
    if (page == NULL) {
        read_ahead(queue, entry);
        page = page_read(broker, segment, &error);
    }
    Message *message = page ? page->segment.messages[ENTRY_SLOT(entry->id)] : NULL;
    if (page != NULL) {
        if (message != NULL)
            message_ref(message);
        list_leave(&pager->by_use, &page->node);
        list_join(&pager->by_use, &page->node, page);
        pager_shrink(pager, budget_page_cache(broker->budget));
    }
    if (message == NULL) {
        /* Only a fault that may pass is worth a retry; damaged bytes stay damaged. */
        broker->paging_failed |= error != NULL && error->code != BUS_ERROR_MALFORMED;
        g_warning("cannot read message %" G_GUINT64_FORMAT " of %s: %s", entry->id, queue->label,
                  error ? error->message : "the store does not have it");
    }
    return message;
}

Message *queue_load(Queue *queue, const Entry *entry)
{
    return annotations_apply(queue->bus->broker, queue->id, entry->id,
                             load_as_queued(queue, entry));
}
