/* busmodel/message/message.h: a message's raw bytes, where its sections lie, and the bridge's
 * envelope. Shared by reference and unchanged once queued. Only the model's thread counts
 * references. */
#pragma once
#include "busmodel/message/wire.h"

typedef enum {
    SECTION_HEADER,
    SECTION_DELIVERY_ANNOTATIONS, /* For one hop: neither stored nor passed on. */
    SECTION_ANNOTATIONS,
    SECTION_PROPERTIES,
    SECTION_APPLICATION,
    SECTION_BODY, /* All body sections. */
    SECTION_FOOTER,
    SECTION_COUNT,
} Section;

typedef enum {
    PROPERTY_MESSAGE_ID,
    PROPERTY_USER_ID,
    PROPERTY_TO,
    PROPERTY_SUBJECT,
    PROPERTY_REPLY_TO,
    PROPERTY_CORRELATION_ID,
    PROPERTY_CONTENT_TYPE,
    PROPERTY_CONTENT_ENCODING,
    PROPERTY_EXPIRY_TIME,
    PROPERTY_CREATION_TIME,
    PROPERTY_GROUP_ID,
    PROPERTY_GROUP_SEQUENCE,
    PROPERTY_REPLY_TO_GROUP_ID,
    PROPERTY_COUNT,
} Property;

/* The envelope's texts, each NULL when absent. */
typedef enum {
    ENVELOPE_TOPIC,          /* The topic of a publication. */
    ENVELOPE_VIA,            /* The buses it has left, each followed by a newline. */
    ENVELOPE_SEEN,           /* The "bus/topic space" pairs that get this publication, likewise. */
    ENVELOPE_FAILED_ADDRESS, /* Where a dead letter was going. */
    ENVELOPE_FAILED_QUEUE,   /* The id, in decimal, of the queue that it failed on. */
    ENVELOPE_EXCEPTION, /* On a transmission queue: the exception destination of its own route. */
    ENVELOPE_REROUTED,  /* See foreign/reroute.h. */
    ENVELOPE_FIELDS,
} EnvelopeField;

enum { PRIORITY_LEVELS = 10, PRIORITY_DEFAULT = 4 };

/* The bytes of a large message that follow those in memory. They are in chunks in the store. */
typedef struct Body {
    uint32_t references;
    uint32_t chunks;
    uint64_t id, size;
    bool damaged; /* A chunk was found so. */
    void (*free)(struct Body *body);
} Body;

/* One that only describes chunks, and that nothing keeps in the store. */
Body *body_new_detached(uint64_t id, uint64_t size, uint32_t chunks);
Body *body_ref(Body *body);
void body_unref(Body *body);

/* Bytes that count towards message_memory. The first takes `bytes`; the second adds a reference. */
GBytes *chunk_new(void *bytes, size_t size);
GBytes *chunk_counted(GBytes *bytes);

struct Message {
    uint32_t references;
    uint32_t size, capacity;
    uint32_t bounds[SECTION_COUNT + 1];  /* Section i is data[bounds[i]..bounds[i + 1]). */
    uint32_t properties[PROPERTY_COUNT]; /* Offsets into data; 0 for a null field. */
    uint32_t delivery_count;             /* As it arrived. */
    int16_t priority;                    /* As the header has it; negative while unset. */
    int8_t jms_destination;              /* x-opt-jms-dest; negative when absent. */
    bool jms;                            /* It has x-opt-jms-msg-type. */
    bool durable;
    bool damaged; /* It stands for a message that the store could not give back. */
    bool has_ttl; /* Its header carries the remaining lifetime. */
    int64_t arrived, expires, deliver_at; /* Epoch milliseconds; 0 for never and for at once. */
    char *envelope[ENVELOPE_FIELDS];
    /* A reference, or NULL. With one, `data` ends early in the body, and shows no footer. */
    Body *body;
    uint8_t data[];
};

/* Adds bytes to a message still being received; NULL starts one. It may move. */
Message *message_append(Message *partial, Bytes more, bool last);

/* An unscanned message of these bytes. */
Message *message_join(const Bytes *pieces, size_t count);

/* For message_edit.c: a message with all that was scanned of this one, and room for its bytes. */
Message *message_clone(const Message *message, size_t capacity);

/* Finds and checks the sections, and fills the envelope from them. Bytes that were checked once
 * need only NESTING_TRUSTED. */
enum { NESTING_TRUSTED = -1 };
bool message_scan(Message *message, int64_t now, int nesting, GError **error);

/* Whether the section that starts with `value` may follow the one with the descriptor `previous`.
 */
bool message_check_section(const WireValue *value, uint64_t previous, uint64_t offset,
                           GError **error);

/* A durable message whose body is binary: `bytes`, and then those of `rest`, which may be NULL. */
Message *message_wrapping(Bytes bytes, Body *rest, int64_t now);

/* A scanned copy of `encoded`, or NULL. */
Message *message_parse(Bytes encoded, int64_t now, int nesting, GError **error);

Message *message_ref(Message *message);
void message_unref(Message *message);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Message, message_unref)

/* Bytes held by all live messages. */
size_t message_memory(void);

/* As it arrived, whether in memory or not. */
static inline uint64_t message_size(const Message *message)
{
    return message->size + (message->body ? message->body->size : 0);
}

static inline uint8_t message_level(const Message *message)
{
    return message->priority < 0 ? PRIORITY_DEFAULT : MIN(message->priority, PRIORITY_LEVELS - 1);
}

static inline Bytes message_section(const Message *message, Section section)
{
    return (Bytes){message->data + message->bounds[section],
                   message->bounds[section + 1] - message->bounds[section]};
}

/* These give a null value for what is absent. */
WireValue message_property(const Message *message, Property property);
/* Looks in one of the sections that are maps. */
WireValue message_lookup(const Message *message, Section section, const char *key);

/* Copies `text`; NULL clears. Only before the message is queued. */
void message_envelope_set(Message *message, EnvelopeField field, const char *text);
/* For the notes that are lists of lines. */
bool message_envelope_has(const Message *message, EnvelopeField field, const char *line);
void message_envelope_add(Message *message, EnvelopeField field, const char *line);

/* Appends the header to send: the envelope's priority and durability, the lifetime left at
 * `now`, and `failures` added to the delivery count. message_tail follows it on the wire, and then
 * any `body`. */
void message_put_header(const Message *message, uint32_t failures, int64_t now, GByteArray *out);
Bytes message_tail(const Message *message);
/* Of message_tail and any `body`. */
uint64_t message_tail_size(const Message *message);

/* The stored form is this envelope followed by message_tail. Any thread may call it. */
void message_put_envelope(const Message *message, GByteArray *out);
/* NULL if the bytes are damaged. */
Message *message_from_stored(Bytes stored);
