#include "busmodel/paging/pager.h"
#include "busmodel/bus/state.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/paging/budget.h"
#include "busmodel/paging/spool.h"

enum { AHEAD_BYTES = 1 << 20, AHEAD_SEGMENTS_MAX = 128, AHEAD_CHUNKS = 3, FAILURES_TO_GIVE_UP = 2 };

/* Oldest first. */
typedef struct {
    GQueue pages;
    size_t bytes;
} PageList;

typedef struct Page {
    uint64_t id; /* Of a segment or a chunk. */
    bool loaded;
    bool unread; /* A reader waited for it, and has yet to come back. */
    bool failed; /* Its last read did, and no other is under way. */
    uint8_t failures;
    bool stale;         /* A sweep has seen it unclaimed. */
    size_t bytes;       /* An estimate until it is loaded. */
    Message **messages; /* Of a segment. */
    GBytes *content;    /* A chunk; or what was found of a damaged segment. */
    GQueue readers;
    PageList *list;
    GList node, failed_node;
} Page;

struct Pager {
    Broker *broker;
    GHashTable *pages; /* By a pointer to the id. */
    PageList ahead;    /* No reader has come to them yet. */
    PageList current;  /* They have readers. */
    PageList spent;    /* Their readers have moved on. */
    GQueue failed;     /* Pages whose reads have failed, until one works or nobody waits. */
    char *failure;     /* The latest cause. */
    GQueue joiners;    /* Readers; the first is the one that may join. */
};

Pager *pager_new(Broker *broker)
{
    Pager *pager = g_new0(Pager, 1);
    pager->broker = broker;
    pager->pages = g_hash_table_new(g_int64_hash, g_int64_equal);
    return pager;
}

/* With NULL, it only leaves its list. */
static void page_set_list(Page *page, PageList *list, size_t bytes)
{
    if (page->list != NULL) {
        list_leave(&page->list->pages, &page->node);
        page->list->bytes -= page->bytes;
    }
    page->bytes = bytes;
    if ((page->list = list) != NULL) {
        list_join(&list->pages, &page->node, page);
        list->bytes += bytes;
    }
}

static void page_free(Pager *pager, Page *page)
{
    for (PageReader *reader; (reader = g_queue_peek_head(&page->readers)) != NULL;) {
        list_leave(&page->readers, &reader->node);
        reader->page = NULL;
    }
    page_set_list(page, NULL, 0);
    list_leave(&pager->failed, &page->failed_node);
    g_hash_table_remove(pager->pages, &page->id);
    for (int slot = 0; page->messages != NULL && slot < SEGMENT_SLOTS; slot++)
        message_unref(page->messages[slot]);
    g_free(page->messages);
    g_clear_pointer(&page->content, g_bytes_unref);
    g_free(page);
}

void pager_free(Pager *pager)
{
    PageList *lists[] = {&pager->ahead, &pager->current, &pager->spent};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        while (lists[i]->pages.head != NULL)
            page_free(pager, lists[i]->pages.head->data);
    g_hash_table_unref(pager->pages);
    g_free(pager->failure);
    g_free(pager);
}

static void shrink(Pager *pager)
{
    const MemoryBudget *budget = pager->broker->budget;
    while (pager->spent.bytes > budget_spent_pages(budget))
        page_free(pager, pager->spent.pages.head->data);
    for (Page *page; pager->current.bytes > budget_current_pages(budget) &&
                     pager->current.pages.length > 1 &&
                     (page = pager->current.pages.head->data)->loaded && !page->unread;)
        page_free(pager, page);
}

static Page *find(const Pager *pager, uint64_t id)
{
    return g_hash_table_lookup(pager->pages, &id);
}

/* One that is being read stays, so that its readers are woken and find their entry gone. */
void pager_forget(Pager *pager, uint64_t id)
{
    Page *page = find(pager, id);
    if (page != NULL && page->loaded)
        page_free(pager, page);
}

static Page *page_new(Pager *pager, uint64_t id, size_t bytes)
{
    Page *page = g_new0(Page, 1);
    page->id = id;
    page_set_list(page, &pager->ahead, bytes);
    g_hash_table_insert(pager->pages, &page->id, page);
    return page;
}

static Page *request(Pager *pager, uint64_t id, size_t estimate)
{
    Page *page = find(pager, id);
    if (page == NULL) {
        page = page_new(pager, id, estimate);
        pager->broker->store.read(pager->broker->store.context, id);
    }
    return page;
}

static void leave_page(PageReader *reader)
{
    Page *page = g_steal_pointer(&reader->page);
    if (page == NULL)
        return;
    list_leave(&page->readers, &reader->node);
    if (page->readers.length == 0)
        page_set_list(page, page->loaded ? &reader->pager->spent : &reader->pager->ahead,
                      page->bytes);
}

