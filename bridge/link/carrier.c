#include "bridge/link/carrier.h"
#include "bridge/link/protocol.h"

enum { IDLE_SWEEPS = 4 };

static Carrier *carrier_of(Outlet *outlet)
{
    return OWNER_OF(outlet, Carrier, sender.outlet);
}

/* Only before the connection's first delivery are both ends' counts at rest. */
static void compare_counts(Carrier *carrier, const Connection *connection)
{
    Link *link = carrier->duty.link;
    Counts ours = tally_read(&carrier->tally), theirs;

    if (link->peer->compared || !property_count(connection, KEY_TAKEN, &theirs.taken) ||
        !property_count(connection, KEY_CLOSED, &theirs.closed))
        return;
    link->peer->compared = true;

    if (theirs.closed > link->lanes_closed)
        link_warn(link, OWN_STORE_RESTORED);
    if (theirs.taken < ours.taken) {
        g_autofree char *text = g_strdup_printf(
            "the far bus's store was replaced or restored: it lacks at least %" G_GUINT64_FORMAT
            " messages that it had accepted",
            ours.taken - theirs.taken);
        link_warn(link, text);
    }
    tally_write(&carrier->tally, (Counts){.taken = theirs.taken, .closed = ours.closed});
}

static void on_opened(Outlet *outlet)
{
    Carrier *carrier = carrier_of(outlet);
    Mark marks[PRIORITY_LEVELS];

    if (!property_marks(outlet->endpoint.connection, marks)) {
        const char *why = "the receiver's attach has no valid " KEY_MARKS;
        duty_fail(&carrier->duty, why);
        endpoint_end(&outlet->endpoint, false, "amqp:invalid-field", why);
        return;
    }
    duty_opened(&carrier->duty);
    compare_counts(carrier, outlet->endpoint.connection);
    if (!sender_resume(&carrier->sender, marks))
        link_warn(carrier->duty.link, OWN_STORE_RESTORED);
}

static void on_verdict(Outlet *outlet, Entry *entry, const Verdict *verdict)
{
    Carrier *carrier = carrier_of(outlet);
    if (sender_verdict_once_only(&carrier->sender, entry, verdict)) {
        carrier->duty.failures = 0;
        tally_count_taken(&carrier->tally);
    }
}

void carrier_ended(Carrier *carrier, Ending ending, const pn_condition_t *why)
{
    sender_clear(&carrier->sender);
    carrier->duty.link->lanes_attached--;
    duty_ended(&carrier->duty, ending, why);
}

static void on_ended(Outlet *outlet, Ending ending, const pn_condition_t *why, GError **error)
{
    Carrier *carrier = carrier_of(outlet);
    tally_clear(&carrier->tally);
    waiter_cancel(&carrier->closing);
    carrier_ended(carrier, ending, why);
}

static const OutletCalls ONCE_ONLY_CALLS = {.prepare = sender_prepare_once_only,
                                            .verdict = on_verdict,
                                            .opened = on_opened,
                                            .ended = on_ended};

pn_link_t *carrier_attach(Carrier *carrier, const OutletCalls *calls, const FarNode *target)
{
    Duty *duty = &carrier->duty;
    Outlet *outlet = &carrier->sender.outlet;
    pn_link_t *link = duty_attach(duty, &outlet->endpoint, true, target->link_name);
    g_autoptr(GError) error = NULL;

    pn_terminus_set_address(pn_link_source(link), duty->link->foreign->bus->name);
    pn_terminus_set_address(pn_link_target(link), target->address);
    if (target->capability != NULL)
        terminus_add_capability(pn_link_target(link), target->capability);

    sender_bind(&carrier->sender, calls, duty->link->peer->connection, link,
                duty->link->kind->max_window);
    outlet->consumer.label = duty->label;
    duty->link->lanes_attached++;
    if (outlet_start(outlet, carrier->lane->queue, NULL, &error))
        return link;
    duty_fail(duty, error->message);
    endpoint_end(&outlet->endpoint, false, NULL, NULL);
    return NULL;
}

