#include "busmodel/transaction/branch.h"
#include "busmodel/bus/state.h"
#include "busmodel/paging/budget.h"
#include "busmodel/queue/fetch.h"
#include "busmodel/queue/prepared.h"
#include "busmodel/transaction/branch_record.h"

enum { CACHE_SECONDS = 2, ENDINGS_KEPT = 4096 };

/* How a recent branch ended, so that a request whose answer was lost can be repeated. */
typedef enum {
    ENDING_UNKNOWN,
    ENDING_COMMITTED,
    ENDING_ROLLED_BACK,
    /* Rolled back before any prepare, which may still be on its way over a dead connection. */
    ENDING_ABANDONED,
} Ending;

struct Branches {
    Broker *broker;
    GHashTable *by_key;
    GQueue by_age;
    CommitFifo committing; /* Arrays of PreparedSend, shown once the decision is synced. */
    GHashTable *endings;   /* By user and key. */
    bool loading;          /* Some sends to a link are not in memory. */
    GQueue ending_order;   /* Those keys, oldest first; borrowed. */
};

G_DEFINE_QUARK(busbridge_xa_error, xa_error)

const GQueue *broker_branches(const Broker *broker)
{
    return &broker->branches->by_age;
}

Branch *branch_find(const Bus *bus, const char *xid)
{
    g_autofree char *key = bus_record_key(bus, xid);
    return g_hash_table_lookup(bus->broker->branches->by_key, key);
}

int64_t branch_age(const Broker *broker, const Branch *branch)
{
    return MAX(broker->now - branch->prepared_at, 0) / 1000;
}

/* One from before the first user is anybody's. */
bool branch_belongs_to(const Bus *bus, const Branch *branch, const Identity *who)
{
    return who == NULL || branch->user == NULL || !access_enforced(bus->broker) ||
           g_strcmp0(branch->user, who->user) == 0;
}

static void send_clear(gpointer data)
{
    g_clear_pointer(&((PreparedSend *)data)->cached, message_unref);
}

static GArray *sends_new(void)
{
    GArray *sends = g_array_new(FALSE, FALSE, sizeof(PreparedSend));
    g_array_set_clear_func(sends, send_clear);
    return sends;
}

static Branch *branch_new(const Bus *bus, const char *xid, const char *user, const char *client)
{
    Branches *branches = bus->broker->branches;
    Branch *branch = g_new(Branch, 1);
    *branch = (Branch){.key = bus_record_key(bus, xid),
                       .bus = g_strdup(bus->name),
                       .xid = g_strdup(xid),
                       .user = g_strdup(user),
                       .client = client ? g_utf8_make_valid(client, -1) : NULL,
                       .sends = sends_new(),
                       .settlements = g_array_new(FALSE, FALSE, sizeof(Settlement))};
    g_hash_table_insert(branches->by_key, branch->key, branch);
    list_join(&branches->by_age, &branch->node, branch);
    return branch;
}

static void branch_free(Branches *branches, Branch *branch)
{
    page_reader_release(&branch->reader);
    g_hash_table_remove(branches->by_key, branch->key);
    list_leave(&branches->by_age, &branch->node);
    g_array_unref(branch->sends);
    g_array_unref(branch->settlements);
    g_free(branch->key);
    g_free(branch->bus);
    g_free(branch->xid);
    g_free(branch->user);
    g_free(branch->client);
    g_free(branch);
}

static void branch_delete(Broker *broker, Branch *branch)
{
    batch_put_record(broker_batch(broker), RECORD_BRANCH, branch->key, NULL);
    branch_free(broker->branches, branch);
}

static void save(Broker *broker, const Branch *branch)
{
    json_auto_t *record = branch_to_json(branch);
    batch_put_record(broker_batch(broker), RECORD_BRANCH, branch->key, record);
}

bool branch_restore(Broker *broker, json_t *record)
{
    const char *bus, *xid, *user = NULL, *client = NULL;
    return json_unpack(record, "{ss ss s?s s?s}", "bus", &bus, "xid", &xid, "user", &user, "client",
                       &client) == 0 &&
           broker_bus(broker, bus) != NULL &&
           branch_read_work(branch_new(broker_bus(broker, bus), xid, user, client), record);
}

