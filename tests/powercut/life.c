#include "life.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/history/recorder.h"
#include "busmodel/paging/assembly.h"
#include "busmodel/queue/fetch.h"
#include "busmodel/topology/attributes.h"
#include "busmodel/transaction/branch.h"
#include "history.h"
#include "store/maintenance/maintenance.h"

#include <poll.h>
#include <unistd.h>

static const char *const addresses[] = {[PLACE_NEAR] = "near", [PLACE_FAR] = "far?busName=Far"};

typedef struct {
    Consumer consumer;
    GQueue entries, numbers; /* Delivered, and not yet settled. */
} Reader;

static const Life *life;
static Ledger *ledger;
static GRand *random_source;
static Store *store;
static Broker *broker;
static Reader readers[3]; /* By place. */

static bool one_in(int chances)
{
    return g_rand_int_range(random_source, 0, chances) == 0;
}

/* Only a fault of the disk excuses a failure. */
static void require(bool ok, GError **error)
{
    if (ok)
        return;
    bool excused = disk_has_struck() && (*error)->code == BUS_ERROR_SYSTEM &&
                   (life->disk.fault == DISK_ERROR || broker == NULL);
    if (!excused)
        finding("%s", (*error)->message);
    store_close(store);
    disk_cut_power();
}

static void define_buses(void)
{
    Topology *topology = topology_new();
    topology_put(topology, definition_new(DEFINITION_BUS, "Near", "", "Near", ORIGIN_FILE));
    topology_put(topology, definition_new(DEFINITION_BUS, "Far", "", "Far", ORIGIN_FILE));
    topology_put(topology, definition_new(DEFINITION_QUEUE, "Near", "", "near", ORIGIN_FILE));
    topology_put(topology, definition_new(DEFINITION_QUEUE, "Far", "", "far", ORIGIN_FILE));
    topology_put(topology, definition_new(DEFINITION_FOREIGN_BUS, "Near", "", "Far", ORIGIN_FILE));
    /* Rollbacks must not make dead letters. */
    json_auto_t *never = json_integer(UINT16_MAX);
    EACH_VALUE (Definition, definition, topology->definitions)
        if (definition->kind == DEFINITION_QUEUE)
            definition_set(definition, "max_failed_deliveries", never, NULL);
    broker_apply(broker, topology);
}

static Queue *queue_of(Place place)
{
    return place == PLACE_NEAR ? bus_destination(broker_bus(broker, "Near"), "near")->queue
                               : bus_destination(broker_bus(broker, "Far"), "far")->queue;
}

/* An XID is the branch's place in the ledger's ring, and its number. */
static unsigned xid_part(const Branch *branch, int part)
{
    g_auto(GStrv) parts = g_strsplit(branch->xid, ":", 3);
    return (unsigned)g_ascii_strtoull(parts[part], NULL, 16);
}

static void await_read(void)
{
    GError *error = NULL;
    Batch *batch = NULL;
    if (poll(&(struct pollfd){store_event_fd(store), POLLIN, 0}, 1, 60000) == 0)
        finding("a read never ended");
    require(store_collect(store, &batch, &error) <= STORE_COMMITTED, &error);
}

static Message *read_whole(Queue *queue, const Entry *entry)
{
    PageReader reader = {0};
    g_autoptr(Message) head = NULL;
    Message *whole = NULL;
    while ((head = queue_fetch(queue, entry, &reader)) == NULL)
        await_read();
    while (!head->damaged &&
           (whole = pager_join(broker_pager(broker), &reader, head, UINT64_MAX)) == NULL &&
           !head->body->damaged)
        await_read();
    page_reader_release(&reader);
    return whole;
}

