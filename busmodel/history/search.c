#include "busmodel/history/search.h"
#include "busmodel/history/keys.h"

enum { FOLLOWED_MAX = 10 * HISTORY_EVENTS_MAX, PASSES_MAX = 3 };

static const char *const KIND_NAMES[HISTORY_STORED_KINDS] = {
    [HISTORY_ACCEPTED] = "accepted",   [HISTORY_FORWARDED] = "forwarded",
    [HISTORY_DUPLICATE] = "duplicate", [HISTORY_ACKNOWLEDGED] = "acknowledged",
    [HISTORY_FAILED] = "failed",       [HISTORY_DEAD_LETTERED] = "dead-lettered",
    [HISTORY_EXPIRED] = "expired",     [HISTORY_MOVED] = "moved",
    [HISTORY_DELETED] = "deleted",     [HISTORY_MEDIATED] = "mediated",
};

static const char *const PLACE_KEYS[PLACE_FIELDS] = {"bus",       "destination", "subscription",
                                                     "client_id", "target_bus",  "next_bus"};

typedef struct {
    uint64_t queue, entry;
    json_t *subject; /* The message and its place; NULL in `wanted`. */
    bool keeps_ids;
} Followed;

/* An event that is shown, and that names its message. */
typedef struct {
    uint64_t number; /* Among all events that name a message. */
    size_t row;
} Shown;

struct HistorySearch {
    GPtrArray *texts;
    GTree *wanted; /* Followed: entries that left under one of `texts`. */
    int64_t since, until;
    int passes;
    bool learned;

    /* Of this pass. */
    GTree *followed; /* Followed: entries that have arrived and not left. */
    json_t *rows;
    GArray *shown; /* Shown, in this block. */
    uint64_t named;
};

static int compare_followed(gconstpointer left, gconstpointer right, gpointer unused)
{
    const Followed *a = left, *b = right;
    return a->queue != b->queue ? compare_numbers(a->queue, b->queue)
                                : compare_numbers(a->entry, b->entry);
}

static void followed_free(gpointer followed)
{
    json_decref(((Followed *)followed)->subject);
    g_free(followed);
}

static void follow(GTree *tree, Followed followed)
{
    Followed *copy = g_memdup2(&followed, sizeof followed);
    g_tree_replace(tree, copy, copy);
}

HistorySearch *history_search_new(const char *text, int64_t since, int64_t until)
{
    HistorySearch *search = g_new(HistorySearch, 1);
    *search = (HistorySearch){
        .texts = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref),
        .wanted = g_tree_new_full(compare_followed, NULL, followed_free, NULL),
        .since = since,
        .until = until,
        .followed = g_tree_new_full(compare_followed, NULL, followed_free, NULL),
        .rows = json_array(),
        .shown = g_array_new(FALSE, FALSE, sizeof(Shown)),
    };
    g_auto(GStrv) spellings = history_spellings(text);
    for (char **spelling = spellings; *spelling != NULL; spelling++)
        g_ptr_array_add(search->texts, g_bytes_new(*spelling, strlen(*spelling)));
    return search;
}

void history_search_free(HistorySearch *search)
{
    g_ptr_array_unref(search->texts);
    g_tree_unref(search->wanted);
    g_tree_unref(search->followed);
    json_decref(search->rows);
    g_array_unref(search->shown);
    g_free(search);
}

static bool may_hold_any(GTree *entries, HistoryKeyTest *may_hold, void *context)
{
    uint64_t buffer;
    for (GTreeNode *node = g_tree_node_first(entries); node; node = g_tree_node_next(node)) {
        const Followed *followed = g_tree_node_key(node);
        if (may_hold(context, history_entry_key(0, followed->entry, &buffer)) ||
            may_hold(context, history_entry_key(followed->queue, 0, &buffer)))
            return true;
    }
    return false;
}

bool history_search_wants(const HistorySearch *search, HistoryKeyTest *may_hold, void *context)
{
    for (guint i = 0; i < search->texts->len; i++)
        if (may_hold(context, bytes_in(search->texts->pdata[i])))
            return true;
    return may_hold_any(search->followed, may_hold, context) ||
           may_hold_any(search->wanted, may_hold, context);
}

static bool is_sought(const HistorySearch *search, Bytes key)
{
    for (guint i = 0; i < search->texts->len; i++)
        if (bytes_equal(key, bytes_in(search->texts->pdata[i])))
            return true;
    return false;
}

