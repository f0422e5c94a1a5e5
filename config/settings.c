/* The top level of the file: storage, listeners, HTTP, logging and limits. */
#include "config/settings.h"
#include "config/file.h"
#include "config/reader.h"

static const Shape TOP = {
    "the file", {TOP_KEYS}, 0, {"buses", "listeners", "http_tls", "limits", "history", "login"}};
static const Shape LISTENER = {"a listener", {LISTENER_KEYS, TLS_KEYS}, 0, {NULL}};
static const Shape HTTP_TLS = {"http_tls", {TLS_KEYS}, 0, {NULL}};
static const Shape HISTORY = {"history", {HISTORY_KEYS}, 0, {NULL}};
static const Shape LIMITS = {"limits", {LIMIT_KEYS}, 0, {NULL}};

static const char *text_in(const json_t *values, const char *key)
{
    return json_string_value(json_object_get(values, key));
}

static void tls_clear(TlsSettings *tls)
{
    g_free(tls->certificate_file);
    g_free(tls->key_file);
    g_free(tls->ca_file);
}

static void listener_free(void *pointer)
{
    ListenerSettings *listener = pointer;
    g_free(listener->url);
    g_free(listener->bus);
    json_decref(listener->origins);
    host_port_clear(&listener->address);
    tls_clear(&listener->tls);
    g_free(listener);
}

void settings_free(Settings *settings)
{
    if (settings == NULL)
        return;
    g_free(settings->path);
    g_free(settings->data_dir);
    g_free(settings->store);
    g_free(settings->warnings);
    g_strfreev(settings->history.properties);
    host_port_clear(&settings->http);
    tls_clear(&settings->http_tls);
    g_ptr_array_unref(settings->listeners);
    json_decref(settings->login);
    topology_free(settings->topology);
    g_free(settings);
}

static TlsSettings read_tls(Reader *reader, const YamlNode *map, const json_t *values, bool needed)
{
    if (needed &&
        !(json_object_get(values, "certificate_file") && json_object_get(values, "key_file")))
        report_add(reader->errors, map->position, NULL, "TLS needs certificate_file and key_file");
    return (TlsSettings){
        .certificate_file = g_strdup(text_in(values, "certificate_file")),
        .key_file = g_strdup(text_in(values, "key_file")),
        .ca_file = g_strdup(text_in(values, "ca_file")),
    };
}

/* `taken` holds the line of each address seen. */
static void claim_address(Reader *reader, GHashTable *taken, const HostPort *address,
                          FilePosition position)
{
    char *key = host_port_format(address);
    unsigned line = GPOINTER_TO_UINT(g_hash_table_lookup(taken, key));
    if (line)
        report_add(reader->errors, position, NULL, "%s is already used on line %u", key, line);
    g_hash_table_insert(taken, key, GUINT_TO_POINTER(position.line));
}

static void choose_bus(Reader *reader, const YamlNode *entry, ListenerSettings *listener,
                       const GPtrArray *buses)
{
    if (buses->len == 0)
        return;
    Suggestion suggestion = {.wanted = listener->bus};
    if (listener->bus == NULL) {
        if (buses->len > 1)
            report_add(reader->errors, entry->position, NULL,
                       "a listener needs the key 'bus' when there are several buses");
        listener->bus = g_strdup(buses->pdata[0]);
        return;
    }
    for (guint i = 0; i < buses->len; i++) {
        if (strcmp(buses->pdata[i], listener->bus) == 0)
            return;
        suggestion_offer(&suggestion, buses->pdata[i]);
    }
    g_autofree char *hint = suggestion_hint(&suggestion);
    report_add(reader->errors, reader_position(entry, "bus"), hint,
               "a listener names unknown bus %s", report_quote(reader->errors, listener->bus));
}

static ListenerSettings *add_listener(Settings *settings, const char *url, const char *bus)
{
    ListenerSettings *listener = g_new0(ListenerSettings, 1);
    listener->dialect = dialect_named(NULL);
    listener->url = g_strdup(url);
    listener->bus = g_strdup(bus);
    host_port_parse_url(url, &listener->address, NULL);
    g_ptr_array_add(settings->listeners, listener);
    return listener;
}

