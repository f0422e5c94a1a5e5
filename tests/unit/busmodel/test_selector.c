#include "selector_samples.h"

#define ENCODED(literal) ((Bytes){(const uint8_t *)(literal), sizeof(literal) - 1})

static void put_header_and_properties(GByteArray *out)
{
    wire_put_descriptor(out, AMQP_HEADER);
    size_t list = wire_open(out, WIRE_LIST);
    wire_put_bool(out, true);
    wire_put_ubyte(out, 200);
    wire_put_null(out);
    wire_put_null(out);
    wire_put_uint(out, 2);
    wire_close(out, list, 5);

    wire_put_descriptor(out, AMQP_PROPERTIES);
    list = wire_open(out, WIRE_LIST);
    wire_put_string(out, "ID:1");
    wire_put_bytes(out, WIRE_BINARY, bytes_of("ann"));
    wire_put_null(out);
    wire_put_string(out, "car");
    wire_put_null(out);
    wire_put_string(out, "order-7");
    wire_put_null(out);
    wire_put_null(out);
    wire_put_raw(out, ENCODED("\x83\0\0\0\0\0\0\x02\0"));
    wire_put_raw(out, ENCODED("\x83\0\0\0\0\0\0\x01\0"));
    wire_put_string(out, "group");
    wire_put_uint(out, 3);
    wire_close(out, list, 12);
}

static Message *full_message(void)
{
    const struct {
        const char *name;
        Bytes value;
    } properties[] = {
        {"n", ENCODED("\x54\x05")},
        {"byte", ENCODED("\x51\xff")},
        {"huge", ENCODED("\x80\xff\xff\xff\xff\xff\xff\xff\xff")},
        {"half", ENCODED("\x72\x3f\0\0\0")},
        {"tenth", ENCODED("\x72\x3d\xcc\xcc\xcd")},
        {"yes", ENCODED("\x41")},
        {"nothing", ENCODED("\x40")},
        {"s", ENCODED("\xa1\x04it's")},
        {"digits", ENCODED("\xa1\x01"
                           "5")},
        {"symbol", ENCODED("\xa3\x01x")},
        {"blob", ENCODED("\xa0\x01x")},
        {"größe$_1", ENCODED("\x54\x01")},
        {"content-kind", ENCODED("\xa1\x01x")},
    };
    g_autoptr(GByteArray) out = g_byte_array_new();

    put_header_and_properties(out);
    wire_put_descriptor(out, AMQP_APPLICATION_PROPERTIES);
    size_t map = wire_open(out, WIRE_MAP);
    for (size_t i = 0; i < G_N_ELEMENTS(properties); i++) {
        wire_put_string(out, properties[i].name);
        wire_put_raw(out, properties[i].value);
    }
    wire_close(out, map, 2 * G_N_ELEMENTS(properties));
    return sample_finish(out);
}

static void check_all(const char *const *selectors, const Message *message, bool refs,
                      bool negation_holds)
{
    for (; *selectors; selectors++) {
        g_autofree char *negation = g_strdup_printf("NOT (%s)", *selectors);
        cr_expect_eq(sample_matches(*selectors, message, 0), refs, "%s", *selectors);
        cr_expect_eq(sample_matches(negation, message, 0), negation_holds, "%s", negation);
    }
}

