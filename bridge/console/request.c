/* bridge/console/request.c: decides what a request is for and who sent it, and replies. */
#include "bridge/console/request.h"
#include "bridge/listener/acceptor.h"
#include <sodium.h>

static const char *const COMMON_HEADERS[][2] = {
    {"Cache-Control", "no-store"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; "
                                "frame-ancestors 'none'; require-trusted-types-for 'script'"},
};

const char *request_header(const Request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request->http), name);
}

const char *request_credentials(const Request *request, const char *scheme)
{
    const char *header = request_header(request, "Authorization");
    size_t length = strlen(scheme);
    if (header == NULL || g_ascii_strncasecmp(header, scheme, length) != 0 || header[length] != ' ')
        return NULL;
    return header + length + strspn(header + length, " ");
}

static void send_reply(struct evhttp_request *http, int status, const char *content_type)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(http);
    for (size_t i = 0; i < G_N_ELEMENTS(COMMON_HEADERS); i++)
        evhttp_add_header(headers, COMMON_HEADERS[i][0], COMMON_HEADERS[i][1]);
    evhttp_add_header(headers, "Content-Type", content_type);
    if (status == HTTP_UNAUTHORIZED)
        evhttp_add_header(headers, "WWW-Authenticate", "Basic realm=\"busbridge\"");
    if (status == HTTP_BADMETHOD)
        evhttp_add_header(headers, "Allow", "GET, HEAD, POST");
    if (evhttp_request_get_command(http) == EVHTTP_REQ_HEAD)
        evbuffer_drain(evhttp_request_get_output_buffer(http), SIZE_MAX);
    evhttp_send_reply(http, status, NULL, NULL);
}

static int append_json(const char *text, size_t size, void *buffer)
{
    return evbuffer_add(buffer, text, size);
}

static void send_json(struct evhttp_request *http, int status, const json_t *body)
{
    struct evbuffer *out = evhttp_request_get_output_buffer(http);
    json_dump_callback(body, append_json, out, JSON_COMPACT | JSON_ENCODE_ANY);
    evbuffer_add(out, "\n", 1);
    send_reply(http, status, "application/json");
}

static void request_free(Request *request)
{
    g_queue_unlink(&request->http_listener->requests, &request->node);
    identity_clear(&request->who);
    g_free(request->account);
    g_free(request->host);
    g_free(request->origin);
    g_free(request);
}

void request_reply(Request *request, int status, const char *content_type)
{
    send_reply(request->http, status, content_type);
    request_free(request);
}

void request_reply_json(Request *request, int status, const json_t *body)
{
    if (request->http)
        send_json(request->http, status, body);
    request_free(request);
}

void request_fail(Request *request, int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    json_auto_t *body = json_pack("{ss}", "error", valid);
    request_reply_json(request, status, body);
}

void requests_abandon(HttpListener *http_listener, bool cancel)
{
    json_auto_t *body = json_pack("{ss}", "error", "the server is stopping or has moved");
    for (GList *node = http_listener->requests.head, *next; node; node = next) {
        next = node->next;
        Request *request = node->data;
        if (request->http)
            send_json(g_steal_pointer(&request->http), HTTP_SERVUNAVAIL, body);
        g_clear_pointer(&request->login, login_cancel);
        if (cancel)
            g_clear_pointer(&request->call, admin_cancel);
        if (request->call == NULL)
            request_free(request);
    }
}

/* Short of space is still healthy: consumers must reach it to make room. */
static void serve_health(Request *request)
{
    const Runtime *runtime = request->http_listener->runtime;
    bool stalled = runtime->broker && store_status(runtime->store).stalled;
    const char *state = !runtime->broker ? "standby" : stalled ? "stalled" : "active";
    json_auto_t *body = json_pack("{ss}", "status", state);
    request_reply_json(request, runtime->broker && !stalled ? HTTP_OK : HTTP_SERVUNAVAIL, body);
}

static void serve_asset(Request *request)
{
    const char *path = strcmp(request->path, "/") == 0 ? "/index.html" : request->path;
    for (const Asset *asset = console_assets; asset->path; asset++) {
        if (strcmp(asset->path, path) == 0) {
            evbuffer_add_reference(evhttp_request_get_output_buffer(request->http),
                                   asset->content.data, asset->content.size, NULL, NULL);
            request_reply(request, HTTP_OK, asset->content_type);
            return;
        }
    }
    request_fail(request, HTTP_NOTFOUND, "no such page; try /, /healthz, /metrics or " API_PATH);
}

