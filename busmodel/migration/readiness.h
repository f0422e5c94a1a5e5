/* busmodel/migration/readiness.h: what is left on an old bus, and whether it is safe to stop. */
#pragma once
#include "busmodel/bus/bus.h"

/* A report that says "safe" until an old bus is added. docs/migration.md has its members. */
json_t *readiness_new(void);

/* `inventories` has an object for each engine: what its connector sent (docs/link-protocol.md), or
 * only "unseen" if it could not be asked. */
void readiness_add(json_t *report, const ForeignBus *old_bus, const json_t *inventories);
