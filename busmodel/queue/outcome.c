#include "busmodel/queue/outcome.h"
#include "busmodel/bus/records.h"
#include "busmodel/bus/state.h"
#include "busmodel/paging/budget.h"
#include "busmodel/queue/consumer.h"
#include "busmodel/queue/dispatch.h"
#include "busmodel/queue/fetch.h"
#include "busmodel/queue/outstanding.h"
#include "busmodel/queue/poison.h"
#include "busmodel/queue/timers.h"

/* A wait that an alias made longer than the queue's own, which is all that a restart could work
 * out. By queue and entry. */
#define RECORD_RETRY "retry"

enum { DELAY_GROWTH_DEFAULT = 10, EXPIRED_WAITING_MAX = 1024 };

/* An entry on its way to an exception destination. It stays taken meanwhile. */
typedef struct {
    EntryRef ref;
    Policy policy;
    Reason reason;
    char *text; /* NULL for one that has expired. */
} DeadLetter;

/* Those of one queue, which wait in order for the transfer budget or the store. It may outlast the
 * queue. */
typedef struct WaitingLetters {
    uint64_t queue;
    GQueue letters;
    PageReader reader;
} WaitingLetters;

static int64_t retry_seconds(const Policy *policy, const Entry *entry)
{
    int64_t first = policy->redelivery_delay_seconds, most = policy->max_redelivery_delay_seconds;
    if (first <= 0)
        return 0;
    int64_t seconds = first << MIN(entry->failures - 1, 31);
    return MIN(seconds, most > 0 ? most : DELAY_GROWTH_DEFAULT * first);
}

static char *retry_key(const Queue *queue, const Entry *entry)
{
    return g_strdup_printf("%" G_GUINT64_FORMAT "\n%" G_GUINT64_FORMAT, queue->id, entry->id);
}

static int64_t recorded_retry_seconds(const Queue *queue, const Entry *entry)
{
    if (broker_records(queue->bus->broker, RECORD_RETRY) == NULL)
        return 0;
    g_autofree char *key = retry_key(queue, entry);
    const json_t *record = broker_record(queue->bus->broker, RECORD_RETRY, key);
    return json_integer_value(json_object_get(record, "seconds"));
}

static void put_retry_record(const Queue *queue, const Entry *entry, json_t *record)
{
    g_autofree char *key = retry_key(queue, entry);
    broker_put_record(queue->bus->broker, RECORD_RETRY, key, record);
}

void queue_forget_retry(const Queue *queue, const Entry *entry)
{
    if (recorded_retry_seconds(queue, entry) > 0)
        put_retry_record(queue, entry, NULL);
}

static bool has_queue(Broker *broker, char **key, const json_t *value)
{
    return broker_queue(broker, g_ascii_strtoull(key[0], NULL, 10)) != NULL;
}

void queues_prune_retries(Broker *broker)
{
    broker_prune_records(broker, RECORD_RETRY, has_queue);
}

bool queue_delay_retry(Queue *queue, const Policy *policy, Entry *entry)
{
    if (entry->failures == 0 || queue->leaves_bus)
        return false;
    int64_t seconds = retry_seconds(policy, entry);
    if (entry->stored && seconds > retry_seconds(&queue->policy, entry))
        put_retry_record(queue, entry, json_pack("{sI}", "seconds", (json_int_t)seconds));
    else
        seconds = MAX(seconds, recorded_retry_seconds(queue, entry));
    if (seconds == 0)
        return false;
    queue->taken -= entry->state == ENTRY_TAKEN;
    queue->retrying++;
    entry->retrying = true;
    prioq_set_state(entry, ENTRY_DELAYED);
    timers_add_delay(queue, entry, queue->bus->broker->monotonic + seconds * 1000);
    return true;
}

static void give_back(Queue *queue, Entry *entry)
{
    consumers_note_return(queue);
    dispatch_return(queue, entry);
}

static void retry(Queue *queue, const Policy *policy, Entry *entry)
{
    if (queue_delay_retry(queue, policy, entry))
        consumers_note_return(queue);
    else
        give_back(queue, entry);
}

