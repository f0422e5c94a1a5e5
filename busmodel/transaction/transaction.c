#include "busmodel/transaction/transaction.h"
#include "busmodel/bus/state.h"
#include "busmodel/paging/budget.h"
#include "busmodel/queue/poison.h"

/* What a run of sends from one link shares. */
typedef struct {
    RouteRequest route_request; /* Owns its address. */
    RouteCache cache;
} Target;

typedef struct {
    Target *target;
    Message *message;
} Send;

struct Transaction {
    Bus *bus;
    const Identity *who;
    const char *client;
    size_t bytes, *client_bytes;
    int64_t first_work;
    GError *rollback_cause;
    GPtrArray *targets;
    GArray *sends, *settlements;
    GList node;
};

static void target_free(gpointer data)
{
    Target *target = data;
    g_free((char *)target->route_request.address);
    route_cache_clear(&target->cache);
    g_free(target);
}

static void send_clear(gpointer data)
{
    message_unref(((Send *)data)->message);
}

Transaction *transaction_new(Bus *bus, const Identity *who, const char *client, size_t *bytes)
{
    Transaction *transaction = g_new(Transaction, 1);
    *transaction = (Transaction){.bus = bus,
                                 .who = who,
                                 .client = client,
                                 .client_bytes = bytes,
                                 .targets = g_ptr_array_new_with_free_func(target_free),
                                 .sends = g_array_new(FALSE, FALSE, sizeof(Send)),
                                 .settlements = g_array_new(FALSE, FALSE, sizeof(Settlement))};
    g_array_set_clear_func(transaction->sends, send_clear);
    return transaction;
}

/* `instead` replaces the outcome of each, unless it is NULL. */
static void settle_all(Broker *broker, GArray *settlements, const Outcome *instead)
{
    for (guint i = 0; i < settlements->len; i++) {
        const Settlement *settlement = &g_array_index(settlements, Settlement, i);
        Application *application = application_find(broker, settlement->application);
        Queue *queue;
        Entry *entry = broker_entry(broker, settlement->ref, &queue);
        if (entry != NULL)
            application_settle(application, queue, &settlement->overrides, entry,
                               instead ? *instead : settlement->outcome, NULL);
        else if (application != NULL)
            application->out--;
    }
    g_array_set_size(settlements, 0);
}

void settlements_apply(Broker *broker, GArray *settlements, bool committed)
{
    settle_all(broker, settlements, committed ? NULL : &(Outcome){OUTCOME_FAILED});
}

static void count_bytes(Transaction *transaction, size_t bytes)
{
    transaction->bus->broker->budget->in_transactions += bytes - transaction->bytes;
    *transaction->client_bytes += bytes - transaction->bytes;
    transaction->bytes = bytes;
}

static void drop_sends(Transaction *transaction)
{
    g_array_set_size(transaction->sends, 0);
    count_bytes(transaction, 0);
}

/* Lets go of all its work. */
static void finish(Transaction *transaction, bool committed)
{
    Broker *broker = transaction->bus->broker;
    settlements_apply(broker, transaction->settlements, committed);
    drop_sends(transaction);
    list_leave(&broker->transactions, &transaction->node);
}

void transaction_set_rollback_only(Transaction *transaction, const GError *cause)
{
    if (transaction->rollback_cause == NULL)
        transaction->rollback_cause = g_error_copy(cause);
    drop_sends(transaction);
}

static void note_work(Transaction *transaction, size_t bytes)
{
    Broker *broker = transaction->bus->broker;
    if (transaction->node.data == NULL)
        transaction->first_work = broker->monotonic;
    list_join(&broker->transactions, &transaction->node, transaction);

    g_autoptr(GError) excess = NULL;
    if (transaction->sends->len + transaction->settlements->len >=
        broker->limits.transaction_messages)
        bus_fail(&excess, BUS_ERROR_LIMIT,
                 "the transaction has more than %" G_GINT64_FORMAT
                 " messages (limits.transaction_messages)",
                 broker->limits.transaction_messages);
    else if (*transaction->client_bytes + bytes > (size_t)broker->limits.transaction_size)
        bus_fail(&excess, BUS_ERROR_LIMIT,
                 "this connection's transactions hold more than %" G_GINT64_FORMAT
                 " bytes (limits.transaction_size)",
                 broker->limits.transaction_size);
    if (excess != NULL)
        transaction_set_rollback_only(transaction, excess);
}

