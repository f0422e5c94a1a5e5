#include "busmodel/routing/topic_tree.h"

#include <criterion/criterion.h>

typedef struct {
    const char *pattern, *topic;
    bool want;
} MatchRow;

static bool matches(const char *pattern, TopicSyntax syntax, const char *topic)
{
    g_autoptr(GPtrArray) values = g_ptr_array_new();
    TopicTree *tree = topic_tree_new();

    cr_assert(topic_check_pattern(pattern, syntax, NULL), "%s", pattern);
    topic_tree_bind(tree, pattern, syntax, tree);
    topic_tree_match(tree, topic, values);
    topic_tree_free(tree);
    cr_assert_leq(values->len, 1, "%s matched %s more than once", pattern, topic);
    return values->len == 1;
}

static void check_rows(const MatchRow *rows, size_t count, TopicSyntax syntax)
{
    for (size_t i = 0; i < count; i++)
        cr_expect_eq(matches(rows[i].pattern, syntax, rows[i].topic), rows[i].want, "%s on %s",
                     rows[i].pattern, rows[i].topic);
}

static char *repeated(const char *chunk, int times, const char *end)
{
    GString *text = g_string_new(NULL);

    while (times--)
        g_string_append(text, chunk);
    return g_string_free(g_string_append(text, end), FALSE);
}

Test(topic_tree, matches_the_wildcards_of_the_bus)
{
    static const MatchRow rows[] = {
        {"A/B", "A/B", true},
        {"A/B", "a/b", false},
        {"A", "A/B", false},
        {"*", "A", true},
        {"*", "A/B", false},
        {"*", "", false},
        {"A/*", "A/B", true},
        {"A/*", "A", false},
        {"A/*", "A/B/C", false},
        {"A/*/B", "A/X/B", true},
        {"A/*/B", "A/B", false},
        {"A//.", "A", true},
        {"A//.", "A/B/C", true},
        {"A//.", "AB", false},
        {"A//*", "A", false},
        {"A//*", "A/B/C", true},
        {"A//B", "A/B", true},
        {"A//B", "A/X/Y/B", true},
        {"A//B", "A/XB", false},
        {"A//B", "A/B/C", false},
        {"//A", "A", true},
        {"//A", "X/Y/A", true},
        {"//*", "A/B", true},
        {"//*", "", false},
        {"//.", "", true},
        {"A/./B", "A/B", true},
        {"A.B", "A/B", false},
        {"A/#", "A/B", false},
        {"A//B//C", "A/X/B/Y/C", true},
        {"A//B//C", "A/XBX/C", false},
        {"", "", true},
        {"", "A", false},
        {".", "", true},
        {"./A", "A", true},
        {"A//./B", "A/X/B", true},
        {"//*/B", "B", false},
        {"//*/B", "A/X/B", true},
        {"a:b/.c", "a:b/.c", true},
    };

    check_rows(rows, G_N_ELEMENTS(rows), TOPIC_SYNTAX_BUS);
}

Test(topic_tree, matches_the_wildcards_of_solace)
{
    static const MatchRow rows[] = {
        {"A/>", "A", false},
        {"A/>", "A/B", true},
        {"A/>", "A/B/C", true},
        {">", "A", true},
        {">", "", false},
        {"A/>/B", "A/X/B", false},
        {"A/>/B", "A/>/B", true},
        {"A>", "A/B", false},
        {"red*", "red", true},
        {"red*", "reddish", true},
        {"red*", "re", false},
        {"red*", "red/x", false},
        {"a/r*/>", "a/red/x/y", true},
    };

    check_rows(rows, G_N_ELEMENTS(rows), TOPIC_SYNTAX_BUS);
}

