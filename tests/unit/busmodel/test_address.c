#include "busmodel/topology/address.h"

#include <criterion/criterion.h>

static void describe_text(GString *out, const char *key, const char *value)
{
    if (value)
        g_string_append_printf(out, " %s=[%s]", key, value);
}

/* Every part that is set, or the error. */
static char *describe(const char *text, bool is_source)
{
    static const char *const prefixes[] = {"bare", "queue", "topic",   "dsub",
                                           "qtmp", "ttmp",  "private", "share"};
    g_auto(Address) address;
    g_autoptr(GError) error = NULL;

    if (!address_parse(text, is_source, &address, &error))
        return g_strdup(error->message);

    GString *out = g_string_new(NULL);
    g_string_printf(out, "%s [%s]", prefixes[address.prefix], address.name);
    describe_text(out, "share", address.share);
    describe_text(out, "bus", address.bus);
    describe_text(out, "space", address.topic_space);
    if (address.priority >= 0)
        g_string_append_printf(out, " priority=%d", address.priority);
    if (address.time_to_live >= 0)
        g_string_append_printf(out, " ttl=%" G_GINT64_FORMAT, address.time_to_live);
    if (address.delivery_mode != DELIVERY_MODE_APPLICATION)
        g_string_append(out, address.delivery_mode == DELIVERY_MODE_PERSISTENT ? " persistent"
                                                                               : " nonpersistent");
    for (char **hop = address.forward_path; hop && *hop; hop++)
        describe_text(out, "hop", *hop);
    return g_string_free(out, FALSE);
}

