/* bridge/admin/admin.h: the operations that the CLI, the HTTP API and the console share, and the
 * socket that the CLI reaches them by. */
#pragma once
#include "bridge/server.h"

/* With `listen`, serves the socket in data_dir. */
Admin *admin_new(Server *server, bool listen, GError **error);
void admin_free(Admin *admin);
