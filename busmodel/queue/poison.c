#include "busmodel/queue/poison.h"
#include "busmodel/bus/state.h"

enum {
    PAUSE_FIRST_MS = 250,
    PAUSE_FIRST_MAX_MS = 1000,
    PAUSE_BRIEF_MS = 2000,
    PAUSE_MAX_MS = 600000,
};

typedef enum { CLEARED, SUSPECTED, PRIME } Suspicion;

typedef struct {
    EntryRef ref;
    Suspicion suspicion;
    bool goes_first;   /* It was found behind others, so it would never be out alone. */
    bool last_attempt; /* One more failure makes it a dead letter. */
    bool is_out;       /* In somebody's step. */
    GList prime_node;
} Suspect;

/* Lasts until the culprit is a dead letter, or all that it ever suspected have gone. */
typedef struct PoisonSearch {
    GHashTable *suspects; /* By a pointer to the entry's id. */
    guint suspected;      /* How many of them are not cleared. */
    GQueue primes;
    int64_t time_to_fail; /* The milliseconds that a consumer was silent before it was lost. */
    /* A pause is twice that, within these. Both grow with each loss that finds no culprit. */
    int64_t least_pause, most_pause;
} PoisonSearch;

typedef struct {
    EntryRef ref;
    Policy overrides;
} LostEntry;

static int64_t pause_of(const PoisonSearch *search)
{
    return CLAMP(2 * search->time_to_fail, search->least_pause, search->most_pause);
}

/* Whether a consumer that outlives a pause has shown that what it holds is harmless. */
static bool pause_is_proof(const PoisonSearch *search)
{
    return pause_of(search) > search->time_to_fail + search->time_to_fail / 4;
}

static Suspect *suspect_of(const Queue *queue, uint64_t id)
{
    return queue && queue->search ? g_hash_table_lookup(queue->search->suspects, &id) : NULL;
}

static Suspicion suspicion_of(const Queue *queue, uint64_t id)
{
    const Suspect *suspect = suspect_of(queue, id);
    return suspect ? suspect->suspicion : CLEARED;
}

static Suspect *set_suspicion(Queue *queue, EntryRef ref, Suspicion suspicion)
{
    if (queue->search == NULL) {
        queue->search = g_new(PoisonSearch, 1);
        *queue->search = (PoisonSearch){
            .suspects = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
            .least_pause = PAUSE_FIRST_MS,
            .most_pause = PAUSE_FIRST_MAX_MS};
    }
    PoisonSearch *search = queue->search;
    Suspect *suspect = suspect_of(queue, ref.entry);
    if (suspect == NULL) {
        suspect = g_memdup2(&(Suspect){.ref = ref}, sizeof(Suspect));
        g_hash_table_insert(search->suspects, &suspect->ref.entry, suspect);
    }
    if (suspect->suspicion == PRIME && suspect->is_out && search->primes.length > 1)
        consumers_refresh(queue);
    search->suspected += (suspicion != CLEARED) - (suspect->suspicion != CLEARED);
    suspect->suspicion = suspicion;
    suspect->is_out = false;
    suspect->goes_first &= suspicion == PRIME;
    suspect->last_attempt &= suspicion == PRIME;
    if (suspicion == PRIME)
        list_join(&search->primes, &suspect->prime_node, suspect);
    else
        list_leave(&search->primes, &suspect->prime_node);
    return suspect;
}

void poison_search_end(Queue *queue)
{
    if (queue->search == NULL)
        return;
    g_hash_table_unref(queue->search->suspects);
    g_clear_pointer(&queue->search, g_free);
    consumers_refresh(queue);
}

void poison_forget(Queue *queue, const Entry *entry)
{
    const Suspect *suspect = suspect_of(queue, entry->id);
    if (suspect == NULL)
        return;
    set_suspicion(queue, suspect->ref, CLEARED);
    g_hash_table_remove(queue->search->suspects, &entry->id);
    if (g_hash_table_size(queue->search->suspects) == 0)
        poison_search_end(queue);
}

void poison_note_dead_letter(Queue *queue, const Entry *entry)
{
    if (suspicion_of(queue, entry->id) == PRIME && queue->search->primes.length == 1)
        poison_search_end(queue);
}

char *poison_describe(const Queue *queue)
{
    const PoisonSearch *search = queue->search;
    if (search == NULL || search->suspected == 0)
        return NULL;
    if (search->primes.length == 1)
        return g_strdup_printf("a consumer was lost while it held message %" G_GUINT64_FORMAT
                               ", which now goes out alone",
                               ((Suspect *)search->primes.head->data)->ref.entry);
    return g_strdup_printf(
        "consumers were lost while they held %u of its messages, which now go out a few at a time",
        search->suspected);
}

/* Sending in steps. */

static void set_paused(Application *application, bool paused)
{
    if (application->paused == paused)
        return;
    application->paused = paused;
    for (GList *node = application->consumers.head; node != NULL; node = node->next)
        consumer_refresh(node->data);
}