Test(selector, finds_these_true)
{
    static const char *const selectors[] = {"TRUE",
                                            "yes",
                                            "yes = true",
                                            "yes <> FALSE",
                                            "(n > 4) = yes",
                                            "n = 5",
                                            "5.0 = n",
                                            "n=5L",
                                            "n = 0x5",
                                            "n + 3 = 010",
                                            "n = .5e1",
                                            "n = 5.",
                                            "n = 5d",
                                            "half = 0.5",
                                            "tenth = 0.1f",
                                            "byte = -1",
                                            "- - n = +5",
                                            "huge > 9223372036854775807 / 2",
                                            "1 + 2 * 3 = 7",
                                            "10 - 2 - 3 = n",
                                            "n / 2 = 2",
                                            "n / 2.0 = 2.5",
                                            "n / 0.0 > 1e300",
                                            "9223372036854775807 + 1 = -9223372036854775808",
                                            "-9223372036854775808 / -1 < 0",
                                            "9007199254740993 <> 9007199254740992",
                                            "s = 'it''s'",
                                            "s <> 'IT''S'",
                                            "symbol = 'x'",
                                            "n between 5 and 5 AND yes",
                                            "n NOT BETWEEN 6 AND 9",
                                            "n NOT BETWEEN 6 AND absent",
                                            "s IN ('a', 'it''s')",
                                            "s NOT IN ('a')",
                                            "s LIKE 'i_%s'",
                                            "s NOT LIKE 'i'",
                                            "absent IS NULL",
                                            "nothing IS NULL",
                                            "N IS NULL",
                                            "blob IS NOT NULL",
                                            "größe$_1 = 1",
                                            "\"content-kind\" = 'x'",
                                            "absent = 1 OR yes",
                                            "yes OR yes AND FALSE",
                                            "NOT n = 4",
                                            "\tn\n=\r\f5 ",
                                            NULL};
    g_autoptr(Message) message = full_message();

    check_all(selectors, message, true, false);
}

Test(selector, finds_these_false)
{
    static const char *const selectors[] = {"FALSE",
                                            "n > 5",
                                            "tenth = 0.1",
                                            "digits = 5",
                                            "digits <> 5",
                                            "digits > 1",
                                            "n = '5'",
                                            "yes = 1",
                                            "blob = 'x'",
                                            "blob = blob",
                                            "s < symbol",
                                            "n IN ('5')",
                                            "n LIKE '5'",
                                            "n NOT IN ('a')",
                                            "n NOT LIKE 'a'",
                                            "s BETWEEN 1 AND 2",
                                            "s NOT BETWEEN 1 AND 2",
                                            "absent = 1 AND FALSE",
                                            "NOT yes AND FALSE",
                                            NULL};
    g_autoptr(Message) message = full_message();

    check_all(selectors, message, false, true);
}

Test(selector, finds_these_unknown)
{
    static const char *const selectors[] = {"absent",
                                            "n",
                                            "absent = absent",
                                            "absent <> 1",
                                            "nothing = 1",
                                            "absent + 1 > 0",
                                            "digits + 1 > 0",
                                            "n / 0 = 1",
                                            "absent IN ('a')",
                                            "absent NOT IN ('a')",
                                            "absent LIKE '%'",
                                            "absent NOT LIKE '%'",
                                            "n BETWEEN 1 AND absent",
                                            "absent AND yes",
                                            "absent OR FALSE",
                                            NULL};
    g_autoptr(Message) message = full_message();

    check_all(selectors, message, false, false);
}

Test(selector, reads_the_jms_headers)
{
    static const char *const set[] = {"JMSPriority = 9",       "JMSDeliveryMode = 'PERSISTENT'",
                                      "JMSMessageID = 'ID:1'", "JMSCorrelationID = 'order-7'",
                                      "JMSType = 'car'",       "JMSTimestamp = 256",
                                      "JMSDeliveryTime = 256", "JMSExpiration = 512",
                                      "JMSXGroupID = 'group'", "JMSXGroupSeq = 3",
                                      "JMSXUserID = 'ann'",    "JMSXDeliveryCount = 3",
                                      "JMSRedelivered",        NULL};
    static const char *const unset[] = {
        "JMSPriority = 4",      "JMSDeliveryMode = 'NON_PERSISTENT'",
        "JMSMessageID IS NULL", "JMSCorrelationID IS NULL",
        "JMSType IS NULL",      "JMSTimestamp = 0",
        "JMSExpiration = 0",    "JMSXGroupID IS NULL",
        "JMSXUserID IS NULL",   "JMSXDeliveryCount = 1",
        "NOT JMSRedelivered",   NULL};
    g_autoptr(Message) full = full_message();
    g_autoptr(Message) bare = sample_with_string("");

    check_all(set, full, true, false);
    check_all(unset, bare, true, false);
    cr_expect(sample_matches("JMSRedelivered AND JMSXDeliveryCount = 3", bare, 2));
}

