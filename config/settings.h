/* config/settings.h: a configuration file, read and checked. Paths in it are absolute. */
#pragma once
#include "busmodel/base/configured_limits.h"
#include "busmodel/base/host_port.h"
#include "busmodel/topology/dialect.h"
#include "busmodel/topology/topology.h"

typedef struct {
    char *url;
    HostPort address;
    char *bus; /* Always set, except by settings_load_location. */
    const ListenerDialect *dialect;
    bool anonymous;  /* It admits clients without login even when users exist. */
    json_t *origins; /* An array, or NULL. */
    TlsSettings tls;
} ListenerSettings;

typedef struct {
    char *path;
    char *data_dir;
    char *store;   /* A PostgreSQL URL, or NULL. */
    HostPort http; /* No host when it is off. */
    TlsSettings http_tls;
    GPtrArray *listeners; /* ListenerSettings. */
    json_t *login;        /* See login_settings.h. Empty when only the location was read. */
    Limits limits;
    HistorySettings history;
    GLogLevelFlags log_level;
    bool log_json;
    Topology *topology;
    char *warnings; /* Lines "FILE:LINE:COLUMN: warning: …"; may be empty. */
} Settings;

/* On failure the error holds every mistake, each as "FILE:LINE:COLUMN: error: …". */
Settings *settings_load(const char *path, GError **error);
/* The same for text in memory. `path` names it in messages, and anchors relative paths. */
Settings *settings_parse(const char *path, Bytes text, GError **error);
/* Only data_dir, store, listeners and limits, so that commands still reach a running server while
 * the rest of its file has mistakes. */
Settings *settings_load_location(const char *path, GError **error);
void settings_free(Settings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, settings_free)

/* A whole file that loads back to `settings` with `topology` in place of its own. */
char *settings_export(const Settings *settings, const Topology *topology);

/* Adds `buses` to `file`, which holds the other keys, and writes it. Orphans appear where another
 * definition needs them. */
char *settings_export_with_buses(json_t *file, const Topology *topology);

/* A JSON Schema for the file. */
json_t *settings_schema(void);
