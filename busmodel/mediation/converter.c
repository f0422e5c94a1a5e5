#include "busmodel/mediation/converter.h"
#include "busmodel/message/message_edit.h"
#include <errno.h>

/* An entry's size, with the rest of its message, must fit in 32 bits. */
#define CONVERTED_BYTES_MAX (UINT64_C(3) << 30)

struct Converter {
    GIConv iconv; /* Only with a charset. */
    char *charset;
    bool to_text, is_sequence, in_footer, ended;
    GByteArray *input;   /* The start of a section that the last piece cut off. */
    GByteArray *content; /* Likewise, of a character. */
    uint64_t section_left, items, read, written;
};

Converter *converter_new(const char *charset, bool to_text)
{
    Converter converter = {
        .iconv =
            charset ? g_iconv_open(to_text ? "UTF-8" : charset, to_text ? charset : "UTF-8") : NULL,
        .charset = g_strdup(charset),
        .to_text = to_text,
        .input = g_byte_array_sized_new(1),
        .content = g_byte_array_sized_new(1)};
    return g_memdup2(&converter, sizeof converter);
}

static bool is_open(const Converter *converter)
{
    return converter->charset != NULL && (intptr_t)converter->iconv != -1;
}

void converter_free(Converter *converter)
{
    if (is_open(converter))
        g_iconv_close(converter->iconv);
    g_byte_array_unref(converter->input);
    g_byte_array_unref(converter->content);
    g_free(converter->charset);
    g_free(converter);
}

/* Moves the content of the sections in `input` to `content`, up to any footer. */
static void take_content(Converter *converter)
{
    Bytes rest = {converter->input->data, converter->input->len};
    while (rest.size > 0 && !converter->in_footer) {
        size_t used = MIN(rest.size, converter->section_left);
        WireStart start;
        if (used > 0) {
            wire_put_raw(converter->content, (Bytes){rest.data, used});
            converter->section_left -= used;
        } else if (!wire_read_start(rest, -1, &start)) {
            break;
        } else if (!(converter->in_footer = start.value.descriptor == AMQP_FOOTER)) {
            used = start.size;
            converter->section_left = start.rest;
            converter->is_sequence = start.value.descriptor == AMQP_SEQUENCE;
            converter->items += converter->is_sequence ? start.value.natural : 0;
        }
        rest = (Bytes){rest.data + used, rest.size - used};
    }
    g_byte_array_remove_range(converter->input, 0, converter->input->len - (guint)rest.size);
}

/* Returns 0, or iconv's errno. With NULL, it ends any shift state. */
static int run_iconv(Converter *converter, char **from, gsize *left, GByteArray *out)
{
    int failure;
    do {
        guint start = out->len;
        gsize room = (left ? *left * 2 : 0) + 64;
        g_byte_array_set_size(out, start + (guint)room);
        char *to = (char *)out->data + start;
        failure = g_iconv(converter->iconv, from, left, &to, &room) == (gsize)-1 ? errno : 0;
        g_byte_array_set_size(out, out->len - (guint)room);
        converter->written += out->len - start;
    } while (failure == E2BIG);
    return failure;
}

/* These two pass `content` on, but for a character that the next piece may complete. */
static bool recode(Converter *converter, bool ends, GByteArray *out, GError **error)
{
    if (!is_open(converter))
        return bus_fail(error, BUS_ERROR_INVALID, "iconv cannot convert %s that way",
                        converter->charset);
    GByteArray *content = converter->content;
    char *from = (char *)content->data;
    gsize left = content->len;
    int failure = run_iconv(converter, &from, &left, out);
    converter->read += content->len - left;
    g_byte_array_remove_range(content, 0, content->len - (guint)left);
    if (failure != 0 && (ends || failure != EINVAL))
        return bus_fail(error, BUS_ERROR_INVALID,
                        converter->to_text ? "the body is not valid %s at byte %" G_GUINT64_FORMAT
                                           : "%s lacks the character at byte %" G_GUINT64_FORMAT
                                             " of the text",
                        converter->charset, converter->read);
    if (ends)
        run_iconv(converter, NULL, NULL, out);
    return true;
}