static void verify(void)
{
    static uint8_t found[LEDGER_MESSAGES];
    EACH_VALUE (Queue, queue, broker_queues(broker)) {
        QueueCursor cursor = {0};
        for (Entry *entry; (entry = queue_next(queue, &cursor));) {
            g_autoptr(Message) message = read_whole(queue, entry);
            if (message == NULL)
                finding("a body on %s is damaged", queue->label);
            uint32_t number = ledger_number(ledger, message);
            if (found[number] != PLACE_NOWHERE)
                finding("message %u is there twice", number);
            if (queue->xmitq == NULL && queue != queue_of(PLACE_NEAR) &&
                queue != queue_of(PLACE_FAR))
                finding("message %u has strayed to %s", number, queue->label);
            found[number] = queue == queue_of(PLACE_NEAR) ? PLACE_NEAR : PLACE_FAR;
        }
    }
    for (const GList *node = broker_branches(broker)->head; node != NULL; node = node->next)
        found[xid_part(node->data, 2)] = PLACE_NEAR;
    ledger_reconcile(ledger, found);
}

static void start(void)
{
    GError *error = NULL;
    StoreOptions options = {.data_dir = life->folder, .free_disk = life->cramped ? INT64_MAX : 0};
    store = store_open(&options, &error);
    require(store && store_claim(store, &error) == STORE_OWNED, &error);
    Limits limits = LIMITS_DEFAULT;
    limits.cache_memory = 256 << 10;
    broker = broker_new(&limits, (Clock){.wall = 1000});
    require(store_load(store, broker, &error), &error);
    history_configure(broker, &(HistorySettings){.keep_days = 1});
    define_buses();
    verify();
    require(history_agrees(broker, life->folder, &error), &error);
    require(store_flush(store, broker, &error), &error);
}

static void deliver(Consumer *consumer, Entry *entry, Message *message)
{
    Reader *reader = OWNER_OF(consumer, Reader, consumer);
    g_queue_push_tail(&reader->entries, entry);
    g_queue_push_tail(&reader->numbers, GUINT_TO_POINTER(ledger_number(ledger, message)));
    consumer_set_ready(consumer, reader->entries.length < 20);
}

static void attach(Place place)
{
    static const ConsumerCalls calls = {.deliver = deliver};
    GError *error = NULL;
    readers[place].consumer =
        (Consumer){.calls = &calls, .label = "reader", .overrides = POLICY_UNSET};
    require(consumer_attach(&readers[place].consumer, queue_of(place), NULL, &error), &error);
    consumer_set_ready(&readers[place].consumer, true);
}

/* `transaction` may be NULL, in these two. */
static void send_to(Transaction *transaction, Unit *unit, uint32_t number, Place place)
{
    GError *error = NULL;
    g_autoptr(Message) sent = ledger_message(number);
    g_autoptr(Message) message = assembly_spool(broker, sent);
    RouteRequest route_request = {
        .role = ROLE_SEND, .capability = TYPE_QUEUE, .address = addresses[place]};
    if (transaction) {
        require(transaction_send(transaction, &route_request, message, &error), &error);
    } else {
        g_autoptr(Route) route =
            route_resolve(broker_bus(broker, "Near"), NULL, &route_request, &error);
        require(route && publish(route, message, &(Publication){0}, &error), &error);
    }
    unit->moves[unit->count++] = (Move){number, place};
}

static bool take_from(Transaction *transaction, Unit *unit, Place place, uint32_t *number)
{
    Reader *reader = &readers[place];
    Entry *entry = g_queue_pop_head(&reader->entries);
    if (entry == NULL)
        return false;
    *number = GPOINTER_TO_UINT(g_queue_pop_head(&reader->numbers));
    if (transaction)
        transaction_settle(transaction, &reader->consumer, entry, OUTCOME_ACCEPTED);
    else
        consumer_settle(&reader->consumer, entry, OUTCOME_ACCEPTED, NULL);
    consumer_set_ready(&reader->consumer, true);
    unit->moves[unit->count++] = (Move){*number, PLACE_NOWHERE};
    return true;
}

static void do_step(Transaction *transaction, Unit *unit)
{
    Place place = one_in(2) ? PLACE_NEAR : PLACE_FAR;
    uint32_t number;
    g_assert(ledger->messages < LEDGER_MESSAGES);
    if (one_in(2))
        send_to(transaction, unit, ledger->messages++, place);
    else if (take_from(transaction, unit, place, &number) && transaction && place == PLACE_NEAR)
        send_to(transaction, unit, number, PLACE_FAR);
}