Test(topic_tree, matches_the_wildcards_of_mqlight)
{
    static const MatchRow rows[] = {
        {"a/+", "a/b", true},
        {"a/+", "a", false},
        {"a/+", "a/", true},
        {"a/+", "a/b/c", false},
        {"a/#", "a", true},
        {"a/#", "a/b/c", true},
        {"#", "/a", true},
        {"+", "/a", false},
        {"+/+", "/a", true},
        {"#/Results", "Results", true},
        {"#/Results", "a/b/Results", true},
        {"a//b", "a//b", true},
        {"a//b", "a/x/b", false},
        {"a/*", "a/b", false},
        {"a/>", "a/b", false},
        {"c++", "c++", true},
        {"c++", "cxx", false},
        {"a/./b", "a/b", false},
    };

    check_rows(rows, G_N_ELEMENTS(rows), TOPIC_SYNTAX_MQLIGHT);
}

Test(topic_tree, refuses_bad_patterns)
{
    static const char *const rows[][2] = {
        {"/A", "topic pattern '/A': it starts with a single '/'"},
        {"A/", "it ends with '/'"},
        {"A//", "it ends with '/'"},
        {"//", "it ends with '/'"},
        {"A///B", "three slashes"},
        {"*A", "'*' must be the last character"},
        {"A**", "'*' must be the last character"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        cr_assert_not(topic_check_pattern(rows[i][0], TOPIC_SYNTAX_BUS, &error), "%s", rows[i][0]);
        cr_expect(strstr(error->message, rows[i][1]), "%s", error->message);
    }
}

Test(topic_tree, refuses_to_publish_only_wildcards)
{
    static const struct {
        const char *topic;
        bool bus, mqlight;
    } rows[] = {
        {"", true, true},          {"a:b/.c/d..e", true, true}, {"/a/", true, true},
        {"c++/#1/a>", true, true}, {"a/>/b", true, true},       {"a//b", false, true},
        {"a//.", false, true},     {"a/*", false, false},       {"a*", false, false},
        {"a/>", false, false},     {"a/+/b", false, false},     {"#", false, false},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        const char *topic = rows[i].topic;
        cr_expect_eq(topic_check_published(topic, TOPIC_SYNTAX_BUS, NULL), rows[i].bus, "%s",
                     topic);
        cr_expect_eq(topic_check_published(topic, TOPIC_SYNTAX_MQLIGHT, NULL), rows[i].mqlight,
                     "%s", topic);
    }
}

Test(topic_tree, bounds_the_levels)
{
    g_autofree char *deepest = repeated("a/", TOPIC_LEVELS_MAX - 1, "a");
    g_autofree char *deeper = repeated("a/", TOPIC_LEVELS_MAX, "a");
    g_autofree char *most_steps = repeated("a/", TOPIC_LEVELS_MAX - 1, ">");

    cr_expect(topic_check_published(deepest, TOPIC_SYNTAX_BUS, NULL));
    cr_expect(matches(most_steps, TOPIC_SYNTAX_BUS, deepest));
    cr_expect_not(topic_check_published(deeper, TOPIC_SYNTAX_BUS, NULL));
    cr_expect_not(topic_check_pattern(deeper, TOPIC_SYNTAX_MQLIGHT, NULL));
}

/* A backtracking matcher would never finish this. */
Test(topic_tree, matches_many_multilevel_wildcards)
{
    g_autofree char *pattern = repeated("#/a/", 60, "b");
    g_autofree char *miss = repeated("a/", 120, "c"), *hit = repeated("a/", 120, "b");

    cr_expect_not(matches(pattern, TOPIC_SYNTAX_MQLIGHT, miss));
    cr_expect(matches(pattern, TOPIC_SYNTAX_MQLIGHT, hit));
}

Test(topic_tree, finds_one_of_100000_patterns)
{
    static const char *const shapes[] = {"p/%d/*", "p/*/%d", "//%d/x", "q/%d-*"};
    g_autoptr(GPtrArray) values = g_ptr_array_new();
    TopicTree *tree = topic_tree_new();
    char text[32];

    for (int i = 0; i < 100000; i++) {
        g_snprintf(text, sizeof text, shapes[i % 4], i);
        topic_tree_bind(tree, text, TOPIC_SYNTAX_BUS, GINT_TO_POINTER(i));
    }
    for (int i = 3; i < 100000; i += 4) {
        g_snprintf(text, sizeof text, "q/%d-tail", i);
        g_ptr_array_set_size(values, 0);
        topic_tree_match(tree, text, values);
        if (values->len != 1 || values->pdata[0] != GINT_TO_POINTER(i))
            cr_assert_fail("%s matched %u patterns", text, values->len);
    }
    topic_tree_free(tree);
}

/* The model: a pattern is made together with a regular expression for "/level/level". */
typedef struct {
    char *pattern;
    GRegex *model;
    TopicBinding *binding;
} Subscriber;

#define PICK(random, choices) choices[g_rand_int_range(random, 0, G_N_ELEMENTS(choices))]

static void subscribe_at_random(Subscriber *subscriber, TopicTree *tree, GRand *random)
{
    static const char *const bus[][2] = {{"a", "/a"},     {"ab", "/ab"},        {"b", "/b"},
                                         {"*", "/[^/]*"}, {"a*", "/a[^/]*"},    {"ab*", "/ab[^/]*"},
                                         {".", ""},       {".//.", "(/[^/]*)*"}};
    static const char *const mqlight[][2] = {
        {"a", "/a"}, {"ab", "/ab"}, {"b", "/b"}, {"+", "/[^/]*"}, {"#", "(/[^/]*)*"}};
    TopicSyntax syntax = g_rand_boolean(random) ? TOPIC_SYNTAX_BUS : TOPIC_SYNTAX_MQLIGHT;
    g_autoptr(GString) expression = g_string_new("^");
    GString *pattern = g_string_new(NULL);

    for (int levels = g_rand_int_range(random, 1, 5); levels > 0; levels--) {
        const char *const *level =
            syntax == TOPIC_SYNTAX_BUS ? PICK(random, bus) : PICK(random, mqlight);
        g_string_append_printf(pattern, "%s%s", pattern->len ? "/" : "", level[0]);
        g_string_append(expression, level[1]);
    }
    if (syntax == TOPIC_SYNTAX_BUS && g_rand_int_range(random, 0, 4) == 0) {
        g_string_append(pattern, "/>");
        g_string_append(expression, "(/[^/]*)+");
    }
    subscriber->pattern = g_string_free(pattern, FALSE);
    subscriber->model = g_regex_new(g_string_append_c(expression, '$')->str, 0, 0, NULL);
    subscriber->binding = topic_tree_bind(tree, subscriber->pattern, syntax, subscriber);
}

static void unsubscribe(Subscriber *subscriber, TopicTree *tree)
{
    topic_tree_unbind(tree, subscriber->binding);
    g_regex_unref(subscriber->model);
    g_free(subscriber->pattern);
}

Test(topic_tree, agrees_with_regular_expressions_while_patterns_come_and_go)
{
    static const char *const levels[] = {"/a", "/ab", "/abc", "/b"};
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    TopicTree *tree = topic_tree_new();
    Subscriber subscribers[40];

    for (size_t i = 0; i < G_N_ELEMENTS(subscribers); i++)
        subscribe_at_random(&subscribers[i], tree, random);

    for (int round = 0; round < 3000; round++) {
        Subscriber *replaced = &PICK(random, subscribers);
        unsubscribe(replaced, tree);
        subscribe_at_random(replaced, tree, random);

        g_autoptr(GString) path = g_string_new(NULL);
        for (int count = g_rand_int_range(random, 0, 6); count > 0; count--)
            g_string_append(path, PICK(random, levels));
        g_autoptr(GPtrArray) values = g_ptr_array_new();
        topic_tree_match(tree, path->str + (path->len > 0), values);

        for (Subscriber *each = subscribers; each < subscribers + G_N_ELEMENTS(subscribers);
             each++) {
            if (g_ptr_array_remove(values, each) != g_regex_match(each->model, path->str, 0, NULL))
                cr_assert_fail("%s on %s", each->pattern, path->str);
        }
        if (values->len > 0)
            cr_assert_fail("%s matched a pattern twice", path->str);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(subscribers); i++)
        unsubscribe(&subscribers[i], tree);
    topic_tree_free(tree);
}
