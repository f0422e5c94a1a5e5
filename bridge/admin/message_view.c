#include "bridge/admin/message_view.h"
#include "bridge/admin/stats.h"
#include "busmodel/selector/selector_value.h"
#include <inttypes.h>
#include <sodium.h>

enum { VALUE_BYTES = 512, SECTION_BYTES = 64 << 10, ITEM_COST = 4, DEPTH_MAX = 64 };
enum { SEARCHED_BODY_BYTES = 4096 };

/* What may still be shown. An array can claim billions of empty items, so each costs too. */
typedef struct {
    size_t left;
    bool exceeded;
} Allowance;

static size_t spend(Allowance *allowance, size_t wanted)
{
    size_t granted = MIN(wanted, allowance->left);
    allowance->left -= granted;
    allowance->exceeded |= granted < wanted;
    return granted;
}

static char *hex_of(Bytes bytes)
{
    return sodium_bin2hex(g_malloc(2 * bytes.size + 1), 2 * bytes.size + 1, bytes.data, bytes.size);
}

static json_t *bytes_view(Bytes bytes, bool text, Allowance *allowance)
{
    Bytes shown = {bytes.data, spend(allowance, bytes.size)};
    g_autofree char *content =
        text ? g_utf8_make_valid((const char *)shown.data, (gssize)shown.size) : hex_of(shown);
    return json_sprintf("%s%s%s", text ? "" : "0x", content, shown.size < bytes.size ? "..." : "");
}

static json_t *uuid_view(Bytes bytes)
{
    g_autofree char *hex = hex_of(bytes);
    return json_sprintf("%.8s-%.4s-%.4s-%.4s-%s", hex, hex + 8, hex + 12, hex + 16, hex + 20);
}

static json_t *time_view(int64_t milliseconds)
{
    static const int64_t YEAR_10000 = INT64_C(253402300800000);
    if (milliseconds < 0 || milliseconds >= YEAR_10000)
        return json_integer(milliseconds);
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(milliseconds / 1000);
    g_autofree char *text = g_date_time_format(time, "%FT%T");
    return json_sprintf("%s.%03dZ", text, (int)(milliseconds % 1000));
}

static json_t *character_view(uint64_t code)
{
    char text[8] = {0};
    g_unichar_to_utf8(code && g_unichar_validate(code) ? code : 0xFFFD, text);
    return json_string(text);
}

static json_t *value_view(const WireValue *value, int depth, Allowance *allowance);

static char *text_of(const json_t *json)
{
    if (json_is_string(json))
        return g_strdup(json_string_value(json));
    return json_dumps(json, JSON_ENCODE_ANY);
}

static json_t *compound_view(const WireValue *compound, int depth, Allowance *allowance)
{
    json_t *view = compound->type == WIRE_MAP ? json_object() : json_array();
    WireItems items = wire_items(compound);
    WireValue item, value;

    while (depth < DEPTH_MAX && wire_items_next(&items, &item) && spend(allowance, ITEM_COST)) {
        if (compound->type != WIRE_MAP) {
            json_array_append_new(view, value_view(&item, depth + 1, allowance));
        } else if (wire_items_next(&items, &value)) {
            /* Keys within keys would double their escapes at each level. */
            json_auto_t *key = item.type >= WIRE_LIST ? bytes_view(item.encoded, false, allowance)
                                                      : value_view(&item, depth + 1, allowance);
            g_autofree char *name = text_of(key);
            json_object_set_new(view, name, value_view(&value, depth + 1, allowance));
        }
    }
    return view;
}

static json_t *value_view(const WireValue *value, int depth, Allowance *allowance)
{
    json_t *real;

    switch (value->type) {
    case WIRE_NULL:
        return json_null();
    case WIRE_BOOL:
        return json_boolean(value->natural);
    case WIRE_UNSIGNED:
        return value->natural > INT64_MAX ? json_sprintf("%" PRIu64, value->natural)
                                          : json_integer((json_int_t)value->natural);
    case WIRE_SIGNED:
        return json_integer(value->integer);
    case WIRE_FLOAT:
        real = json_real(value->real); /* JSON has no NaN or infinity. */
        return real ? real : json_sprintf("%f", value->real);
    case WIRE_CHAR:
        return character_view(value->natural);
    case WIRE_TIMESTAMP:
        return time_view(value->integer);
    case WIRE_UUID:
        return uuid_view(value->content);
    case WIRE_LIST:
    case WIRE_MAP:
    case WIRE_ARRAY:
        return compound_view(value, depth, allowance);
    default:
        return bytes_view(value->content, wire_is_text(value), allowance);
    }
}