static void watch(Application *application, const PoisonSearch *search)
{
    application->pause = MAX(application->pause, pause_of(search));
    list_join(&application->broker->waiting_applications, &application->waiting_node, application);
}

static void end_pause(Application *application)
{
    g_array_set_size(application->step, 0);
    application->pause = 0;
    set_paused(application, false);
}

/* The application has settled its step, or outlived it. */
static void clear_step(Application *application)
{
    for (guint i = 0; i < application->step->len; i++) {
        EntryRef ref = g_array_index(application->step, EntryRef, i);
        Queue *queue = broker_queue(application->broker, ref.queue);
        if (suspect_of(queue, ref.entry) != NULL)
            set_suspicion(queue, ref, CLEARED);
    }
    end_pause(application);
}

/* One process may have several connections, so two messages can seem to crash it. Before either
 * becomes a dead letter they are tried one after the other. */
static bool clashes(const PoisonSearch *search, const Suspect *prime)
{
    for (const GList *node = search->primes.head; node != NULL; node = node->next) {
        const Suspect *other = node->data;
        if (other != prime && other->is_out && (other->last_attempt || prime->last_attempt))
            return true;
    }
    return false;
}

bool poison_admit_suspect(Consumer *consumer, const Entry *entry)
{
    Application *application = consumer->application;
    const Queue *queue = consumer->queue;
    Suspicion suspicion = suspicion_of(queue, entry->id);
    if (application->step->len > 0) {
        set_paused(application, suspicion != SUSPECTED);
        return suspicion == SUSPECTED;
    }
    if (suspicion == CLEARED)
        return true;
    if (application->out > 0 &&
        application->broker->monotonic < application->active_at + pause_of(queue->search)) {
        watch(application, queue->search);
        set_paused(application, true);
        return false;
    }
    return suspicion != PRIME || !clashes(queue->search, suspect_of(queue, entry->id));
}

void poison_note_delivery(Consumer *consumer, const Entry *entry)
{
    Application *application = consumer->application;
    application->out++;
    application->active_at = application->broker->monotonic;
    Suspect *suspect = suspect_of(consumer->queue, entry->id);
    if (suspect == NULL || suspect->suspicion == CLEARED)
        return;
    suspect->is_out = true;
    g_array_append_val(application->step, suspect->ref);
    watch(application, consumer->queue->search);
    set_paused(application,
               suspect->suspicion == PRIME || application->step->len >= application->step_size);
}

Entry *poison_first_to_send(const Queue *queue)
{
    for (const GList *node = queue->search->primes.head; node != NULL; node = node->next) {
        const Suspect *prime = node->data;
        Entry *entry =
            prime->goes_first ? queue_find_at(queue, prime->ref.priority, prime->ref.entry) : NULL;
        if (entry != NULL && entry->state == ENTRY_READY)
            return entry;
    }
    return NULL;
}

bool poison_pause_is_brief(const Consumer *consumer)
{
    const Application *application = consumer->application;
    return application != NULL && !consumer->browser && application->paused &&
           application->pause <= PAUSE_BRIEF_MS;
}

/* Assigning blame. */

static bool is_strict(const Queue *queue, const Policy *overrides)
{
    return (overrides->strict_order < 0 ? queue->policy.strict_order : overrides->strict_order) > 0;
}

/* What the entries of one queue have in common in one loss. */
typedef struct {
    guint lost;
    bool had_search, is_proof;
} QueueLoss;

static bool is_culprit(const Application *application, const Queue *queue, const LostEntry *lost,
                       const QueueLoss *loss)
{
    const Suspect *suspect = suspect_of(queue, lost->ref.entry);
    if (application->lost->len == 1)
        return true;
    /* What else was out had outlived a pause, and was not this queue's or had to go before it. */
    return suspect != NULL && suspect->suspicion == PRIME && suspect->is_out && loss->is_proof &&
           (loss->lost == 1 || is_strict(queue, &lost->overrides));
}

static Outcome judge(const Application *application, Queue *queue, const Entry *entry,
                     const LostEntry *lost, const QueueLoss *loss)
{
    if (is_culprit(application, queue, lost, loss)) {
        Policy policy = lost->overrides;
        policy_inherit(&policy, &queue->policy);
        set_suspicion(queue, lost->ref, PRIME)->last_attempt =
            entry->failures + 2 >= policy.max_failed_deliveries;
        return OUTCOME_FAILED;
    }
    const Suspect *suspect = suspect_of(queue, entry->id);
    if (application->step->len == 0 || !loss->is_proof) {
        if (entry_delivery_count(entry) > 0)
            set_suspicion(queue, lost->ref, SUSPECTED);
    } else if (suspect != NULL && suspect->is_out) {
        set_suspicion(queue, lost->ref, application->step->len == 1 ? PRIME : SUSPECTED)
            ->goes_first = application->step->len == 1;
    }
    return OUTCOME_INTERRUPTED;
}

