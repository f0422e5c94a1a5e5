/* bridge/console/console.h: HTTP: metrics, health, the JSON API and the console page. */
#pragma once
#include "bridge/admin/admin.h"

typedef struct Console Console;

Console *console_new(Runtime *runtime, Admin *admin);
/* Before the acceptor and the admin are freed. */
void console_free(Console *console);

/* Listens, moves or stops as `settings` says. A failure leaves it as it was. */
bool console_configure(Console *console, const Settings *settings, const HostTable *hosts,
                       GError **error);

/* Fails the requests that are under way. Call it before the acceptor is freed. */
void console_interrupt(Console *console);
