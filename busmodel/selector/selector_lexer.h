/* busmodel/selector/selector_lexer.h: cuts a selector into tokens. */
#pragma once
#include "busmodel/selector/selector_value.h"

typedef enum {
    TOKEN_END, /* Also after a mistake. */
    TOKEN_IDENTIFIER,
    TOKEN_LITERAL,
    TOKEN_NOT,
    TOKEN_AND,
    TOKEN_OR,
    TOKEN_BETWEEN,
    TOKEN_LIKE,
    TOKEN_ESCAPE,
    TOKEN_IN,
    TOKEN_IS,
    TOKEN_NULL,
    TOKEN_UNEQUAL, /* The comparisons are consecutive. */
    TOKEN_AT_MOST,
    TOKEN_AT_LEAST,
    TOKEN_LESS,
    TOKEN_GREATER,
    TOKEN_EQUAL,
    TOKEN_PLUS,
    TOKEN_MINUS,
    TOKEN_TIMES,
    TOKEN_DIVIDE,
    TOKEN_OPEN,
    TOKEN_CLOSE,
    TOKEN_COMMA,
    TOKEN_KINDS,
} TokenKind;

typedef struct {
    TokenKind kind;
    const char *start, *end; /* In the selector's text. */
    const char *text;        /* An identifier or string, without its quotes. */
    SelectorValue literal;
} Token;

typedef struct {
    const char *text;
    GPtrArray *owned; /* Gets the texts of tokens. */
    Token token;      /* The current one. */
    GError *error;    /* The first mistake. */
} Lexer;

/* `text` is UTF-8. Reads the first token. */
Lexer lexer_start(const char *text, GPtrArray *owned);
void lexer_next(Lexer *lexer);

/* Records a mistake at `where`, unless there is one already, and ends the input. */
void lexer_fail(Lexer *lexer, const char *where, const char *format, ...) G_GNUC_PRINTF(3, 4);
