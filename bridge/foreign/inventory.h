/* bridge/foreign/inventory.h: asks a JMS connector, once, what is left on its provider. */
#pragma once
#include "bridge/foreign/foreign_link.h"

typedef struct Inventory Inventory;

/* Gets the connector's message, or else why there is none. The request is then gone. */
typedef void InventoryDone(void *context, const Message *answer, const char *failure);

/* NULL, and no call follows, if the link cannot be asked. */
Inventory *inventory_ask(ForeignBus *engine, InventoryDone *done, void *context, GError **error);
void inventory_cancel(Inventory *inventory);
