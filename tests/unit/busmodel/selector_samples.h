/* Messages for the selector tests. */
#pragma once
#include "busmodel/selector/selector.h"

#include <criterion/criterion.h>

/* Ends `sections` with an empty body. */
static inline Message *sample_finish(GByteArray *sections)
{
    wire_put_descriptor(sections, AMQP_VALUE);
    wire_put_null(sections);

    Message *message = message_parse((Bytes){sections->data, sections->len}, 0, 32, NULL);
    g_assert(message);
    return message;
}

static inline void sample_put_double(GByteArray *out, double real)
{
    uint64_t bits;

    memcpy(&bits, &real, sizeof bits);
    bits = GUINT64_TO_BE(bits);
    wire_put_raw(out, bytes_of("\x82"));
    wire_put_raw(out, (Bytes){(const uint8_t *)&bits, sizeof bits});
}

/* The application property `s`. */
static inline Message *sample_with_string(const char *text)
{
    g_autoptr(GByteArray) out = g_byte_array_new();

    wire_put_descriptor(out, AMQP_APPLICATION_PROPERTIES);
    size_t map = wire_open(out, WIRE_MAP);
    wire_put_string(out, "s");
    wire_put_string(out, text);
    wire_close(out, map, 2);
    return sample_finish(out);
}

/* Also holds the index to its promise: what matches has the required key. */
static inline bool sample_matches(const char *text, const Message *message, uint32_t failures)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Selector) selector = selector_compile(text, &error);
    if (selector == NULL)
        cr_assert_fail("%s: %s", text, error->message);

    SelectorKey key;
    const char *required = selector_required(selector, &key);
    bool matches = selector_matches(selector, message, failures);
    if (matches && required && (key == 0 || key != selector_key_of(message, required)))
        cr_assert_fail("%s matches a message with another key", text);
    return matches;
}