static void read_listener(Reader *reader, const YamlNode *entry, Settings *settings,
                          const GPtrArray *buses, GHashTable *taken)
{
    if (!reader_expect_map(reader, entry, LISTENER.what, "url"))
        return;
    json_auto_t *values = reader_map(reader, entry, &LISTENER);
    const char *url = text_in(values, "url");
    if (json_object_get(values, "url") == NULL)
        report_add(reader->errors, entry->position, NULL, "a listener needs the key 'url'");

    ListenerSettings *listener = add_listener(settings, url ? url : "", text_in(values, "bus"));
    listener->dialect = dialect_named(text_in(values, "dialect"));
    listener->anonymous = json_is_true(json_object_get(values, "anonymous"));
    listener->origins = json_incref(json_object_get(values, "origins"));
    listener->tls = read_tls(reader, entry, values, listener->address.tls);
    if (!json_is_null(json_object_get(values, "bus")))
        choose_bus(reader, entry, listener, buses);
    if (url == NULL) {
        g_ptr_array_set_size(settings->listeners, (int)settings->listeners->len - 1);
        return;
    }
    claim_address(reader, taken, &listener->address, reader_position(entry, "url"));
    if (listener->origins && !listener->address.websocket)
        report_add(reader->errors, reader_position(entry, "url"),
                   "start the url with ws:// or wss://",
                   "a listener has origins but does not use WebSocket");
    const TlsSettings *tls = &listener->tls;
    if (!listener->address.tls && (tls->certificate_file || tls->key_file || tls->ca_file))
        report_add(reader->errors, reader_position(entry, "url"),
                   listener->address.websocket ? "start the url with wss://"
                                               : "start the url with amqps://",
                   "a listener has TLS files but does not use TLS");
}

static void read_listeners(Reader *reader, const YamlNode *list, Settings *settings,
                           const GPtrArray *buses, GHashTable *taken)
{
    if (list == NULL || list->type == NODE_NULL) {
        add_listener(settings, DEFAULT_LISTENER_URL, buses->len ? buses->pdata[0] : NULL);
    } else if (reader_expect_list(reader, list)) {
        for (const YamlNode *entry = list->first; entry; entry = entry->next)
            read_listener(reader, entry, settings, buses, taken);
    }
}

static void read_http(Reader *reader, const YamlNode *root, const json_t *top, Settings *settings,
                      GHashTable *taken)
{
    const char *text = text_in(top, "http");
    FilePosition position = reader_position(root, "http");
    g_autoptr(GError) error = NULL;
    if (text && host_port_parse(text, &settings->http, &error))
        claim_address(reader, taken, &settings->http, position);
    else if (text)
        report_add(reader->errors, position, NULL, "http: %s", error->message);

    const YamlNode *map = node_member(root, "http_tls");
    if (map == NULL || !reader_expect_map(reader, map, HTTP_TLS.what, "certificate_file"))
        return;
    json_auto_t *values = reader_map(reader, map, &HTTP_TLS);
    settings->http_tls = read_tls(reader, map, values, true);
    settings->http.tls = true;
    if (json_object_get(top, "http") == NULL)
        report_add(reader->errors, map->key->position, NULL, "http_tls needs the key 'http'");
}

static void read_limits(Reader *reader, const YamlNode *map, Limits *limits)
{
    if (map == NULL || !reader_expect_map(reader, map, LIMITS.what, "message_size"))
        return;
    json_auto_t *values = reader_map(reader, map, &LIMITS);
    for (const Attribute *key = LIMIT_KEYS; key->name; key++)
        if (json_is_integer(json_object_get(values, key->name)))
            *limit_member(limits, key) = json_integer_value(json_object_get(values, key->name));
}

static void read_history(Reader *reader, const YamlNode *map, HistorySettings *history)
{
    if (map == NULL || !reader_expect_map(reader, map, HISTORY.what, "keep_days"))
        return;
    json_auto_t *values = reader_map(reader, map, &HISTORY);
    json_int_t days = history->keep_days, size = history->max_size;
    json_unpack(values, "{s?I s?I}", "keep_days", &days, "max_size", &size);
    history->keep_days = days;
    history->max_size = size;

    const json_t *names = json_object_get(values, "properties");
    if (json_array_size(names) > HISTORY_PROPERTIES_MAX)
        report_add(reader->errors, reader_position(map, "properties"), NULL,
                   "properties: at most %d can be recorded", HISTORY_PROPERTIES_MAX);
    history->properties = g_new0(char *, json_array_size(names) + 1);
    for (size_t i = 0; i < json_array_size(names); i++)
        history->properties[i] = g_strdup(json_string_value(json_array_get(names, i)));
}