static void count_failure(const Queue *queue, Entry *entry)
{
    entry->failures += entry->failures < UINT16_MAX;
    queue_put_deliveries(queue, entry);
}

static void move(Queue *queue, Entry *entry, DeadLetter *letter)
{
    if (!queue->bus->broker->exceptions->dead_letter(
            queue, entry, letter->policy.exception_destination, letter->reason, letter->text))
        retry(queue, &letter->policy, entry);
    g_free(letter->text);
}

bool queue_has_in_memory(Queue *queue, const Entry *entry)
{
    g_autoptr(Message) message = queue_cached_message(queue, entry);
    return message != NULL;
}

static void move_later(Queue *queue, const DeadLetter *letter)
{
    if (queue->waiting_letters == NULL) {
        queue->waiting_letters =
            g_memdup2(&(WaitingLetters){.queue = queue->id}, sizeof(WaitingLetters));
        g_queue_push_tail(&queue->bus->broker->dead_letters, queue->waiting_letters);
    }
    g_queue_push_tail(&queue->waiting_letters->letters, g_memdup2(letter, sizeof *letter));
}

void queue_dead_letter_later(Queue *queue, Entry *entry, const char *exception, Reason reason,
                             const char *text)
{
    DeadLetter letter = {
        {queue->id, entry->id, entry->priority}, queue->policy, reason, g_strdup(text)};
    letter.policy.exception_destination = g_intern_string(exception);
    if (entry->retrying)
        dispatch_end_retry_delay(queue, entry);
    queue->taken += entry->state != ENTRY_TAKEN;
    prioq_set_state(entry, ENTRY_TAKEN);
    move_later(queue, &letter);
}

bool queue_expire_later(Queue *queue, Entry *entry)
{
    bool has_room = queue->waiting_letters == NULL ||
                    queue->waiting_letters->letters.length < EXPIRED_WAITING_MAX;
    if (has_room)
        queue_dead_letter_later(queue, entry, NULL, REASON_GENERAL, NULL);
    return has_room;
}

bool queue_set_aside_damaged(Queue *queue, Entry *entry, const Message *message)
{
    Broker *broker = queue->bus->broker;
    /* On the system's queue, or as a dead letter, it is the notice of the damage. */
    if (!message_hides_damage(message) ||
        queue->destination == bus_destination(queue->bus, SYSTEM_EXCEPTION_DESTINATION))
        return false;
    g_autofree char *text = g_strdup_printf(
        "message %" G_GUINT64_FORMAT " of %s is damaged in the store", entry->id, queue->label);
    if (broker->exceptions->dead_letter(queue, entry, SYSTEM_EXCEPTION_DESTINATION, REASON_GENERAL,
                                        text))
        broker->damaged++;
    else if (entry->state == ENTRY_TAKEN)
        dispatch_return(queue, entry);
    return true;
}

/* Takes `text`. */
static void dead_letter(Queue *queue, const Policy *policy, Entry *entry, Reason reason, char *text)
{
    Broker *broker = queue->bus->broker;
    DeadLetter letter = {{queue->id, entry->id, entry->priority}, *policy, reason, text};
    poison_note_dead_letter(queue, entry);
    /* A link's position passes the entry in this batch, so the move must be in it too. */
    if ((queue->leaves_bus ||
         (queue->waiting_letters == NULL && budget_may_transfer(broker->budget))) &&
        queue_has_in_memory(queue, entry))
        move(queue, entry, &letter);
    else
        move_later(queue, &letter);
}

static void after_settling(Queue *queue)
{
    if (queue->dispatch != NULL)
        consumers_note_settlement(queue);
    else if (queue->outstanding != NULL)
        outstanding_release(queue);
}

