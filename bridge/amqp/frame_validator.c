#include "bridge/amqp/frame_validator.h"

enum {
    PERFORMATIVE_NESTING = 12,
    SESSIONS_MAX = 4096,
    IDLE_TIMEOUT_MIN_MS = 50,
};

#define DECODE_ERROR "amqp:decode-error"
#define UNATTACHED_HANDLE "amqp:session:unattached-handle"

typedef struct {
    bool sends; /* The peer is its sender. */
    bool mid_message;
    gpointer name; /* A hash of its name and direction. */
} ValidatedLink;

typedef struct {
    GHashTable *links; /* ValidatedLink, by handle. */
    GHashTable *names; /* How many links have each. */
    bool ended;        /* By us, for a fault. */
} ValidatedSession;

struct FrameValidator {
    const Limits *limits;
    bool opened;
    GHashTable *sessions; /* ValidatedSession, by channel. */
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

static void session_free(gpointer data)
{
    ValidatedSession *session = data;
    g_hash_table_unref(session->links);
    g_hash_table_unref(session->names);
    g_free(session);
}

FrameValidator *validator_new(const Limits *limits)
{
    FrameValidator *validator = g_new(FrameValidator, 1);
    *validator = (FrameValidator){
        .limits = limits, .sessions = g_hash_table_new_full(NULL, NULL, NULL, session_free)};
    return validator;
}

void validator_free(FrameValidator *validator)
{
    g_hash_table_unref(validator->sessions);
    g_free(validator);
}

static bool lacks_transaction(const WireValue *state)
{
    WireValue id;
    return state->descriptor == AMQP_TRANSACTIONAL_STATE &&
           (!wire_fields(state, &id, 1) || id.type != WIRE_BINARY);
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
        return field->type == WIRE_LIST && field->described && !lacks_transaction(field);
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
    size_t count = frame->field_count = strlen(letters);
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
    ValidatedSession session = {.links = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                .names = g_hash_table_new(NULL, NULL)};
    g_hash_table_insert(validator->sessions, GUINT_TO_POINTER(frame->channel),
                        g_memdup2(&session, sizeof session));
    return true;
}

/* Returns the new count. */
static int count_name(ValidatedSession *session, const ValidatedLink *link, int change)
{
    int count = GPOINTER_TO_INT(g_hash_table_lookup(session->names, link->name)) + change;
    if (count > 0)
        g_hash_table_insert(session->names, link->name, GINT_TO_POINTER(count));
    else
        g_hash_table_remove(session->names, link->name);
    return count;
}

static bool check_attach(FrameValidator *validator, ValidatedSession *session, Frame *frame,
                         GError **error)
{
    uint64_t handle = frame->fields[ATTACH_HANDLE].natural;
    if (handle > INT32_MAX)
        return bus_fail(error, BUS_ERROR_MALFORMED, "handle %" G_GUINT64_FORMAT " is too high",
                        handle);
    if (g_hash_table_contains(session->links, GUINT_TO_POINTER(handle))) {
        frame->condition = "amqp:session:handle-in-use";
        return bus_fail(error, BUS_ERROR_MALFORMED, "handle %" G_GUINT64_FORMAT " is in use",
                        handle);
    }
    if (validator->links >= (size_t)validator->limits->links)
        return bus_fail(error, BUS_ERROR_LIMIT,
                        "the connection has %zu links already (limits.links)", validator->links);
    /* MQ Light names a link after its address, with a little added. */
    if (frame->fields[ATTACH_NAME].content.size > (size_t)validator->limits->name_length + 64)
        return check_name(validator, &frame->fields[ATTACH_NAME], "link name", error);
    ValidatedLink link = {.sends = !wire_is_true(&frame->fields[ATTACH_ROLE])};
    link.name = GSIZE_TO_POINTER(bytes_hash(frame->fields[ATTACH_NAME].content) + link.sends);
    frame->name_in_use = count_name(session, &link, 1) > 1;
    g_hash_table_insert(session->links, GUINT_TO_POINTER(handle), g_memdup2(&link, sizeof link));
    validator->links++;
    return true;
}

static ValidatedLink *link_at(ValidatedSession *session, Frame *frame, size_t field, GError **error)
{
    uint64_t handle = frame->fields[field].natural;
    ValidatedLink *link =
        handle <= INT32_MAX ? g_hash_table_lookup(session->links, GUINT_TO_POINTER(handle)) : NULL;
    if (link == NULL) {
        session->ended = true;
        frame->condition = UNATTACHED_HANDLE;
        bus_fail(error, BUS_ERROR_MALFORMED, "no link has handle %" G_GUINT64_FORMAT, handle);
    }
    return link;
}

static bool check_transfer(ValidatedSession *session, Frame *frame, GError **error)
{
    ValidatedLink *link = link_at(session, frame, TRANSFER_HANDLE, error);
    if (link == NULL)
        return false;
    if (!link->sends)
        return bus_fail(error, BUS_ERROR_MALFORMED,
                        "a transfer frame from the receiving end of a link");
    /* Proton tells an id of any other width from none, and would abort. */
    uint8_t code = frame->fields[TRANSFER_ID].code;
    if (!link->mid_message && code != 0x43 && code != 0x52 && code != 0x70) {
        frame->condition = DECODE_ERROR;
        return bus_fail(error, BUS_ERROR_MALFORMED,
                        "a delivery's first transfer frame has no delivery-id");
    }
    if (frame->fields[TRANSFER_TAG].content.size > DELIVERY_TAG_MAX * 8)
        return bus_fail(error, BUS_ERROR_MALFORMED, "a delivery-tag is far longer than %d bytes",
                        DELIVERY_TAG_MAX);
    link->mid_message = wire_is_true(&frame->fields[TRANSFER_MORE]) &&
                        !wire_is_true(&frame->fields[TRANSFER_ABORTED]);
    return true;
}

static bool check_detach(FrameValidator *validator, ValidatedSession *session, Frame *frame,
                         GError **error)
{
    enum { DETACH_HANDLE };
    const ValidatedLink *link = link_at(session, frame, DETACH_HANDLE, error);
    if (link == NULL)
        return false;
    count_name(session, link, -1);
    validator->links--;
    return g_hash_table_remove(session->links,
                               GUINT_TO_POINTER(frame->fields[DETACH_HANDLE].natural));
}

static bool check_order(FrameValidator *validator, Frame *frame, GError **error)
{
    if (frame->code == AMQP_OPEN)
        return check_open(validator, frame, error);
    if (!validator->opened)
        return bus_fail(error, BUS_ERROR_MALFORMED, "the first frame is not an open");
    if (frame->code == AMQP_CLOSE)
        return true;
    if (frame->code == AMQP_BEGIN)
        return check_begin(validator, frame, error);

    ValidatedSession *session =
        g_hash_table_lookup(validator->sessions, GUINT_TO_POINTER(frame->channel));
    if (session == NULL)
        return bus_fail(error, BUS_ERROR_MALFORMED, "no session has channel %u", frame->channel);
    uint64_t code = frame->code;
    if (session->ended) {
        frame->code = 0;
        frame->performative = (Bytes){0};
        if (code != AMQP_END)
            return true;
    }
    switch (code) {
    case AMQP_TRANSFER:
        return check_transfer(session, frame, error);
    case AMQP_ATTACH:
        return check_attach(validator, session, frame, error);
    case AMQP_FLOW:
        return frame->fields[FLOW_HANDLE].type == WIRE_NULL ||
               link_at(session, frame, FLOW_HANDLE, error);
    case AMQP_DETACH:
        return check_detach(validator, session, frame, error);
    case AMQP_END:
        validator->links -= g_hash_table_size(session->links);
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
    frame_read_header(header, frame);
    frame->code = 0;
    frame->condition = NULL;
    frame->performative = frame->payload = (Bytes){0};

    if (frame->size > (size_t)validator->limits->frame_size)
        bus_fail(error, BUS_ERROR_MALFORMED,
                 "a frame of %zu bytes is larger than %" G_GINT64_FORMAT " (limits.frame_size)",
                 frame->size, validator->limits->frame_size);
    else if (header[5] != 0 || offset < FRAME_HEADER_SIZE || offset > frame->size)
        bus_fail(error, BUS_ERROR_MALFORMED, "a frame's header has a bad type, size or offset");
    else if (input.size < frame->size)
        return FRAME_INCOMPLETE;
    else if (offset == frame->size)
        return FRAME_VALID;
    else if (!read_performative((Bytes){input.data + offset, frame->size - offset}, frame, error))
        frame->condition = DECODE_ERROR;
    else if (check_order(validator, frame, error))
        return FRAME_VALID;

    if (frame->condition == NULL)
        frame->condition =
            (*error)->code == BUS_ERROR_LIMIT ? "amqp:resource-limit-exceeded" : FRAMING_ERROR;
    return strcmp(frame->condition, UNATTACHED_HANDLE) == 0 ? FRAME_ENDS_SESSION
                                                            : FRAME_ENDS_CONNECTION;
}