Test(address, finds_each_part)
{
    static const struct {
        const char *text, *want;
    } rows[] = {
        {"", "bare []"},
        {"Q", "bare [Q]"},
        {"queue://Q", "queue [Q]"},
        {"topic://dsub://a", "dsub [a]"},
        {"topic://private:a", "topic [private:a]"},
        {"dsub://a/>", "dsub [a/>]"},
        {"#P2P/QTMP/1?busName=B", "qtmp [#P2P/QTMP/1] bus=[B]"},
        {"#P2P/TTMP/1", "ttmp [#P2P/TTMP/1]"},
        {"queue://#P2P/QTMP/v:a/1", "qtmp [#P2P/QTMP/v:a/1]"},
        {"topic://#P2P/QTMP/1", "qtmp [#P2P/QTMP/1]"},
        {"private:a/+/b?c\\d", "private [a/+/b?c\\d]"},
        {"share:workers:a:b/#", "share [a:b/#] share=[workers]"},
        {"Q?priority=0&timeToLive=0", "bare [Q] priority=0 ttl=0"},
        {"Q?priority=1&priority=9&expiry=2500", "bare [Q] priority=9 ttl=2500"},
        {"Q?deliveryMode=Persistent", "bare [Q] persistent"},
        {"Q?deliveryMode=NonPersistent", "bare [Q] nonpersistent"},
        {"Q?persistence=1", "bare [Q] nonpersistent"},
        {"Q?persistence=2", "bare [Q] persistent"},
        {"Q?persistence=-2", "bare [Q]"},
        {"Q?readAhead=AlwaysOn&&busName&priority=&", "bare [Q]"},
        {"Q?forwardRP=A<#>B:Far", "bare [Q] hop=[A] hop=[B?busName=Far]"},
        {"topic://a/+/#/b/#?brokerVersion=1", "topic [a/*//b//.]"},
        {"topic://#?brokerVersion=1", "topic [//.]"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *got = describe(rows[i].text, true);
        cr_expect_str_eq(got, rows[i].want, "%s: got %s", rows[i].text, got);
    }
}

Test(address, reads_addresses_as_the_connector_does)
{
    g_autofree char *file = NULL;
    cr_assert(g_file_get_contents(UNIT_FOLDER "/address_cases.tsv", &file, NULL, NULL));
    g_auto(GStrv) rows = g_strsplit(g_strchomp(file), "\n", 0);

    for (char **row = rows; *row; row++) {
        if (**row == '#')
            continue;
        g_autofree char *text = g_strndup(*row, strcspn(*row, "\t"));
        g_auto(Address) address;
        cr_assert(address_parse(text, true, &address, NULL), "%s is refused", text);
        bool topic = address.prefix == PREFIX_TOPIC || address.prefix == PREFIX_DSUB;
        g_autofree char *formatted = address_format(topic ? PREFIX_TOPIC : PREFIX_QUEUE,
                                                    address.name, address.bus, address.topic_space);
        g_autofree char *options = address_format_options(&address);
        g_autofree char *whole =
            options ? g_strconcat(formatted, "&", options, NULL) : g_strdup(formatted);
        g_autofree char *got = g_strjoin(
            "\t", text, topic ? "topic" : "queue", address.name, address.bus ? address.bus : "",
            address.topic_space ? address.topic_space : "", whole, NULL);
        cr_expect_str_eq(got, *row, "got %s", got);
    }
}

Test(address, reads_mqlight_prefixes_only_in_a_source)
{
    g_autofree char *got = describe("private:a", false);

    cr_expect_str_eq(got, "bare [private:a]");
}

Test(address, says_what_is_wrong)
{
    static const struct {
        const char *text, *want;
    } rows[] = {
        {"a\\b", "a backslash must be followed by"},
        {"Q?busName=B\\", "a backslash must be followed by"},
        {"Q?priority=10", "priority must be a number from 0 to 9, not '10'"},
        {"Q?priority=high", "not 'high'"},
        {"Q?timeToLive=-1", "timeToLive must be a number"},
        {"Q?timeToLive=9223372036854775807", "timeToLive must be a number"},
        {"Q?deliveryMode=Often", "deliveryMode must be"},
        {"Q?forwardRP=A<#>:B", "has no destination"},
        {"share:topic", "share:NAME:PATTERN"},
        {"share::topic", "share:NAME:PATTERN"},
        {"Q\xff", "not UTF-8"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *got = describe(rows[i].text, true);
        cr_expect(strstr(got, rows[i].want), "%s: got %s", rows[i].text, got);
    }
}

Test(address, gains_a_bus_only_where_it_names_none)
{
    static const struct {
        const char *text, *want;
    } rows[] = {
        {"Q", "Q?busName=A\\&B"},
        {"Q\\?", "Q\\??busName=A\\&B"},
        {"topic://T?topicSpace=S", "topic://T?topicSpace=S&busName=A\\&B"},
        {"Q?busName=Other", NULL},
        {"Q?priority=high", NULL},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *got = address_with_bus(rows[i].text, "A&B");
        cr_expect(g_strcmp0(got, rows[i].want) == 0, "%s: got %s", rows[i].text, got);
    }
}

static char *awkward_text(GRand *random)
{
    static const char *const chunks[] = {"a", "é", "/",        "\\",       "?",      "&",
                                         "=", ":", "queue://", "private:", "busName"};
    GString *text = g_string_new(NULL);

    for (int count = g_rand_int_range(random, 1, 6); count > 0; count--)
        g_string_append(text, chunks[g_rand_int_range(random, 0, G_N_ELEMENTS(chunks))]);
    return g_string_free(text, FALSE);
}

Test(address, parses_back_what_it_formats)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int round = 0; round < 10000; round++) {
        AddressPrefix prefix = g_rand_int_range(random, PREFIX_NONE, PREFIX_DSUB + 1);
        g_autofree char *name = awkward_text(random), *bus = awkward_text(random);
        g_autofree char *space = g_rand_boolean(random) ? awkward_text(random) : NULL;
        g_autofree char *local = address_format(prefix, name, NULL, space);
        g_autofree char *text = g_rand_boolean(random) ? address_format(prefix, name, bus, space)
                                                       : address_with_bus(local, bus);
        g_auto(Address) parsed;

        if (!address_parse(text, true, &parsed, NULL) || parsed.prefix != prefix ||
            g_strcmp0(parsed.name, name) || g_strcmp0(parsed.bus, bus) ||
            g_strcmp0(parsed.topic_space, space))
            cr_assert_fail("%s does not parse back to %s on %s", text, name, bus);
    }
}