/* NULL until it is loaded. */
static Page *move_to(Pager *pager, PageReader *reader, uint64_t id)
{
    Page *page = reader->page;
    if (page == NULL || page->id != id) {
        leave_page(reader);
        reader->pager = pager;
        reader->page = page = request(pager, id, SEGMENT_BYTES);
        reader->ahead_left -= reader->ahead_left > 0;
        list_join(&page->readers, &reader->node, reader);
        page_set_list(page, &pager->current, page->bytes);
        page->unread = true;
        shrink(pager);
    }
    page->unread = !page->loaded;
    return page->loaded ? page : NULL;
}

static void wake(PageReader *reader)
{
    if (reader->wake != NULL)
        reader->wake(reader);
}

static void stop_joining(PageReader *reader)
{
    GQueue *joiners = &reader->pager->joiners;
    bool was_first = joiners->head == &reader->join_node;
    list_leave(joiners, &reader->join_node);
    g_clear_pointer(&reader->joined, message_unref);
    if (was_first && joiners->head != NULL)
        wake(joiners->head->data);
}

void page_reader_release(PageReader *reader)
{
    if (reader->pager == NULL)
        return;
    leave_page(reader);
    stop_joining(reader);
    shrink(reader->pager);
    *reader = (PageReader){.wake = reader->wake};
}

static Message *message_in(Pager *pager, Page *page, uint64_t entry)
{
    Message **slot = &page->messages[ENTRY_SLOT(entry)];
    if (*slot != NULL)
        return message_ref(*slot);
    Message *stand_in = message_wrapping(page->content ? bytes_in(page->content) : (Bytes){0}, NULL,
                                         pager->broker->now);
    stand_in->damaged = true;
    return stand_in;
}

Message *pager_message(Pager *pager, PageReader *reader, uint64_t entry)
{
    Page *page = move_to(pager, reader, ENTRY_SEGMENT(entry));
    return page ? message_in(pager, page, entry) : NULL;
}

Message *pager_cached_message(Pager *pager, uint64_t entry)
{
    Page *page = find(pager, ENTRY_SEGMENT(entry));
    return page != NULL && page->loaded ? message_in(pager, page, entry) : NULL;
}

/* It doubles each time, so that a reader who wants one message costs little more than that. */
unsigned pager_segments_ahead(Pager *pager, PageReader *reader)
{
    if (reader->page == NULL || !reader->page->loaded || reader->ahead_left > reader->ahead / 2 ||
        pager->ahead.bytes > budget_pages_ahead(pager->broker->budget))
        return 0;
    size_t most = CLAMP(AHEAD_BYTES / reader->page->bytes, 2, AHEAD_SEGMENTS_MAX);
    reader->ahead = reader->ahead_left = (uint16_t)MIN(2U * reader->ahead + 1, most);
    return reader->ahead;
}

void pager_read_ahead(Pager *pager, const PageReader *reader, uint64_t segment)
{
    request(pager, segment, reader->page->bytes);
}

GBytes *pager_chunk(Pager *pager, PageReader *reader, Body *body, uint32_t index)
{
    GBytes *unsynced = spool_unsynced_chunk(body, index);
    if (unsynced != NULL)
        return g_bytes_ref(unsynced);
    const Page *page = move_to(pager, reader, CHUNK_ID(body->id, index));
    for (uint32_t next = index + 1;
         next < MIN(index + 1 + AHEAD_CHUNKS, body->chunks) &&
         spool_unsynced_chunk(body, next) == NULL && budget_may_grant(pager->broker->budget);
         next++)
        request(pager, CHUNK_ID(body->id, next), LARGE_MESSAGE);
    body->damaged |= page != NULL && page->content == NULL;
    return page != NULL && page->content != NULL ? g_bytes_ref(page->content) : NULL;
}

Message *pager_join(Pager *pager, PageReader *reader, Message *message, uint64_t bytes)
{
    if (message->body == NULL || bytes == 0)
        return message_ref(message);
    reader->pager = pager;
    list_join(&pager->joiners, &reader->join_node, reader);
    if (pager->joiners.head != &reader->join_node)
        return NULL;
    if (reader->joined == NULL) {
        reader->joined = message_append(NULL, (Bytes){message->data, message->size}, false);
        reader->joined_chunks = 0;
    }
    while (reader->joined_chunks < message->body->chunks &&
           reader->joined->size - message->size < bytes) {
        g_autoptr(GBytes) chunk = pager_chunk(pager, reader, message->body, reader->joined_chunks);
        if (chunk == NULL)
            return NULL;
        reader->joined = message_append(reader->joined, bytes_in(chunk),
                                        ++reader->joined_chunks == message->body->chunks);
    }
    Message *whole = g_steal_pointer(&reader->joined);
    uint64_t missing = message_size(message) - whole->size;
    whole->body = missing > 0 ? body_new_detached(0, missing, 0) : NULL;
    stop_joining(reader);
    message_scan(whole, 0, NESTING_TRUSTED, NULL);
    message_copy_envelope(whole, message);
    return whole;
}