json_t *message_view_value(WireValue value)
{
    return value_view(&value, 0, &(Allowance){.left = VALUE_BYTES});
}

void message_view_summary(const Message *message, json_t *row)
{
    row_put_number(row, "priority", message_level(message));
    json_object_set_new(row, "durable", json_boolean(message->durable));
    row_put_number(row, "size", message_tail_size(message));
    if (message->damaged)
        json_object_set_new(row, "damaged", json_true());
    json_object_set_new(row, "message_id",
                        message_view_value(message_property(message, PROPERTY_MESSAGE_ID)));
    json_object_set_new(row, "correlation_id",
                        message_view_value(message_property(message, PROPERTY_CORRELATION_ID)));
    json_object_set_new(row, "subject",
                        message_view_value(message_property(message, PROPERTY_SUBJECT)));
    row_put_text(row, "topic", message->envelope[ENVELOPE_TOPIC]);
}

static json_t *map_section_view(const Message *message, Section section)
{
    Bytes bytes = message_section(message, section);
    WireValue map;
    if (!wire_read(&bytes, &map) || map.type != WIRE_MAP)
        return json_object();
    return compound_view(&map, 0, &(Allowance){.left = SECTION_BYTES});
}

void message_view_sections(const Message *message, json_t *row)
{
    static const char *const names[PROPERTY_COUNT] = {
        "message_id",       "user_id",          "to",
        "subject",          "reply_to",         "correlation_id",
        "content_type",     "content_encoding", "absolute_expiry_time",
        "creation_time",    "group_id",         "group_sequence",
        "reply_to_group_id"};
    json_t *properties = json_object();

    for (Property property = 0; property < PROPERTY_COUNT; property++)
        if (message->properties[property])
            json_object_set_new(properties, names[property],
                                message_view_value(message_property(message, property)));
    row_put_number(row, "delivery_count", message->delivery_count);
    json_object_set_new(row, "expires",
                        message->expires ? time_view(message->expires) : json_null());
    json_object_set_new(row, "deliver_at",
                        message->deliver_at ? time_view(message->deliver_at) : json_null());
    json_object_set_new(row, "properties", properties);
    json_object_set_new(row, "application_properties",
                        map_section_view(message, SECTION_APPLICATION));
    json_object_set_new(row, "annotations", map_section_view(message, SECTION_ANNOTATIONS));
    json_object_set_new(row, "footer", map_section_view(message, SECTION_FOOTER));
}

static json_t *body_of(const char *encoding, json_t *content, size_t size, bool truncated)
{
    return json_pack("{ss so sI sb}", "encoding", encoding, "content", content, "size",
                     (json_int_t)size, "truncated", truncated);
}

/* `shown` is the start of a body of `size` bytes, and may end within a character. */
static json_t *plain_body(Bytes shown, size_t size, bool hex)
{
    const char *start = shown.size ? (const char *)shown.data : "", *end;
    bool truncated = shown.size < size;
    bool valid = g_utf8_validate_len(start, shown.size, &end);
    gssize rest = start + shown.size - end;

    if (!hex &&
        (valid || (truncated && *end && g_utf8_get_char_validated(end, rest) == (gunichar)-2)))
        return body_of("text", json_stringn(start, end - start), size, truncated);
    g_autofree char *digits = hex_of(shown);
    return body_of("hex", json_string(digits), size, truncated);
}

static Bytes bytes_after(Bytes bytes, size_t offset)
{
    offset = MIN(offset, bytes.size);
    return (Bytes){bytes.data + offset, bytes.size - offset};
}