/* Returns whether none is left. */
static bool move_waiting(Broker *broker, WaitingLetters *waiting)
{
    for (DeadLetter *letter; (letter = g_queue_peek_head(&waiting->letters)) != NULL;) {
        Queue *queue;
        Entry *entry = broker_entry(broker, letter->ref, &queue);
        g_autoptr(Message) message = entry && budget_may_transfer(broker->budget)
                                         ? queue_fetch(queue, entry, &waiting->reader)
                                         : NULL;
        if (entry != NULL && message == NULL)
            return false;
        g_queue_pop_head(&waiting->letters);
        if (entry == NULL)
            g_free(letter->text);
        else if (letter->text == NULL)
            queue_expire(queue, entry, message);
        else
            move(queue, entry, letter);
        if (entry != NULL)
            after_settling(queue);
        g_free(letter);
    }
    return true;
}

void dead_letters_resume(Broker *broker)
{
    GQueue *all = &broker->dead_letters;
    for (guint left = all->length; left > 0; left--) {
        WaitingLetters *waiting = g_queue_pop_head(all);
        bool had_budget = budget_may_transfer(broker->budget);
        if (!move_waiting(broker, waiting)) {
            g_queue_push_tail(all, waiting);
            /* The next batch starts with the next queue. */
            if (had_budget && !budget_may_transfer(broker->budget))
                return;
            continue;
        }
        Queue *queue = broker_queue(broker, waiting->queue);
        if (queue != NULL)
            queue->waiting_letters = NULL;
        page_reader_release(&waiting->reader);
        g_free(waiting);
    }
}

/* The entry knows its deadline only to the second. */
static bool has_expired(Queue *queue, Entry *entry)
{
    uint32_t expires = prioq_expires(entry);
    int64_t now = queue->bus->broker->now;
    if (expires == 0 || expires > now / 1000 + 1)
        return false;
    if (expires <= now / 1000)
        return true;
    g_autoptr(Message) message = queue_cached_message(queue, entry);
    return message != NULL && message->expires <= now;
}

static void fail(Queue *queue, const Policy *overrides, Entry *entry, bool rejected,
                 const char *detail)
{
    Policy policy = *overrides;
    policy_inherit(&policy, &queue->policy);
    count_failure(queue, entry);
    if (!rejected)
        BROKER_TRACE(queue->bus->broker, .history = HISTORY_FAILED, .queue = queue,
                     .message = entry->message, .entry = entry->id, .detail = detail);
    if (rejected)
        dead_letter(queue, &policy, entry, REASON_GENERAL,
                    g_strdup_printf("rejected on delivery from %s%s%s", queue->label,
                                    detail ? ": " : "", detail ? detail : ""));
    else if (entry->failures >= policy.max_failed_deliveries && !queue->leaves_bus)
        dead_letter(
            queue, &policy, entry, REASON_ATTEMPTS_EXHAUSTED,
            g_strdup_printf("delivery from %s failed %u times", queue->label, entry->failures));
    else
        retry(queue, &policy, entry);
}

void queue_settle(Queue *queue, const Policy *overrides, Entry *entry, Outcome outcome,
                  const char *detail)
{
    static const char *const NAMES[] = {"accepted",
                                        "released",
                                        "failed",
                                        "undeliverable here",
                                        "failed, and undeliverable here",
                                        "rejected",
                                        "interrupted",
                                        "interrupted"};
    BROKER_TRACE(queue->bus->broker, .event = "outcome", .bus = queue->bus,
                 .destination = queue->destination, .queue = queue, .entry = entry->id,
                 .detail = NAMES[outcome]);
    if (outcome == OUTCOME_ACCEPTED) {
        BROKER_TRACE(queue->bus->broker, .queue = queue, .entry = entry->id, .detail = detail,
                     .history = queue->leaves_bus ? HISTORY_FORWARDED : HISTORY_ACKNOWLEDGED);
        queue->dequeued++;
        queue_remove(queue, entry);
    } else if (outcome == OUTCOME_RELEASED || outcome == OUTCOME_NOT_HERE) {
        give_back(queue, entry);
    } else if (outcome == OUTCOME_INTERRUPTED || outcome == OUTCOME_LOST) {
        queue_mark_redelivered(queue, entry);
        give_back(queue, entry);
    } else if (has_expired(queue, entry)) {
        queue_expire(queue, entry, entry->message);
    } else {
        fail(queue, overrides, entry, outcome == OUTCOME_REJECTED, detail);
    }
    after_settling(queue);
}