static void page_loaded(Pager *pager, Page *page, size_t bytes)
{
    page->loaded = true;
    list_leave(&pager->failed, &page->failed_node);
    page_set_list(page, page->list, sizeof(Page) + bytes);
    for (GList *node = page->readers.head; node != NULL; node = node->next)
        wake(node->data);
}

/* Gives a message the body that the spool counts references to. Takes `stored`; NULL if that body
 * is gone, which is harmless only where its entries are too. */
static Message *adopt(Pager *pager, uint64_t segment, Message *stored)
{
    g_autoptr(Message) message = stored;
    Broker *broker = pager->broker;

    if (message->body == NULL)
        return message_ref(message);
    Body *body = spool_segment_body(broker->spool, segment);
    if (body == NULL || body->id != message->body->id)
        return NULL;
    body->size = message->body->size;
    body->chunks = message->body->chunks;
    body_unref(message->body);
    message->body = body_ref(body);
    return message_ref(message);
}

void pager_segment_read(Pager *pager, uint64_t segment, Message *messages[SEGMENT_SLOTS],
                        GBytes *found)
{
    Page *page = find(pager, segment);
    size_t bytes = SEGMENT_SLOTS * sizeof(Message *) + (found ? g_bytes_get_size(found) : 0);
    page->content = found ? g_bytes_ref(found) : NULL;
    page->messages = g_new0(Message *, SEGMENT_SLOTS);
    for (int slot = 0; slot < SEGMENT_SLOTS; slot++)
        if (messages[slot] != NULL &&
            (page->messages[slot] = adopt(pager, segment, messages[slot])) != NULL)
            bytes += sizeof(Message) + page->messages[slot]->size;
    page_loaded(pager, page, bytes);
}

void pager_chunk_read(Pager *pager, uint64_t id, GBytes *chunk)
{
    Page *page = find(pager, id);
    page->content = chunk ? chunk_counted(chunk) : NULL;
    page_loaded(pager, page, chunk ? g_bytes_get_size(chunk) : 0);
}

void pager_offer_chunk(Pager *pager, uint64_t id, GBytes *chunk)
{
    if (!budget_may_cache(pager->broker->budget) || find(pager, id) != NULL)
        return;
    Page *page = page_new(pager, id, 0);
    page->content = g_bytes_ref(chunk);
    page_loaded(pager, page, g_bytes_get_size(chunk));
}

void pager_read_failed(Pager *pager, uint64_t id, const char *cause)
{
    Page *page = find(pager, id);
    g_free(pager->failure);
    pager->failure = g_strdup(cause);
    page->failed = true;
    page->failures += page->failures < FAILURES_TO_GIVE_UP;
    list_join(&pager->failed, &page->failed_node, page);
    for (GList *node = page->readers.head; node != NULL; node = node->next)
        stop_joining(node->data);
}

const char *pager_failure(const Pager *pager)
{
    return pager->failed.length > 0 ? pager->failure : NULL;
}

const char *page_reader_failure(const PageReader *reader)
{
    const Page *page = reader->page;
    return page != NULL && !page->loaded && page->failures == FAILURES_TO_GIVE_UP
               ? reader->pager->failure
               : NULL;
}

/* Asks again for the pages that anybody still waits for. */
static void retry_failed(Pager *pager)
{
    for (GList *node = pager->failed.head, *next; node != NULL; node = next) {
        Page *page = node->data;
        next = node->next;
        if (!page->failed)
            continue;
        page->failed = false;
        if (page->readers.length == 0)
            page_free(pager, page);
        else
            pager->broker->store.read(pager->broker->store.context, page->id);
    }
}

void pager_sweep(Pager *pager)
{
    retry_failed(pager);
    for (GList *node = pager->ahead.pages.head, *next; node != NULL; node = next) {
        Page *page = node->data;
        next = node->next;
        if (page->stale && page->loaded)
            page_set_list(page, &pager->spent, page->bytes);
        page->stale = true;
    }
    /* A cached head would keep the chunks of a message that has gone. */
    for (GList *node = pager->spent.pages.head, *next; node != NULL; node = next) {
        Page *page = node->data;
        next = node->next;
        if (page->messages != NULL && page->messages[0] != NULL &&
            page->messages[0]->body != NULL) {
            page_free(pager, page);
            next = pager->spent.pages.head; /* Freeing a body forgets other pages. */
        }
    }
    shrink(pager);
}
