/* The shift-and algorithm: bit i of the state says that the text so far matches the pattern's
 * first i tokens, a token being one literal byte or a `_`. */
#include "busmodel/selector/selector_like.h"

enum { WORD_BITS = 64, WORDS_MAX = LIKE_PATTERN_MAX / WORD_BITS + 1 };

/* Rows of state bits. */
enum {
    ROW_NONE,
    ROW_PERCENT,    /* States that a `%` follows, which last through any byte. */
    ROW_UNDERSCORE, /* States that a `_` enters, which last through the rest of its character. */
    ROW_FIRST_BYTE, /* From here, one for each literal byte: the states that it enters. */
};

struct Like {
    size_t tokens, words;
    uint8_t row_of[256]; /* UTF-8 never uses 13 byte values, so the rows can be numbered. */
    uint64_t rows[];
};

static void mark(Like *like, size_t row, size_t state)
{
    like->rows[row * like->words + state / WORD_BITS] |= UINT64_C(1) << state % WORD_BITS;
}

static bool has_state(const uint64_t *states, size_t state)
{
    return states[state / WORD_BITS] >> state % WORD_BITS & 1;
}

static Like *like_new(const char *pattern)
{
    Like head = {.words = strlen(pattern) / WORD_BITS + 1};
    size_t rows = ROW_FIRST_BYTE;

    for (const uint8_t *byte = (const uint8_t *)pattern; *byte; byte++) {
        if (head.row_of[*byte] == ROW_NONE)
            head.row_of[*byte] = (uint8_t)rows++;
    }
    Like *like = g_malloc0(sizeof head + rows * head.words * sizeof(uint64_t));
    *like = head;
    return like;
}

Like *like_compile(const char *pattern, gunichar escape)
{
    g_autofree Like *like = like_new(pattern);

    for (const char *at = pattern; *at;) {
        bool escaped = g_utf8_get_char(at) == escape;
        if (escaped)
            at = g_utf8_next_char(at);
        if (*at == '\0')
            return NULL;

        const char *end = g_utf8_next_char(at);
        if (!escaped && *at == '%') {
            mark(like, ROW_PERCENT, like->tokens);
        } else if (!escaped && *at == '_') {
            mark(like, ROW_UNDERSCORE, ++like->tokens);
        } else {
            for (; at < end; at++)
                mark(like, like->row_of[(uint8_t)*at], ++like->tokens);
        }
        at = end;
    }
    return g_steal_pointer(&like);
}

/* Returns whether any state is left. */
static bool consume(const Like *like, uint64_t *states, uint8_t byte)
{
    const uint64_t *percent = like->rows + ROW_PERCENT * like->words;
    const uint64_t *underscore = like->rows + ROW_UNDERSCORE * like->words;
    const uint64_t *literal = like->rows + like->row_of[byte] * like->words;
    bool continuation = (byte & 0xc0) == 0x80;
    uint64_t carry = 0, left = 0;

    for (size_t i = 0; i < like->words; i++) {
        uint64_t entered = literal[i] | (continuation ? 0 : underscore[i]);
        uint64_t lasting = percent[i] | (continuation ? underscore[i] : 0);
        uint64_t before = states[i];
        states[i] = ((before << 1 | carry) & entered) | (before & lasting);
        carry = before >> (WORD_BITS - 1);
        left |= states[i];
    }
    return left != 0;
}

bool like_matches(const Like *like, const SelectorText *text)
{
    bool open_ended = has_state(like->rows + ROW_PERCENT * like->words, like->tokens);
    uint64_t states[WORDS_MAX] = {1};

    for (size_t i = 0; i < text->size; i++) {
        if (open_ended && has_state(states, like->tokens))
            return true;
        if (!consume(like, states, text_byte(text, i)))
            return false;
    }
    return has_state(states, like->tokens);
}
