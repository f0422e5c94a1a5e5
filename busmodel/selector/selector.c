/* Evaluation, with SQL's three-valued logic and Java's arithmetic. */
#include "busmodel/selector/selector.h"

#include "busmodel/selector/selector_parse.h"

struct Selector {
    char *text;
    GPtrArray *owned;
    const Term *root;
    const Term *required; /* A field that must have `required_key`; or NULL. */
    SelectorKey required_key;
};

typedef struct {
    const Message *message;
    uint32_t failures;
} Candidate;

/* In this order AND is the minimum, and OR the maximum. */
typedef enum { TRUTH_FALSE, TRUTH_UNKNOWN, TRUTH_TRUE } Truth;

static Truth test(const Term *term, const Candidate *candidate);

static Truth truth_of(bool holds)
{
    return holds ? TRUTH_TRUE : TRUTH_FALSE;
}

/* Overflow wraps, and dividing by zero gives no value. */
static SelectorValue calculate_long(TokenKind operation, int64_t a, int64_t b)
{
    switch (operation) {
    case TOKEN_PLUS:
        return value_long((int64_t)((uint64_t)a + (uint64_t)b));
    case TOKEN_MINUS:
        return value_long((int64_t)((uint64_t)a - (uint64_t)b));
    case TOKEN_TIMES:
        return value_long((int64_t)((uint64_t)a * (uint64_t)b));
    default:
        return b == 0 ? value_null() : value_long(b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b);
    }
}

static SelectorValue calculate(TokenKind operation, SelectorValue left, SelectorValue right)
{
    if (!value_is_number(&left) || !value_is_number(&right))
        return value_null();
    if (left.type == VALUE_LONG && right.type == VALUE_LONG)
        return calculate_long(operation, left.integer, right.integer);

    double a = value_real(&left), b = value_real(&right);
    switch (operation) {
    case TOKEN_PLUS:
        return value_double(a + b);
    case TOKEN_MINUS:
        return value_double(a - b);
    case TOKEN_TIMES:
        return value_double(a * b);
    default:
        return value_double(a / b);
    }
}

static SelectorValue evaluate(const Term *term, const Candidate *candidate)
{
    const Term *operand = term->operands;

    switch (term->kind) {
    case TERM_LITERAL:
        return term->literal;
    case TERM_FIELD:
        return field_read(term->field, term->identifier, candidate->message, candidate->failures);
    case TERM_SIGN:
        return calculate(TOKEN_TIMES, value_long(operand->joined_by == TOKEN_MINUS ? -1 : 1),
                         evaluate(operand, candidate));
    case TERM_ARITHMETIC: {
        SelectorValue result = evaluate(operand, candidate);
        while ((operand = operand->next))
            result = calculate(operand->joined_by, result, evaluate(operand, candidate));
        return result;
    }
    default: {
        Truth truth = test(term, candidate);
        return truth == TRUTH_UNKNOWN ? value_null() : value_bool(truth == TRUTH_TRUE);
    }
    }
}

static bool order_satisfies(TokenKind comparison, bool less, bool equal, bool greater)
{
    switch (comparison) {
    case TOKEN_LESS:
        return less;
    case TOKEN_AT_MOST:
        return less || equal;
    case TOKEN_GREATER:
        return greater;
    case TOKEN_AT_LEAST:
        return greater || equal;
    default:
        return equal == (comparison == TOKEN_EQUAL);
    }
}

/* JMS makes every comparison of unlike types false, `<>` included. */
static bool compare_present(TokenKind comparison, const SelectorValue *a, const SelectorValue *b)
{
    if (a->type == VALUE_LONG && b->type == VALUE_LONG)
        return order_satisfies(comparison, (a->integer < b->integer), a->integer == b->integer,
                               (a->integer > b->integer));
    if (value_is_number(a) && value_is_number(b)) {
        double x = value_real(a), y = value_real(b);
        return order_satisfies(comparison, (x < y), x == y, (x > y));
    }
    if (a->type != b->type || a->type == VALUE_OPAQUE)
        return false;

    bool equal = a->type == VALUE_TEXT ? text_equal(&a->text, &b->text) : a->integer == b->integer;
    return comparison == (equal ? TOKEN_EQUAL : TOKEN_UNEQUAL);
}

static Truth compare(TokenKind comparison, const SelectorValue *left, const Term *right,
                     const Candidate *candidate)
{
    if (left->type == VALUE_NULL)
        return TRUTH_UNKNOWN;

    SelectorValue value = evaluate(right, candidate);
    return value.type == VALUE_NULL ? TRUTH_UNKNOWN
                                    : truth_of(compare_present(comparison, left, &value));
}

static Truth test_range(bool inside, const SelectorValue *subject, const Term *bounds,
                        const Candidate *candidate)
{
    Truth low = compare(inside ? TOKEN_AT_LEAST : TOKEN_LESS, subject, bounds, candidate);
    Truth high = compare(inside ? TOKEN_AT_MOST : TOKEN_GREATER, subject, bounds->next, candidate);

    return inside ? MIN(low, high) : MAX(low, high);
}

