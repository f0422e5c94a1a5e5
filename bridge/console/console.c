/* bridge/console/console.c: the HTTP listener. */
#include "bridge/console/console.h"
#include <errno.h>
#include <event2/buffer.h>
#include <event2/http.h>

struct Console {
    Server *server;
    struct evhttp *http; /* NULL when off. */
    HostPort address;
};

static void serve_health(struct evhttp_request *request, void *data)
{
    Console *console = data;
    bool active = console->server->broker != NULL;
    evbuffer_add_printf(evhttp_request_get_output_buffer(request), "{\"status\": \"%s\"}\n",
                        active ? "active" : "standby");
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "application/json");
    evhttp_send_reply(request, active ? HTTP_OK : HTTP_SERVUNAVAIL, NULL, NULL);
}

Console *console_new(Server *server)
{
    Console *console = g_new0(Console, 1);
    console->server = server;
    return console;
}

void console_free(Console *console)
{
    if (console == NULL)
        return;
    g_clear_pointer(&console->http, evhttp_free);
    g_free(console->address.host);
    g_free(console);
}

bool console_configure(Console *console, const Settings *settings, GError **error)
{
    const HostPort *address = &settings->http;
    if (g_strcmp0(address->host, console->address.host) == 0 &&
        address->port == console->address.port)
        return true;
    struct evhttp *http = NULL;
    if (address->host) {
        http = evhttp_new(console->server->base);
        evhttp_set_cb(http, "/healthz", serve_health, console);
        if (evhttp_bind_socket(http, address->host, address->port) != 0) {
            bus_fail(error, BUS_ERROR_SYSTEM, "http: cannot listen on %s:%d: %s", address->host,
                     address->port, g_strerror(errno));
            evhttp_free(http);
            return false;
        }
    }
    g_clear_pointer(&console->http, evhttp_free);
    console->http = http;
    g_free(console->address.host);
    console->address = (HostPort){g_strdup(address->host), address->port, address->tls};
    return true;
}