static void prepare_branch(Unit *unit)
{
    GError *error = NULL;
    size_t bytes = 0;
    Bus *bus = broker_bus(broker, "Near");
    unsigned slot = ledger->branches_begun++ % LEDGER_BRANCHES;
    Transaction *transaction = transaction_new(bus, NULL, "c", &bytes);
    ledger->branches[slot].count = 0;
    for (int i = 0; i < (UNIT_MOVES - 1) / 2; i++)
        do_step(transaction, &ledger->branches[slot]);
    g_autofree char *xid = g_strdup_printf("1:%08x:%08x", slot, ledger->messages);
    require(branch_prepare(bus, NULL, "c", xid, transaction, &error), &error);
    unit->moves[unit->count++] = (Move){ledger->messages++, PLACE_NEAR};
}

/* The oldest, which may be from an earlier life. */
static void complete_branch(Unit *unit)
{
    GError *error = NULL;
    const Branch *branch = broker_branches(broker)->head->data;
    bool commit = !one_in(4);
    if (commit)
        *unit = ledger->branches[xid_part(branch, 1)];
    unit->moves[unit->count++] = (Move){xid_part(branch, 2), PLACE_NOWHERE};
    g_autofree char *xid = g_strdup(branch->xid);
    if (!branch_complete(broker_bus(broker, "Near"), NULL, xid, commit, &error)) {
        require(error->code == XA_RETRY, &error);
        g_error_free(error);
        unit->count = 0;
    }
}

static void do_unit(void)
{
    Unit unit = {0};
    if (one_in(4)) {
        if (broker_branches(broker)->length > (guint)g_rand_int_range(random_source, 0, 6))
            complete_branch(&unit);
        else
            prepare_branch(&unit);
    } else if (one_in(3)) {
        GError *error = NULL;
        size_t bytes = 0;
        Transaction *transaction = transaction_new(broker_bus(broker, "Near"), NULL, "c", &bytes);
        for (int i = 0; i < UNIT_MOVES / 2; i++)
            do_step(transaction, &unit);
        require(transaction_commit(transaction, &error), &error);
    } else {
        do_step(NULL, &unit);
    }
    ledger_begin(ledger, &unit);
}

static void await_commit(unsigned begun)
{
    GError *error = NULL;
    Batch *batch = NULL;
    while (batch == NULL) {
        if (poll(&(struct pollfd){store_event_fd(store), POLLIN, 0}, 1, 60000) == 0)
            finding("a commit never ended");
        require(store_collect(store, &batch, &error) <= STORE_COMMITTED, &error);
    }
    ledger_confirm(ledger, begun);
    commit_complete(broker_commits(broker), batch);
}

/* As in the server, the model works on while a commit runs. */
static void do_round(void)
{
    unsigned begun = ledger->units_begun;
    store_submit(store, commit_seal(broker_commits(broker)));
    for (int units = g_rand_int_range(random_source, 1, 12); units > 0; units--)
        do_unit();
    await_commit(begun);
    broker_work(broker);
}

void life_run(const Life *wanted, Ledger *shared)
{
    life = wanted;
    ledger = shared;
    random_source = g_rand_new_with_seed(life->disk.seed);
    disk_install(&life->disk, life->folder);
    start();
    attach(PLACE_NEAR);
    attach(PLACE_FAR);
    for (unsigned round = 0; round < life->rounds; round++)
        do_round();

    if (life->closes) {
        GError *error = NULL;
        require(store_flush(store, broker, &error), &error);
        ledger_confirm(ledger, ledger->units_begun);
        require(store_check(&(StoreOptions){.data_dir = life->folder}, &(StoreContents){0}, &error),
                &error);
        store_close(store);
    }
    if (disk_has_struck())
        disk_cut_power();
    _exit(0);
}
