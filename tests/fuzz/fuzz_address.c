/* The input is an address, then a newline and a topic to match against its name. */
#include "busmodel/routing/topic_tree.h"
#include "busmodel/topology/address.h"
#include "tests/fuzz/fuzz.h"

static void match_as_pattern(const char *pattern, TopicSyntax syntax, const char *topic)
{
    if (!topic_check_pattern(pattern, syntax, NULL) || !topic_check_published(topic, syntax, NULL))
        return;
    TopicTree *tree = topic_tree_new();
    g_autoptr(GPtrArray) matches = g_ptr_array_new();

    TopicBinding *binding = topic_tree_bind(tree, pattern, syntax, tree);
    topic_tree_match(tree, topic, matches);
    guint matched = matches->len;
    g_assert_cmpuint(matched, <=, 1);
    topic_tree_unbind(tree, binding);
    topic_tree_match(tree, topic, matches);
    g_assert_cmpuint(matches->len, ==, matched);
    topic_tree_free(tree);
}

/* Links carry formatted addresses, so one that read back differently would be misdelivered. */
static void check_round_trip(const Address *address)
{
    g_autofree char *text =
        address_format(address->prefix, address->name, address->bus, address->topic_space);
    g_auto(Address) again = {0};

    g_assert_true(address_parse(text, false, &again, NULL));
    g_assert_cmpstr(again.name, ==, address->name);
    g_assert_cmpstr(again.bus, ==, address->bus);
    g_assert_cmpstr(again.topic_space, ==, address->topic_space);
}

static void check_with_bus(const char *text, const Address *address)
{
    g_autofree char *homed = address_with_bus(text, "Home");
    g_auto(Address) again = {0};

    if (homed == NULL)
        return;
    g_assert_true(address_parse(homed, false, &again, NULL));
    g_assert_cmpstr(again.name, ==, address->name);
    g_assert_cmpstr(again.bus, ==, "Home");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = bytes_dup_text((Bytes){data, size});
    char *topic = strchrnul(text, '\n');

    if (*topic)
        *topic++ = '\0';
    for (int is_source = 0; is_source <= 1; is_source++) {
        g_auto(Address) address = {0};
        g_autoptr(GError) error = NULL;
        if (!address_parse(text, is_source, &address, &error)) {
            g_assert_nonnull(error);
        } else if (is_source) {
            match_as_pattern(address.name, TOPIC_SYNTAX_BUS, topic);
            match_as_pattern(address.name, TOPIC_SYNTAX_MQLIGHT, topic);
        } else {
            check_round_trip(&address);
            check_with_bus(text, &address);
        }
    }
    return 0;
}
