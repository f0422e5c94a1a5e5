/* store/maintenance/repair.h: makes salvaged rows agree, so that a server starts on them and drops
 * no message.
 */
#pragma once
#include "store/maintenance/maintenance.h"

/* `draft` is in a transaction. `file` has at least one bus. */
bool repair_database(Database *draft, const Topology *file, const Limits *limits,
                     StoreLosses *losses, GError **error);
