/* bridge/server/config_file.h: when and how the configuration file reaches the model. */
#pragma once
#include "bridge/server/server.h"

/* Runtime.apply. A standby keeps the file for when it takes over. */
bool config_file_apply(Runtime *runtime, Settings *settings, HostTable *hosts, GError **error);
/* On SIGHUP; logs the result, perhaps later. */
void config_file_reload(Server *server);

/* Frees what a reload that is under way holds. */
void config_file_cancel_reload(Server *server);
/* Resolves the listeners' hosts, and waits for that. Only while no client is served. */
const HostTable *config_file_resolve_now(Server *server);

/* Called on finding that another process owns the store. */
void config_file_stand_by(Server *server);
/* Applies the file to a broker that has just been loaded, unless the store has a newer one. */
bool config_file_apply_at_start(Server *server, Broker *broker, GError **error);

void config_file_log_warnings(const Settings *settings);
void config_file_log_orphans(const Broker *broker);
