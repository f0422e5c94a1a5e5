#include "bridge/amqp/frame_validator.h"

enum {
    PERFORMATIVE_NESTING = 12,
    SESSIONS_MAX = 4096,
    IDLE_TIMEOUT_MIN_MS = 50,
    TAG_SIZE_MAX = 32
};

typedef struct {
    bool sends; /* The peer is its sender. */
    bool mid_message;
} ValidatedLink;

struct FrameValidator {
    const Limits *limits;
    bool opened;
    GHashTable *sessions; /* By channel: a table of ValidatedLink by handle. */
    size_t links;
};

/* A letter for each field: bool, unsigned, text, binary (x), described list, map or anything.
 * Capitals must be present. */
static const struct {
    const char *name, *fields;
} PERFORMATIVES[] = {
    {"open", "Ttuuu....m"},
    {"begin", "uUUUu..m"},
    {"attach", "TUBuuddmbuu..m"},
    {"flow", "uUUUuuuubbm"},
    {"transfer", "Uuxubbudbbb"},
    {"disposition", "BUubdb"},
    {"detach", "Ubd"},
    {"end", "d"},
    {"close", "d"},
};

FrameValidator *validator_new(const Limits *limits)
{
    FrameValidator *validator = g_new(FrameValidator, 1);
    *validator = (FrameValidator){
        .limits = limits,
        .sessions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref)};
    return validator;
}

void validator_free(FrameValidator *validator)
{
    g_hash_table_unref(validator->sessions);
    g_free(validator);
}

static bool has_type(const WireValue *field, char letter)
{
    if (field->type == WIRE_NULL && !field->described)
        return letter < 'A' || letter > 'Z';
    switch (letter | 0x20) {
    case 'b':
        return field->type == WIRE_BOOL && !field->described;
    case 'u':
        return field->type == WIRE_UNSIGNED && !field->described;
    case 't':
        return wire_is_text(field) && !field->described;
    case 'x':
        return field->type == WIRE_BINARY && !field->described;
    case 'd':
        return field->type == WIRE_LIST && field->described;
    case 'm':
        return field->type == WIRE_MAP;
    default:
        return true;
    }
}

static bool read_performative(Bytes body, Frame *frame, GError **error)
{
    WireValue list;
    /* Proton reads only numeric descriptors here. */
    if (!wire_read(&body, &list) || list.type != WIRE_LIST || list.descriptor < AMQP_OPEN ||
        list.descriptor > AMQP_CLOSE ||
        (list.encoded.data[1] != 0x53 && list.encoded.data[1] != 0x80))
        return bus_fail(error, BUS_ERROR_MALFORMED, "a frame holds no AMQP performative");
    frame->code = list.descriptor;
    frame->performative = list.encoded;
    frame->payload = body;

    const char *name = PERFORMATIVES[frame->code - AMQP_OPEN].name;
    const char *letters = PERFORMATIVES[frame->code - AMQP_OPEN].fields;
    size_t count = strlen(letters);
    bool flat = wire_fields(&list, frame->fields, count) && list.natural <= count;
    for (size_t i = 0; i < count; i++) {
        const WireValue *field = &frame->fields[i];
        flat = flat && field->type < WIRE_STRING;
        if (!has_type(field, letters[i]))
            return bus_fail(error, BUS_ERROR_MALFORMED,
                            "field %zu of a %s frame is missing or of the wrong type", i + 1, name);
    }
    const char *fault = flat ? NULL : wire_check(&list, PERFORMATIVE_NESTING, true);
    if (fault != NULL)
        return bus_fail(error, BUS_ERROR_MALFORMED, "a %s frame has %s", name, fault);
    if (body.size > 0 && frame->code != AMQP_TRANSFER)
        return bus_fail(error, BUS_ERROR_MALFORMED, "a %s frame has bytes after its performative",
                        name);
    return true;
}