static bool is_listed(const SelectorText *text, const Term *strings)
{
    for (; strings; strings = strings->next) {
        if (text_equal(text, &strings->literal.text))
            return true;
    }
    return false;
}

/* The tests that start from the value of their first operand. */
static Truth test_subject(const Term *term, const Candidate *candidate)
{
    SelectorValue subject = evaluate(term->operands, candidate);
    const Term *rest = term->operands->next;

    if (term->kind == TERM_IS_NULL)
        return truth_of(subject.type == VALUE_NULL);
    if (subject.type == VALUE_NULL)
        return TRUTH_UNKNOWN;

    switch (term->kind) {
    case TERM_COMPARE:
        return compare(rest->joined_by, &subject, rest, candidate);
    case TERM_IN:
    case TERM_NOT_IN:
        return truth_of(subject.type == VALUE_TEXT &&
                        is_listed(&subject.text, rest) == (term->kind == TERM_IN));
    case TERM_LIKE:
    case TERM_NOT_LIKE:
        return truth_of(subject.type == VALUE_TEXT &&
                        like_matches(term->like, &subject.text) == (term->kind == TERM_LIKE));
    default:
        return test_range(term->kind == TERM_BETWEEN, &subject, rest, candidate);
    }
}

/* One operand with the `decisive` truth settles it; failing that, an unknown one does. */
static Truth test_run(const Term *operand, Truth decisive, const Candidate *candidate)
{
    Truth result = TRUTH_TRUE - decisive;

    for (; operand && result != decisive; operand = operand->next) {
        Truth truth = test(operand, candidate);
        if (truth == decisive || truth == TRUTH_UNKNOWN)
            result = truth;
    }
    return result;
}

static Truth test(const Term *term, const Candidate *candidate)
{
    switch (term->kind) {
    case TERM_OR:
        return test_run(term->operands, TRUTH_TRUE, candidate);
    case TERM_AND:
        return test_run(term->operands, TRUTH_FALSE, candidate);
    case TERM_NOT:
        return TRUTH_TRUE - test(term->operands, candidate);
    case TERM_LITERAL:
    case TERM_FIELD: {
        SelectorValue value = evaluate(term, candidate);
        return value.type == VALUE_BOOL ? truth_of(value.integer) : TRUTH_UNKNOWN;
    }
    default:
        return test_subject(term, candidate);
    }
}

bool selector_matches(const Selector *selector, const Message *message, uint32_t failures)
{
    return test(selector->root, &(Candidate){message, failures}) == TRUTH_TRUE;
}

static bool is_literal(const Term *term)
{
    return (term->kind == TERM_SIGN ? term->operands : term)->kind == TERM_LITERAL;
}

static void consider_equality(Selector *selector, const Term *field, const Term *literal)
{
    /* The delivery count changes while a message waits, so no index can hold it. */
    if (field->kind != TERM_FIELD || field->field == FIELD_DELIVERY_COUNT || !is_literal(literal))
        return;

    SelectorValue value = evaluate(literal, &(Candidate){0});
    SelectorKey key = value_key(&value);
    /* Higher is more selective: ids come first, and the other headers last. */
    bool better = selector->required == NULL || field->field == FIELD_CORRELATION_ID ||
                  (selector->required->field > FIELD_MESSAGE_ID &&
                   selector->required->field < FIELD_APPLICATION);
    if (key != 0 && better) {
        selector->required = field;
        selector->required_key = key;
    }
}

static void find_required(Selector *selector, const Term *term)
{
    const Term *first = term->operands;

    if (term->kind == TERM_AND) {
        for (const Term *operand = first; operand; operand = operand->next)
            find_required(selector, operand);
    } else if ((term->kind == TERM_COMPARE && first->next->joined_by == TOKEN_EQUAL) ||
               (term->kind == TERM_IN && first->next->next == NULL)) {
        consider_equality(selector, first, first->next);
        consider_equality(selector, first->next, first);
    }
}

Selector *selector_compile(const char *text, GError **error)
{
    g_autoptr(Selector) selector = g_new0(Selector, 1);

    selector->text = g_strdup(text);
    selector->owned = g_ptr_array_new_with_free_func(g_free);
    selector->root = selector_parse(selector->text, selector->owned, error);
    if (selector->root == NULL)
        return NULL;
    find_required(selector, selector->root);
    return g_steal_pointer(&selector);
}

void selector_free(Selector *selector)
{
    if (selector == NULL)
        return;
    g_ptr_array_unref(selector->owned);
    g_free(selector->text);
    g_free(selector);
}

const char *selector_text(const Selector *selector)
{
    return selector->text;
}

const char *selector_required(const Selector *selector, SelectorKey *key)
{
    *key = selector->required_key;
    return selector->required ? selector->required->identifier : NULL;
}

SelectorKey selector_key_of(const Message *message, const char *identifier)
{
    SelectorValue value = field_read(field_named(identifier), identifier, message, 0);

    return value_key(&value);
}
