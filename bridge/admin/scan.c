#include "bridge/admin/scan.h"
#include "bridge/admin/message_view.h"
#include "bridge/admin/stats.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/routing/destination.h"
#include "busmodel/transaction/branch.h"

/* A slice ends at the first of these. The last two keep its commit short. */
enum { SLICE_US = 2000, SLICE_ENTRIES = 8192, SLICE_BYTES = 1 << 20 };

static void scan_free(void *state)
{
    Scan *scan = state;
    if (scan->data)
        scan->free_data(scan->data);
    g_clear_pointer(&scan->selector, selector_free);
    g_clear_pointer(&scan->ids, g_hash_table_unref);
    page_reader_release(&scan->reader);
    page_reader_release(&scan->body_reader);
    body_unref(scan->body);
    g_array_unref(scan->queues);
    g_free(scan->label);
    g_free(scan);
}

static bool read_ids(Scan *scan, json_t *ids, GError **error)
{
    size_t index;
    json_t *text;
    scan->ids = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    json_array_foreach (ids, index, text) {
        guint64 id;
        if (!g_ascii_string_to_unsigned(json_string_value(text), 10, 0, G_MAXUINT64, &id, NULL)) {
            g_autofree char *quoted = text_quote(json_string_value(text));
            return bus_fail(error, BUS_ERROR_INVALID, "%s is not an id from 'message list'",
                            quoted);
        }
        g_hash_table_add(scan->ids, g_memdup2(&id, sizeof id));
    }
    return true;
}

Scan *scan_new(AdminCall *call, const char *label, GError **error)
{
    Scan *scan = g_new(Scan, 1);
    *scan = (Scan){
        .call = call,
        .label = g_strdup(label),
        .queues = g_array_new(false, false, sizeof(uint64_t)),
        .match = call_text(call, "match"),
        .limit = call_number(call, "limit", UINT64_MAX),
        .before =
            call_number(call, "before", ENTRY_ID(commit_next_id(broker_commits(call->broker)), 0)),
    };
    call->state = scan;
    call->free_state = scan_free;

    /* An unset shell variable must not select everything. */
    if (scan->match && *scan->match == '\0') {
        bus_fail(error, BUS_ERROR_INVALID, "the text to match is empty");
        return NULL;
    }
    json_t *ids = json_object_get(call->arguments, "id");
    if (!call_selector(call, &scan->selector, error) || (ids && !read_ids(scan, ids, error)))
        return NULL;
    return scan;
}

void scan_add_queue(Scan *scan, const Queue *queue)
{
    g_array_append_val(scan->queues, queue->id);
    scan->total += queue_depth(queue) - queue_hidden_count(queue);
}

bool scan_check_deletable(const Scan *scan, GError **error)
{
    for (guint i = 0; i < scan->queues->len; i++) {
        const Queue *queue =
            broker_queue(scan->call->broker, g_array_index(scan->queues, uint64_t, i));
        if (queue && !branches_check_untouched(queue, error))
            return false;
    }
    return true;
}

void scan_add_queues(Scan *scan, GPtrArray *queues)
{
    for (guint i = 0; i < queues->len; i++)
        scan_add_queue(scan, queues->pdata[i]);
    g_ptr_array_unref(queues);
}

void scan_add_destination(Scan *scan, const Destination *destination)
{
    scan_add_queues(scan, destination_queues(destination));
}

static Queue *find_queue(Bus *bus, const char *name, GError **error)
{
    const Destination *named = bus_destination(bus, name);
    guint64 id;

    if (named && named->queue)
        return named->queue;
    if (!named && name[0] == '@' &&
        g_ascii_string_to_unsigned(name + 1, 10, 1, G_MAXUINT64, &id, NULL)) {
        Queue *queue = broker_queue(bus->broker, id);
        if (queue && queue->bus == bus)
            return queue;
        fail_unknown(error, "queue", name, bus, NULL);
        return NULL;
    }
    if (!named || named->kind == DEFINITION_ALIAS) {
        RouteRequest route_request = {.role = ROLE_BROWSE, .address = name};
        g_autoptr(Route) route = route_resolve(bus, NULL, &route_request, error);
        if (!route)
            return NULL;
        if (route->destination && route->destination->queue)
            return route->destination->queue;
    }
    g_autofree char *quoted = text_quote(name);
    bus_fail(error, BUS_ERROR_INVALID,
             "%s is not a queue; a topic's messages wait on a --subscription", quoted);
    return NULL;
}