bool transaction_has_work(const Transaction *transaction)
{
    return transaction->node.data != NULL;
}

static bool check_can_commit(const Transaction *transaction, GError **error)
{
    if (transaction->rollback_cause != NULL)
        g_propagate_error(error, g_error_copy(transaction->rollback_cause));
    return transaction->rollback_cause == NULL;
}

static Target *target_for(Transaction *transaction, const RouteRequest *link)
{
    GPtrArray *targets = transaction->targets;
    Target *last = targets->len > 0 ? targets->pdata[targets->len - 1] : NULL;
    if (last != NULL && last->route_request.capability == link->capability &&
        g_strcmp0(last->route_request.address, link->address) == 0)
        return last;
    Target *target = g_new(Target, 1);
    *target = (Target){.route_request = *link};
    target->route_request.address = g_strdup(link->address);
    g_ptr_array_add(targets, target);
    return target;
}

static Transaction *find_largest(const Broker *broker)
{
    Transaction *largest = NULL;
    for (GList *node = broker->transactions.head; node != NULL; node = node->next)
        if (largest == NULL || ((Transaction *)node->data)->bytes > largest->bytes)
            largest = node->data;
    return largest;
}

TransactionSize transactions_largest(const Broker *broker)
{
    const Transaction *largest = find_largest(broker);
    return largest ? (TransactionSize){largest->bus, largest->client ? largest->client : "",
                                       largest->bytes}
                   : (TransactionSize){0};
}

/* So that the others can get the credit to finish. */
static void roll_back_largest(Broker *broker)
{
    Transaction *largest = find_largest(broker);
    g_autoptr(GError) error = NULL;
    bus_fail(&error, BUS_ERROR_LIMIT,
             "memory ran short (limits.total_memory), and this was the largest open transaction, "
             "with %zu bytes",
             largest->bytes);
    g_warning("client '%s': rolled back: %s", largest->client ? largest->client : "",
              error->message);
    transaction_set_rollback_only(largest, error);
}

bool transaction_send(Transaction *transaction, const RouteRequest *link, Message *message,
                      GError **error)
{
    note_work(transaction, message_size(message));
    if (!check_can_commit(transaction, error))
        return false;
    Send send = {target_for(transaction, link), message_ref(message)};
    g_array_append_val(transaction->sends, send);
    count_bytes(transaction, transaction->bytes + message_size(message));
    if (budget_transactions_overrun(transaction->bus->broker->budget))
        roll_back_largest(transaction->bus->broker);
    return check_can_commit(transaction, error);
}

static void add_settlement(Transaction *transaction, Settlement settlement)
{
    note_work(transaction, 0);
    g_array_append_val(transaction->settlements, settlement);
}

void transaction_settle(Transaction *transaction, Consumer *consumer, Entry *entry, Outcome outcome)
{
    Settlement settlement = {{consumer->queue->id, entry->id, entry->priority},
                             outcome,
                             consumer->overrides,
                             consumer->application ? consumer->application->id : 0};
    g_autoptr(GError) error = NULL;
    if (consumer_hand_over(consumer, &error)) {
        add_settlement(transaction, settlement);
        return;
    }
    transaction_set_rollback_only(transaction, error);
    application_settle(consumer->application, consumer->queue, &consumer->overrides, entry,
                       OUTCOME_INTERRUPTED, NULL);
}

static Route *route_of(Transaction *transaction, const Send *send, GError **error)
{
    return route_cached(&send->target->cache, transaction->bus, transaction->who,
                        &send->target->route_request, send->message, error);
}