static void hide_and_lock_entries(Broker *broker, Branch *branch)
{
    Queue *queue;
    branch->caches = budget_may_cache(broker->budget);
    for (guint i = 0; i < branch->sends->len; i++) {
        PreparedSend *send = &g_array_index(branch->sends, PreparedSend, i);
        Entry *entry = broker_entry(broker, send->ref, &queue);
        if (entry == NULL)
            continue;
        queue_hide(queue, entry);
        if ((branch->caches || queue->leaves_bus) && entry->message != NULL)
            send->cached = message_ref(entry->message);
        broker->branches->loading |= queue->leaves_bus && send->cached == NULL;
    }
    for (guint i = 0; i < branch->settlements->len; i++) {
        Entry *entry =
            broker_entry(broker, g_array_index(branch->settlements, Settlement, i).ref, &queue);
        if (entry != NULL)
            queue_lock(queue, entry);
    }
}

static gint oldest_first(gconstpointer a, gconstpointer b, gpointer unused)
{
    return compare_numbers(((const Branch *)a)->id, ((const Branch *)b)->id);
}

void branches_start(Broker *broker)
{
    g_queue_sort(&broker->branches->by_age, oldest_first, NULL);
    for (GList *node = broker->branches->by_age.head; node != NULL; node = node->next)
        hide_and_lock_entries(broker, node->data);
}

static char *ending_key(const Bus *bus, const Identity *who, const char *xid)
{
    return g_strjoin("\n", bus->name, xid, who ? who->user : NULL, NULL);
}

static Ending ending_of(const Bus *bus, const Identity *who, const char *xid)
{
    g_autofree char *key = ending_key(bus, who, xid);
    return GPOINTER_TO_INT(g_hash_table_lookup(bus->broker->branches->endings, key));
}

static void note_ending(const Bus *bus, const Identity *who, const char *xid, Ending ending)
{
    Branches *branches = bus->broker->branches;
    char *key = ending_key(bus, who, xid);
    if (g_hash_table_insert(branches->endings, key, GINT_TO_POINTER(ending)))
        g_queue_push_tail(&branches->ending_order, key);
    if (branches->ending_order.length > ENDINGS_KEPT)
        g_hash_table_remove(branches->endings, g_queue_pop_head(&branches->ending_order));
}

bool xa_fail(GError **error, XaError code, const char *text)
{
    g_set_error_literal(error, XA_ERROR, code, text);
    return false;
}

bool branch_check_unused(const Bus *bus, const Identity *who, const char *xid, GError **error)
{
    if (branch_find(bus, xid) != NULL)
        return xa_fail(error, XAER_DUPID, "a branch with this XID is prepared already");
    return ending_of(bus, who, xid) != ENDING_ABANDONED ||
           xa_fail(error, XA_RBROLLBACK, "another connection has rolled the branch back");
}

bool branch_prepare(Bus *bus, const Identity *who, const char *client, const char *xid,
                    Transaction *transaction, GError **error)
{
    Broker *broker = bus->broker;
    g_autoptr(GError) refusal = NULL;
    if (broker->branches->by_age.length >= BRANCHES_MAX) {
        bus_fail(&refusal, BUS_ERROR_LIMIT, "%d branches are in doubt already", BRANCHES_MAX);
        transaction_set_rollback_only(transaction, refusal);
        g_clear_error(&refusal);
    }
    g_autoptr(GArray) added = g_array_new(FALSE, FALSE, sizeof(EntryRef));
    Branch *branch = branch_new(bus, xid, who ? who->user : NULL, client);
    if (!transaction_prepare(transaction, added, branch->settlements, &refusal)) {
        branch_free(broker->branches, branch);
        return xa_fail(error, XA_RBROLLBACK, refusal->message);
    }
    branch->id = broker_take_id(broker);
    branch->prepared_at = broker->now;
    for (guint i = 0; i < added->len; i++)
        g_array_append_val(branch->sends, (PreparedSend){.ref = g_array_index(added, EntryRef, i)});
    hide_and_lock_entries(broker, branch);
    save(broker, branch);
    return true;
}

