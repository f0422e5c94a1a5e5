/* Random selectors, each built together with the result that a plain reading of JMS gives it. */
#include "selector_samples.h"

#include <math.h>

#define PICK(random, choices) choices[g_rand_int_range(random, 0, G_N_ELEMENTS(choices))]

typedef enum { NO, YES, UNKNOWN } Logic;

static const Logic NOT[] = {YES, NO, UNKNOWN};
static const Logic AND[3][3] = {{NO, NO, NO}, {NO, YES, UNKNOWN}, {NO, UNKNOWN, UNKNOWN}};
static const Logic OR[3][3] = {{NO, YES, UNKNOWN}, {YES, YES, YES}, {UNKNOWN, YES, UNKNOWN}};

/* Small enough that a double holds every integer exactly. */
typedef struct {
    enum { ABSENT, INTEGER, REAL, STRING } type;
    double number;
} Operand;

typedef struct {
    GRand *random;
    GString *text;
    Operand properties[4]; /* p0 to p3. */
} Model;

static int below(Model *model, int bound)
{
    return g_rand_int_range(model->random, 0, bound);
}

static Operand random_operand(Model *model, int type)
{
    return (Operand){type, (below(model, 7) - 3) / (type == REAL ? 2.0 : 1.0)};
}

static Message *random_message(Model *model)
{
    g_autoptr(GByteArray) out = g_byte_array_new();

    wire_put_descriptor(out, AMQP_APPLICATION_PROPERTIES);
    size_t map = wire_open(out, WIRE_MAP);
    for (size_t i = 0; i < G_N_ELEMENTS(model->properties); i++) {
        Operand value = model->properties[i] = random_operand(model, below(model, STRING + 1));
        wire_put_string(out, (char[]){'p', (char)('0' + i), '\0'});
        if (value.type == INTEGER)
            wire_put_long(out, (int64_t)value.number);
        else if (value.type == REAL)
            sample_put_double(out, value.number);
        else
            wire_put_string(out, value.type == STRING ? "text" : NULL);
    }
    wire_close(out, map, 2 * G_N_ELEMENTS(model->properties));
    return sample_finish(out);
}

static Operand write_property(Model *model)
{
    int index = below(model, G_N_ELEMENTS(model->properties));

    g_string_append_printf(model->text, "p%d", index);
    return model->properties[index];
}

static bool is_number(Operand operand)
{
    return operand.type == INTEGER || operand.type == REAL;
}

static Operand apply(char operation, Operand a, Operand b)
{
    bool exact = a.type == INTEGER && b.type == INTEGER;
    double result = operation == '+'   ? a.number + b.number
                    : operation == '-' ? a.number - b.number
                    : operation == '*' ? a.number * b.number
                                       : a.number / b.number;

    if (!is_number(a) || !is_number(b) || (exact && !isfinite(result)))
        return (Operand){ABSENT, 0};
    return exact ? (Operand){INTEGER, (double)(int64_t)result} : (Operand){REAL, result};
}

static Operand write_factor(Model *model)
{
    if (below(model, 3) == 0)
        return write_property(model);

    Operand literal = random_operand(model, below(model, 2) ? INTEGER : REAL);
    g_string_append_printf(model->text, literal.type == REAL ? "%.1f" : "%.0f", literal.number);
    return literal;
}

/* `operations` is "+-" for a sum of products, or "*" and "/" for one product. */
static Operand write_arithmetic(Model *model, const char *operations)
{
    bool sum = operations[0] == '+';
    Operand result = sum ? write_arithmetic(model, "*/") : write_factor(model);

    while (below(model, 4) == 0) {
        char operation = operations[below(model, 2)];
        g_string_append_printf(model->text, " %c ", operation);
        result =
            apply(operation, result, sum ? write_arithmetic(model, "*/") : write_factor(model));
    }
    return result;
}

static Logic relate(Operand a, const char *relation, Operand b)
{
    if (a.type == ABSENT || b.type == ABSENT)
        return UNKNOWN;
    if (!is_number(a) || !is_number(b))
        return a.type == b.type && g_str_equal(relation, "=");
    if (g_str_equal(relation, "<>"))
        return a.number != b.number;
    return (strchr(relation, '<') && a.number < b.number) ||
           (strchr(relation, '=') && a.number == b.number) ||
           (strchr(relation, '>') && a.number > b.number);
}

static Operand write_after(Model *model, const char *word)
{
    g_string_append_printf(model->text, " %s ", word);
    return write_arithmetic(model, "+-");
}

