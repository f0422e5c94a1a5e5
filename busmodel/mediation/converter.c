#include "busmodel/mediation/converter.h"
#include <errno.h>

/* An entry's size, with the rest of its message, must fit in 32 bits. */
#define CONVERTED_BYTES_MAX (UINT64_C(3) << 30)

struct Converter {
    GIConv iconv;
    char *charset;
    bool to_text, in_footer, ended;
    GByteArray *input;   /* The start of a section that the last piece cut off. */
    GByteArray *content; /* Likewise, of a character. */
    uint64_t section_left, read, written;
};

Converter *converter_new(const char *charset, bool to_text)
{
    Converter converter = {
        .iconv = g_iconv_open(to_text ? "UTF-8" : charset, to_text ? charset : "UTF-8"),
        .charset = g_strdup(charset),
        .to_text = to_text,
        .input = g_byte_array_sized_new(1),
        .content = g_byte_array_sized_new(1)};
    return g_memdup2(&converter, sizeof converter);
}

static bool is_open(const Converter *converter)
{
    return (intptr_t)converter->iconv != -1;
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

bool converter_add(Converter *converter, Bytes more, bool last, GByteArray *out, GError **error)
{
    if (!is_open(converter))
        return bus_fail(error, BUS_ERROR_INVALID, "iconv cannot convert %s that way",
                        converter->charset);
    wire_put_raw(converter->input, more);
    take_content(converter);

    GByteArray *content = converter->content;
    char *from = (char *)content->data;
    gsize left = content->len;
    int failure = run_iconv(converter, &from, &left, out);
    converter->read += content->len - left;
    g_byte_array_remove_range(content, 0, content->len - (guint)left);
    bool ends = last || converter->in_footer;
    if (failure != 0 && (ends || failure != EINVAL))
        return bus_fail(error, BUS_ERROR_INVALID,
                        converter->to_text ? "the body is not valid %s at byte %" G_GUINT64_FORMAT
                                           : "%s lacks the character at byte %" G_GUINT64_FORMAT
                                             " of the text",
                        converter->charset, converter->read);
    if (ends && !converter->ended)
        run_iconv(converter, NULL, NULL, out);
    if ((converter->ended = ends)) {
        wire_put_raw(out, (Bytes){converter->input->data, converter->input->len});
        g_byte_array_set_size(converter->input, 0);
    }
    return converter->written <= CONVERTED_BYTES_MAX ||
           bus_fail(error, BUS_ERROR_LIMIT, "the converted body would be larger than 3 GiB");
}

void converter_put_start(const Converter *converter, GByteArray *out)
{
    uint32_t size = (uint32_t)converter->written;
    uint8_t start[] = {converter->to_text ? 0xb1 : 0xb0, size >> 24, size >> 16, size >> 8, size};
    wire_put_descriptor(out, converter->to_text ? AMQP_VALUE : AMQP_DATA);
    wire_put_raw(out, (Bytes){start, sizeof start});
}