static bool check_name(const FrameValidator *validator, const WireValue *name, const char *what,
                       GError **error)
{
    return name->content.size <= (size_t)validator->limits->name_length ||
           bus_fail(error, BUS_ERROR_LIMIT,
                    "the %s is longer than %" G_GINT64_FORMAT " bytes (limits.name_length)", what,
                    validator->limits->name_length);
}

static bool check_open(FrameValidator *validator, const Frame *frame, GError **error)
{
    enum { OPEN_IDLE_TIMEOUT = 4 };
    uint64_t idle = frame->fields[OPEN_IDLE_TIMEOUT].natural;
    if (validator->opened)
        return bus_fail(error, BUS_ERROR_MALFORMED, "a second open frame");
    if (idle != 0 && idle < IDLE_TIMEOUT_MIN_MS)
        return bus_fail(error, BUS_ERROR_LIMIT, "an idle time-out under %d ms is not supported",
                        IDLE_TIMEOUT_MIN_MS);
    validator->opened = true;
    return check_name(validator, &frame->fields[OPEN_CONTAINER], "container id", error) &&
           check_name(validator, &frame->fields[OPEN_HOSTNAME], "hostname", error);
}

static bool check_begin(FrameValidator *validator, const Frame *frame, GError **error)
{
    if (g_hash_table_contains(validator->sessions, GUINT_TO_POINTER(frame->channel)))
        return bus_fail(error, BUS_ERROR_MALFORMED, "a second begin frame on channel %u",
                        frame->channel);
    if (frame->channel >= SESSIONS_MAX)
        return bus_fail(error, BUS_ERROR_LIMIT,
                        "channel %u is past the %d sessions that a connection may have",
                        frame->channel, SESSIONS_MAX);
    g_hash_table_insert(validator->sessions, GUINT_TO_POINTER(frame->channel),
                        g_hash_table_new_full(NULL, NULL, NULL, g_free));
    return true;
}

static bool check_attach(FrameValidator *validator, GHashTable *links, const Frame *frame,
                         GError **error)
{
    uint64_t handle = frame->fields[ATTACH_HANDLE].natural;
    if (handle > INT32_MAX || g_hash_table_contains(links, GUINT_TO_POINTER(handle)))
        return bus_fail(error, BUS_ERROR_MALFORMED,
                        "handle %" G_GUINT64_FORMAT " is in use or too high", handle);
    if (validator->links >= (size_t)validator->limits->links)
        return bus_fail(error, BUS_ERROR_LIMIT,
                        "the connection has %zu links already (limits.links)", validator->links);
    /* MQ Light names a link after its address, with a little added. */
    if (frame->fields[ATTACH_NAME].content.size > (size_t)validator->limits->name_length + 64)
        return check_name(validator, &frame->fields[ATTACH_NAME], "link name", error);
    ValidatedLink link = {.sends = !wire_is_true(&frame->fields[ATTACH_ROLE])};
    g_hash_table_insert(links, GUINT_TO_POINTER(handle), g_memdup2(&link, sizeof link));
    validator->links++;
    return true;
}

static ValidatedLink *link_at(GHashTable *links, const WireValue *handle, GError **error)
{
    ValidatedLink *link = handle->natural <= INT32_MAX
                              ? g_hash_table_lookup(links, GUINT_TO_POINTER(handle->natural))
                              : NULL;
    if (link == NULL)
        bus_fail(error, BUS_ERROR_MALFORMED, "no link has handle %" G_GUINT64_FORMAT,
                 handle->natural);
    return link;
}

