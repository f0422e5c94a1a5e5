#include "bridge/net/http_opening.h"

enum { READ_SIZE = 4096 };

void http_opening_clear(HttpOpening *opening)
{
    g_clear_pointer(&opening->output, g_byte_array_unref);
    g_clear_pointer(&opening->incoming, http_message_free);
}

void http_opening_send(HttpOpening *opening, GString *text)
{
    size_t size = text->len;

    opening->output = g_byte_array_new_take((guint8 *)g_string_free(text, false), size);
}

ssize_t http_opening_advance(HttpOpening *opening, StreamLayer *layer, const char *peer)
{
    ssize_t moved = layer_flush_below(layer, &opening->output);
    uint8_t buffer[READ_SIZE];

    while (moved > 0 && !opening->incoming->complete &&
           (moved = layer_read_below(layer, buffer, sizeof buffer)) > 0) {
        Bytes input = {buffer, (size_t)moved};
        const char *fault = http_message_feed(opening->incoming, &input);
        if (fault) {
            g_autofree char *why =
                g_strdup_printf("%s does not speak HTTP as expected: %s", peer, fault);
            return layer_fail(layer, why);
        }
        layer_unread_below(layer, input);
    }
    return MIN(moved, 1);
}
