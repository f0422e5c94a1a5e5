/* A message's life and envelope. Scanning its bytes is in message_scan.c. */
#include "busmodel/message/message.h"
#include "busmodel/base/text.h"

static size_t live_bytes;

size_t message_memory(void)
{
    return live_bytes;
}

static void free_detached(Body *body)
{
    g_free(body);
}

Body *body_new_detached(uint64_t id, uint64_t size, uint32_t chunks)
{
    Body body = {.references = 1, .id = id, .size = size, .chunks = chunks, .free = free_detached};
    return g_memdup2(&body, sizeof body);
}

Body *body_ref(Body *body)
{
    body->references++;
    return body;
}

void body_unref(Body *body)
{
    if (body != NULL && --body->references == 0)
        body->free(body);
}

static void chunk_free(gpointer bytes)
{
    live_bytes -= g_bytes_get_size(bytes);
    g_bytes_unref(bytes);
}

GBytes *chunk_counted(GBytes *bytes)
{
    Bytes content = bytes_in(bytes);
    live_bytes += content.size;
    return g_bytes_new_with_free_func(content.data, content.size, chunk_free, g_bytes_ref(bytes));
}

GBytes *chunk_new(void *bytes, size_t size)
{
    g_autoptr(GBytes) owned = g_bytes_new_take(bytes, size);
    return chunk_counted(owned);
}

/* NULL starts a message. */
static Message *reserve(Message *partial, size_t capacity)
{
    Message *message = g_realloc(partial, sizeof(Message) + capacity);
    if (partial == NULL) {
        *message = (Message){.references = 1, .priority = -1, .jms_destination = -1};
        live_bytes += sizeof(Message);
    }
    live_bytes += capacity - message->capacity;
    message->capacity = (uint32_t)capacity;
    return message;
}

static void put_bytes(Message *message, Bytes more)
{
    if (more.size > 0)
        memcpy(message->data + message->size, more.data, more.size);
    message->size += (uint32_t)more.size;
}

Message *message_append(Message *partial, Bytes more, bool last)
{
    size_t size = (partial ? partial->size : 0) + more.size;
    Message *message = partial;
    if (partial == NULL || size > partial->capacity || (last && size < partial->capacity))
        message = reserve(partial, last ? size : size + size / 2);
    put_bytes(message, more);
    return message;
}

Message *message_join(const Bytes *pieces, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].size;
    Message *message = reserve(NULL, size);
    for (size_t i = 0; i < count; i++)
        put_bytes(message, pieces[i]);
    return message;
}

Message *message_clone(const Message *message, size_t capacity)
{
    Message *clone = g_malloc(sizeof(Message) + capacity);
    live_bytes += sizeof(Message) + capacity;
    *clone = *message;
    clone->references = 1;
    clone->size = 0;
    clone->capacity = (uint32_t)capacity;
    for (int i = 0; i < ENVELOPE_FIELDS; i++)
        if (message->envelope[i] != NULL)
            clone->envelope[i] = g_strdup(message->envelope[i]);
    if (message->body != NULL)
        body_ref(message->body);
    return clone;
}

Message *message_parse(Bytes encoded, int64_t now, int nesting, GError **error)
{
    g_autoptr(Message) message = message_append(NULL, encoded, true);
    return message_scan(message, now, nesting, error) ? g_steal_pointer(&message) : NULL;
}

Message *message_wrapping(Bytes bytes, Body *rest, int64_t now)
{
    uint32_t size = (uint32_t)(bytes.size + (rest ? rest->size : 0));
    uint8_t start[] = {0, 0x53, AMQP_DATA, 0xb0, size >> 24, size >> 16, size >> 8, size};
    Message *message = message_join((Bytes[]){{start, sizeof start}, bytes}, 2);
    message->body = rest ? body_ref(rest) : NULL;
    message_scan(message, now, NESTING_TRUSTED, NULL);
    message->durable = true;
    return message;
}

Message *message_ref(Message *message)
{
    message->references++;
    return message;
}

void message_unref(Message *message)
{
    if (message == NULL || --message->references > 0)
        return;
    live_bytes -= sizeof(Message) + message->capacity;
    for (int i = 0; i < ENVELOPE_FIELDS; i++)
        if (message->envelope[i] != NULL)
            g_free(message->envelope[i]);
    body_unref(message->body);
    g_free(message);
}

WireValue message_property(const Message *message, Property property)
{
    WireValue value = {0};
    uint32_t offset = message->properties[property];
    if (offset != 0)
        wire_read(&(Bytes){message->data + offset, message->size - offset}, &value);
    return value;
}

WireValue message_lookup(const Message *message, Section section, const char *key)
{
    Bytes bytes = message_section(message, section);
    WireValue map, value = {0};
    if (bytes.size > 0 && wire_read(&bytes, &map))
        wire_map_find(&map, bytes_of(key), &value);
    return value;
}

void message_envelope_set(Message *message, EnvelopeField field, const char *text)
{
    char *copy = g_strdup(text);
    g_free(message->envelope[field]);
    message->envelope[field] = copy;
}

bool message_envelope_has(const Message *message, EnvelopeField field, const char *line)
{
    return text_has_line(message->envelope[field], line);
}

void message_envelope_add(Message *message, EnvelopeField field, const char *line)
{
    g_autofree char *before = message->envelope[field];
    message->envelope[field] = g_strconcat(before ? before : "", line, "\n", NULL);
}

static uint8_t *put_uint(uint8_t *at, uint32_t number)
{
    *at = 0x70;
    number = GUINT32_TO_BE(number);
    memcpy(at + 1, &number, 4);
    return at + 5;
}