static bool check_transfer(GHashTable *links, const Frame *frame, GError **error)
{
    ValidatedLink *link = link_at(links, &frame->fields[TRANSFER_HANDLE], error);
    if (link == NULL)
        return false;
    if (!link->sends)
        return bus_fail(error, BUS_ERROR_MALFORMED,
                        "a transfer frame from the receiving end of a link");
    /* Proton tells an id of any other width from none, and would abort. */
    uint8_t code = frame->fields[TRANSFER_ID].code;
    if (!link->mid_message && code != 0x43 && code != 0x52 && code != 0x70)
        return bus_fail(error, BUS_ERROR_MALFORMED,
                        "a delivery's first transfer frame has no delivery-id");
    if (frame->fields[TRANSFER_TAG].content.size > TAG_SIZE_MAX * 8)
        return bus_fail(error, BUS_ERROR_MALFORMED, "a delivery-tag is far longer than %d bytes",
                        TAG_SIZE_MAX);
    link->mid_message = wire_is_true(&frame->fields[TRANSFER_MORE]) &&
                        !wire_is_true(&frame->fields[TRANSFER_ABORTED]);
    return true;
}

static bool check_order(FrameValidator *validator, const Frame *frame, GError **error)
{
    enum { FLOW_HANDLE = 4, DETACH_HANDLE = 0 };
    if (frame->code == AMQP_OPEN)
        return check_open(validator, frame, error);
    if (!validator->opened)
        return bus_fail(error, BUS_ERROR_MALFORMED, "the first frame is not an open");
    if (frame->code == AMQP_CLOSE)
        return true;
    if (frame->code == AMQP_BEGIN)
        return check_begin(validator, frame, error);

    GHashTable *links = g_hash_table_lookup(validator->sessions, GUINT_TO_POINTER(frame->channel));
    if (links == NULL)
        return bus_fail(error, BUS_ERROR_MALFORMED, "no session has channel %u", frame->channel);
    switch (frame->code) {
    case AMQP_TRANSFER:
        return check_transfer(links, frame, error);
    case AMQP_ATTACH:
        return check_attach(validator, links, frame, error);
    case AMQP_FLOW:
        return frame->fields[FLOW_HANDLE].type == WIRE_NULL ||
               link_at(links, &frame->fields[FLOW_HANDLE], error);
    case AMQP_DETACH:
        if (link_at(links, &frame->fields[DETACH_HANDLE], error) == NULL)
            return false;
        validator->links--;
        return g_hash_table_remove(links, GUINT_TO_POINTER(frame->fields[DETACH_HANDLE].natural));
    case AMQP_END:
        validator->links -= g_hash_table_size(links);
        return g_hash_table_remove(validator->sessions, GUINT_TO_POINTER(frame->channel));
    default:
        return true;
    }
}

FrameResult validator_read_frame(FrameValidator *validator, Bytes input, Frame *frame,
                                 GError **error)
{
    if (input.size < FRAME_HEADER_SIZE)
        return FRAME_INCOMPLETE;
    const uint8_t *header = input.data;
    size_t offset = (size_t)header[4] * 4;
    frame->size =
        (size_t)header[0] << 24 | (size_t)header[1] << 16 | (size_t)header[2] << 8 | header[3];
    frame->channel = (uint16_t)(header[6] << 8 | header[7]);
    frame->code = 0;
    frame->performative = frame->payload = (Bytes){0};

    bool passed;
    if (frame->size > (size_t)validator->limits->frame_size)
        passed =
            bus_fail(error, BUS_ERROR_MALFORMED,
                     "a frame of %zu bytes is larger than %" G_GINT64_FORMAT " (limits.frame_size)",
                     frame->size, validator->limits->frame_size);
    else if (header[5] != 0 || offset < FRAME_HEADER_SIZE || offset > frame->size)
        passed =
            bus_fail(error, BUS_ERROR_MALFORMED, "a frame's header has a bad type, size or offset");
    else if (input.size < frame->size)
        return FRAME_INCOMPLETE;
    else
        passed =
            offset == frame->size ||
            (read_performative((Bytes){input.data + offset, frame->size - offset}, frame, error) &&
             check_order(validator, frame, error));
    return passed ? FRAME_VALID : FRAME_REFUSED;
}
