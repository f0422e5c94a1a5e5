#include "bridge/net/websocket_upgrade.h"
#include <sodium.h>

#define KEY_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11" /* RFC 6455, section 1.3. */
#define UPGRADE_FIELDS                                                                             \
    "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Protocol: amqp\r\n"
#define VERSION_FIELD "Sec-WebSocket-Version: 13\r\n"

enum { KEY_SIZE = 16, KEY_TEXT_SIZE = 24, SHA1_SIZE = 20, HTTP_SWITCHING = 101 };

static char *answer_to(const char *key)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA1);
    uint8_t digest[SHA1_SIZE];

    g_checksum_update(sum, (const guchar *)key, -1);
    g_checksum_update(sum, (const guchar *)KEY_SUFFIX, -1);
    g_checksum_get_digest(sum, digest, &(gsize){sizeof digest});
    return g_base64_encode(digest, sizeof digest);
}

static bool field_lists(const HttpMessage *message, const char *name, const char *wanted)
{
    const char *field = http_message_field(message, name);
    g_auto(GStrv) items = g_strsplit(field ? field : "", ",", -1);

    for (char **item = items; *item; item++)
        if (g_ascii_strcasecmp(g_strstrip(*item), wanted) == 0)
            return true;
    return false;
}

static bool is_upgrade(const HttpMessage *message)
{
    return field_lists(message, "upgrade", "websocket") &&
           field_lists(message, "connection", "upgrade");
}

GString *upgrade_request(const HostPort *address, char **key)
{
    GString *request = http_get_begin(address);
    uint8_t random[KEY_SIZE];

    randombytes_buf(random, sizeof random);
    *key = g_base64_encode(random, sizeof random);
    g_string_append_printf(request, UPGRADE_FIELDS VERSION_FIELD "Sec-WebSocket-Key: %s\r\n\r\n",
                           *key);
    return request;
}

char *upgrade_check_response(const HttpMessage *response, const char *key)
{
    g_autofree char *answer = answer_to(key);

    if (response->status != HTTP_SWITCHING)
        return g_strdup_printf("the peer refused the WebSocket with HTTP status %u",
                               response->status);
    if (!is_upgrade(response) || http_message_field(response, "sec-websocket-extensions") ||
        g_strcmp0(http_message_field(response, "sec-websocket-accept"), answer) != 0)
        return g_strdup("the peer's answer is not that of a WebSocket server");
    if (!field_lists(response, "sec-websocket-protocol", "amqp"))
        return g_strdup("the peer does not offer the WebSocket subprotocol amqp");
    return NULL;
}

static bool is_site(const HostPort *origin, const char *url)
{
    g_auto(HostPort) site = {0};

    return host_port_parse_as(URL_HTTP, url, &site, NULL) && site.tls == origin->tls &&
           site.port == origin->port && g_ascii_strcasecmp(site.host, origin->host) == 0;
}

/* Browsers always send an Origin. Some libraries do too, and name the server itself. Without TLS
 * that counts only for a loopback name, since any site can point its own name at this machine. */
static bool origin_is_allowed(const HttpMessage *request, const HostPort *address,
                              const json_t *origins)
{
    const char *text = http_message_field(request, "origin");
    g_auto(HostPort) origin = {0};

    if (text == NULL)
        return true;
    if (!host_port_parse_as(URL_HTTP, text, &origin, NULL))
        return false;
    for (size_t i = 0; i < json_array_size(origins); i++)
        if (is_site(&origin, json_string_value(json_array_get(origins, i))))
            return true;
    g_autofree char *own = g_strconcat(address->tls ? "https://" : "http://",
                                       http_message_field(request, "host"), NULL);
    return is_site(&origin, own) && host_port_is_private(&origin);
}

static bool is_at_path(const HttpMessage *request, const char *path)
{
    const char *target = request->target->str;

    return path == NULL ||
           bytes_equal(bytes_of(path), (Bytes){(const uint8_t *)target, strcspn(target, "?")});
}

static GString *refuse(const char *status, const char *why, const char **refusal)
{
    GString *response = g_string_new(NULL);

    *refusal = why;
    g_string_printf(response,
                    "HTTP/1.1 %s\r\n" VERSION_FIELD
                    "Connection: close\r\nContent-Type: text/plain\r\n"
                    "Content-Length: %zu\r\n\r\n%s\n",
                    status, strlen(why) + 1, why);
    return response;
}

GString *upgrade_response(const HttpMessage *request, const HostPort *address,
                          const json_t *origins, const char **refusal)
{
    const char *key = http_message_field(request, "sec-websocket-key");

    if (!request->is_get || !is_upgrade(request) || key == NULL || strlen(key) != KEY_TEXT_SIZE)
        return refuse("400 Bad Request", "this listener takes only AMQP over WebSocket", refusal);
    if (!field_lists(request, "sec-websocket-version", "13"))
        return refuse("426 Upgrade Required", "the WebSocket version must be 13", refusal);
    if (!origin_is_allowed(request, address, origins))
        return refuse("403 Forbidden", "the page's site is not among the listener's origins",
                      refusal);
    if (!is_at_path(request, address->path))
        return refuse("404 Not Found", "the path is not that of the listener's url", refusal);
    if (!field_lists(request, "sec-websocket-protocol", "amqp"))
        return refuse("400 Bad Request", "the client must ask for the WebSocket subprotocol amqp",
                      refusal);

    g_autofree char *answer = answer_to(key);
    GString *response = g_string_new(NULL);
    *refusal = NULL;
    g_string_printf(response,
                    "HTTP/1.1 101 Switching Protocols\r\n" UPGRADE_FIELDS
                    "Sec-WebSocket-Accept: %s\r\n\r\n",
                    answer);
    return response;
}