/* Written by hand, as one append, because every delivery needs it. */
void message_put_header(const Message *message, uint32_t failures, int64_t now, GByteArray *out)
{
    uint8_t header[24] = {0x00, 0x53, AMQP_HEADER, 0xc0};
    uint8_t *at = header + 6;
    uint32_t count = (uint32_t)MIN((uint64_t)message->delivery_count + failures, UINT32_MAX);
    bool ttl = message->has_ttl && message->expires != 0 && message->expires - now < UINT32_MAX;

    *at++ = message->durable ? 0x41 : 0x42;
    if (message->priority >= 0) {
        *at++ = 0x50;
        *at++ = (uint8_t)message->priority;
    } else {
        *at++ = 0x40;
    }
    if (ttl)
        at = put_uint(at, (uint32_t)MAX(message->expires - now, 1));
    else if (count > 0)
        *at++ = 0x40;
    if (count > 0) {
        *at++ = 0x42;
        at = put_uint(at, count);
    }
    header[4] = (uint8_t)(at - header - 5);
    header[5] = count > 0 ? 5 : ttl ? 3 : 2;
    g_byte_array_append(out, header, (guint)(at - header));
}

Bytes message_tail(const Message *message)
{
    uint32_t start = message->bounds[SECTION_ANNOTATIONS];
    return (Bytes){message->data + start, message->size - start};
}

uint64_t message_tail_size(const Message *message)
{
    return message_size(message) - message->bounds[SECTION_ANNOTATIONS];
}

/* The stored envelope, little-endian. Each text in `texts` follows it, ended by NUL. */
typedef struct __attribute__((packed)) {
    uint8_t flags;
    uint8_t texts; /* A bit for each EnvelopeField. */
    int16_t priority;
    uint32_t delivery_count;
    int64_t arrived, expires, deliver_at;
} StoredEnvelope;

enum { ENVELOPE_DURABLE = 1, ENVELOPE_HAS_TTL = 2, ENVELOPE_HAS_BODY = 4, ENVELOPE_DAMAGED = 8 };

/* With ENVELOPE_HAS_BODY, this comes before the texts. */
typedef struct __attribute__((packed)) {
    uint64_t id, size;
    uint32_t chunks;
} StoredBody;

void message_put_envelope(const Message *message, GByteArray *out)
{
    StoredEnvelope envelope = {
        .flags =
            (message->durable ? ENVELOPE_DURABLE : 0) | (message->has_ttl ? ENVELOPE_HAS_TTL : 0) |
            (message->body ? ENVELOPE_HAS_BODY : 0) | (message->damaged ? ENVELOPE_DAMAGED : 0),
        .priority = GINT16_TO_LE(message->priority),
        .delivery_count = GUINT32_TO_LE(message->delivery_count),
        .arrived = GINT64_TO_LE(message->arrived),
        .expires = GINT64_TO_LE(message->expires),
        .deliver_at = GINT64_TO_LE(message->deliver_at),
    };
    for (int i = 0; i < ENVELOPE_FIELDS; i++)
        envelope.texts |= (message->envelope[i] != NULL) << i;
    g_byte_array_append(out, (const uint8_t *)&envelope, sizeof envelope);
    if (message->body != NULL) {
        StoredBody body = {GUINT64_TO_LE(message->body->id), GUINT64_TO_LE(message->body->size),
                           GUINT32_TO_LE(message->body->chunks)};
        g_byte_array_append(out, (const uint8_t *)&body, sizeof body);
    }
    for (int i = 0; i < ENVELOPE_FIELDS; i++)
        if (message->envelope[i] != NULL)
            g_byte_array_append(out, (const uint8_t *)message->envelope[i],
                                (guint)strlen(message->envelope[i]) + 1);
}

Message *message_from_stored(Bytes stored)
{
    StoredEnvelope envelope;
    if (stored.size < sizeof envelope)
        return NULL;
    memcpy(&envelope, stored.data, sizeof envelope);
    const uint8_t *at = stored.data + sizeof envelope, *end = stored.data + stored.size;
    StoredBody body = {0};
    if (envelope.flags & ENVELOPE_HAS_BODY) {
        if ((size_t)(end - at) < sizeof body)
            return NULL;
        memcpy(&body, at, sizeof body);
        at += sizeof body;
    }
    const char *fields[ENVELOPE_FIELDS] = {0};
    for (int i = 0; i < ENVELOPE_FIELDS; i++) {
        if (envelope.texts & 1 << i) {
            fields[i] = (const char *)at;
            if ((at = memchr(at, 0, (size_t)(end - at))) == NULL)
                return NULL;
            at++;
        }
    }

    Message *message = message_append(NULL, (Bytes){at, (size_t)(end - at)}, true);
    if (envelope.flags & ENVELOPE_HAS_BODY)
        message->body = body_new_detached(GUINT64_FROM_LE(body.id), GUINT64_FROM_LE(body.size),
                                          GUINT32_FROM_LE(body.chunks));
    if (!message_scan(message, 0, NESTING_TRUSTED, NULL)) {
        message_unref(message);
        return NULL;
    }
    message->damaged = envelope.flags & ENVELOPE_DAMAGED;
    message->durable = envelope.flags & ENVELOPE_DURABLE;
    message->has_ttl = envelope.flags & ENVELOPE_HAS_TTL;
    message->priority = GINT16_FROM_LE(envelope.priority);
    message->delivery_count = GUINT32_FROM_LE(envelope.delivery_count);
    message->arrived = GINT64_FROM_LE(envelope.arrived);
    message->expires = GINT64_FROM_LE(envelope.expires);
    message->deliver_at = GINT64_FROM_LE(envelope.deliver_at);
    for (int i = 0; i < ENVELOPE_FIELDS; i++)
        if (fields[i] != NULL)
            message->envelope[i] = g_strdup(fields[i]);
    return message;
}
