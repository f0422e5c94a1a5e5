/* Recursive descent. After a mistake the lexer yields only TOKEN_END, so every rule returns
 * some term at once and only selector_parse has to check. */
#include "busmodel/selector/selector_parse.h"

typedef struct {
    Lexer lexer;
    int nesting;
} SelectorParser;

typedef Term *Rule(SelectorParser *parser);

typedef enum { SORT_ANY, SORT_CONDITION, SORT_NUMBER, SORT_STRING } Sort;

static const char *const SORT_NAMES[] = {
    [SORT_CONDITION] = "a condition", [SORT_NUMBER] = "a number", [SORT_STRING] = "a string"};

static Term *parse_or(SelectorParser *parser);

static Term *term_new(SelectorParser *parser, TermKind kind, Term *first_operand)
{
    Term *term = g_new0(Term, 1);

    g_ptr_array_add(parser->lexer.owned, term);
    term->kind = kind;
    term->operands = first_operand;
    term->start = first_operand ? first_operand->start : parser->lexer.token.start;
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

static Term *require(SelectorParser *parser, Term *term, Sort wanted)
{
    Sort sort = sort_of(term);

    if (sort != wanted && sort != SORT_ANY)
        lexer_fail(&parser->lexer, term->start, "expected %s, found %s", SORT_NAMES[wanted],
                   SORT_NAMES[sort]);
    return term;
}

static void fail_expecting(SelectorParser *parser, const char *wanted)
{
    const Token *token = &parser->lexer.token;
    const char *quote = *token->start == '\'' ? "" : "'";

    if (token->kind == TOKEN_END)
        lexer_fail(&parser->lexer, token->start, "expected %s, found the end", wanted);
    else
        lexer_fail(&parser->lexer, token->start, "expected %s, found %s%.*s%s", wanted, quote,
                   (int)(token->end - token->start), token->start, quote);
}

static bool take(SelectorParser *parser, TokenKind kind)
{
    if (parser->lexer.token.kind != kind)
        return false;
    lexer_next(&parser->lexer);
    return true;
}

static void expect(SelectorParser *parser, TokenKind kind, const char *name)
{
    if (!take(parser, kind))
        fail_expecting(parser, name);
}

/* Takes a token from `first` to `last`, and returns its kind; otherwise TOKEN_END. */
static TokenKind take_one_of(SelectorParser *parser, TokenKind first, TokenKind last)
{
    TokenKind kind = parser->lexer.token.kind;

    return kind >= first && kind <= last && take(parser, kind) ? kind : TOKEN_END;
}

static Term *parse_nested(SelectorParser *parser, Rule *rule)
{
    if (++parser->nesting > SELECTOR_NESTING_MAX)
        lexer_fail(&parser->lexer, parser->lexer.token.start, "it nests deeper than %d levels",
                   SELECTOR_NESTING_MAX);
    Term *term = rule(parser);
    parser->nesting--;
    return term;
}

static Term *parse_primary(SelectorParser *parser)
{
    Token token = parser->lexer.token;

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
        lexer_fail(&parser->lexer, token.start, "NULL can only follow IS or IS NOT");
    } else {
        fail_expecting(parser, "an identifier, a literal or '('");
    }
    return term;
}

