/* busmodel/selector/selector_value.h: a message's fields as a JMS selector sees them. Never
 * allocates. */
#pragma once
#include "busmodel/message/message.h"

typedef enum {
    VALUE_NULL, /* Also the unknown of three-valued logic. */
    VALUE_BOOL,
    VALUE_LONG,
    VALUE_DOUBLE,
    VALUE_TEXT,
    VALUE_OPAQUE, /* Present, but of a type that JMS cannot compare. */
} ValueType;

typedef enum { BODY_PLAIN, BODY_HEX, BODY_UUID, BODY_DECIMAL } BodyForm;

/* A string that is spelled out only as it is read, because JMS shows AMQP ids behind a prefix. */
typedef struct {
    Bytes prefix, body;
    BodyForm form;
    uint64_t number; /* The body, for BODY_DECIMAL. */
    size_t size;     /* Of the whole string. */
} Text;

typedef struct {
    ValueType type;
    union {
        int64_t integer; /* VALUE_LONG, VALUE_BOOL. */
        double real;
        Text text;
    };
} Value;

static inline Value value_null(void)
{
    return (Value){.type = VALUE_NULL};
}

static inline Value value_bool(bool truth)
{
    return (Value){.type = VALUE_BOOL, .integer = truth};
}

static inline Value value_long(int64_t integer)
{
    return (Value){.type = VALUE_LONG, .integer = integer};
}

static inline Value value_double(double real)
{
    return (Value){.type = VALUE_DOUBLE, .real = real};
}

static inline Value value_text(Bytes borrowed)
{
    return (Value){.type = VALUE_TEXT, .text = {.body = borrowed, .size = borrowed.size}};
}

static inline bool value_is_number(const Value *value)
{
    return value->type == VALUE_LONG || value->type == VALUE_DOUBLE;
}

static inline double value_real(const Value *number)
{
    return number->type == VALUE_LONG ? (double)number->integer : number->real;
}

uint8_t text_byte(const Text *text, size_t index);
bool text_equal(const Text *a, const Text *b);

typedef enum {
    FIELD_CORRELATION_ID,
    FIELD_MESSAGE_ID,
    FIELD_PRIORITY,
    FIELD_DELIVERY_MODE,
    FIELD_TIMESTAMP,
    FIELD_EXPIRATION,
    FIELD_DELIVERY_TIME,
    FIELD_TYPE,
    FIELD_GROUP_ID,
    FIELD_GROUP_SEQUENCE,
    FIELD_USER_ID,
    FIELD_DELIVERY_COUNT,
    FIELD_REDELIVERED,
    FIELD_APPLICATION, /* Any other identifier. */
} Field;

Field field_named(const char *identifier);

/* The value borrows from `message`. Only FIELD_APPLICATION needs `identifier`. */
Value field_read(Field field, const char *identifier, const Message *message, uint32_t failures);

/* The SelectorKey of a value. */
uint32_t value_key(const Value *value);