static void on_login(void *context, LoginResult result, const Identity *who, const char *why)
{
    Request *request = context;
    request->login = NULL;
    if (result == LOGIN_ACCEPTED) {
        request->who = identity_copy(who);
        request->serve(request);
        return;
    }
    g_warning("refused an HTTP login from %s: %s", request->host, why);
    if (result == LOGIN_THROTTLED)
        request_fail(request, HTTP_TOO_MANY, "too many wrong passwords; wait a minute");
    else if (result == LOGIN_UNAVAILABLE)
        request_fail(request, HTTP_SERVUNAVAIL,
                     "logins cannot be checked now; the server's log says why");
    else if (request_credentials(request, "Bearer"))
        request_fail(request, HTTP_UNAUTHORIZED, "the token is refused; the server's log says why");
    else
        request_fail(request, HTTP_UNAUTHORIZED, "wrong user or password");
}

/* False unless it has Basic credentials or a bearer token. */
static bool start_login(Request *request)
{
    const char *token = request_credentials(request, "Bearer");
    const char *encoded = request_credentials(request, "Basic");
    Logins *logins = acceptor_logins(request->http_listener->runtime->acceptor);
    if (token) {
        request->login = login_start(logins, request->host, NULL, token, on_login, request);
        return true;
    }
    if (encoded == NULL)
        return false;
    size_t room = strlen(encoded), size;
    g_autofree char *user = g_malloc0(room + 1);
    char *colon = NULL;
    if (sodium_base642bin((uint8_t *)user, room, encoded, room, " ", &size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) == 0 &&
        size == strlen(user) && (colon = strchr(user, ':'))) {
        *colon = '\0';
        request->login = login_start(logins, request->host, user, colon + 1, on_login, request);
    }
    sodium_memzero(user, room);
    return colon != NULL;
}

/* Serves it once its credentials, if it has or needs any, are checked. */
static void identify(Request *request, void (*serve)(Request *request))
{
    const HttpListener *http_listener = request->http_listener;
    const char *authorization = request_header(request, "Authorization");
    request->serve = serve;
    if (host_port_is_loopback(&http_listener->address) &&
        !(authorization && http_listener->runtime->acceptor))
        serve(request);
    else if (http_listener->runtime->acceptor == NULL)
        request_fail(request, HTTP_SERVUNAVAIL, "this process is a standby, and has no users yet");
    else if (authorization == NULL || !(session_identify(request) || start_login(request)))
        request_fail(request, HTTP_UNAUTHORIZED, "log in with HTTP Basic authentication");
}

static void route(Request *request)
{
    enum evhttp_cmd_type method = evhttp_request_get_command(request->http);
    const char *path = request->path, *origin_fault = request_check_origin(request);
    bool is_api = strcmp(path, API_PATH) == 0 || g_str_has_prefix(path, API_PATH "/");
    if (origin_fault)
        request_fail(request, HTTP_FORBIDDEN, "%s", origin_fault);
    else if (!(method & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | (is_api ? EVHTTP_REQ_POST : 0))))
        request_fail(request, HTTP_BADMETHOD, "use GET, or POST for the API");
    else if (g_str_has_prefix(path, SESSION_PATH))
        identify(request, session_serve);
    else if (is_api)
        identify(request, api_serve);
    else if (strcmp(path, "/metrics") == 0)
        identify(request, metrics_serve);
    else if (strcmp(path, "/healthz") == 0)
        serve_health(request);
    else
        serve_asset(request);
}

void request_arrive(struct evhttp_request *http, void *http_listener)
{
    HostPort peer = {0};
    uint16_t port;
    evhttp_connection_get_peer(evhttp_request_get_connection(http), &peer.host, &port);
    peer.port = port;
    g_autofree char *address = host_port_format(&peer);
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(http));

    Request *request = g_new(Request, 1);
    *request = (Request){.http_listener = http_listener,
                         .http = http,
                         .path = path ? path : "",
                         .host = g_strdup(peer.host),
                         .origin = g_strconcat("HTTP ", address, NULL),
                         .node.data = request};
    g_queue_push_tail_link(&request->http_listener->requests, &request->node);
    route(request);
}