static int compare_ids(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static Scan *scan_of_link(AdminCall *call, Bus *bus, const char *name, GError **error)
{
    const ForeignBus *foreign = lookup_foreign_bus(bus, name, error);
    if (!foreign)
        return NULL;
    if (foreign->mode == FOREIGN_INDIRECT && g_hash_table_size(foreign->xmitqs) == 0) {
        bus_fail(error, BUS_ERROR_INVALID, "messages for '%s' wait on the link to '%s'", name,
                 foreign->next_hop->name);
        return NULL;
    }
    g_autofree char *label = g_strdup_printf("the link to '%s'", name);
    Scan *scan = scan_new(call, label, error);
    if (!scan)
        return NULL;
    g_autoptr(GPtrArray) xmitqs = engines_xmitqs(foreign);
    for (guint i = 0; i < xmitqs->len; i++)
        scan_add_queue(scan, ((TransmissionQueue *)xmitqs->pdata[i])->queue);
    g_array_sort(scan->queues, compare_ids);
    return scan;
}

Scan *scan_of_target(AdminCall *call, Role role, const char *fallback, GError **error)
{
    const char *name = call_text(call, "queue"), *link = call_text(call, "link");
    const char *subscription_name = call_text(call, "subscription");
    int named = !!name + !!link + !!subscription_name;
    if (named > 1 || (named == 0 && !fallback)) {
        bus_fail(error, BUS_ERROR_INVALID, "name one queue, --subscription or --link");
        return NULL;
    }
    Bus *bus = call_bus(call, ROLE_CONNECT, error);
    if (!bus)
        return NULL;
    if (link)
        return call_may_reach(call, bus, role, NULL, error) ? scan_of_link(call, bus, link, error)
                                                            : NULL;

    const Queue *queue;
    if (subscription_name) {
        const Subscription *subscription = lookup_subscription(bus, subscription_name, error);
        queue = subscription ? subscription->queue : NULL;
    } else {
        queue = find_queue(bus, name ? name : fallback, error);
    }
    if (!queue)
        return NULL;
    Definition *definition = queue->destination ? queue->destination->definition : NULL;
    if (!call_may_reach(call, queue->bus, role, definition, error))
        return NULL;
    Scan *scan = scan_new(call, queue->label, error);
    if (scan)
        scan_add_queue(scan, queue);
    return scan;
}

Scan *scan_of_everything(AdminCall *call, GError **error)
{
    g_autoptr(GPtrArray) buses = call_buses(call, ROLE_CONNECT, error);
    Scan *scan = buses ? scan_new(call, "any queue", error) : NULL;
    if (!scan)
        return NULL;
    EACH_VALUE (Queue, queue, broker_queues(call->broker)) {
        Definition *definition = queue->destination ? queue->destination->definition : NULL;
        if (queue_depth(queue) && g_ptr_array_find(buses, queue->bus, NULL) &&
            call_may_reach(call, queue->bus, ROLE_BROWSE, definition, NULL))
            scan_add_queue(scan, queue);
    }
    g_array_sort(scan->queues, compare_ids);
    return scan;
}

static uint64_t current_queue(const Scan *scan)
{
    return g_array_index(scan->queues, uint64_t, scan->queue_index);
}

char *scan_cursor(const Scan *scan)
{
    return g_strdup_printf("%" PRIu64 ".%d.%" PRIu64, current_queue(scan), scan->cursor.levels_done,
                           scan->cursor.id);
}

bool scan_seek(Scan *scan, const char *cursor, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(cursor, ".", 3);
    guint64 queue, levels, id;
    if (g_strv_length(parts) != 3 ||
        !g_ascii_string_to_unsigned(parts[0], 10, 0, G_MAXUINT64, &queue, NULL) ||
        !g_ascii_string_to_unsigned(parts[1], 10, 0, PRIORITY_LEVELS, &levels, NULL) ||
        !g_ascii_string_to_unsigned(parts[2], 10, 0, G_MAXUINT64, &id, NULL))
        return bus_fail(error, BUS_ERROR_INVALID, "'after' takes a cursor from 'message list'");

    while (scan->queue_index < scan->queues->len && current_queue(scan) < queue)
        scan->queue_index++;
    if (scan->queue_index < scan->queues->len && current_queue(scan) == queue)
        scan->cursor = (QueueCursor){.levels_done = (int)levels, .id = id};
    return true;
}

/* NULL at the end of the last queue. A queue that has gone counts as empty. */
static Entry *next_entry(Scan *scan, Queue **queue)
{
    while (scan->queue_index < scan->queues->len) {
        *queue = broker_queue(scan->call->broker, current_queue(scan));
        Entry *entry = *queue ? queue_next(*queue, &scan->cursor) : NULL;
        if (entry && entry->id < scan->before)
            return entry;
        if (entry) {
            scan->cursor = (QueueCursor){.levels_done = scan->cursor.levels_done + 1};
        } else {
            scan->queue_index++;
            scan->cursor = (QueueCursor){0};
        }
    }
    return NULL;
}

static Message *join(Scan *scan, const Entry *entry, Message *head)
{
    if (scan->body_entry != entry->id)
        page_reader_release(&scan->body_reader);
    scan->body_entry = entry->id;
    return pager_join(broker_pager(scan->call->broker), &scan->body_reader, head,
                      scan->calls->body_bytes(scan));
}

static bool check_undamaged(const Scan *scan, const Body *body, GError **error)
{
    return !body->damaged ||
           bus_fail(error, BUS_ERROR_MALFORMED, "the body of message %" PRIu64 " is damaged",
                    scan->body_entry);
}

/* Sets `waiting` if the chunk has yet to be read. */
static bool pass_chunk(Scan *scan, size_t *bytes, GError **error)
{
    g_autoptr(GBytes) chunk = pager_chunk(broker_pager(scan->call->broker), &scan->body_reader,
                                          scan->body, scan->next_chunk);
    if ((scan->waiting = chunk == NULL))
        return check_undamaged(scan, scan->body, error);
    bool last = ++scan->next_chunk == scan->body->chunks;
    *bytes += g_bytes_get_size(chunk);
    scan->calls->visit_chunk(scan, bytes_in(chunk), last);
    if (last) {
        page_reader_release(&scan->body_reader);
        g_clear_pointer(&scan->body, body_unref);
        scan->visited++;
    }
    return true;
}

/* Sets `waiting` if the entry has to be examined again later. */
static bool examine(Scan *scan, Queue *queue, Entry *entry, size_t *bytes, GError **error)
{
    g_autoptr(Message) message = NULL;

    if (scan->ids && !g_hash_table_contains(scan->ids, &entry->id))
        return true;
    if (scan->selector || scan->match || scan->calls->needs_message) {
        if ((scan->waiting = !(message = queue_fetch(queue, entry, &scan->reader))))
            return true;
        *bytes += message->size;
    }
    if (scan->selector && !selector_matches(scan->selector, message, entry->failures))
        return true;
    if (scan->match && !message_view_mentions(message, scan->match))
        return true;
    if (scan->calls->skips_taken && entry->state == ENTRY_TAKEN) {
        scan->in_flight++;
        return true;
    }
    if (scan->calls->body_bytes && message->body) {
        g_autoptr(Message) head = message;
        if ((scan->waiting = !(message = join(scan, entry, head))))
            return check_undamaged(scan, head->body, error);
        *bytes += message->size;
    }
    if (scan->calls->visit && !scan->calls->visit(scan, queue, entry, message, error))
        return false;
    if (scan->calls->visit_chunk && message->body) {
        scan->body = body_ref(message->body);
        scan->body_entry = entry->id;
        scan->next_chunk = 0;
    } else {
        scan->visited++;
    }
    return true;
}

static bool fail_part_way(const Scan *scan, GError **error)
{
    if (scan->visited)
        g_prefix_error(error, "stopped after %" PRIu64 " message%s: ", scan->visited,
                       plural(scan->visited));
    return false;
}

static CallStep scan_slice;

static bool wait_for_store(Scan *scan, GError **error)
{
    const char *failure = page_reader_failure(&scan->reader);
    if (failure != NULL || (failure = page_reader_failure(&scan->body_reader)) != NULL)
        return bus_fail(error, BUS_ERROR_SYSTEM, "cannot read messages: %s", failure);
    return call_continue_in(scan->call, scan_slice, G_USEC_PER_SEC / 2);
}

static void resume(Scan *scan)
{
    if (scan->waiting)
        call_continue(scan->call, scan_slice);
    scan->waiting = false;
}

static void on_page(PageReader *reader)
{
    resume(OWNER_OF(reader, Scan, reader));
}

static void on_chunk(PageReader *reader)
{
    resume(OWNER_OF(reader, Scan, body_reader));
}

static bool scan_slice(AdminCall *call, GError **error)
{
    Scan *scan = call->state;
    int64_t deadline = g_get_monotonic_time() + SLICE_US;
    size_t bytes = 0;
    scan->waiting = false;

    if (scan->calls->prepare && !scan->calls->prepare(scan, error))
        return fail_part_way(scan, error);
    for (int count = 0; count < SLICE_ENTRIES && bytes < SLICE_BYTES; count++) {
        Queue *queue;
        Entry *entry = !scan->body && scan->visited < scan->limit ? next_entry(scan, &queue) : NULL;
        if (!entry && !scan->body)
            return scan->calls->finish(call, error);
        uint64_t id = entry ? entry->id : scan->cursor.id;
        scan->waiting = false;
        if (!(entry ? examine(scan, queue, entry, &bytes, error)
                    : pass_chunk(scan, &bytes, error))) {
            scan->cursor.id = id;
            return call_retry_if_pending(call, scan_slice, error) || fail_part_way(scan, error);
        }
        if (scan->waiting) {
            scan->cursor.id = id;
            return wait_for_store(scan, error) || fail_part_way(scan, error);
        }
        scan->examined += entry != NULL;
        if (g_get_monotonic_time() > deadline || !budget_may_transfer(broker_budget(call->broker)))
            break;
    }
    call_progress(call, scan->examined, scan->total);
    return call_continue(call, scan_slice);
}

bool scan_start(Scan *scan, const ScanCalls *calls)
{
    scan->calls = calls;
    scan->reader.wake = on_page;
    scan->body_reader.wake = on_chunk;
    return call_continue(scan->call, scan_slice);
}

bool scan_remove(Scan *scan, Queue *queue, Entry *entry, Message *message, GError **error)
{
    queue_remove(queue, entry);
    return true;
}
