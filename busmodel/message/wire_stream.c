#include "busmodel/message/wire_stream.h"

enum { START_BYTES_MAX = 512 }; /* A value's descriptors, code, size and count. */

static const char CUT_SHORT[] = "a value that is cut short or of no known type";

/* A list, map or array that has begun. */
typedef struct {
    uint64_t end, left;
    int array_code; /* As in WireItems. */
} Compound;

struct WireStream {
    WireStreamValue *on_value;
    void *context;
    guint nesting;
    GArray *open;      /* Compound, outermost first. */
    uint64_t position; /* Where the next value starts, which may be ahead of the input. */
    uint64_t to_skip;
    size_t held_size; /* Of a value's start that the last piece cut off. */
    uint8_t held[START_BYTES_MAX];
};

WireStream *wire_stream_new(int nesting, WireStreamValue *on_value, void *context)
{
    WireStream *stream = g_new0(WireStream, 1);
    stream->on_value = on_value;
    stream->context = context;
    stream->nesting = (guint)nesting;
    stream->open = g_array_new(FALSE, FALSE, sizeof(Compound));
    return stream;
}

void wire_stream_free(WireStream *stream)
{
    g_array_unref(stream->open);
    g_free(stream);
}

static Compound *innermost(const WireStream *stream)
{
    return stream->open->len ? &g_array_index(stream->open, Compound, stream->open->len - 1) : NULL;
}

static const char *close_finished(WireStream *stream)
{
    for (const Compound *open; (open = innermost(stream)) != NULL && open->left == 0;) {
        if (stream->position != open->end)
            return "a list, map or array with bytes left over";
        stream->open->len--;
    }
    return NULL;
}

static const char *begin_value(WireStream *stream, const WireStart *start)
{
    const WireValue *value = &start->value;
    Compound *parent = innermost(stream);
    uint64_t end = stream->position + start->size + start->rest;
    const char *fault = parent != NULL ? (parent->left--, end > parent->end ? CUT_SHORT : NULL)
                                       : stream->on_value(stream->context, stream->position, value);
    if (fault == NULL && value->type >= WIRE_LIST)
        fault = wire_check_compound(value, (int)(stream->nesting - stream->open->len),
                                    start->array_code, start->rest);
    if (fault != NULL)
        return fault;

    bool has_items = value->type >= WIRE_LIST && !wire_is_fixed_width(start->array_code);
    if (has_items)
        g_array_append_vals(stream->open, &(Compound){end, value->natural, start->array_code}, 1);
    stream->to_skip = has_items ? 0 : start->rest;
    stream->position += start->size + stream->to_skip;
    return close_finished(stream);
}

const char *wire_stream_add(WireStream *stream, Bytes more)
{
    for (const char *fault = NULL;;) {
        size_t skipped = MIN(stream->to_skip, more.size);
        stream->to_skip -= skipped;
        more = (Bytes){more.data + skipped, more.size - skipped};
        if (more.size == 0 || fault != NULL)
            return fault;

        size_t held = stream->held_size, fresh = MIN(more.size, START_BYTES_MAX - held);
        if (held > 0)
            memcpy(stream->held + held, more.data, fresh);
        Bytes input = {held > 0 ? stream->held : more.data, held + fresh};
        WireStart start;
        if (!wire_read_start(input, innermost(stream) ? innermost(stream)->array_code : -1,
                             &start)) {
            memmove(stream->held, input.data, stream->held_size = input.size);
            return input.size == START_BYTES_MAX ? CUT_SHORT : NULL;
        }
        stream->held_size = 0;
        more = (Bytes){more.data + (start.size - held), more.size - (start.size - held)};
        fault = begin_value(stream, &start);
    }
}

const char *wire_stream_end(const WireStream *stream)
{
    return stream->to_skip > 0 || stream->held_size > 0 || stream->open->len > 0 ? CUT_SHORT : NULL;
}
