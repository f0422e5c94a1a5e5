/* Recursive descent. After a mistake the scanner yields only TOKEN_END, so every rule returns
 * some term at once and only selector_parse has to check. */
#include "busmodel/selector/selector_parse.h"

typedef struct {
    Scanner scanner;
    int nesting;
} Parser;

typedef Term *Rule(Parser *parser);

typedef enum { SORT_ANY, SORT_CONDITION, SORT_NUMBER, SORT_STRING } Sort;

static const char *const SORT_NAMES[] = {
    [SORT_CONDITION] = "a condition", [SORT_NUMBER] = "a number", [SORT_STRING] = "a string"};

static Term *parse_or(Parser *parser);

static Term *term_new(Parser *parser, TermKind kind, Term *first_operand)
{
    Term *term = g_new0(Term, 1);

    g_ptr_array_add(parser->scanner.owned, term);
    term->kind = kind;
    term->operands = first_operand;
    term->start = first_operand ? first_operand->start : parser->scanner.token.start;
    return term;
}

static Sort sort_of(const Term *term)
{
    switch (term->kind) {
    case TERM_FIELD:
        return SORT_ANY;
    case TERM_ARITHMETIC:
    case TERM_SIGN:
        return SORT_NUMBER;
    case TERM_LITERAL:
        return term->literal.type == VALUE_BOOL   ? SORT_CONDITION
               : term->literal.type == VALUE_TEXT ? SORT_STRING
                                                  : SORT_NUMBER;
    default:
        return SORT_CONDITION;
    }
}

static Term *require(Parser *parser, Term *term, Sort wanted)
{
    Sort sort = sort_of(term);

    if (sort != wanted && sort != SORT_ANY)
        scanner_fail(&parser->scanner, term->start, "expected %s, found %s", SORT_NAMES[wanted],
                     SORT_NAMES[sort]);
    return term;
}

static void fail_expecting(Parser *parser, const char *wanted)
{
    const Token *token = &parser->scanner.token;
    const char *quote = *token->start == '\'' ? "" : "'";

    if (token->kind == TOKEN_END)
        scanner_fail(&parser->scanner, token->start, "expected %s, found the end", wanted);
    else
        scanner_fail(&parser->scanner, token->start, "expected %s, found %s%.*s%s", wanted, quote,
                     (int)(token->end - token->start), token->start, quote);
}

static bool take(Parser *parser, TokenKind kind)
{
    if (parser->scanner.token.kind != kind)
        return false;
    scanner_next(&parser->scanner);
    return true;
}

static void expect(Parser *parser, TokenKind kind, const char *name)
{
    if (!take(parser, kind))
        fail_expecting(parser, name);
}

/* Takes a token from `first` to `last`, and returns its kind; otherwise TOKEN_END. */
static TokenKind take_one_of(Parser *parser, TokenKind first, TokenKind last)
{
    TokenKind kind = parser->scanner.token.kind;

    return kind >= first && kind <= last && take(parser, kind) ? kind : TOKEN_END;
}

static Term *parse_nested(Parser *parser, Rule *rule)
{
    if (++parser->nesting > SELECTOR_NESTING_MAX)
        scanner_fail(&parser->scanner, parser->scanner.token.start,
                     "it nests deeper than %d levels", SELECTOR_NESTING_MAX);
    Term *term = rule(parser);
    parser->nesting--;
    return term;
}

static Term *parse_primary(Parser *parser)
{
    Token token = parser->scanner.token;

    if (take(parser, TOKEN_OPEN)) {
        Term *inner = parse_nested(parser, parse_or);
        expect(parser, TOKEN_CLOSE, "')'");
        return inner;
    }

    Term *term = term_new(parser, TERM_LITERAL, NULL);
    if (take(parser, TOKEN_LITERAL)) {
        term->literal = token.literal;
    } else if (take(parser, TOKEN_IDENTIFIER)) {
        term->kind = TERM_FIELD;
        term->field = field_named(token.text);
        term->identifier = token.text;
    } else if (token.kind == TOKEN_NULL) {
        scanner_fail(&parser->scanner, token.start, "NULL can only follow IS or IS NOT");
    } else {
        fail_expecting(parser, "an identifier, a literal or '('");
    }
    return term;
}

static Term *parse_signed(Parser *parser)
{
    const char *start = parser->scanner.token.start;
    TokenKind sign = take_one_of(parser, TOKEN_PLUS, TOKEN_MINUS);

    if (sign == TOKEN_END)
        return parse_primary(parser);

    Term *operand = require(parser, parse_nested(parser, parse_signed), SORT_NUMBER);
    Term *term = term_new(parser, TERM_SIGN, operand);
    operand->joined_by = sign;
    term->start = start;
    return term;
}

/* Operands joined by the operators from `first` to `last`. */
static Term *parse_run(Parser *parser, TermKind kind, TokenKind first, TokenKind last, Rule *rule)
{
    Sort sort = kind == TERM_ARITHMETIC ? SORT_NUMBER : SORT_CONDITION;
    Term *head = rule(parser), *tail = head;

    for (TokenKind joint; (joint = take_one_of(parser, first, last)) != TOKEN_END;) {
        require(parser, tail, sort);
        tail = tail->next = rule(parser);
        require(parser, tail, sort)->joined_by = joint;
    }
    return tail == head ? head : term_new(parser, kind, head);
}

static Term *parse_product(Parser *parser)
{
    return parse_run(parser, TERM_ARITHMETIC, TOKEN_TIMES, TOKEN_DIVIDE, parse_signed);
}

static Term *parse_sum(Parser *parser)
{
    return parse_run(parser, TERM_ARITHMETIC, TOKEN_PLUS, TOKEN_MINUS, parse_product);
}