static void reveal_committed(CommitFifo *fifo, void **items, size_t count)
{
    const Broker *broker = OWNER_OF(fifo, Branches, committing)->broker;
    for (size_t at = 0; at < count; at++) {
        g_autoptr(GArray) sends = items[at];
        for (guint i = 0; i < sends->len; i++) {
            const PreparedSend *send = &g_array_index(sends, PreparedSend, i);
            Queue *queue;
            Entry *entry = broker_entry(broker, send->ref, &queue);
            if (entry != NULL)
                queue_reveal(queue, entry, send->cached);
        }
    }
}

/* A link takes any entry below its position as delivered, and later entries may have passed a
 * hidden one. So what leaves the bus is queued again, under a new id. False, with nothing changed,
 * until their messages have been read. */
static bool requeue_for_links(Broker *broker, GArray *sends)
{
    Queue *queue;
    for (guint i = 0; i < sends->len; i++) {
        PreparedSend *send = &g_array_index(sends, PreparedSend, i);
        Entry *entry = broker_entry(broker, send->ref, &queue);
        if (entry != NULL && queue->leaves_bus && send->cached == NULL &&
            (send->cached = queue_cached_message(queue, entry)) == NULL)
            return false;
    }
    for (guint i = 0; i < sends->len; i++) {
        const PreparedSend *send = &g_array_index(sends, PreparedSend, i);
        Entry *entry = broker_entry(broker, send->ref, &queue);
        if (entry != NULL && queue->leaves_bus) {
            BROKER_TRACE(broker, .history = HISTORY_REQUEUED, .queue = queue, .entry = entry->id);
            queue_add(&queue, 1, send->cached, true);
            queue_remove_hidden(queue, entry);
        }
    }
    return true;
}

static bool apply_decision(Broker *broker, Branch *branch, bool commit, GError **error)
{
    if (commit && !requeue_for_links(broker, branch->sends))
        return xa_fail(error, XA_RETRY,
                       "the branch's messages are still being read from the store");
    for (guint i = 0; !commit && i < branch->sends->len; i++) {
        Queue *queue;
        Entry *entry =
            broker_entry(broker, g_array_index(branch->sends, PreparedSend, i).ref, &queue);
        if (entry == NULL)
            continue;
        BROKER_TRACE(broker, .history = HISTORY_DELETED, .queue = queue, .entry = entry->id,
                     .detail = "its transaction was rolled back");
        queue_remove_hidden(queue, entry);
    }
    if (commit)
        commit_fifo_add(broker->commits, &broker->branches->committing, branch->sends);
    else
        g_array_unref(branch->sends);
    branch->sends = sends_new();
    settlements_apply(broker, branch->settlements, commit);
    return true;
}

bool branch_decide(Broker *broker, Branch *branch, bool commit, GError **error)
{
    g_assert(branch->state == BRANCH_PREPARED);
    if (!apply_decision(broker, branch, commit, error))
        return false;
    branch->state = commit ? BRANCH_HEURISTIC_COMMIT : BRANCH_HEURISTIC_ROLLBACK;
    save(broker, branch);
    return true;
}

/* Not XAER_NOTA, which would let the manager forget a branch that is still here. */
static bool check_owner(const Bus *bus, const Branch *branch, const Identity *who, GError **error)
{
    return branch_belongs_to(bus, branch, who) ||
           xa_fail(error, XAER_RMFAIL, "the branch belongs to another user");
}

bool branch_complete(Bus *bus, const Identity *who, const char *xid, bool commit, GError **error)
{
    Ending wanted = commit ? ENDING_COMMITTED : ENDING_ROLLED_BACK;
    Branch *branch = branch_find(bus, xid);
    if (branch == NULL) {
        Ending ending = ending_of(bus, who, xid);
        if (ending == ENDING_UNKNOWN && !commit)
            note_ending(bus, who, xid, ENDING_ABANDONED);
        return ending == wanted || xa_fail(error, XAER_NOTA, "no branch with this XID is prepared");
    }
    if (!check_owner(bus, branch, who, error))
        return false;
    if (branch->state == BRANCH_HEURISTIC_COMMIT)
        return xa_fail(error, XA_HEURCOM, "an operator has committed the branch");
    if (branch->state == BRANCH_HEURISTIC_ROLLBACK)
        return xa_fail(error, XA_HEURRB, "an operator has rolled the branch back");
    if (!apply_decision(bus->broker, branch, commit, error))
        return false;
    note_ending(bus, who, xid, wanted);
    branch_delete(bus->broker, branch);
    return true;
}