/* With `cut`, the bytes end early, and the last section has as much of its content as is there. */
static bool read_section(Bytes *rest, WireValue *section, bool cut)
{
    WireStart start;
    if (wire_read(rest, section))
        return true;
    if (!cut || !wire_read_start(*rest, -1, &start))
        return false;
    *section = start.value;
    section->content = bytes_after(*rest, start.size);
    *rest = (Bytes){0};
    return true;
}

static json_t *body_view(const Message *message, size_t offset, size_t limit, bool hex)
{
    Bytes whole = message_section(message, SECTION_BODY), rest = whole;
    g_autoptr(GByteArray) plain = g_byte_array_new();
    json_auto_t *values = json_array();
    Allowance allowance = {.left = limit};
    size_t size = 0;
    WireValue section;

    uint64_t unseen = message->body ? message->body->size : 0;
    while (read_section(&rest, &section, unseen > 0)) {
        if (section.type == WIRE_BINARY || wire_is_text(&section)) {
            Bytes wanted = bytes_after(section.content, offset - MIN(offset, size));
            g_byte_array_append(plain, wanted.data, spend(&allowance, wanted.size));
            size += section.content.size;
        } else if (hex) {
            Bytes wanted = bytes_after(whole, offset);
            return plain_body((Bytes){wanted.data, MIN(wanted.size, limit)}, whole.size + unseen,
                              true);
        } else if (spend(&allowance, ITEM_COST)) {
            json_array_append_new(values, value_view(&section, 0, &allowance));
        }
    }
    if (json_array_size(values) == 0)
        return plain_body((Bytes){plain->data, plain->len}, size + unseen, hex);
    json_t *content = json_array_size(values) == 1 ? json_array_get(values, 0) : values;
    return body_of("json", json_incref(content), whole.size + unseen,
                   allowance.exceeded || unseen > 0);
}

json_t *message_view_body(const Message *message, size_t limit, bool hex)
{
    return body_view(message, 0, limit, hex);
}

json_t *message_view_body_range(const Message *message, size_t offset, size_t limit)
{
    return body_view(message, offset, limit, true);
}

char *message_body_text(const json_t *body)
{
    return text_of(json_object_get(body, "content"));
}

static bool has_word(const char *text, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = text; (at = strstr(at, word)) != NULL; at++)
        if (!(at > text && g_ascii_isalnum(at[-1]) && g_ascii_isalnum(*at)) &&
            !(g_ascii_isalnum(at[length - 1]) && g_ascii_isalnum(at[length])))
            return true;
    return false;
}

static bool value_mentions(WireValue value, const char *word)
{
    if (value.type == WIRE_NULL)
        return false;
    json_auto_t *view = message_view_value(value);
    g_autofree char *text = text_of(view);
    return has_word(text, word);
}

static bool is_jms_id(const Message *message, Field field, const char *word)
{
    SelectorValue id = field_read(field, NULL, message, 0), wanted = value_text(bytes_of(word));
    return id.type == VALUE_TEXT && text_equal(&id.text, &wanted.text);
}

bool message_view_mentions(const Message *message, const char *word)
{
    static const Property SEARCHED[] = {PROPERTY_MESSAGE_ID, PROPERTY_CORRELATION_ID,
                                        PROPERTY_SUBJECT, PROPERTY_GROUP_ID};
    Bytes section = message_section(message, SECTION_APPLICATION);
    WireValue map, key, value;

    for (size_t i = 0; i < G_N_ELEMENTS(SEARCHED); i++)
        if (value_mentions(message_property(message, SEARCHED[i]), word))
            return true;
    if (is_jms_id(message, FIELD_MESSAGE_ID, word) ||
        is_jms_id(message, FIELD_CORRELATION_ID, word))
        return true;
    if (wire_read(&section, &map) && map.type == WIRE_MAP)
        for (WireItems items = wire_items(&map);
             wire_items_next(&items, &key) && wire_items_next(&items, &value);)
            if (value_mentions(value, word))
                return true;
    json_auto_t *body = message_view_body(message, SEARCHED_BODY_BYTES, false);
    g_autofree char *text = message_body_text(body);
    return has_word(text, word);
}