/* Whether every send would succeed, one after the other. */
static bool check_sends(Transaction *transaction, GError **error)
{
    g_autoptr(GPtrArray) reserved = g_ptr_array_new();
    bool possible = true;
    for (guint i = 0; possible && i < transaction->sends->len; i++) {
        const Send *send = &g_array_index(transaction->sends, Send, i);
        Route *route = route_of(transaction, send, error);
        possible = route != NULL &&
                   publish_reserve(route, send->message, transaction->client, reserved, error);
    }
    publish_release(reserved);
    return possible;
}

static void transaction_free(Transaction *transaction, bool committed)
{
    finish(transaction, committed);
    g_clear_error(&transaction->rollback_cause);
    g_ptr_array_unref(transaction->targets);
    g_array_unref(transaction->sends);
    g_array_unref(transaction->settlements);
    g_free(transaction);
}

/* Queues all its sends, or none. */
static bool publish_sends(Transaction *transaction, GError **error)
{
    bool possible = check_can_commit(transaction, error) && check_sends(transaction, error);
    for (guint i = 0; possible && i < transaction->sends->len; i++) {
        const Send *send = &g_array_index(transaction->sends, Send, i);
        Route *route = route_of(transaction, send, NULL);
        Publication publication = {.client = transaction->client, .together = true};
        if (route == NULL || !publish(route, send->message, &publication, NULL))
            g_error("a send that was checked failed inside its transaction's commit");
    }
    return possible;
}

bool transaction_commit(Transaction *transaction, GError **error)
{
    bool published = publish_sends(transaction, error);
    transaction_free(transaction, published);
    return published;
}

bool transaction_prepare(Transaction *transaction, GArray *added, GArray *settlements,
                         GError **error)
{
    Broker *broker = transaction->bus->broker;
    broker->additions = added;
    bool published = publish_sends(transaction, error);
    broker->additions = NULL;
    if (published) {
        g_array_append_vals(settlements, transaction->settlements->data,
                            transaction->settlements->len);
        g_array_set_size(transaction->settlements, 0);
    }
    transaction_free(transaction, false);
    return published;
}

void transaction_merge(Transaction *transaction, Transaction *later)
{
    if (later->rollback_cause != NULL)
        transaction_set_rollback_only(transaction, later->rollback_cause);
    count_bytes(later, 0);
    for (guint i = 0; i < later->sends->len; i++) {
        const Send *send = &g_array_index(later->sends, Send, i);
        transaction_send(transaction, &send->target->route_request, send->message, NULL);
    }
    for (guint i = 0; i < later->settlements->len; i++)
        add_settlement(transaction, g_array_index(later->settlements, Settlement, i));
    g_array_set_size(later->settlements, 0);
    transaction_free(later, false);
}

void transaction_rollback(Transaction *transaction)
{
    transaction_free(transaction, false);
}

void transaction_abandon(Transaction *transaction, Outcome outcome)
{
    settle_all(transaction->bus->broker, transaction->settlements, &outcome);
    transaction_rollback(transaction);
}

void transactions_sweep(Broker *broker)
{
    while (broker->transactions.head != NULL) {
        Transaction *oldest = broker->transactions.head->data;
        if (broker->monotonic - oldest->first_work < broker->limits.transaction_seconds * 1000)
            return;
        g_autoptr(GError) error = NULL;
        bus_fail(&error, BUS_ERROR_LIMIT,
                 "the transaction was open for more than %" G_GINT64_FORMAT
                 " s (limits.transaction_seconds)",
                 broker->limits.transaction_seconds);
        g_warning("client '%s': rolled back: %s", oldest->client ? oldest->client : "",
                  error->message);
        transaction_set_rollback_only(oldest, error);
        settle_all(broker, oldest->settlements, &(Outcome){OUTCOME_LOST});
        finish(oldest, false);
    }
}
