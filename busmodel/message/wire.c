/* Reading AMQP values. Writing is in wire_put.c. */
#include "busmodel/message/wire.h"

enum { DESCRIPTOR_CHAIN_MAX = 4, STRICT_VALUES_MAX = 512 };

/* Every frame and message passes through these, value by value. */
#define INLINED static inline __attribute__((always_inline))

/* By format code; 0 for a code that AMQP does not define, else the type plus one. */
#define IS(type) (WIRE_##type + 1)
static const uint8_t TYPES[256] = {
    [0x40] = IS(NULL),     [0x41] = IS(BOOL),      [0x42] = IS(BOOL),     [0x56] = IS(BOOL),
    [0x43] = IS(UNSIGNED), [0x44] = IS(UNSIGNED),  [0x50] = IS(UNSIGNED), [0x52] = IS(UNSIGNED),
    [0x53] = IS(UNSIGNED), [0x60] = IS(UNSIGNED),  [0x70] = IS(UNSIGNED), [0x80] = IS(UNSIGNED),
    [0x51] = IS(SIGNED),   [0x54] = IS(SIGNED),    [0x55] = IS(SIGNED),   [0x61] = IS(SIGNED),
    [0x71] = IS(SIGNED),   [0x81] = IS(SIGNED),    [0x72] = IS(FLOAT),    [0x82] = IS(FLOAT),
    [0x74] = IS(DECIMAL),  [0x84] = IS(DECIMAL),   [0x94] = IS(DECIMAL),  [0x73] = IS(CHAR),
    [0x98] = IS(UUID),     [0x83] = IS(TIMESTAMP), [0xa0] = IS(BINARY),   [0xb0] = IS(BINARY),
    [0xa1] = IS(STRING),   [0xb1] = IS(STRING),    [0xa3] = IS(SYMBOL),   [0xb3] = IS(SYMBOL),
    [0x45] = IS(LIST),     [0xc0] = IS(LIST),      [0xd0] = IS(LIST),     [0xc1] = IS(MAP),
    [0xd1] = IS(MAP),      [0xe0] = IS(ARRAY),     [0xf0] = IS(ARRAY),
};

/* By a code's high four bits: the width of the value, or from 0xa up that of its size. */
static const uint8_t WIDTHS[16] = {0, 0, 0, 0, 0, 1, 2, 4, 8, 16, 1, 4, 1, 4, 1, 4};

static const struct {
    const char *name;
    uint64_t code;
} DESCRIPTOR_NAMES[] = {
    {"amqp:header:list", AMQP_HEADER},
    {"amqp:delivery-annotations:map", AMQP_DELIVERY_ANNOTATIONS},
    {"amqp:message-annotations:map", AMQP_MESSAGE_ANNOTATIONS},
    {"amqp:properties:list", AMQP_PROPERTIES},
    {"amqp:application-properties:map", AMQP_APPLICATION_PROPERTIES},
    {"amqp:data:binary", AMQP_DATA},
    {"amqp:amqp-sequence:list", AMQP_SEQUENCE},
    {"amqp:amqp-value:*", AMQP_VALUE},
    {"amqp:footer:map", AMQP_FOOTER},
    {"amqp:declare:list", AMQP_DECLARE},
    {"amqp:discharge:list", AMQP_DISCHARGE},
    {"amqp:transactional-state:list", AMQP_TRANSACTIONAL_STATE},
    {"amqp:accepted:list", AMQP_ACCEPTED},
    {"amqp:rejected:list", AMQP_REJECTED},
    {"amqp:released:list", AMQP_RELEASED},
    {"amqp:modified:list", AMQP_MODIFIED},
    {"amqp:error:list", AMQP_ERROR},
    {"amqp:source:list", AMQP_SOURCE},
    {"amqp:target:list", AMQP_TARGET},
    {"apache.org:selector-filter:string", AMQP_SELECTOR_FILTER},
    {"apache.org:no-local-filter:list", AMQP_NO_LOCAL_FILTER},
};

static inline bool take(Bytes *input, size_t size, Bytes *taken)
{
    if (input->size < size)
        return false;
    *taken = (Bytes){input->data, size};
    input->data += size;
    input->size -= size;
    return true;
}

static inline uint64_t big_endian(Bytes bytes)
{
    if (bytes.size <= 1)
        return bytes.size ? bytes.data[0] : 0;
    if (bytes.size == sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, bytes.data, sizeof word);
        return GUINT32_FROM_BE(word);
    }
    uint64_t number = 0;
    for (size_t i = 0; i < bytes.size; i++)
        number = number << 8 | bytes.data[i];
    return number;
}

static double float_of(Bytes bytes)
{
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)big_endian(bytes)};
    union {
        uint64_t bits;
        double value;
    } wide = {big_endian(bytes)};
    return bytes.size == 4 ? narrow.value : wide.value;
}

