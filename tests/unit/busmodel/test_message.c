#include "busmodel/message/message_edit.h"
#include <criterion/criterion.h>

#define BYTES(literal) ((Bytes){(const uint8_t *)(literal), sizeof(literal) - 1})
#define HEADER "\x00\x53\x70\xc0\x06\x03\x41\x50\x0c\x52\x64" /* Durable, priority 12, 100 ms. */
#define PROPERTIES "\x00\x53\x73\xc0\x05\x01\xa0\x02\x00\xff"
#define DATA "\x00\x53\x75\xa0\x01x"
#define VALUE "\x00\x53\x77\x40"
#define FOOTER "\x00\x53\x78\xc1\x01\x00"

Test(message, says_what_is_malformed)
{
    const struct {
        Bytes bytes;
        const char *want;
    } rows[] = {
        {BYTES(""), "no sections"},
        {BYTES("\xa1\x01x"), "byte 0 is not a section"},
        {BYTES(DATA "\x00\x53\x75\xa0\x09x"), "byte 6 is cut short"},
        {BYTES(DATA HEADER), "header section at byte 6 is repeated or out of order"},
        {BYTES(VALUE VALUE), "body section at byte 4 is repeated"},
        {BYTES(DATA VALUE), "body section at byte 6 is repeated"},
        {BYTES("\x00\x53\x75\xa1\x01x"), "wrong type"},
        {BYTES("\x00\x53\x70\xc0\x04\x01\xa1\x01x"), "field of the wrong type"},
        {BYTES("\x00\x53\x74\xc1\x02\x01\x40"), "a key but no value"},
        {BYTES("\x00\x53\x77\xc0\x02\x09\x40"), "cut short"},
        {BYTES("\x00\x53\x77\xc0\x05\x01\xc0\x02\x01\x45"), "nested deeper"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        cr_assert_null(message_parse(rows[i].bytes, 0, 2, &error), "row %zu", i);
        cr_expect(strstr(error->message, rows[i].want), "row %zu: %s", i, error->message);
    }
}

Test(message, keeps_its_envelope_and_bytes_through_the_stored_form)
{
    g_autoptr(Message) message =
        message_parse(BYTES(HEADER PROPERTIES DATA DATA FOOTER), 5000, 8, NULL);
    message_envelope_add(message, ENVELOPE_VIA, "A");
    g_autoptr(GByteArray) stored = g_byte_array_new();
    message_put_envelope(message, stored);
    wire_put_raw(stored, message_tail(message));

    g_autoptr(Message) loaded = message_from_stored((Bytes){stored->data, stored->len});
    cr_expect(bytes_equal(message_tail(loaded), BYTES(PROPERTIES DATA DATA FOOTER)));
    cr_expect(loaded->durable && loaded->priority == 12 && message_level(loaded) == 9);
    cr_expect(message_envelope_has(loaded, ENVELOPE_VIA, "A") &&
              !message_envelope_has(loaded, ENVELOPE_VIA, ""));

    g_autoptr(GByteArray) header = g_byte_array_new();
    message_put_header(loaded, 2, 5040, header);
    g_autoptr(Message) sent = message_parse((Bytes){header->data, header->len}, 0, 8, NULL);
    cr_expect(sent->durable && sent->priority == 12 && sent->expires == 60 &&
              sent->delivery_count == 2);
}

Test(message, an_edit_touches_only_its_own_field)
{
    g_autoptr(Message) message = message_parse(BYTES(HEADER PROPERTIES DATA FOOTER), 0, 8, NULL);
    g_autoptr(Message) edited = message_with_text_property(message, PROPERTY_REPLY_TO, "Q");
    cr_expect(bytes_equal(message_property(edited, PROPERTY_REPLY_TO).content, BYTES("Q")));
    cr_expect(bytes_equal(message_property(edited, PROPERTY_MESSAGE_ID).encoded,
                          BYTES("\xa0\x02\x00\xff")));

    g_autoptr(Message) marked =
        message_with_pairs(message, SECTION_APPLICATION, "k", BYTES("\xa1\x01k\x41"), 2);
    cr_expect_eq(message_lookup(marked, SECTION_APPLICATION, "k").natural, 1);
    g_autoptr(Message) unmarked =
        message_with_pairs(marked, SECTION_APPLICATION, "k", (Bytes){0}, 0);
    cr_expect(bytes_equal(message_tail(unmarked), message_tail(message)));
}

static bool is_named(const void *name, Bytes key)
{
    return bytes_equal(key, bytes_of(name));
}

Test(message, editing_properties_keeps_all_else_whatever_form_the_map_has)
{
#define MAP(text)                                                                                  \
    {                                                                                              \
        (const uint8_t *)(text), sizeof(text) - 1                                                  \
    }
    static const Bytes MAPS[] = {
        MAP(""),
        MAP("\0\x53\x74\x40"),
        MAP("\0\x53\x74\xc1\x09\x04\xa1\1x\x41\xa1\1y\x42"),
        MAP("\0\x53\x74\xd1\0\0\0\x11\0\0\0\4\xb1\0\0\0\1x\xc0\1\0\xa1\1y\x42"),
        MAP("\0\xa3\x1f"
            "amqp:application-properties:map\xc1\x09\x04\xa1\1y\x42\xa1\1x\x41"),
    };
    static const Bytes BODY = MAP("\0\x53\x77\xa1\4body"), PAIR = MAP("\xa1\1z\xa1\3new");
    for (size_t i = 0; i < G_N_ELEMENTS(MAPS); i++) {
        g_autoptr(Message) sent = message_join((Bytes[]){MAPS[i], BODY}, 2);
        cr_assert(message_scan(sent, 0, 8, NULL), "%zu", i);
        g_autoptr(Message) edited =
            message_edit_properties(message_ref(sent), is_named, "x", PAIR, 2);
        cr_expect(bytes_equal(message_section(sent, SECTION_APPLICATION), MAPS[i]));
        g_autoptr(Message) parsed = message_parse((Bytes){edited->data, edited->size}, 0, 8, NULL);
        cr_assert_not_null(parsed, "%zu", i);
        cr_expect_arr_eq(parsed->bounds, edited->bounds, sizeof parsed->bounds);
        cr_expect_eq(message_lookup(edited, SECTION_APPLICATION, "x").type, WIRE_NULL);
        cr_expect_eq(message_lookup(edited, SECTION_APPLICATION, "y").type,
                     i < 2 ? WIRE_NULL : WIRE_BOOL);
        cr_expect(
            bytes_equal(message_lookup(edited, SECTION_APPLICATION, "z").content, bytes_of("new")));

        edited = message_edit_properties(edited, is_named, "y", (Bytes){0}, 0);
        edited = message_edit_properties(edited, is_named, "z", (Bytes){0}, 0);
        cr_expect(bytes_equal((Bytes){edited->data, edited->size}, BODY), "%zu", i);
    }
}
