#include "bridge/net/tunnel.h"
#include "bridge/base/secret.h"
#include "bridge/net/http_opening.h"

enum { HTTP_PROXY_LOGIN_NEEDED = 407 };

typedef struct {
    StreamLayer layer;
    HttpOpening opening; /* Cleared once the tunnel is open. */
} Tunnel;

static ssize_t open_tunnel(Tunnel *tunnel)
{
    if (tunnel->opening.incoming == NULL)
        return 1;
    ssize_t progress = http_opening_advance(&tunnel->opening, &tunnel->layer, "the proxy");
    if (progress <= 0)
        return progress;
    unsigned status = tunnel->opening.incoming->status;
    if (status / 100 != 2) {
        g_autofree char *why = g_strdup_printf(
            "the proxy refused the connection with HTTP status %u%s", status,
            status == HTTP_PROXY_LOGIN_NEEDED ? " (check proxy_user and proxy_password_file)" : "");
        return layer_fail(&tunnel->layer, why);
    }
    http_opening_clear(&tunnel->opening);
    return 1;
}

static ssize_t tunnel_read(StreamLayer *layer, uint8_t *buffer, size_t size)
{
    ssize_t progress = open_tunnel((Tunnel *)layer);

    return progress > 0 ? layer_read_below(layer, buffer, size) : progress;
}

static ssize_t tunnel_write(StreamLayer *layer, const uint8_t *data, size_t size)
{
    ssize_t progress = open_tunnel((Tunnel *)layer);

    return progress > 0 ? layer_write_below(layer, data, size) : progress;
}

static void tunnel_clear(StreamLayer *layer)
{
    http_opening_clear(&((Tunnel *)layer)->opening);
}

void stream_push_tunnel(Stream *stream, const HostPort *target, const char *credentials)
{
    static const StreamLayerCalls CALLS = {
        .read = tunnel_read, .write = tunnel_write, .clear = tunnel_clear};
    g_autofree char *authority = host_port_format(target);
    Tunnel *tunnel = g_new0(Tunnel, 1);
    GString *request = g_string_new(NULL);

    g_string_printf(request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority, authority);
    if (credentials) {
        g_autoptr(Secret) encoded =
            g_base64_encode((const guchar *)credentials, strlen(credentials));
        g_string_append_printf(request, "Proxy-Authorization: Basic %s\r\n", encoded);
    }
    tunnel->opening.incoming = http_message_new(false, 0);
    http_opening_send(&tunnel->opening, g_string_append(request, "\r\n"));
    stream_push(stream, &tunnel->layer, &CALLS);
}