static GHashTable *losses_by_queue(const Application *application)
{
    GHashTable *losses = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (guint i = 0; i < application->lost->len; i++) {
        Queue *queue = broker_queue(application->broker,
                                    g_array_index(application->lost, LostEntry, i).ref.queue);
        QueueLoss *loss = g_hash_table_lookup(losses, queue);
        if (loss == NULL && queue != NULL) {
            QueueLoss first = {.had_search = queue->search != NULL,
                               .is_proof = queue->search == NULL || pause_is_proof(queue->search)};
            g_hash_table_insert(losses, queue, loss = g_memdup2(&first, sizeof first));
        }
        if (loss != NULL)
            loss->lost++;
    }
    return losses;
}

static void adjust_pause(const Application *application, PoisonSearch *search, bool lengthen)
{
    if (application->step->len == 0)
        search->time_to_fail = application->broker->monotonic - application->active_at;
    if (lengthen) {
        search->least_pause = MIN(search->least_pause * 3 / 2, PAUSE_MAX_MS);
        search->most_pause = MIN(search->most_pause * 4, PAUSE_MAX_MS);
    }
}

static void assign_blame(Application *application)
{
    Broker *broker = application->broker;
    g_autoptr(GHashTable) losses = losses_by_queue(application);
    bool blamed = false;
    for (guint i = 0; i < application->lost->len; i++) {
        const LostEntry *lost = &g_array_index(application->lost, LostEntry, i);
        Queue *queue;
        Entry *entry = broker_entry(broker, lost->ref, &queue);
        if (entry == NULL)
            continue;
        Outcome outcome =
            judge(application, queue, entry, lost, g_hash_table_lookup(losses, queue));
        blamed |= outcome == OUTCOME_FAILED;
        queue_settle(queue, &lost->overrides, entry, outcome, NULL);
    }
    GHashTableIter at;
    Queue *queue;
    QueueLoss *loss;
    for (g_hash_table_iter_init(&at, losses);
         g_hash_table_iter_next(&at, (gpointer *)&queue, (gpointer *)&loss);)
        if (queue->search != NULL)
            adjust_pause(application, queue->search, loss->had_search && !blamed);
    g_array_set_size(application->lost, 0);
}

/* The step proved nothing about those of its suspects that were not lost. */
static void abandon_step(Application *application)
{
    for (guint i = 0; i < application->step->len; i++) {
        EntryRef ref = g_array_index(application->step, EntryRef, i);
        Queue *queue = broker_queue(application->broker, ref.queue);
        const Suspect *suspect = suspect_of(queue, ref.entry);
        if (suspect != NULL)
            set_suspicion(queue, ref, suspect->suspicion);
    }
    end_pause(application);
}

void application_init(Application *application, Broker *broker)
{
    *application = (Application){.broker = broker,
                                 .id = ++broker->last_application,
                                 .step_size = 1,
                                 .step = g_array_new(FALSE, FALSE, sizeof(EntryRef)),
                                 .lost = g_array_new(FALSE, FALSE, sizeof(LostEntry))};
    g_hash_table_insert(broker->applications, &application->id, application);
}

void application_clear(Application *application)
{
    if (application->lost->len > 0)
        assign_blame(application);
    abandon_step(application);
    list_leave(&application->broker->waiting_applications, &application->waiting_node);
    g_hash_table_remove(application->broker->applications, &application->id);
    g_array_unref(application->step);
    g_array_unref(application->lost);
}

Application *application_find(const Broker *broker, uint64_t id)
{
    return g_hash_table_lookup(broker->applications, &id);
}

void application_settle(Application *application, Queue *queue, const Policy *overrides,
                        Entry *entry, Outcome outcome, const char *detail)
{
    if (application == NULL) {
        queue_settle(queue, overrides, entry, outcome, detail);
        return;
    }
    application->out--;
    if (outcome == OUTCOME_LOST) {
        LostEntry lost = {{queue->id, entry->id, entry->priority}, *overrides};
        g_array_append_val(application->lost, lost);
        list_join(&application->broker->waiting_applications, &application->waiting_node,
                  application);
        return;
    }
    if (outcome != OUTCOME_RELEASED)
        application->active_at = application->broker->monotonic;
    queue_settle(queue, overrides, entry, outcome, detail);
}

int64_t applications_work(Broker *broker)
{
    int64_t next = INT64_MAX;
    for (GList *node = broker->waiting_applications.head, *after; node != NULL; node = after) {
        Application *application = node->data;
        int64_t left = application->active_at + application->pause - broker->monotonic;
        after = node->next;
        if (application->lost->len > 0) {
            assign_blame(application);
            abandon_step(application);
        } else if (application->out == 0) {
            clear_step(application);
        } else if (left <= 0) {
            if (application->step->len >= application->step_size)
                application->step_size *= 2;
            clear_step(application);
        } else {
            next = MIN(next, left);
            continue;
        }
        list_leave(&broker->waiting_applications, node);
    }
    return next;
}
