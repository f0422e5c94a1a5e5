#include "busmodel/broker/apply.h"
#include "busmodel/broker/back_pressure.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/local_forwarder.h"
#include "busmodel/foreign/publication_filter.h"
#include "busmodel/history/recorder.h"
#include "busmodel/mapping/mapping.h"
#include "busmodel/mapping/proxy.h"
#include "busmodel/migration/move.h"
#include "busmodel/paging/budget.h"
#include "busmodel/paging/conversion.h"
#include "busmodel/paging/pager.h"
#include "busmodel/paging/spool.h"
#include "busmodel/queue/discard.h"
#include "busmodel/queue/dispatch.h"
#include "busmodel/queue/poison.h"
#include "busmodel/queue/timers.h"
#include "busmodel/queue/transfer.h"
#include "busmodel/routing/dead_letter.h"
#include "busmodel/routing/subscription.h"
#include "busmodel/transaction/branch.h"
#include "busmodel/transaction/transaction.h"

enum { SWEEP_MS = 1000 };

static void on_xmitq_added(TransmissionQueue *xmitq)
{
    const BrokerHooks *hooks = &xmitq->first_hop->bus->broker->hooks;
    forwarder_start(xmitq);
    if (hooks->xmitq_added != NULL)
        hooks->xmitq_added(hooks->context, xmitq);
}

static void on_subscription_changed(Subscription *subscription, bool added)
{
    if (!added)
        proxy_clear(subscription);
    interest_count(subscription, added);
}

Broker *broker_new(const Limits *limits, Clock now)
{
    static const ExceptionHandler EXCEPTIONS = {.dead_letter = dead_letter_entry,
                                                .copy_expired = dead_letter_copy_expired};
    Broker *broker = g_new(Broker, 1);
    *broker = (Broker){
        .limits = *limits,
        .commits = commit_pipeline_new(),
        .budget = g_new(MemoryBudget, 1),
        .exceptions = &EXCEPTIONS,
        .xmitq_added = on_xmitq_added,
        .subscription_changed = on_subscription_changed,
        .marks_in_use = name_table_new(NULL, NULL),
        .topology = topology_new(),
        .orphans = g_ptr_array_new(),
        .orphan_was_empty = g_array_new(FALSE, TRUE, sizeof(bool)),
        .generation = 1,
        .buses = name_table_new(NULL, NULL),
        .temporaries = name_table_new(NULL, NULL),
        .queues = g_hash_table_new(g_int64_hash, g_int64_equal),
        .records = name_table_new(g_free, (GDestroyNotify)g_hash_table_unref),
        .applications = g_hash_table_new(g_int64_hash, g_int64_equal),
        .timers = timers_new(),
        .matches = g_ptr_array_new(),
    };
    *broker->budget = (MemoryBudget){.limits = &broker->limits, .commits = broker->commits};
    broker->branches = branches_new(broker);
    broker->publication_filter = publication_filter_new(broker);
    broker->pager = pager_new(broker);
    broker->spool = spool_new(broker);
    broker->conversions = conversions_new(broker);
    broker_set_time(broker, now);
    return broker;
}

void broker_free(Broker *broker)
{
    if (broker == NULL)
        return;
    /* Deleting everything frees it; the batch that would make that last is never committed. */
    broker->hooks = (BrokerHooks){0};
    broker->trace = NULL;
    history_configure(broker, NULL);
    spool_close(broker->spool);
    conversions_free(broker->conversions);
    broker_build(broker, topology_new());
    discard_clear(broker);
    branches_free(broker->branches);
    moves_free(broker);
    dead_letters_resume(broker);

    publication_filter_free(broker->publication_filter);
    g_hash_table_unref(broker->marks_in_use);
    commit_pipeline_free(broker->commits);
    topology_free(broker->topology);
    g_ptr_array_unref(broker->orphans);
    g_array_unref(broker->orphan_was_empty);
    g_hash_table_unref(broker->buses);
    g_hash_table_unref(broker->temporaries);
    g_hash_table_unref(broker->queues);
    g_hash_table_unref(broker->records);
    g_hash_table_unref(broker->applications);
    timers_free(broker->timers);
    g_ptr_array_unref(broker->matches);
    pager_free(broker->pager);
    spool_free(broker->spool);
    g_free(broker->budget);
    g_free(broker->identity);
    g_free(broker->incarnation);
    g_free(broker);
}

void broker_set_time(Broker *broker, Clock now)
{
    broker->now = now.wall;
    broker->monotonic = now.monotonic;
}

void broker_set_limits(Broker *broker, const Limits *limits)
{
    broker->limits = *limits;
}

static void sweep(Broker *broker)
{
    if (!timers_expire(broker))
        return;
    /* Just after each whole second, as expiry counts in those. */
    broker->next_sweep = broker->monotonic + SWEEP_MS - broker->now % SWEEP_MS;
    queues_sweep(broker);
    back_pressure_watch(broker);
    consumers_sweep(broker);
    subscriptions_sweep(broker);
    transactions_sweep(broker);
    branches_sweep(broker);
    forwarders_sweep(broker);
    mappings_start(broker);
    transfers_resume(broker, true);
    broker_release_orphans(broker);
    conversions_sweep(broker->conversions);
    pager_sweep(broker->pager);
}

bool broker_is_busy(const Broker *broker)
{
    return broker->busy.length > 0;
}

int64_t broker_work(Broker *broker)
{
    if (broker->monotonic >= broker->next_sweep)
        sweep(broker);
    int64_t next_delay = timers_work(broker);
    applications_work(broker);
    dead_letters_resume(broker);
    mappings_pass_changes(broker);
    moves_work(broker);
    dispatch_busy_queues(broker);
    ConversionProgress converting = conversions_work(broker->conversions);
    transfers_resume(broker, converting == CONVERSIONS_ONE_ENDED);
    discard_some(broker);
    branches_load(broker);
    int64_t next_pause = applications_work(broker);
    return broker_is_busy(broker) || converting != CONVERSIONS_WAIT
               ? 0
               : CLAMP(broker->next_sweep - broker->monotonic, 0, MIN(next_delay, next_pause));
}