static void start_once_only(Carrier *carrier)
{
    const Lane *lane = carrier->lane;
    const Link *owner = carrier->duty.link;
    FarNode target = {.address = lane->address, .capability = lane->is_topic ? "topic" : "queue"};
    pn_link_t *link = carrier_attach(carrier, &ONCE_ONLY_CALLS, &target);
    if (link == NULL)
        return;

    tally_init(&carrier->tally, owner->foreign->bus, owner->foreign->name, TALLY_SENDER);
    pn_data_t *properties = pn_link_properties(link);
    property_put_text(properties, KEY_RUN, owner->links->server->broker->run);
    property_put_text(properties, KEY_NAME, lane->far_name);
    property_put_text(properties, KEY_BUS, lane->far_bus);
    property_put_count(properties, KEY_CLOSED, owner->lanes_closed);
    pn_link_open(link);
}

/* Past its limit of links the far side would close the connection, each time again. Ours stands in
 * for that limit, with room left for the far side's own lanes. */
static bool is_crowded(const Link *link)
{
    return link->lanes_attached >= MAX(link->links->server->broker->limits.links / 4, 1);
}

static void start(Duty *duty)
{
    Carrier *carrier = OWNER_OF(duty, Carrier, duty);
    if (is_crowded(duty->link))
        duty_retry(duty);
    else if (duty->link->kind->native)
        start_once_only(carrier);
    else
        push_start(carrier);
}

static void carrier_free(Duty *duty)
{
    Carrier *carrier = OWNER_OF(duty, Carrier, duty);
    duty_clear(duty);
    carrier->lane->carrier = NULL;
    g_free(carrier);
}

static void describe(const Duty *duty, json_t *row)
{
    const Carrier *carrier = OWNER_OF(duty, Carrier, duty);
    if (duty->working && duty->error == NULL && queue_depth(carrier->lane->queue) > 0 &&
        carrier->sender.in_flight == 0 && pn_link_credit(duty->endpoint->link) <= 0)
        json_object_update_new(row, json_pack("{ssss}", "state", "blocked", "last_error",
                                              "the far side has no room for more"));
}

static const DutyCalls CARRIER_CALLS = {.start = start, .free = carrier_free, .describe = describe};

static void retire(Carrier *carrier)
{
    Lane *lane = carrier->lane;
    if (carrier->duty.endpoint != NULL)
        endpoint_end(carrier->duty.endpoint, true, NULL, NULL);
    carrier_free(&carrier->duty);
    lane_delete(lane);
}

/* The far side now forgets its marks, which is safe because no crash can bring an entry back. */
static void on_removals_committed(Waiter *waiter)
{
    Carrier *carrier = OWNER_OF(waiter, Carrier, closing);
    if (carrier->lane->queue->enqueued != carrier->enqueued)
        return;
    carrier->duty.link->lanes_closed++;
    retire(carrier);
}

void carrier_new(Link *link, Lane *lane)
{
    Carrier *carrier = g_new0(Carrier, 1);
    carrier->lane = lane;
    carrier->closing.wake = on_removals_committed;
    lane->carrier = carrier;
    duty_init(&carrier->duty, &CARRIER_CALLS, link, g_strdup_printf("lane '%s'", lane->address),
              NULL);
}

static void sweep(Carrier *carrier, bool crowded)
{
    const Queue *queue = carrier->lane->queue;

    if (carrier->closing.list != NULL)
        return;
    bool idle = queue_depth(queue) == 0 && queue->enqueued == carrier->enqueued;
    carrier->enqueued = queue->enqueued;
    carrier->idle_sweeps = idle ? carrier->idle_sweeps + 1 : 0;
    if (queue_depth(queue) > 0 || (carrier->idle_sweeps < IDLE_SWEEPS && !crowded))
        return;

    if (!carrier->duty.link->kind->native) {
        retire(carrier);
    } else if (carrier->duty.working) {
        Counts counts = tally_read(&carrier->tally);
        counts.closed++;
        tally_write(&carrier->tally, counts);
        broker_after_commit(queue->bus->broker, &carrier->closing);
    }
}

void carriers_sweep(Link *link)
{
    bool crowded = is_crowded(link);
    for (GList *at = link->duties.head, *next; at != NULL; at = next) {
        Duty *duty = at->data;
        next = at->next;
        if (duty->calls == &CARRIER_CALLS)
            sweep(OWNER_OF(duty, Carrier, duty), crowded);
    }
}
