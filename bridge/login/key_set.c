#include "bridge/login/key_set.h"
#include "bridge/base/clock.h"
#include "bridge/login/download.h"
#include "busmodel/base/text.h"

enum {
    DOCUMENT_MAX = 1 << 20,
    KEYS_MAX = 100, /* A token that names no key is tried against each. */
    TIMEOUT_SECONDS = 5,
    REFRESH_MS = 5 * 60 * 1000, /* So that a withdrawn key stops working. */
    SPACING_MS = 2000,          /* Between fetches, however many unknown keys are offered. */
};

struct KeySet {
    struct event_base *base;
    json_t *settings, *keys;
    void (*fetched)(void *context);
    void *context;
    Download *download;
    struct event *timer; /* For the next fetch. */
    int64_t last_fetch;  /* When it ended; monotonic. */
    bool failed;         /* The last fetch did. */
};

static const char *setting(const KeySet *set, const char *key)
{
    return json_string_value(json_object_get(set->settings, key));
}

static bool adopt(KeySet *set, const char *text, size_t size, GError **error)
{
    const char *start = text_skip_bom(text);
    json_error_t problem;
    json_auto_t *document =
        size <= DOCUMENT_MAX ? json_loadb(start, size - (size_t)(start - text), 0, &problem) : NULL;
    json_t *keys = json_object_get(document, "keys");

    if (document == NULL && size <= DOCUMENT_MAX)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "expected a JSON Web Key Set, but line %d is not valid JSON", problem.line);
    if (!json_is_array(keys) || json_array_size(keys) > KEYS_MAX)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "expected a JSON Web Key Set of at most %d keys and 1 MiB", KEYS_MAX);
    json_decref(set->keys);
    set->keys = json_incref(keys);
    return true;
}

static bool read_file(KeySet *set, GError **error)
{
    g_autofree char *text = NULL;
    gsize size;

    if (g_file_get_contents(setting(set, "jwks_file"), &text, &size, error) &&
        adopt(set, text, size, error))
        return true;
    g_prefix_error(error, "cannot use jwks_file: ");
    return false;
}

static void fetch_in(KeySet *set, int64_t milliseconds)
{
    event_add(set->timer, &(struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000});
}

static void on_downloaded(void *context, const GString *body, const char *failure)
{
    KeySet *set = context;
    g_autoptr(GError) error = NULL;

    set->download = NULL;
    set->last_fetch = monotonic_ms();
    set->failed = body == NULL || !adopt(set, body->str, body->len, &error);
    if (set->failed)
        g_warning("cannot fetch the token issuer's keys from jwks_url: %s",
                  error ? error->message : failure);
    fetch_in(set, REFRESH_MS);
    set->fetched(set->context);
}

static void fetch(evutil_socket_t unused, short what, void *context)
{
    KeySet *set = context;
    g_auto(HostPort) address = {0};

    host_port_parse_as(URL_HTTP, setting(set, "jwks_url"), &address, NULL);
    ConnectRequest request = {.address = &address,
                              .tls.ca_file = (char *)setting(set, "ca_file"),
                              .timeout_seconds = TIMEOUT_SECONDS};
    set->download = download_start(set->base, &request, DOCUMENT_MAX, on_downloaded, set);
}

KeySet *key_set_new(struct event_base *base, json_t *settings, void (*fetched)(void *context),
                    void *context, GError **error)
{
    KeySet *set = g_new(KeySet, 1);

    *set = (KeySet){.base = base,
                    .settings = json_incref(settings),
                    .fetched = fetched,
                    .context = context,
                    .timer = evtimer_new(base, fetch, set),
                    .last_fetch = monotonic_ms() - SPACING_MS};
    if (!key_set_refresh(set) && !read_file(set, error))
        g_clear_pointer(&set, key_set_free);
    return set;
}

void key_set_free(KeySet *set)
{
    if (set == NULL)
        return;
    g_clear_pointer(&set->download, download_cancel);
    event_free(set->timer);
    json_decref(set->settings);
    json_decref(set->keys);
    g_free(set);
}

const json_t *key_set_keys(KeySet *set)
{
    g_autoptr(GError) error = NULL;

    if (setting(set, "jwks_file") && !read_file(set, &error))
        g_warning("keeping the old keys: %s", error->message);
    return set->keys;
}

bool key_set_refresh(KeySet *set)
{
    if (setting(set, "jwks_url") == NULL)
        return false;
    if (set->download == NULL)
        fetch_in(set, MAX(set->last_fetch + SPACING_MS - monotonic_ms(), 0));
    return true;
}

bool key_set_is_current(const KeySet *set)
{
    return set->keys && !set->failed;
}
