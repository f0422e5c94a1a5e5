#include "busmodel/queue/poison.h"
#include "busmodel/bus/state.h"

enum {
    GATHER_MS = 50,
    PAUSE_FIRST_MS = 250,
    PAUSE_FIRST_MAX_MS = 1000,
    PAUSE_BRIEF_MS = 2000,
    PAUSE_MAX_MS = 600000,
};

typedef enum { CLEARED, SUSPECTED, PRIME } Suspicion;

typedef struct {
    EntryRef ref;
    Suspicion suspicion;
    bool goes_first; /* It was found behind others, so it would never be out alone. */

    bool is_out; /* In somebody's step. */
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
    bool crash_together;     /* Several of the queue's connections do. */
    const Application *sole; /* Then, the one that it serves; or NULL. */

    Queue *queue;
    GArray *lost; /* LostEntry, from all connections of the loss that is being gathered. */
    guint lost_connections;
    int64_t gathered_at; /* Monotonic. */
    GList loss_node;
} PoisonSearch;

typedef struct {
    EntryRef ref;
    Policy overrides;
    bool alone;                /* On its connection. */
    bool in_step, behind_step; /* It was in the connection's step, or went out before that began. */
    int64_t silence;           /* The milliseconds since the connection was last active. */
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

static PoisonSearch *search_of(Queue *queue)
{
    if (queue->search == NULL) {
        queue->search = g_new(PoisonSearch, 1);
        *queue->search = (PoisonSearch){
            .suspects = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
            .least_pause = PAUSE_FIRST_MS,
            .most_pause = PAUSE_FIRST_MAX_MS,
            .queue = queue,
            .lost = g_array_new(FALSE, FALSE, sizeof(LostEntry))};
    }
    return queue->search;
}

static Suspect *set_suspicion(Queue *queue, EntryRef ref, Suspicion suspicion)
{
    PoisonSearch *search = queue->search;
    Suspect *suspect = suspect_of(queue, ref.entry);
    if (suspect == NULL) {
        suspect = g_memdup2(&(Suspect){.ref = ref}, sizeof(Suspect));
        g_hash_table_insert(search->suspects, &suspect->ref.entry, suspect);
    }

    search->suspected += (suspicion != CLEARED) - (suspect->suspicion != CLEARED);
    suspect->suspicion = suspicion;
    suspect->is_out = false;
    suspect->goes_first &= suspicion == PRIME;

    if (suspicion == PRIME)
        list_join(&search->primes, &suspect->prime_node, suspect);
    else
        list_leave(&search->primes, &suspect->prime_node);
    return suspect;
}

bool poison_gathers_loss(const Queue *queue)
{
    return queue->search != NULL && queue->search->lost->len > 0;
}

void poison_search_end(Queue *queue)
{
    if (queue->search == NULL)
        return;
    list_leave(&queue->bus->broker->losses, &queue->search->loss_node);
    g_array_unref(queue->search->lost);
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
    if (g_hash_table_size(queue->search->suspects) == 0 && !poison_gathers_loss(queue))
        poison_search_end(queue);
}

void poison_note_dead_letter(Queue *queue, const Entry *entry)
{
    if (suspicion_of(queue, entry->id) == PRIME && !poison_gathers_loss(queue))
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
    for (guint i = 0; i < application->sole_at->len; i++) {
        Queue *queue =
            broker_queue(application->broker, g_array_index(application->sole_at, uint64_t, i));
        if (queue != NULL && queue->search != NULL && queue->search->sole == application) {
            queue->search->sole = NULL;
            consumers_refresh(queue);
        }
    }
    g_array_set_size(application->sole_at, 0);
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

bool poison_holds_back(const Consumer *consumer)
{
    const Application *application = consumer->application;
    const PoisonSearch *search = consumer->queue->search;
    return application != NULL && (application->paused || (search != NULL && search->sole != NULL &&
                                                           search->sole != application));
}

bool poison_admit_suspect(Consumer *consumer, const Entry *entry)
{
    Application *application = consumer->application;
    const Queue *queue = consumer->queue;
    Suspicion suspicion = suspicion_of(queue, entry->id);
    if (poison_gathers_loss(queue))
        return false;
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
    return true;
}

void poison_note_delivery(Consumer *consumer, const Entry *entry)
{
    Application *application = consumer->application;
    application->out++;
    application->active_at = application->broker->monotonic;
    PoisonSearch *search = consumer->queue->search;
    if (search == NULL)
        return;
    if (search->crash_together && search->suspected > 0 && search->sole == NULL) {
        search->sole = application;
        g_array_append_val(application->sole_at, consumer->queue->id);
        watch(application, search);
        consumers_refresh(consumer->queue);
    }
    Suspect *suspect = suspect_of(consumer->queue, entry->id);
    if (suspect == NULL || suspect->suspicion == CLEARED)
        return;
    suspect->is_out = true;
    g_array_append_val(application->step, suspect->ref);
    watch(application, search);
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
    if (consumer->browser || !poison_holds_back(consumer))
        return false;
    return (consumer->application->paused ? consumer->application : consumer->queue->search->sole)
               ->pause <= PAUSE_BRIEF_MS;
}

/* Assigning blame. */

/* A loss, as one queue sees it. */
typedef struct {
    guint count;
    guint in_steps; /* 0 if the pauses are too short to prove anything. */
    guint unproven; /* Those outside a step that had not outlived a pause. */
    int64_t silence;
} LossSummary;

static bool had_outlived_pause(const PoisonSearch *search, const LostEntry *lost)
{
    return lost->behind_step || lost->silence >= pause_of(search);
}

static LossSummary summarise(const PoisonSearch *search)
{
    LossSummary loss = {.count = search->lost->len};
    for (guint i = 0; i < loss.count; i++) {
        const LostEntry *lost = &g_array_index(search->lost, LostEntry, i);
        loss.in_steps += lost->in_step && pause_is_proof(search);
        loss.unproven += !lost->in_step && !had_outlived_pause(search, lost);
        if (!lost->in_step && !lost->behind_step)
            loss.silence = MAX(loss.silence, lost->silence);
    }
    return loss;
}

static Outcome judge(Queue *queue, const Entry *entry, const LostEntry *lost,
                     const LossSummary *loss)
{
    Policy policy = lost->overrides;
    policy_inherit(&policy, &queue->policy);
    bool singled_out = lost->in_step && loss->in_steps == 1 && loss->unproven == 0;
    /* Other queues' messages may always be out with it. Under strict_order, so may older ones. */
    bool confirmed = singled_out && suspicion_of(queue, entry->id) == PRIME &&
                     (loss->count == 1 || policy.strict_order > 0);
    if (confirmed || (loss->count == 1 && lost->alone)) {
        set_suspicion(queue, lost->ref, PRIME);
        return OUTCOME_FAILED;
    }
    if (singled_out)
        set_suspicion(queue, lost->ref, PRIME)->goes_first = true;
    else if (lost->in_step || (entry_delivery_count(entry) > 0 &&
                               (loss->in_steps == 0 || !had_outlived_pause(queue->search, lost))))
        set_suspicion(queue, lost->ref, SUSPECTED);
    return OUTCOME_INTERRUPTED;
}

static void adjust_pause(PoisonSearch *search, const LossSummary *loss, bool lengthen)
{
    if (loss->in_steps == 0 && loss->silence > 0)
        search->time_to_fail = loss->silence;
    if (lengthen) {
        search->least_pause = MIN(search->least_pause * 3 / 2, PAUSE_MAX_MS);
        search->most_pause = MIN(search->most_pause * 4, PAUSE_MAX_MS);
    }
}

static void assign_blame(PoisonSearch *search)
{
    Queue *queue = search->queue;
    const LostEntry *all = (const LostEntry *)search->lost->data;
    LossSummary loss = summarise(search);
    bool in_vain = g_hash_table_size(search->suspects) > 0;
    g_autofree Outcome *outcomes = g_new(Outcome, loss.count);
    for (guint i = 0; i < loss.count; i++) {
        outcomes[i] = judge(queue, queue_find_at(queue, all[i].ref.priority, all[i].ref.entry),
                            &all[i], &loss);
        in_vain &= outcomes[i] != OUTCOME_FAILED;
    }
    adjust_pause(search, &loss, in_vain);
    search->crash_together |= search->lost_connections > 1;
    search->lost_connections = 0;
    list_leave(&queue->bus->broker->losses, &search->loss_node);

    /* Settling can end the search. */
    g_autoptr(GArray) settled = search->lost;
    search->lost = g_array_new(FALSE, FALSE, sizeof(LostEntry));
    if (g_hash_table_size(search->suspects) == 0)
        poison_search_end(queue);
    for (guint i = 0; i < settled->len; i++)
        queue_settle(queue, &all[i].overrides,
                     queue_find_at(queue, all[i].ref.priority, all[i].ref.entry), outcomes[i],
                     NULL);
    consumers_refresh(queue);
}

/* Hands what the application lost to each queue, and gives up its step, which proved nothing. */
static void report_loss(Application *application)
{
    Broker *broker = application->broker;
    g_autoptr(GHashTable) counted =
        application->lost->len > 0 ? g_hash_table_new(NULL, NULL) : NULL;
    for (guint i = 0; i < application->lost->len; i++) {
        LostEntry lost = g_array_index(application->lost, LostEntry, i);
        Queue *queue = broker_queue(broker, lost.ref.queue);
        if (queue == NULL)
            continue;
        const Suspect *suspect = suspect_of(queue, lost.ref.entry);
        lost.alone = application->lost->len == 1;
        lost.in_step = suspect != NULL && suspect->is_out;
        lost.behind_step = !lost.in_step && application->step->len > 0;
        lost.silence = broker->monotonic - application->active_at;
        PoisonSearch *search = search_of(queue);
        if (search->lost->len == 0)
            search->gathered_at = broker->monotonic + GATHER_MS;
        search->lost_connections += g_hash_table_add(counted, queue);
        g_array_append_val(search->lost, lost);
        list_join(&broker->losses, &search->loss_node, search);
    }
    g_array_set_size(application->lost, 0);
    for (guint i = 0; i < application->step->len; i++) {
        EntryRef ref = g_array_index(application->step, EntryRef, i);
        Suspect *suspect = suspect_of(broker_queue(broker, ref.queue), ref.entry);
        if (suspect != NULL)
            suspect->is_out = false;
    }
    end_pause(application);
}

void application_init(Application *application, Broker *broker)
{
    *application = (Application){.broker = broker,
                                 .id = ++broker->last_application,
                                 .step_size = 1,
                                 .step = g_array_new(FALSE, FALSE, sizeof(EntryRef)),
                                 .sole_at = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                                 .lost = g_array_new(FALSE, FALSE, sizeof(LostEntry))};
    g_hash_table_insert(broker->applications, &application->id, application);
}

void application_clear(Application *application)
{
    report_loss(application);
    list_leave(&application->broker->waiting_applications, &application->waiting_node);
    g_hash_table_remove(application->broker->applications, &application->id);
    g_array_unref(application->step);
    g_array_unref(application->sole_at);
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
        LostEntry lost = {.ref = {queue->id, entry->id, entry->priority}, .overrides = *overrides};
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
            report_loss(application);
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
    for (GList *node = broker->losses.head, *after; node != NULL; node = after) {
        PoisonSearch *search = node->data;
        const Queue *queue = search->queue;
        after = node->next;
        if (search->gathered_at > broker->monotonic &&
            queue->taken > queue_hidden_count(queue) + search->lost->len)
            next = MIN(next, search->gathered_at - broker->monotonic);
        else
            assign_blame(search);
    }
    return next;
}