static bool has_sought_key(const HistorySearch *search, const HistoryEvent *event)
{
    Bytes keys[HISTORY_KEYS_MAX];
    for (unsigned count = history_text_keys(event, keys); count-- > 0;)
        if (is_sought(search, keys[count]))
            return true;
    return false;
}

/* NULL if it is empty. */
static json_t *text_json(Bytes text)
{
    g_autofree char *valid =
        text.size ? g_utf8_make_valid((const char *)text.data, (gssize)text.size) : NULL;
    return valid ? json_string(valid) : NULL;
}

static void put_text(json_t *row, const char *key, Bytes text)
{
    if (text.size > 0)
        json_object_set_new(row, key, text_json(text));
}

static json_t *subject_of(const HistoryEvent *event)
{

    static const char *const MESSAGE_KEYS[HISTORY_FIRST_PROPERTY] = {"message_id", "correlation_id",
                                                                     "topic"};
    const HistoryMessage *message = event->message;
    json_t *subject = json_pack("{sn sn sn sb}", "bus", "destination", "message_id",
                                "defined_queue", event->place->is_defined_queue);
    for (int i = 0; i < PLACE_FIELDS; i++)
        put_text(subject, PLACE_KEYS[i], event->place->names[i]);
    for (unsigned i = 0; i < MIN(message->count, HISTORY_FIRST_PROPERTY); i++)
        put_text(subject, MESSAGE_KEYS[i], message->fields[i]);

    json_auto_t *properties = json_object();
    for (unsigned i = HISTORY_FIRST_PROPERTY; i + 1 < message->count; i += 2) {
        json_auto_t *name = text_json(message->fields[i]);
        put_text(properties, json_string_value(name), message->fields[i + 1]);
    }
    if (json_object_size(properties) > 0)
        json_object_set(subject, "properties", properties);
    return subject;
}

/* NULL for an event that is not shown. */
static json_t *row_of(const HistorySearch *search, const HistoryEvent *event, json_t *subject)
{
    if (event->time < search->since || event->time > search->until || !KIND_NAMES[event->kind])
        return NULL;
    json_t *row =
        json_pack("{sI ss}", "time", (json_int_t)event->time, "event", KIND_NAMES[event->kind]);
    json_object_update(row, subject);
    json_object_set_new(row, "by", event->by.size ? text_json(event->by) : json_null());
    put_text(row, "user", event->user);
    put_text(row, event->kind == HISTORY_FORWARDED ? "next_id" : "detail", event->detail);
    if (event->kind != HISTORY_FORWARDED)
        json_object_del(row, "next_bus");
    return row;
}

static void read_named(HistorySearch *search, const HistoryEvent *event)
{
    Followed found = {event->queue, event->entry, NULL, event->place->keeps_ids};
    Bytes id = event->message->fields[HISTORY_MESSAGE_ID];
    search->named++;
    if (!has_sought_key(search, event)) {
        if (g_tree_lookup(search->wanted, &found) == NULL)
            return;
        /* Its own id finds the queues that it was on before. */
        search->learned |= id.size > 0;
        if (id.size > 0)
            g_ptr_array_add(search->texts, g_bytes_new(id.data, id.size));
    }
    json_auto_t *subject = subject_of(event);
    if (json_array_append_new(search->rows, row_of(search, event, subject)) == 0)
        g_array_append_vals(search->shown,
                            &(Shown){search->named, json_array_size(search->rows) - 1}, 1);
    found.subject = subject;
    if (event->entry != 0) {
        json_incref(subject);
        follow(search->followed, found);
    }
}

/* The first of the rows that show an entry's copies arriving, which are the last rows. */
static size_t first_copy(HistorySearch *search, const HistoryEvent *event)
{
    size_t first = json_array_size(search->rows);
    for (guint i = search->shown->len; i-- > 0; first--) {
        const Shown *shown = &g_array_index(search->shown, Shown, i);
        if (shown->row != first - 1 || shown->number + event->copies <= search->named)
            break;
    }
    g_array_set_size(search->shown, 0);
    return first;
}

static bool same(const json_t *a, const json_t *b, const char *key)
{
    return g_strcmp0(json_string_value(json_object_get(a, key)),
                     json_string_value(json_object_get(b, key))) == 0;
}

/* To users, the queues that stand behind one name are one place. */
static bool same_place(const json_t *a, const json_t *b)
{
    for (int i = 0; i < PLACE_NEXT_BUS; i++)
        if (!same(a, b, PLACE_KEYS[i]))
            return false;
    return true;
}