/* Returns the string's token, whose text is empty after a mistake. */
static Token take_string(Parser *parser)
{
    Token token = parser->scanner.token;

    if (token.kind == TOKEN_LITERAL && token.literal.type == VALUE_TEXT) {
        scanner_next(&parser->scanner);
        return token;
    }
    fail_expecting(parser, "a string in single quotes");
    return (Token){.start = token.start, .text = ""};
}

static Term *test_of_identifier(Parser *parser, TermKind kind, Term *subject, const char *keyword)
{
    if (subject->kind != TERM_FIELD)
        scanner_fail(&parser->scanner, subject->start, "%s must follow an identifier", keyword);
    return term_new(parser, kind, subject);
}

static Term *parse_in(Parser *parser, Term *subject)
{
    Term *term = test_of_identifier(parser, TERM_IN, subject, "IN"), *tail = subject;

    expect(parser, TOKEN_OPEN, "'('");
    do {
        tail = tail->next = term_new(parser, TERM_LITERAL, NULL);
        tail->literal = take_string(parser).literal;
    } while (take(parser, TOKEN_COMMA));
    expect(parser, TOKEN_CLOSE, "',' or ')'");
    return term;
}

static gunichar parse_escape(Parser *parser)
{
    if (!take(parser, TOKEN_ESCAPE))
        return 0;

    Token escape = take_string(parser);
    if (g_utf8_strlen(escape.text, -1) != 1)
        scanner_fail(&parser->scanner, escape.start, "ESCAPE takes exactly one character");
    return g_utf8_get_char(escape.text);
}

static Term *parse_like(Parser *parser, Term *subject)
{
    Term *term = test_of_identifier(parser, TERM_LIKE, subject, "LIKE");
    Token pattern = take_string(parser);

    if (strlen(pattern.text) > LIKE_PATTERN_MAX) {
        scanner_fail(&parser->scanner, pattern.start, "this pattern is longer than %d bytes",
                     LIKE_PATTERN_MAX);
        return term;
    }
    Like *like = like_compile(pattern.text, parse_escape(parser));
    if (like == NULL)
        scanner_fail(&parser->scanner, pattern.start, "this pattern ends in its escape character");
    g_ptr_array_add(parser->scanner.owned, like);
    term->like = like;
    return term;
}

static Term *parse_between(Parser *parser, TermKind kind, Term *subject)
{
    require(parser, subject, SORT_NUMBER);
    subject->next = require(parser, parse_sum(parser), SORT_NUMBER);
    expect(parser, TOKEN_AND, "AND");
    subject->next->next = require(parser, parse_sum(parser), SORT_NUMBER);
    return term_new(parser, kind, subject);
}

static Term *parse_comparison(Parser *parser, Term *left, TokenKind comparison)
{
    bool ordering = comparison != TOKEN_EQUAL && comparison != TOKEN_UNEQUAL;

    left->next = parse_sum(parser);
    left->next->joined_by = comparison;
    if (ordering) {
        require(parser, left, SORT_NUMBER);
        require(parser, left->next, SORT_NUMBER);
    }
    return term_new(parser, TERM_COMPARE, left);
}

static Term *negate_if(Parser *parser, bool negated, Term *term)
{
    return negated ? term_new(parser, TERM_NOT, term) : term;
}

static Term *parse_test(Parser *parser)
{
    Term *subject = parse_sum(parser);
    TokenKind comparison = take_one_of(parser, TOKEN_UNEQUAL, TOKEN_EQUAL);

    if (comparison != TOKEN_END)
        return parse_comparison(parser, subject, comparison);

    bool null_test = take(parser, TOKEN_IS), negated = take(parser, TOKEN_NOT);
    if (null_test) {
        expect(parser, TOKEN_NULL, "NULL");
        return negate_if(parser, negated, test_of_identifier(parser, TERM_IS_NULL, subject, "IS"));
    }
    if (take(parser, TOKEN_BETWEEN))
        return parse_between(parser, negated ? TERM_NOT_BETWEEN : TERM_BETWEEN, subject);
    if (take(parser, TOKEN_IN))
        return negate_if(parser, negated, parse_in(parser, subject));
    if (take(parser, TOKEN_LIKE))
        return negate_if(parser, negated, parse_like(parser, subject));
    if (negated)
        fail_expecting(parser, "BETWEEN, IN or LIKE");
    return subject;
}

static Term *parse_not(Parser *parser)
{
    if (!take(parser, TOKEN_NOT))
        return parse_test(parser);
    return term_new(parser, TERM_NOT,
                    require(parser, parse_nested(parser, parse_not), SORT_CONDITION));
}

static Term *parse_and(Parser *parser)
{
    return parse_run(parser, TERM_AND, TOKEN_AND, TOKEN_AND, parse_not);
}

static Term *parse_or(Parser *parser)
{
    return parse_run(parser, TERM_OR, TOKEN_OR, TOKEN_OR, parse_and);
}

const Term *selector_parse(const char *text, GPtrArray *owned, GError **error)
{
    const char *invalid;

    if (!g_utf8_validate(text, -1, &invalid)) {
        Scanner scanner = {.text = text};
        scanner_fail(&scanner, invalid, "this is not UTF-8");
        g_propagate_error(error, scanner.error);
        return NULL;
    }

    Parser parser = {.scanner = scanner_start(text, owned)};
    Term *root = parse_or(&parser);
    expect(&parser, TOKEN_END, "an operator or the end");
    require(&parser, root, SORT_CONDITION);
    if (parser.scanner.error == NULL)
        return root;
    g_propagate_error(error, parser.scanner.error);
    return NULL;
}
