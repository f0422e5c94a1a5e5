/* busmodel/message/wire.h: reads and writes AMQP 1.0 values in place. Reading never allocates, and
 * never looks past the bytes it is given. */
#pragma once
#include "busmodel/base/base.h"

typedef enum {
    WIRE_NULL,
    WIRE_BOOL,
    WIRE_UNSIGNED,
    WIRE_SIGNED,
    WIRE_FLOAT,
    WIRE_DECIMAL,
    WIRE_CHAR,
    WIRE_TIMESTAMP,
    WIRE_UUID,
    WIRE_BINARY,
    WIRE_STRING,
    WIRE_SYMBOL,
    WIRE_LIST,
    WIRE_MAP,
    WIRE_ARRAY,
} WireType;

/* The descriptors of AMQP 1.0 that the bridge tells apart. */
enum {
    AMQP_OPEN = 0x10,
    AMQP_BEGIN,
    AMQP_ATTACH,
    AMQP_FLOW,
    AMQP_TRANSFER,
    AMQP_DISPOSITION,
    AMQP_DETACH,
    AMQP_END,
    AMQP_CLOSE,
    AMQP_ERROR = 0x1d,
    AMQP_RECEIVED = 0x23,
    AMQP_ACCEPTED,
    AMQP_REJECTED,
    AMQP_RELEASED,
    AMQP_MODIFIED,
    AMQP_SOURCE,
    AMQP_TARGET,
    AMQP_COORDINATOR = 0x30,
    AMQP_DECLARE,
    AMQP_DISCHARGE,
    AMQP_DECLARED,
    AMQP_TRANSACTIONAL_STATE,
    AMQP_SASL_MECHANISMS = 0x40,
    AMQP_SASL_INIT,
    AMQP_SASL_CHALLENGE,
    AMQP_SASL_RESPONSE,
    AMQP_SASL_OUTCOME,
    AMQP_HEADER = 0x70,
    AMQP_DELIVERY_ANNOTATIONS,
    AMQP_MESSAGE_ANNOTATIONS,
    AMQP_PROPERTIES,
    AMQP_APPLICATION_PROPERTIES,
    AMQP_DATA,
    AMQP_SEQUENCE,
    AMQP_VALUE,
    AMQP_FOOTER,
};
#define AMQP_SELECTOR_FILTER UINT64_C(0x0000468C00000004)
#define AMQP_NO_LOCAL_FILTER UINT64_C(0x0000468C00000003)
#define AMQP_UNKNOWN_DESCRIPTOR UINT64_MAX

typedef struct {
    WireType type;
    uint8_t code; /* The format code, for callers that need the exact width. */
    bool described;
    uint64_t descriptor; /* Known symbolic descriptors read as their number. */
    union {
        uint64_t natural; /* UNSIGNED, BOOL, CHAR; the item count of LIST, MAP and ARRAY. */
        int64_t integer;  /* SIGNED, TIMESTAMP. */
        double real;
    };
    Bytes content; /* The text or bytes; for a compound value, its items. */
    Bytes encoded; /* The whole value, descriptor included. */
} WireValue;       /* Zeroed means null. */

/* Reads one value off the front of `input`, without looking inside compound values. */
bool wire_read(Bytes *input, WireValue *value);

/* Reads a list's first `count` items; absent ones are null. False if it is no valid list. */
bool wire_fields(const WireValue *list, WireValue *fields, size_t count);

/* Finds a string or symbol key. `value` is null when this returns false. */
bool wire_map_find(const WireValue *map, Bytes key, WireValue *value);

/* Walks the items of a list, map or array. */
typedef struct {
    Bytes rest;
    uint64_t left;
    int array_code; /* Negative unless the items share one constructor. */
} WireItems;
WireItems wire_items(const WireValue *compound);
bool wire_items_next(WireItems *items, WireValue *item);
/* The next two items of a map, with less work. `name` is that of a string or symbol key, and
 * otherwise has no data; `value` is encoded. */
bool wire_pairs_next(WireItems *items, Bytes *name, Bytes *value);

/* Whether a symbol, or an array of them, holds `symbol`. */
bool wire_has_symbol(const WireValue *symbols, const char *symbol);

/* Any integer type or a timestamp. */
bool wire_integer(const WireValue *value, int64_t *integer);

static inline bool wire_is_text(const WireValue *value)
{
    return value->type == WIRE_STRING || value->type == WIRE_SYMBOL;
}

static inline bool wire_is_true(const WireValue *value)
{
    return value->type == WIRE_BOOL && value->natural;
}

/* Checks everything inside `value`. Returns NULL, or what is wrong. With `strict_text`, strings
 * and symbols must also be UTF-8 without NUL, and there may be 512 values at most. */
const char *wire_check(const WireValue *value, int nesting, bool strict_text);

/* The start of a value, for a reader that does not have the rest yet: see wire_stream.h. */
typedef struct {
    WireValue value; /* Only its type, its descriptor and a compound's item count. */
    size_t size;     /* Read; up to the content, or the first item. */
    uint64_t rest;   /* The bytes that follow. */
    int array_code;  /* Of its items, as in WireItems. */
} WireStart;

/* `array_code` is that of the array that it is in, or negative. False if it is invalid or cut. */
bool wire_read_start(Bytes input, int array_code, WireStart *start);
bool wire_is_fixed_width(int code);
/* What wire_check asks of a list, map or array itself, whose items take `size` bytes. */
const char *wire_check_compound(const WireValue *value, int nesting, int array_code, uint64_t size);

void wire_put_raw(GByteArray *out, Bytes encoded);
void wire_put_null(GByteArray *out);
void wire_put_bool(GByteArray *out, bool value);
void wire_put_ubyte(GByteArray *out, uint8_t value);
void wire_put_uint(GByteArray *out, uint32_t value);
void wire_put_ulong(GByteArray *out, uint64_t value);
void wire_put_int(GByteArray *out, int32_t value);
void wire_put_long(GByteArray *out, int64_t value);
void wire_put_double(GByteArray *out, double value);
/* `type` is WIRE_BINARY, WIRE_STRING or WIRE_SYMBOL. */
void wire_put_bytes(GByteArray *out, WireType type, Bytes value);
void wire_put_string(GByteArray *out, const char *text); /* NULL writes null. */
void wire_put_symbol(GByteArray *out, const char *text); /* Likewise. */
/* An array of the short symbols in `words`, which spaces divide. NULL writes null. */
void wire_put_symbols(GByteArray *out, const char *words);
void wire_put_value(GByteArray *out, const WireValue *value); /* As it was read. */
/* Describes the value that is written next. */
void wire_put_descriptor(GByteArray *out, uint64_t descriptor);
/* Starts a WIRE_LIST or WIRE_MAP. wire_close takes the result, and counts keys and values. */
size_t wire_open(GByteArray *out, WireType type);
void wire_close(GByteArray *out, size_t start, uint32_t count);

/* A map with symbol keys that is built pair by pair. Zeroed means empty. */
typedef struct {
    GByteArray *encoded;
    uint32_t pairs;
} WireMap;

/* Adds a key. The caller writes one value to the result. */
GByteArray *wire_map_add(WireMap *map, const char *key);
/* Borrows from `map` until that changes. Null if it is empty. */
WireValue wire_map_value(WireMap *map);
void wire_map_clear(WireMap *map);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(WireMap, wire_map_clear)