static bool is_acceptance(const json_t *row)
{
    return g_str_equal(json_string_value(json_object_get(row, "event")),
                       KIND_NAMES[HISTORY_ACCEPTED]);
}

/* A copy on the same bus is part of the event, not an acceptance of its own. */
static void add_outcome(HistorySearch *search, const HistoryEvent *event, const Followed *left)
{
    json_t *row = row_of(search, event, left->subject);
    size_t first = first_copy(search, event);
    const json_t *copy = json_array_get(search->rows, first);
    if (event->kind == HISTORY_FORWARDED && row && !json_object_get(row, "next_id"))
        json_object_set(row, "next_id",
                        left->keeps_ids ? json_object_get(row, "message_id") : json_null());

    if (copy != NULL && (event->kind != HISTORY_FORWARDED || same(copy, left->subject, "bus"))) {
        if (event->kind == HISTORY_FORWARDED) {
            json_object_set_new(row, "event", json_string(KIND_NAMES[HISTORY_MOVED]));
            json_object_del(row, "next_bus");
            json_object_del(row, "next_id");
        }
        json_object_set(row, "to", json_object_get(copy, "destination"));
        if (json_object_get(copy, "target_bus") != NULL)
            json_object_set(row, "to_bus", json_object_get(copy, "target_bus"));
        if (event->kind != HISTORY_DEAD_LETTERED && same_place(copy, left->subject))
            g_clear_pointer(&row, json_decref);
        for (size_t i = json_array_size(search->rows); i-- > first;)
            if (is_acceptance(json_array_get(search->rows, i)))
                json_array_remove(search->rows, i);
    }
    json_array_insert_new(search->rows, first, row);
}

static void read_queue_deleted(HistorySearch *search, const HistoryEvent *event)
{
    GTreeNode *node;
    while ((node = g_tree_lower_bound(search->followed, &(Followed){.queue = event->queue}))) {
        Followed *followed = g_tree_node_key(node);
        if (followed->queue != event->queue)
            return;
        json_array_append_new(search->rows, row_of(search, event, followed->subject));
        g_tree_remove(search->followed, followed);
    }
}

static void read_event(void *context, const HistoryEvent *event)
{
    HistorySearch *search = context;
    Followed key = {.queue = event->queue, .entry = event->entry}, *followed;
    if (history_search_is_full(search))
        return;
    if (event->message != NULL) {
        read_named(search, event);
    } else if (event->entry == 0) {
        read_queue_deleted(search, event);
    } else if ((followed = g_tree_lookup(search->followed, &key)) != NULL) {
        add_outcome(search, event, followed);
        if (event->kind != HISTORY_FAILED)
            g_tree_remove(search->followed, followed);
    } else if (has_sought_key(search, event) && g_tree_lookup(search->wanted, &key) == NULL &&
               g_tree_nnodes(search->wanted) < HISTORY_EVENTS_MAX) {
        follow(search->wanted, key);
        search->learned = true;
    }
}

bool history_search_read(HistorySearch *search, Bytes block)
{
    g_array_set_size(search->shown, 0);
    return block_read(block, read_event, search);
}

bool history_search_is_full(const HistorySearch *search)
{
    return json_array_size(search->rows) >= HISTORY_EVENTS_MAX ||
           g_tree_nnodes(search->followed) >= FOLLOWED_MAX;
}

bool history_search_again(HistorySearch *search)
{
    if (!search->learned || ++search->passes == PASSES_MAX)
        return false;
    search->learned = false;
    g_tree_remove_all(search->followed);
    json_array_clear(search->rows);
    return true;
}

json_t *history_search_events(const HistorySearch *search)
{
    return search->rows;
}

json_t *history_search_entries(const HistorySearch *search)
{
    json_t *entries = json_array();
    for (GTreeNode *node = g_tree_node_first(search->followed);
         node != NULL && json_array_size(entries) < HISTORY_EVENTS_MAX;
         node = g_tree_node_next(node)) {
        const Followed *followed = g_tree_node_key(node);
        json_t *row = json_copy(followed->subject);
        json_object_set_new(row, "queue_id", json_integer((json_int_t)followed->queue));
        json_object_set_new(row, "entry", json_integer((json_int_t)followed->entry));
        json_array_append_new(entries, row);
    }
    return entries;
}
