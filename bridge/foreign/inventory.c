#include "bridge/foreign/inventory.h"
#include "bridge/amqp/incoming_link.h"
#include "bridge/foreign/managed_link.h"

#define SOURCE_INVENTORY "$inventory"

enum { PATIENCE_TICKS = 30 };

struct Inventory {
    ManagedLink managed;
    IncomingLink incoming;
    InventoryDone *done; /* NULL once it is answered or cancelled; the next tick frees it. */
    void *context;
    unsigned ticks;
};

static void finish(Inventory *inventory, const Message *answer, const char *failure)
{
    InventoryDone *done = inventory->done;
    inventory->done = NULL;
    if (done != NULL)
        done(inventory->context, answer, failure);
}

static void on_message(IncomingLink *incoming, Message *message, Delivery *delivery)
{
    incoming_link_accept(incoming, delivery, false);
    finish(OWNER_OF(incoming, Inventory, incoming), message, NULL);
}

static void on_ended(IncomingLink *incoming, DetachCause cause, const Condition *why)
{
    Inventory *inventory = OWNER_OF(incoming, Inventory, incoming);
    managed_link_ended(&inventory->managed, cause, why);
    finish(inventory, NULL, inventory->managed.error ? inventory->managed.error : "the link ended");
}

static void start(ManagedLink *managed)
{
    static const IncomingLinkCalls CALLS = {.message = on_message, .ended = on_ended};
    Inventory *inventory = OWNER_OF(managed, Inventory, managed);
    if (inventory->done == NULL)
        return;
    Attach attach = managed_link_attach(managed, &inventory->incoming.link, false, NULL);
    attach.source.address = attach.target.address = SOURCE_INVENTORY;
    incoming_link_bind(&inventory->incoming, &CALLS, managed_link_connection(managed), &attach);
    inventory->incoming.control = true;
    incoming_link_open(&inventory->incoming);
}

static void inventory_free(ManagedLink *managed)
{
    Inventory *inventory = OWNER_OF(managed, Inventory, managed);
    finish(inventory, NULL, "the connector did not answer");
    managed_link_clear(managed);
    g_free(inventory);
}

static void tick(ManagedLink *managed)
{
    Inventory *inventory = OWNER_OF(managed, Inventory, managed);
    if (inventory->done == NULL || ++inventory->ticks > PATIENCE_TICKS)
        inventory_free(managed);
}

Inventory *inventory_ask(ForeignBus *engine, InventoryDone *done, void *context, GError **error)
{
    static const ManagedLinkCalls CALLS = {.start = start, .free = inventory_free, .tick = tick};
    ForeignLink *link = engine->foreign_link;

    if (link == NULL || !foreign_link_is_up(link) || link->peer->engine == NULL) {
        bus_fail(error, BUS_ERROR_NOT_FOUND, "%s",
                 engine->connected ? "the connector is too old to tell"
                                   : "the connector is not connected");
        return NULL;
    }
    Inventory *inventory = g_new(Inventory, 1);
    *inventory = (Inventory){.done = done, .context = context};
    g_autofree char *label = g_strdup_printf("inventory %p", (void *)inventory);
    managed_link_init(&inventory->managed, &CALLS, link, label);
    return inventory;
}

void inventory_cancel(Inventory *inventory)
{
    inventory->done = NULL;
}
