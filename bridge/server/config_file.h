/* bridge/server/config_file.h: when and how the configuration file reaches the model. */
#pragma once
#include "bridge/server/server.h"

/* Runtime.apply. A standby keeps the file for when it takes over. */
bool config_file_apply(Runtime *runtime, Settings *settings, GError **error);
/* On SIGHUP; logs the result. */
void config_file_reload(Server *server);

/* Called on finding that another process owns the store. */
void config_file_stand_by(Server *server);
/* Applies the file to a broker that has just been loaded, unless the store has a newer one. */
bool config_file_apply_at_start(Server *server, Broker *broker, GError **error);

void config_file_log_warnings(const Settings *settings);
void config_file_log_orphans(const Broker *broker);