/* Reads what follows a format code. */
INLINED bool read_coded(Bytes *input, uint8_t code, WireValue *value)
{
    size_t width = WIDTHS[code >> 4];
    Bytes fixed;
    if (TYPES[code] == 0 || !take(input, width, &fixed))
        return false;
    value->type = TYPES[code] - 1;
    value->code = code;
    value->content = fixed;
    value->natural = big_endian(fixed);

    if (code >= 0xa0) {
        if (!take(input, value->natural, &value->content))
            return false;
        if (code >= 0xc0) {
            if (!take(&value->content, width, &fixed))
                return false;
            value->natural = big_endian(fixed);
        }
    } else if (value->type == WIRE_SIGNED && width < 8) {
        uint64_t sign = UINT64_C(1) << (8 * width - 1);
        value->natural = (value->natural ^ sign) - sign;
    } else if (value->type == WIRE_BOOL) {
        value->natural = code == 0x41 || value->natural != 0;
    } else if (value->type == WIRE_FLOAT) {
        value->real = float_of(fixed);
    }
    return true;
}

static uint64_t descriptor_code(const WireValue *descriptor)
{
    if (descriptor->type == WIRE_UNSIGNED)
        return descriptor->natural;
    for (size_t i = 0; i < G_N_ELEMENTS(DESCRIPTOR_NAMES); i++)
        if (bytes_equal(descriptor->content, bytes_of(DESCRIPTOR_NAMES[i].name)))
            return DESCRIPTOR_NAMES[i].code;
    return AMQP_UNKNOWN_DESCRIPTOR;
}

/* Reads any descriptors, keeping the outermost, and returns the format code; or -1. */
static int read_any_constructor(Bytes *input, WireValue *value)
{
    value->described = false;
    value->descriptor = 0;
    for (int chain = 0; chain <= DESCRIPTOR_CHAIN_MAX; chain++) {
        Bytes code;
        if (!take(input, 1, &code))
            return -1;
        if (code.data[0] != 0)
            return code.data[0];
        WireValue descriptor;
        if (!take(input, 1, &code) || code.data[0] >= 0xc0 ||
            !read_coded(input, code.data[0], &descriptor))
            return -1;
        if (!value->described)
            value->descriptor = descriptor_code(&descriptor);
        value->described = true;
    }
    return -1;
}

/* The same, quickly for the usual forms: no descriptor, or one of a single byte. */
INLINED int read_constructor(Bytes *input, WireValue *value)
{
    const uint8_t *at = input->data;
    bool plain = input->size >= 1 && at[0] != 0;
    if (!plain && !(input->size >= 4 && at[1] == 0x53 && at[3] != 0)) {
        Bytes rest = *input; /* A copy, so that the caller's can stay in registers. */
        int code = read_any_constructor(&rest, value);
        *input = rest;
        return code;
    }
    size_t size = plain ? 1 : 4;
    value->described = !plain;
    value->descriptor = plain ? 0 : at[2];
    *input = (Bytes){at + size, input->size - size};
    return at[size - 1];
}

INLINED bool read_value(Bytes *input, WireValue *value)
{
    Bytes rest = *input;
    int code = read_constructor(&rest, value);
    if (code < 0 || !read_coded(&rest, (uint8_t)code, value)) {
        *value = (WireValue){0};
        return false;
    }
    value->encoded = (Bytes){input->data, input->size - rest.size};
    *input = rest;
    return true;
}

bool wire_read(Bytes *input, WireValue *value)
{
    return read_value(input, value);
}

WireItems wire_items(const WireValue *compound)
{
    WireItems items = {.array_code = -1};
    if (compound->type < WIRE_LIST)
        return items;
    items.rest = compound->content;
    items.left = compound->natural;
    if (compound->type == WIRE_ARRAY) {
        WireValue ignored;
        int code = read_any_constructor(&items.rest, &ignored);
        items.array_code = MAX(code, 0); /* No value has code 0, so reading an item fails. */
    }
    return items;
}

bool wire_items_next(WireItems *items, WireValue *item)
{
    if (items->left == 0)
        return false;
    if (items->array_code < 0) {
        if (!read_value(&items->rest, item))
            return false;
    } else {
        *item = (WireValue){0};
        if (!read_coded(&items->rest, (uint8_t)items->array_code, item))
            return false;
    }
    items->left--;
    return true;
}

bool wire_fields(const WireValue *list, WireValue *fields, size_t count)
{
    size_t present = list->type == WIRE_LIST ? MIN(list->natural, count) : 0;
    Bytes rest = list->content;
    size_t read = 0;
    while (read < present && read_value(&rest, &fields[read]))
        read++;
    for (size_t i = read; i < count; i++)
        fields[i] = (WireValue){0};
    return list->type == WIRE_LIST && read == present;
}

/* Of the value at `at`, if its format code and one more byte tell; otherwise 0. */
static size_t short_size(const uint8_t *at)
{
    unsigned category = at[0] >> 4;
    return category == 0xa                  ? 2U + at[1]
           : category >= 4 && category <= 9 ? 1 + (1U << (category - 4)) / 2
                                            : 0;
}

static inline Bytes take_encoded(Bytes *rest)
{
    size_t size = rest->size >= 2 ? short_size(rest->data) : 0;
    WireValue value;
    if (size == 0 || size > rest->size)
        return wire_read(rest, &value) ? value.encoded : (Bytes){0};
    *rest = (Bytes){rest->data + size, rest->size - size};
    return (Bytes){rest->data - size, size};
}