Test(selector, spells_ids_as_jms_shows_them)
{
    const struct {
        Bytes id;
        const char *message_id, *correlation_id; /* NULL where it is the same. */
    } rows[] = {
        {ENCODED("\xa1\x04ID:x"), "ID:x", NULL},
        {ENCODED("\xa1\x01x"), "ID:AMQP_NO_PREFIX:x", "x"},
        {ENCODED("\xa1\x0fID:AMQP_ULONG:1"), "ID:AMQP_STRING:ID:AMQP_ULONG:1", NULL},
        {ENCODED("\xa1\x09ID:AMQP_X"), "ID:AMQP_X", NULL},
        {ENCODED("\x44"), "ID:AMQP_ULONG:0", NULL},
        {ENCODED("\x80\xff\xff\xff\xff\xff\xff\xff\xff"), "ID:AMQP_ULONG:18446744073709551615",
         NULL},
        {ENCODED("\xa0\x02\x0a\xbc"), "ID:AMQP_BINARY:0ABC", NULL},
        {ENCODED("\x98\x01\x23\x45\x67\x89\xab\xcd\xef\x10\x32\x54\x76\x98\xba\xdc\xfe"),
         "ID:AMQP_UUID:01234567-89ab-cdef-1032-547698badcfe", NULL},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GByteArray) out = g_byte_array_new();
        wire_put_descriptor(out, AMQP_PROPERTIES);
        size_t list = wire_open(out, WIRE_LIST);
        for (Property field = 0; field <= PROPERTY_CORRELATION_ID; field++) {
            bool is_id = field == PROPERTY_MESSAGE_ID || field == PROPERTY_CORRELATION_ID;
            wire_put_raw(out, is_id ? rows[i].id : ENCODED("\x40"));
        }
        wire_close(out, list, PROPERTY_CORRELATION_ID + 1);
        g_autoptr(Message) message = sample_finish(out);
        g_autofree char *selector = g_strdup_printf(
            "JMSMessageID = '%s' AND JMSCorrelationID = '%s' AND JMSMessageID LIKE 'ID:%%'",
            rows[i].message_id,
            rows[i].correlation_id ? rows[i].correlation_id : rows[i].message_id);
        cr_expect(sample_matches(selector, message, 0), "%s", selector);
    }
}

static void expect_mistake(const char *text, const char *want)
{
    g_autoptr(GError) error = NULL;

    cr_assert_null(selector_compile(text, &error), "%s", text);
    cr_expect_eq(error->code, BUS_ERROR_INVALID);
    cr_expect(strstr(error->message, want), "%s: got %s", text, error->message);
}

