/* busmodel/selector/selector_parse.h: a selector as a tree. Runs of one operator are siblings, so
 * only nesting, which is bounded, makes the tree deep. */
#pragma once
#include "busmodel/selector/selector_lexer.h"
#include "busmodel/selector/selector_like.h"

enum { SELECTOR_NESTING_MAX = 100 }; /* Parentheses, NOT and signs. */

typedef enum {
    TERM_LITERAL,
    TERM_FIELD,
    TERM_OR,
    TERM_AND,
    TERM_NOT,
    TERM_COMPARE,    /* Two operands. */
    TERM_ARITHMETIC, /* Two or more, from left to right. */
    TERM_SIGN,       /* One, which is joined by its sign. */
    TERM_BETWEEN,    /* The value and its two bounds. */

    TERM_IN, /* The value, then the strings. */
    TERM_LIKE,
    /* Unlike NOT around those three, these too are false for a value of the wrong type. */
    TERM_NOT_BETWEEN,
    TERM_NOT_IN,
    TERM_NOT_LIKE,
    TERM_IS_NULL,
} TermKind;

typedef struct Term Term;
struct Term {
    TermKind kind;
    TokenKind joined_by; /* The operator between the preceding operand and this one. */
    Term *operands, *next;
    const char *start; /* In the selector's text. */
    union {
        SelectorValue literal;
        struct {
            Field field;
            const char *identifier;
        };
        const Like *like;
    };
};

/* Everything allocated goes into `owned`, to be freed by g_free, also after a failure. */
const Term *selector_parse(const char *text, GPtrArray *owned, GError **error);