static Logic write_numeric_test(Model *model)
{
    static const char *const relations[] = {
        "=", "=", "<>", "<", "<=", ">", ">=", "BETWEEN", "NOT BETWEEN"};
    const char *relation = PICK(model->random, relations);
    Operand left = write_after(model, "");
    Operand right = write_after(model, relation);

    if (!strstr(relation, "BETWEEN"))
        return relate(left, relation, right);

    Operand high = write_after(model, "AND");
    return relation[0] == 'N' ? OR[relate(left, "<", right)][relate(left, ">", high)]
                              : AND[relate(left, ">=", right)][relate(left, "<=", high)];
}

static Logic write_property_test(Model *model)
{
    static const struct {
        const char *text;
        Logic absent, number, string;
    } tests[] = {
        {"IS NULL", YES, NO, NO},           {"IS NOT NULL", NO, YES, YES},
        {"= 'text'", UNKNOWN, NO, YES},     {"<> 'other'", UNKNOWN, NO, YES},
        {"IN ('text')", UNKNOWN, NO, YES},  {"NOT IN ('a', 'text')", UNKNOWN, NO, NO},
        {"NOT LIKE 'a'", UNKNOWN, NO, YES}, {"LIKE 't%'", UNKNOWN, NO, YES},
    };
    Operand value = write_property(model);
    int index = below(model, G_N_ELEMENTS(tests));

    g_string_append_printf(model->text, " %s", tests[index].text);
    return value.type == ABSENT   ? tests[index].absent
           : value.type == STRING ? tests[index].string
                                  : tests[index].number;
}

static Logic write_condition(Model *model, int depth);

static Logic write_simple(Model *model, int depth)
{
    int choice = below(model, depth > 0 ? 5 : 3);

    if (choice == 3) {
        g_string_append(model->text, "NOT ");
        return NOT[write_simple(model, depth - 1)];
    }
    if (choice == 4) {
        g_string_append_c(model->text, '(');
        Logic inner = write_condition(model, depth - 1);
        g_string_append_c(model->text, ')');
        return inner;
    }
    return choice ? write_numeric_test(model) : write_property_test(model);
}

static Logic write_condition(Model *model, int depth)
{
    Logic earlier = NO, conjunction = write_simple(model, depth);

    while (below(model, 2)) {
        bool alternative = below(model, 2);
        g_string_append(model->text, alternative ? " OR " : " AND ");
        Logic next = write_simple(model, depth);
        earlier = alternative ? OR[earlier][conjunction] : earlier;
        conjunction = alternative ? next : AND[conjunction][next];
    }
    return OR[earlier][conjunction];
}

Test(selector_model, agrees_on_logic_and_arithmetic)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    int seen[3] = {0};

    for (int round = 0; round < 8000; round++) {
        g_autoptr(GString) text = g_string_new(NULL);
        Model model = {.random = random, .text = text};
        g_autoptr(Message) message = random_message(&model);
        Logic want = write_condition(&model, 3);
        g_autofree char *negation = g_strdup_printf("NOT (%s)", text->str);

        if (sample_matches(text->str, message, 0) != (want == YES) ||
            sample_matches(negation, message, 0) != (want == NO))
            cr_assert_fail("round %d: %s", round, text->str);
        seen[want]++;
    }
    cr_expect(seen[NO] > 800 && seen[YES] > 800 && seen[UNKNOWN] > 800);
}

Test(selector_model, like_agrees_with_regular_expressions)
{
    static const char *const tokens[][2] = {{"a", "a"},  {"é", "é"},  {"€", "€"},
                                            {"_", "."},  {"%", ".*"}, {"%", ".*"},
                                            {"!%", "%"}, {"!_", "_"}, {"!!", "!"}};
    static const char *const characters[] = {"a", "a", "é", "è", "€", "%", "_", "!", "\n"};
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    int matched = 0;

    for (int round = 0; round < 10000; round++) {
        /* The lead moves the rest across the boundary between two words of state. */
        g_autofree char *lead = g_strnfill(round % 2 ? g_rand_int_range(random, 58, 66) : 0, 'x');
        g_autoptr(GString) selector = g_string_append(g_string_new("s LIKE '"), lead);
        g_autoptr(GString) expression = g_string_append(g_string_new("\\A"), lead);
        g_autoptr(GString) text = g_string_new(lead);

        for (int count = g_rand_int_range(random, 0, 6); count > 0; count--) {
            const char *const *token = PICK(random, tokens);
            g_string_append(selector, token[0]);
            g_string_append(expression, token[1]);
        }
        for (int count = g_rand_int_range(random, 0, 6); count > 0; count--)
            g_string_append(text, PICK(random, characters));
        g_string_append(selector, "' ESCAPE '!'");
        g_string_append(expression, "\\z");

        g_autoptr(Message) message = sample_with_string(text->str);
        bool want = g_regex_match_simple(expression->str, text->str, G_REGEX_DOTALL, 0);
        if (sample_matches(selector->str, message, 0) != want)
            cr_assert_fail("%s on %s", selector->str, text->str);
        matched += want;
    }
    cr_expect_gt(matched, 500);
}
