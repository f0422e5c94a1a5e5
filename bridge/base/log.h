/* bridge/base/log.h: one line an event on stderr. Every layer logs through GLib: g_debug, g_message
 * (info), g_warning and g_critical (error). Users' text needs no escaping by the caller. */
#pragma once
#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* May be called again to change the settings. */
void log_configure(GLogLevelFlags level, bool json);

/* For a server: from now on, lines that nobody reads are queued, then dropped and counted. */
void log_never_block(void);
/* Waits briefly for queued lines to be read, and returns whether they were. Runs at exit too. */
bool log_flush(void);

/* Keeps each line from now on, until they are taken as an array; NULL if none were being kept. */
void log_start_copying(void);
json_t *log_take_copies(void);

/* An event on a connection. `link` may be NULL. */
void log_connection(GLogLevelFlags level, uint64_t connection, const char *link, const char *format,
                    ...) G_GNUC_PRINTF(4, 5);

/* `text` with control characters and invalid UTF-8 escaped, safe for a terminal. */
char *log_escape(const char *text);