static Term *parse_signed(SelectorParser *parser)
{
    const char *start = parser->lexer.token.start;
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
static Term *parse_run(SelectorParser *parser, TermKind kind, TokenKind first, TokenKind last,
                       Rule *rule)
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

static Term *parse_product(SelectorParser *parser)
{
    return parse_run(parser, TERM_ARITHMETIC, TOKEN_TIMES, TOKEN_DIVIDE, parse_signed);
}

static Term *parse_sum(SelectorParser *parser)
{
    return parse_run(parser, TERM_ARITHMETIC, TOKEN_PLUS, TOKEN_MINUS, parse_product);
}

/* Returns the string's token, whose text is empty after a mistake. */
static Token take_string(SelectorParser *parser)
{
    Token token = parser->lexer.token;

    if (token.kind == TOKEN_LITERAL && token.literal.type == VALUE_TEXT) {
        lexer_next(&parser->lexer);
        return token;
    }
    fail_expecting(parser, "a string in single quotes");
    return (Token){.start = token.start, .text = ""};
}

static Term *test_of_identifier(SelectorParser *parser, TermKind kind, Term *subject,
                                const char *keyword)
{
    if (subject->kind != TERM_FIELD)
        lexer_fail(&parser->lexer, subject->start, "%s must follow an identifier", keyword);
    return term_new(parser, kind, subject);
}

static Term *parse_in(SelectorParser *parser, TermKind kind, Term *subject)
{
    Term *term = test_of_identifier(parser, kind, subject, "IN"), *tail = subject;

    expect(parser, TOKEN_OPEN, "'('");
    do {
        tail = tail->next = term_new(parser, TERM_LITERAL, NULL);
        tail->literal = take_string(parser).literal;
    } while (take(parser, TOKEN_COMMA));
    expect(parser, TOKEN_CLOSE, "',' or ')'");
    return term;
}

static gunichar parse_escape(SelectorParser *parser)
{
    if (!take(parser, TOKEN_ESCAPE))
        return 0;

    Token escape = take_string(parser);
    if (g_utf8_strlen(escape.text, -1) != 1)
        lexer_fail(&parser->lexer, escape.start, "ESCAPE takes exactly one character");
    return g_utf8_get_char(escape.text);
}

static Term *parse_like(SelectorParser *parser, TermKind kind, Term *subject)
{
    Term *term = test_of_identifier(parser, kind, subject, "LIKE");
    Token pattern = take_string(parser);

    if (strlen(pattern.text) > LIKE_PATTERN_MAX) {
        lexer_fail(&parser->lexer, pattern.start, "this pattern is longer than %d bytes",
                   LIKE_PATTERN_MAX);
        return term;
    }
    Like *like = like_compile(pattern.text, parse_escape(parser));
    if (like == NULL)
        lexer_fail(&parser->lexer, pattern.start, "this pattern ends in its escape character");
    g_ptr_array_add(parser->lexer.owned, like);
    term->like = like;
    return term;
}

static Term *parse_between(SelectorParser *parser, TermKind kind, Term *subject)
{
    require(parser, subject, SORT_NUMBER);
    subject->next = require(parser, parse_sum(parser), SORT_NUMBER);
    expect(parser, TOKEN_AND, "AND");
    subject->next->next = require(parser, parse_sum(parser), SORT_NUMBER);
    return term_new(parser, kind, subject);
}

static Term *parse_comparison(SelectorParser *parser, Term *left, TokenKind comparison)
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

static Term *negate_if(SelectorParser *parser, bool negated, Term *term)
{
    return negated ? term_new(parser, TERM_NOT, term) : term;
}

static Term *parse_test(SelectorParser *parser)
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
        return parse_in(parser, negated ? TERM_NOT_IN : TERM_IN, subject);
    if (take(parser, TOKEN_LIKE))
        return parse_like(parser, negated ? TERM_NOT_LIKE : TERM_LIKE, subject);
    if (negated)
        fail_expecting(parser, "BETWEEN, IN or LIKE");
    return subject;
}

static Term *parse_not(SelectorParser *parser)
{
    if (!take(parser, TOKEN_NOT))
        return parse_test(parser);
    return term_new(parser, TERM_NOT,
                    require(parser, parse_nested(parser, parse_not), SORT_CONDITION));
}

static Term *parse_and(SelectorParser *parser)
{
    return parse_run(parser, TERM_AND, TOKEN_AND, TOKEN_AND, parse_not);
}

static Term *parse_or(SelectorParser *parser)
{
    return parse_run(parser, TERM_OR, TOKEN_OR, TOKEN_OR, parse_and);
}

const Term *selector_parse(const char *text, GPtrArray *owned, GError **error)
{
    const char *invalid;

    if (!g_utf8_validate(text, -1, &invalid)) {
        Lexer lexer = {.text = text};
        lexer_fail(&lexer, invalid, "this is not UTF-8");
        g_propagate_error(error, lexer.error);
        return NULL;
    }

    SelectorParser parser = {.lexer = lexer_start(text, owned)};
    Term *root = parse_or(&parser);
    expect(&parser, TOKEN_END, "an operator or the end");
    require(&parser, root, SORT_CONDITION);
    if (parser.lexer.error == NULL)
        return root;
    g_propagate_error(error, parser.lexer.error);
    return NULL;
}