static void copy(Converter *converter, bool ends, GByteArray *out)
{
    enum { CHARACTER_BYTES_MAX = 4 };
    GByteArray *content = converter->content;
    const char *text = (const char *)content->data, *valid_end;
    guint size = content->len;
    if (converter->to_text && !g_utf8_validate_len(text, size, &valid_end)) {
        converter->to_text = !ends && text + size - valid_end < CHARACTER_BYTES_MAX;
        size = converter->to_text ? (guint)(valid_end - text) : size;
    }
    g_byte_array_append(out, content->data, size);
    g_byte_array_remove_range(content, 0, size);
    converter->written += size;
}

bool converter_add(Converter *converter, Bytes more, bool last, GByteArray *out, GError **error)
{
    wire_put_raw(converter->input, more);
    if (!converter->ended) {
        take_content(converter);
        converter->ended = last || converter->in_footer;
        if (converter->charset == NULL)
            copy(converter, converter->ended, out);
        else if (!recode(converter, converter->ended, out, error))
            return false;
    }
    if (converter->ended) {
        wire_put_raw(out, (Bytes){converter->input->data, converter->input->len});
        g_byte_array_set_size(converter->input, 0);
    }
    return converter->written <= CONVERTED_BYTES_MAX ||
           bus_fail(error, BUS_ERROR_LIMIT, "the converted body would be larger than 3 GiB");
}

static void put_size(GByteArray *out, uint64_t size)
{
    uint32_t encoded = GUINT32_TO_BE(size);
    g_byte_array_append(out, (const uint8_t *)&encoded, sizeof encoded);
}

void converter_put_start(const Converter *converter, GByteArray *out)
{
    enum { BINARY32 = 0xb0, STRING32 = 0xb1, LIST32 = 0xd0 };
    bool is_text = converter->to_text && (converter->charset != NULL || converter->written > 0);
    uint8_t code = converter->is_sequence ? LIST32 : is_text ? STRING32 : BINARY32;
    wire_put_descriptor(out, converter->charset != NULL && !is_text ? AMQP_DATA : AMQP_VALUE);
    g_byte_array_append(out, &code, 1);
    put_size(out, converter->written + (converter->is_sequence ? sizeof(uint32_t) : 0));
    if (converter->is_sequence)
        put_size(out, converter->items);
}

Message *convert_body(const Message *message, const char *charset, bool to_text,
                      const SpooledConverter *spooled, GError **error)
{
    if (message->body != NULL)
        return spooled->convert(spooled->context, message, charset, to_text, error);
    g_autoptr(Converter) converter = converter_new(charset, to_text);
    g_autoptr(GByteArray) content = g_byte_array_new(), section = g_byte_array_new();
    if (!converter_add(converter, message_section(message, SECTION_BODY), true, content, error))
        return NULL;
    converter_put_start(converter, section);
    wire_put_raw(section, (Bytes){content->data, content->len});
    return message_with_section(message, SECTION_BODY, (Bytes){section->data, section->len});
}

static bool has_text_type(const Message *message)
{
    g_autofree char *type =
        bytes_dup_text(message_property(message, PROPERTY_CONTENT_TYPE).content);
    return g_str_has_prefix(type, "text/") || g_str_has_prefix(type, "application/json");
}

/* For a spooled body of one data section, whose chunks can then stay as they are. */
static Message *with_value_start(const Message *message, const WireStart *start)
{
    Bytes first = message_section(message, SECTION_BODY);
    g_autoptr(GByteArray) head = g_byte_array_new();
    converter_put_start(&(Converter){.written = start->rest}, head);
    wire_put_raw(head, (Bytes){first.data + start->size, first.size - start->size});
    return message_with_body(message, (Bytes){head->data, head->len}, message->body);
}

Message *convert_to_value(Message *message, const SpooledConverter *spooled, GError **error)
{
    Bytes first = message_section(message, SECTION_BODY);
    WireStart start = {0};
    if (wire_read_start(first, -1, &start) && start.value.descriptor == AMQP_VALUE)
        return message_ref(message);
    bool to_text = has_text_type(message);
    if (message->body != NULL && !to_text && start.value.descriptor == AMQP_DATA &&
        start.size + start.rest == first.size + message->body->size)
        return with_value_start(message, &start);
    return convert_body(message, NULL, to_text, spooled, error);
}