bool wire_pairs_next(WireItems *items, Bytes *name, Bytes *value)
{
    if (items->left < 2)
        return false;
    items->left -= 2;
    Bytes key = take_encoded(&items->rest);
    if (key.size == 0 || (*value = take_encoded(&items->rest)).size == 0)
        return false;
    WireValue decoded;
    if (key.data[0] == 0xa1 || key.data[0] == 0xa3)
        *name = (Bytes){key.data + 2, key.size - 2};
    else
        *name = wire_read(&key, &decoded) && wire_is_text(&decoded) ? decoded.content : (Bytes){0};
    return true;
}

bool wire_map_find(const WireValue *map, Bytes key, WireValue *value)
{
    WireItems items = map->type == WIRE_MAP ? wire_items(map) : (WireItems){0};
    for (Bytes name, encoded; wire_pairs_next(&items, &name, &encoded);)
        if (name.data != NULL && bytes_equal(name, key) && wire_read(&encoded, value))
            return true;
    *value = (WireValue){0};
    return false;
}

bool wire_has_symbol(const WireValue *symbols, const char *symbol)
{
    if (wire_is_text(symbols))
        return bytes_equal(symbols->content, bytes_of(symbol));
    WireItems items = wire_items(symbols);
    WireValue item;
    while (wire_items_next(&items, &item) && wire_is_text(&item))
        if (bytes_equal(item.content, bytes_of(symbol)))
            return true;
    return false;
}

bool wire_integer(const WireValue *value, int64_t *integer)
{
    if (value->type == WIRE_UNSIGNED)
        *integer = (int64_t)MIN(value->natural, (uint64_t)INT64_MAX);
    else if (value->type == WIRE_SIGNED || value->type == WIRE_TIMESTAMP)
        *integer = value->integer;
    else
        return false;
    return true;
}

bool wire_read_start(Bytes input, int array_code, WireStart *start)
{
    Bytes rest = input, size = {0}, count = {0};
    *start = (WireStart){.array_code = -1};
    int code = array_code < 0 ? read_any_constructor(&rest, &start->value) : array_code;
    if (code < 0 || TYPES[code] == 0)
        return false;
    size_t width = WIDTHS[code >> 4];
    if ((code >= 0xa0 && !take(&rest, width, &size)) ||
        (code >= 0xc0 && !take(&rest, width, &count)))
        return false;
    uint64_t content = code >= 0xa0 ? big_endian(size) : width;
    const uint8_t *content_start = rest.data - count.size;
    if (code >= 0xe0 &&
        (start->array_code = content > width ? read_any_constructor(&rest, &(WireValue){0}) : 0) <
            0)
        return false;
    start->value.type = TYPES[code] - 1;
    start->value.natural = big_endian(count);
    start->size = input.size - rest.size;
    start->rest = content - (size_t)(rest.data - content_start);
    return start->rest <= content;
}

bool wire_is_fixed_width(int code)
{
    return code > 0 && code < 0xa0 && TYPES[code] != 0;
}

const char *wire_check_compound(const WireValue *value, int nesting, int array_code, uint64_t size)
{
    if (nesting <= 0)
        return "values nested deeper than the nesting limit";
    if (value->type == WIRE_MAP && value->natural % 2 != 0)
        return "a map with a key but no value";
    /* Fixed-width items may take no bytes at all, so they are counted rather than walked. */
    if (wire_is_fixed_width(array_code) && value->natural * WIDTHS[array_code >> 4] != size)
        return "an array whose size does not match its count";
    return NULL;
}

/* `budget` is NULL unless the check is strict. */
static const char *check_value(const WireValue *value, int nesting, uint64_t *budget)
{
    if (value->type < WIRE_LIST) {
        bool bad_text =
            budget != NULL && wire_is_text(value) &&
            !g_utf8_validate_len((const char *)value->content.data, value->content.size, NULL);
        return bad_text ? "text that is not UTF-8, or holds NUL" : NULL;
    }
    WireItems items = wire_items(value);
    const char *fault = wire_check_compound(value, nesting, items.array_code, items.rest.size);
    if (fault != NULL)
        return fault;
    if (budget != NULL) {
        if (value->natural > *budget)
            return "more than 512 values";
        *budget -= value->natural;
    }
    if (wire_is_fixed_width(items.array_code))
        return NULL;
    WireValue item;
    while (wire_items_next(&items, &item)) {
        fault = item.type < WIRE_STRING ? NULL : check_value(&item, nesting - 1, budget);
        if (fault != NULL)
            return fault;
    }
    if (items.left != 0)
        return "a value that is cut short or of no known type";
    return items.rest.size == 0 ? NULL : "a list, map or array with bytes left over";
}

const char *wire_check(const WireValue *value, int nesting, bool strict_text)
{
    uint64_t budget = STRICT_VALUES_MAX;
    return check_value(value, nesting, strict_text ? &budget : NULL);
}
