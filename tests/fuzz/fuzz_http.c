/* After a byte of flags, the input is an HTTP request or response. What is read from it must not
 * depend on where the network cut it. */
#include "bridge/net/http_message.h"
#include "tests/fuzz/fuzz.h"

enum { IS_REQUEST = 1, HAS_BODY = 2, BODY_MAX = 256 };

/* NULL if it is refused. `input` keeps what follows the message. */
static HttpMessage *read_in_pieces(uint8_t flags, Bytes *input, size_t piece_size)
{
    HttpMessage *message = http_message_new(flags & IS_REQUEST, flags & HAS_BODY ? BODY_MAX : 0);

    while (!message->complete) {
        size_t offered = MIN(input->size, piece_size);
        Bytes piece = {input->data, offered};
        if (http_message_feed(message, &piece)) {
            http_message_free(message);
            return NULL;
        }
        g_assert_true(message->complete || (offered > 0 && piece.size == 0));
        *input = (Bytes){piece.data, input->size - (offered - piece.size)};
    }
    g_assert_cmpuint(message->body->len, <=, BODY_MAX);
    return message;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 1)
        return 0;
    Bytes after_whole = {data + 1, size - 1}, after_cut = after_whole;
    HttpMessage *whole = read_in_pieces(data[0], &after_whole, size);
    HttpMessage *cut = read_in_pieces(data[0], &after_cut, 1 + (data[0] >> 2));

    if (whole && cut) {
        g_assert_cmpuint(whole->status, ==, cut->status);
        g_assert_true(g_string_equal(whole->target, cut->target));
        g_assert_true(g_string_equal(whole->body, cut->body));
        g_assert_cmpstr(http_message_field(whole, "origin"), ==, http_message_field(cut, "origin"));
        g_assert_cmpuint(after_whole.size, ==, after_cut.size);
    }
    http_message_free(whole);
    http_message_free(cut);
    return 0;
}