bool branch_forget(Bus *bus, const Identity *who, const char *xid, GError **error)
{
    Branch *branch = branch_find(bus, xid);
    if (branch == NULL)
        return xa_fail(error, XAER_NOTA, "there is no branch with this XID");
    if (!check_owner(bus, branch, who, error))
        return false;
    if (branch->state == BRANCH_PREPARED)
        return xa_fail(error, XAER_PROTO, "the branch is in doubt; commit it or roll it back");
    branch_delete(bus->broker, branch);
    return true;
}

static bool touches(const Branch *branch, const Queue *queue)
{
    for (guint i = 0; i < branch->sends->len; i++)
        if (g_array_index(branch->sends, PreparedSend, i).ref.queue == queue->id)
            return true;
    for (guint i = 0; i < branch->settlements->len; i++)
        if (g_array_index(branch->settlements, Settlement, i).ref.queue == queue->id)
            return true;
    return false;
}

bool branches_check_untouched(const Queue *queue, GError **error)
{
    const GList *node = queue->taken > 0 ? broker_branches(queue->bus->broker)->head : NULL;
    for (; node != NULL; node = node->next)
        if (touches(node->data, queue))
            return bus_fail(error, BUS_ERROR_IN_USE,
                            "%s holds work of prepared transaction %" G_GUINT64_FORMAT
                            "; see 'transaction list'",
                            queue->label, ((Branch *)node->data)->id);
    return true;
}

void branches_drop_bus(const Bus *bus)
{
    for (GList *node = bus->broker->branches->by_age.head, *next; node != NULL; node = next) {
        next = node->next;
        if (strcmp(((Branch *)node->data)->bus, bus->name) == 0)
            branch_delete(bus->broker, node->data);
    }
}

/* Returns whether all are in memory. */
static bool load_sends_to_links(Broker *broker, Branch *branch)
{
    for (guint i = 0; i < branch->sends->len; i++) {
        PreparedSend *send = &g_array_index(branch->sends, PreparedSend, i);
        Queue *queue;
        Entry *entry = send->cached ? NULL : broker_entry(broker, send->ref, &queue);
        if (entry != NULL && queue->leaves_bus &&
            (send->cached = queue_fetch(queue, entry, &branch->reader)) == NULL)
            return false;
    }
    page_reader_release(&branch->reader);
    return true;
}

void branches_load(Broker *broker)
{
    Branches *branches = broker->branches;
    if (!branches->loading)
        return;
    branches->loading = false;
    for (GList *node = branches->by_age.head; node != NULL; node = node->next)
        branches->loading |= !load_sends_to_links(broker, node->data);
}

void branches_sweep(Broker *broker)
{
    for (GList *node = broker->branches->by_age.head; node != NULL; node = node->next) {
        Branch *branch = node->data;
        if (!branch->caches || branch_age(broker, branch) < CACHE_SECONDS)
            continue;
        branch->caches = false;
        for (guint i = 0; i < branch->sends->len; i++) {
            PreparedSend *send = &g_array_index(branch->sends, PreparedSend, i);
            const Queue *queue = broker_queue(broker, send->ref.queue);
            if (queue == NULL || !queue->leaves_bus)
                send_clear(send);
        }
    }
}

Branches *branches_new(Broker *broker)
{
    Branches *branches = g_new(Branches, 1);
    *branches = (Branches){.broker = broker,
                           .by_key = name_table_new(NULL, NULL),
                           .committing.synced = reveal_committed,
                           .endings = name_table_new(g_free, NULL)};
    return branches;
}

void branches_free(Branches *branches)
{
    for (guint i = 0; i < branches->committing.waiting; i++)
        g_array_unref(branches->committing.items->pdata[i]);
    commit_fifo_clear(&branches->committing);
    g_hash_table_unref(branches->by_key);
    g_hash_table_unref(branches->endings);
    g_queue_clear(&branches->ending_order);
    g_free(branches);
}