static void read_store(Reader *reader, const YamlNode *root, json_t *top, Settings *settings)
{
    const char *url = text_in(top, "store");
    FilePosition position = reader_position(root, "store");
    if (url == NULL)
        return;
    if (!g_str_has_prefix(url, "postgresql://") && !g_str_has_prefix(url, "postgres://"))
        report_add(reader->errors, position, "leave it out to use SQLite in data_dir",
                   "store: expected postgresql://USER@HOST/DATABASE");
    else if (url_holds_password(url))
        report_add(reader->errors, position,
                   "put it in a PostgreSQL password file, and add ?passfile=PATH to the URL",
                   "store: a URL may not hold a password");
    else
        settings->store = g_strdup(url);
    if (settings->store == NULL)
        json_object_set_new(top, "store", json_null());
}

/* Whether the keys that say where the store is were all understood, whatever else is wrong. */
static bool location_is_certain(const YamlNode *root, const json_t *top, Bytes text, bool complete)
{
    static const char *const KEYS[] = {"data_dir", "store"};
    for (size_t i = 0; i < G_N_ELEMENTS(KEYS); i++) {
        const json_t *value = json_object_get(top, KEYS[i]);
        g_autofree char *written = g_strconcat(KEYS[i], ":", NULL);
        bool unread =
            !complete && !value && memmem(text.data, text.size, written, strlen(written)) != NULL;
        if (json_is_null(value) || unread)
            return false;
    }
    return root->type == NODE_MAP;
}

static Topology *read_topology(Reader *reader, const YamlNode *root, const json_t *top,
                               GPtrArray *buses)
{
    const YamlNode *list = node_member(root, "buses");
    bool misspelt = list == NULL && json_object_get(top, "buses") != NULL;
    if (list ? list->first == NULL && (list->type == NODE_NULL || list->type == NODE_LIST)
             : !misspelt)
        report_add(reader->errors, list ? list->key->position : root->position,
                   "the least that works is 'buses: [{name: Main}]'", "the file defines no bus");
    return reader_buses(reader, list, buses);
}

static Settings *parse(const char *path, Bytes text, bool location_only, GError **error)
{
    g_autoptr(Report) errors = report_new("error");
    g_autoptr(Report) warnings = report_new("warning");
    bool complete = false;
    g_autoptr(YamlNode) root = yaml_tree_parse(path, text, errors, &complete);
    g_autoptr(Settings) settings = g_new(Settings, 1);
    *settings = (Settings){
        .path = g_canonicalize_filename(path, NULL),
        .listeners = g_ptr_array_new_with_free_func(listener_free),
        .limits = LIMITS_DEFAULT,
        .history = HISTORY_DEFAULT,
    };
    g_autofree char *folder = g_path_get_dirname(settings->path);
    Reader reader = {errors, warnings, folder};
    if ((!complete && !location_only) || !reader_expect_map(&reader, root, TOP.what, "buses")) {
        report_check(errors, error);
        return NULL;
    }

    json_auto_t *top = reader_map(&reader, root, &TOP);
    const char *data_dir = text_in(top, "data_dir");
    settings->data_dir = g_canonicalize_filename(data_dir ? data_dir : "data", folder);
    settings->log_level = log_level_from_key(text_in(top, "log_level"));
    settings->log_json = g_strcmp0(text_in(top, "log_format"), "json") == 0;
    read_store(&reader, root, top, settings);
    read_limits(&reader, node_member(root, "limits"), &settings->limits);
    read_history(&reader, node_member(root, "history"), &settings->history);

    bool tolerant = location_only && location_is_certain(root, top, text, complete);
    g_autoptr(GPtrArray) buses = g_ptr_array_new();
    settings->topology =
        tolerant || !complete ? topology_new() : read_topology(&reader, root, top, buses);
    settings->login = reader_login(&reader, tolerant ? NULL : node_member(root, "login"));
    g_autoptr(GHashTable) taken = name_table_new(g_free, NULL);
    read_listeners(&reader, node_member(root, "listeners"), settings, buses, taken);
    read_http(&reader, root, top, settings, taken);

    settings->warnings = report_text(warnings);
    return tolerant || report_check(errors, error) ? g_steal_pointer(&settings) : NULL;
}

static Settings *load(const char *path, bool location_only, GError **error)
{
    g_autoptr(GString) text = config_file_read(path, error);
    if (text == NULL) {
        report_locate_error(error, (FilePosition){.file = path});
        return NULL;
    }
    return parse(path, bytes_of_string(text), location_only, error);
}

Settings *settings_parse(const char *path, Bytes text, GError **error)
{
    return parse(path, text, false, error);
}

Settings *settings_load(const char *path, GError **error)
{
    return load(path, false, error);
}

Settings *settings_load_location(const char *path, GError **error)
{
    return load(path, true, error);
}
