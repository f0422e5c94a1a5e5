/* The input is a message. Whatever the scanner takes must survive storing, sending, editing,
 * converting and showing. */
#include "bridge/admin/message_view.h"
#include "busmodel/base/configured_limits.h"
#include "busmodel/mediation/charset.h"
#include "busmodel/message/message_edit.h"
#include "tests/fuzz/fuzz.h"

enum { NOW = 1000000, SHOWN_BYTES = 64 };

static void check_stored(const Message *message)
{
    g_autoptr(GByteArray) stored = g_byte_array_new();

    message_put_envelope(message, stored);
    wire_put_raw(stored, message_tail(message));
    g_autoptr(Message) loaded = message_from_stored((Bytes){stored->data, stored->len});
    g_assert_nonnull(loaded);
    g_assert_true(bytes_equal(message_tail(loaded), message_tail(message)));
    g_assert_cmpint(loaded->expires, ==, message->expires);
    g_assert_cmpint(message_level(loaded), ==, message_level(message));
}

/* The next bridge must take what this one sends. */
static void check_sent(const Message *message, Bytes body)
{
    g_autoptr(GByteArray) sent = g_byte_array_new();
    g_autoptr(GError) error = NULL;

    message_put_header(message, 1, NOW + 1, sent);
    wire_put_raw(sent, message_tail(message));
    g_autoptr(Message) received =
        message_parse((Bytes){sent->data, sent->len}, NOW, (int)LIMITS_DEFAULT.nesting, &error);
    g_assert_no_error(error);
    g_assert_true(bytes_equal(message_section(received, SECTION_BODY), body));
}

static void check_converted(Message *message)
{
    Message *converted[] = {charset_convert(message, CHARSET_DECLARED, true, NULL, NULL),
                            charset_convert(message, CHARSET_DECLARED, false, NULL, NULL)};

    for (size_t i = 0; i < G_N_ELEMENTS(converted); i++) {
        g_autoptr(Message) each = converted[i];
        if (each)
            check_sent(each, message_section(each, SECTION_BODY));
    }
}

static void check_shown(const Message *message)
{
    json_auto_t *row = json_pack("{so so}", "body", message_view_body(message, SHOWN_BYTES, false),
                                 "rest", message_view_body_range(message, 3, SHOWN_BYTES));

    g_assert_nonnull(row);
    message_view_summary(message, row);
    message_view_sections(message, row);
    message_view_mentions(message, "word");
    g_autofree char *text = json_dumps(row, 0);
    g_assert_nonnull(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Bytes input = {data, size};
    g_autoptr(GError) error = NULL;
    g_autoptr(Message) message = message_parse(input, NOW, (int)LIMITS_DEFAULT.nesting, &error);

    message_unref(message_from_stored(input));
    if (message == NULL) {
        g_assert_nonnull(error);
        return 0;
    }
    Bytes body = message_section(message, SECTION_BODY);
    check_stored(message);
    check_sent(message, body);
    check_converted(message);
    check_shown(message);

    g_autoptr(Message) replied = message_with_text_property(message, PROPERTY_REPLY_TO, "home");
    g_assert_true(
        bytes_equal(message_property(replied, PROPERTY_REPLY_TO).content, bytes_of("home")));
    check_sent(replied, body);

    Bytes pair = bytes_of("\xa1\x01k\x41");
    g_autoptr(Message) marked = message_with_pairs(message, SECTION_APPLICATION, "k", pair, 2);
    g_assert_cmpint(message_lookup(marked, SECTION_APPLICATION, "k").type, ==, WIRE_BOOL);
    check_sent(marked, body);
    return 0;
}
