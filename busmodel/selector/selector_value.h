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
} SelectorValueType;

typedef enum { BODY_PLAIN, BODY_HEX, BODY_UUID, BODY_DECIMAL } BodyForm;

/* A string that is spelled out only as it is read, because JMS shows AMQP ids behind a prefix. */
typedef struct {
    Bytes prefix, body;
    BodyForm form;
    uint64_t number; /* The body, for BODY_DECIMAL. */
    size_t size;     /* Of the whole string. */
} SelectorText;

typedef struct {
    SelectorValueType type;
    union {
        int64_t integer; /* VALUE_LONG, VALUE_BOOL. */
        double real;
        SelectorText text;
    };
} SelectorValue;

static inline SelectorValue value_null(void)
{
    return (SelectorValue){.type = VALUE_NULL};
}

static inline SelectorValue value_bool(bool truth)
{
    return (SelectorValue){.type = VALUE_BOOL, .integer = truth};
}

static inline SelectorValue value_long(int64_t integer)
{
    return (SelectorValue){.type = VALUE_LONG, .integer = integer};
}

static inline SelectorValue value_double(double real)
{
    return (SelectorValue){.type = VALUE_DOUBLE, .real = real};
}

static inline SelectorValue value_text(Bytes borrowed)
{
    return (SelectorValue){.type = VALUE_TEXT, .text = {.body = borrowed, .size = borrowed.size}};
}

static inline bool value_is_number(const SelectorValue *value)
{
    return value->type == VALUE_LONG || value->type == VALUE_DOUBLE;
}

static inline double value_real(const SelectorValue *number)
{
    return number->type == VALUE_LONG ? (double)number->integer : number->real;
}

uint8_t text_byte(const SelectorText *text, size_t index);
bool text_equal(const SelectorText *a, const SelectorText *b);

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
SelectorValue field_read(Field field, const char *identifier, const Message *message,
                         uint32_t failures);

/* The SelectorKey of a value. */
uint32_t value_key(const SelectorValue *value);
