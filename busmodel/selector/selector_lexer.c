#include "busmodel/selector/selector_lexer.h"

#include <errno.h>
#include <math.h>

/* Where one symbol starts another, the longer comes first. */
static const char *const SPELLINGS[TOKEN_KINDS] = {
    [TOKEN_NOT] = "NOT",         [TOKEN_AND] = "AND",    [TOKEN_OR] = "OR",
    [TOKEN_BETWEEN] = "BETWEEN", [TOKEN_LIKE] = "LIKE",  [TOKEN_ESCAPE] = "ESCAPE",
    [TOKEN_IN] = "IN",           [TOKEN_IS] = "IS",      [TOKEN_NULL] = "NULL",
    [TOKEN_UNEQUAL] = "<>",      [TOKEN_AT_MOST] = "<=", [TOKEN_AT_LEAST] = ">=",
    [TOKEN_LESS] = "<",          [TOKEN_GREATER] = ">",  [TOKEN_EQUAL] = "=",
    [TOKEN_PLUS] = "+",          [TOKEN_MINUS] = "-",    [TOKEN_TIMES] = "*",
    [TOKEN_DIVIDE] = "/",        [TOKEN_OPEN] = "(",     [TOKEN_CLOSE] = ")",
    [TOKEN_COMMA] = ",",
};

void lexer_fail(Lexer *lexer, const char *where, const char *format, ...)
{
    if (lexer->error == NULL) {
        va_list arguments;
        va_start(arguments, format);
        lexer->error = g_error_new_valist(BUS_ERROR, BUS_ERROR_INVALID, format, arguments);
        va_end(arguments);
        g_prefix_error(&lexer->error, "invalid selector at position %ld: ",
                       g_utf8_pointer_to_offset(lexer->text, where) + 1);
    }
    lexer->token.kind = TOKEN_END;
}

/* Identifiers follow Java's rules. */
static bool starts_identifier(gunichar character)
{
    GUnicodeType type = g_unichar_type(character);

    return g_unichar_isalpha(character) || type == G_UNICODE_LETTER_NUMBER ||
           type == G_UNICODE_CURRENCY_SYMBOL || type == G_UNICODE_CONNECT_PUNCTUATION;
}

static bool continues_identifier(gunichar character)
{
    return starts_identifier(character) || g_unichar_isdigit(character) ||
           g_unichar_ismark(character);
}

static void keep_text(Lexer *lexer, char *text)
{
    g_ptr_array_add(lexer->owned, text);
    lexer->token.text = text;
}

static void lex_word(Lexer *lexer, Token *token)
{
    while (continues_identifier(g_utf8_get_char(token->end)))
        token->end = g_utf8_next_char(token->end);
    keep_text(lexer, g_strndup(token->start, token->end - token->start));

    token->kind = TOKEN_IDENTIFIER;
    for (TokenKind keyword = TOKEN_NOT; keyword <= TOKEN_NULL; keyword++) {
        if (g_ascii_strcasecmp(token->text, SPELLINGS[keyword]) == 0)
            token->kind = keyword;
    }
    bool truth = g_ascii_strcasecmp(token->text, "TRUE") == 0;
    if (truth || g_ascii_strcasecmp(token->text, "FALSE") == 0) {
        token->kind = TOKEN_LITERAL;
        token->literal = value_bool(truth);
    }
}

/* Single quotes hold a string and double quotes an identifier. A doubled quote is itself. */
static void lex_quoted(Lexer *lexer, Token *token)
{
    char quote = *token->start;
    const char *at = token->start + 1;
    GString *text = g_string_sized_new(0);

    for (; *at && (at[0] != quote || at[1] == quote); at += *at == quote ? 2 : 1)
        g_string_append_c(text, *at);
    keep_text(lexer, g_string_free(text, FALSE));
    if (*at == '\0') {
        lexer_fail(lexer, token->start, "this quote is never closed");
        return;
    }
    token->end = at + 1;
    token->kind = quote == '"' ? TOKEN_IDENTIFIER : TOKEN_LITERAL;
    token->literal = value_text(bytes_of(token->text));
}

/* Returns whether it is in range. */
static bool lex_real(Token *token)
{
    char *end;
    double real = g_ascii_strtod(token->start, &end);
    char suffix = g_ascii_toupper(*end);

    token->end = end + (suffix == 'F' || suffix == 'D');
    token->literal = value_double(suffix == 'F' ? (float)real : real);
    return isfinite(token->literal.real);
}

/* As in Java: octal and hexadecimal may set the sign bit, and 2^63 may follow a minus. */
static bool lex_integer(Token *token, bool after_minus)
{
    char *end;
    uint64_t natural = g_ascii_strtoull(token->start, &end, 0);

    token->end = end + (g_ascii_toupper(*end) == 'L');
    token->literal = value_long((int64_t)natural);
    return errno != ERANGE &&
           (*token->start == '0' || natural <= (uint64_t)INT64_MAX + after_minus);
}

static void lex_number(Lexer *lexer, Token *token, bool after_minus)
{
    char after_digits = token->start[strspn(token->start, "0123456789")];
    bool real = after_digits && strchr(".eEfFdD", after_digits);

    errno = 0;
    token->kind = TOKEN_LITERAL;
    if (!(real ? lex_real(token) : lex_integer(token, after_minus)))
        lexer_fail(lexer, token->start, "this number is out of range");
    else if (*token->end == '.' || continues_identifier(g_utf8_get_char(token->end)))
        lexer_fail(lexer, token->start, "this number is malformed");
}

static void lex_symbol(Lexer *lexer, Token *token)
{
    for (TokenKind symbol = TOKEN_UNEQUAL; symbol < TOKEN_KINDS; symbol++) {
        if (g_str_has_prefix(token->start, SPELLINGS[symbol])) {
            token->kind = symbol;
            token->end += strlen(SPELLINGS[symbol]);
            return;
        }
    }
    if (g_str_has_prefix(token->start, "!="))
        lexer_fail(lexer, token->start, "write '!=' as '<>'");
    else
        lexer_fail(lexer, token->start, "unexpected character '%.*s'",
                   (int)(g_utf8_next_char(token->start) - token->start), token->start);
}

void lexer_next(Lexer *lexer)
{
    Token *token = &lexer->token;
    bool after_minus = token->kind == TOKEN_MINUS;
    const char *at = token->end;

    while (g_ascii_isspace(*at))
        at++;
    *token = (Token){.kind = TOKEN_END, .start = at, .end = at};
    if (*at == '\0' || lexer->error)
        return;
    if (*at == '\'' || *at == '"')
        lex_quoted(lexer, token);
    else if (g_ascii_isdigit(at[*at == '.']))
        lex_number(lexer, token, after_minus);
    else if (starts_identifier(g_utf8_get_char(at)))
        lex_word(lexer, token);
    else
        lex_symbol(lexer, token);
}

Lexer lexer_start(const char *text, GPtrArray *owned)
{
    Lexer lexer = {.text = text, .owned = owned, .token.end = text};

    lexer_next(&lexer);
    return lexer;
}