Test(selector, locates_mistakes)
{
    static const char *const rows[][2] = {
        {"a =", "invalid selector at position 4: expected an identifier, a literal or '(', found "
                "the end"},
        {"é = 1 b", "position 7: expected an operator or the end, found 'b'"},
        {"a == 1", "position 4: expected an identifier"},
        {"a != 1", "position 3: write '!=' as '<>'"},
        {"a # 1", "position 3: unexpected character '#'"},
        {"a = 'x", "position 5: this quote is never closed"},
        {"(a = 1", "position 7: expected ')'"},
        {"a = NULL", "position 5: NULL can only follow IS"},
        {"1a = 1", "position 1: this number is malformed"},
        {"a = 09", "position 5: this number is malformed"},
        {"a = 1e", "position 5: this number is malformed"},
        {"a = 9223372036854775808", "position 5: this number is out of range"},
        {"a = 1e999", "position 5: this number is out of range"},
        {"a + 1", "position 1: expected a condition, found a number"},
        {"a AND 'x'", "position 7: expected a condition, found a string"},
        {"NOT 1", "position 5: expected a condition"},
        {"a > 'x'", "position 5: expected a number, found a string"},
        {"TRUE + 1 = 2", "position 1: expected a number, found a condition"},
        {"a BETWEEN 1 OR 2", "position 13: expected AND, found 'OR'"},
        {"a IN ()", "position 7: expected a string in single quotes"},
        {"a IN ('x', 1)", "position 12: expected a string in single quotes"},
        {"1 IS NULL", "position 1: IS must follow an identifier"},
        {"a IS TRUE", "position 6: expected NULL"},
        {"a NOT NULL", "position 7: expected BETWEEN, IN or LIKE"},
        {"a LIKE 'x' ESCAPE 'ab'", "position 19: ESCAPE takes exactly one character"},
        {"a LIKE 'x!' ESCAPE '!'", "position 8: this pattern ends in its escape character"},
        {"a = '\xff'", "position 6: this is not UTF-8"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        expect_mistake(rows[i][0], rows[i][1]);
}

Test(selector, bounds_nesting_and_patterns_but_not_runs)
{
    g_autofree char *parentheses = g_strnfill(100000, '('), *signs = g_strnfill(100000, '-');
    g_autofree char *underscores = g_strnfill(1025, '_');
    g_autofree char *long_like = g_strdup_printf("s LIKE '%s'", underscores);
    g_autofree char *longest_like = g_strdup_printf("s LIKE '%s'", underscores + 1);
    g_autoptr(Message) message = sample_with_string(underscores + 1);
    g_autoptr(GString) run = g_string_new(NULL);

    expect_mistake(parentheses, "position 102: it nests deeper than 100 levels");
    expect_mistake(signs, "it nests deeper than 100 levels");
    expect_mistake(long_like, "position 8: this pattern is longer than 1024 bytes");
    cr_expect(sample_matches(longest_like, message, 0));

    for (int i = 0; i < 50000; i++)
        g_string_append(run, "1+");
    cr_expect(sample_matches(g_string_append(run, "0 = 50000")->str, message, 0));
}

/* A backtracking matcher would never finish this. */
Test(selector, matches_a_pattern_of_many_percent_signs)
{
    g_autofree char *text = g_strnfill(100000, 'a');
    g_autoptr(Message) message = sample_with_string(text);
    g_autoptr(GString) selector = g_string_new("s LIKE '");

    for (int i = 0; i < 200; i++)
        g_string_append(selector, "%a_");
    cr_expect_not(sample_matches(g_string_append(selector, "b'")->str, message, 0));
}

Test(selector, names_the_value_that_it_requires)
{
    static const char *const rows[][2] = {
        {"a = 1", "a"},
        {"'x' = a AND b > 2", "a"},
        {"a = -1.5", "a"},
        {"a IN ('x')", "a"},
        {"a = 1 AND (b = 2 AND JMSCorrelationID = 'x') AND c = 3", "JMSCorrelationID"},
        {"JMSPriority = 4 AND a = 1", "a"},
        {"a = 1 OR a = 2", NULL},
        {"NOT a = 1", NULL},
        {"a <> 1", NULL},
        {"a = b", NULL},
        {"a = TRUE", NULL},
        {"a IN ('x', 'y')", NULL},
        {"JMSXDeliveryCount = 2", NULL},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(Selector) selector = selector_compile(rows[i][0], NULL);
        SelectorKey key;
        cr_expect(g_strcmp0(selector_required(selector, &key), rows[i][1]) == 0, "%s", rows[i][0]);
        cr_expect_str_eq(selector_text(selector), rows[i][0]);
    }
}

/* Stores hold these keys. They are the low 32 bits of SipHash-2-4. */
Test(selector, keeps_its_keys_from_release_to_release)
{
    g_autoptr(Message) message = full_message();

    cr_expect_eq(selector_key_of(message, "JMSCorrelationID"), 0xab537512);
    cr_expect_eq(selector_key_of(message, "n"), 0x8ae75739);
    cr_expect_eq(selector_key_of(message, "absent"), 0);
}
