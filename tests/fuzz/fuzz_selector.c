/* The input is a selector, then a NUL and the message to try it on. */
#include "busmodel/base/configured_limits.h"
#include "busmodel/selector/selector.h"
#include "tests/fuzz/fuzz.h"

/* Application properties a = 7 and b = 'text', for inputs that bring no valid message. */
static const char USUAL[] = "\x00\x53\x74\xc1\x0f\x04\xa1\x01\x61\x54\x07\xa1\x01\x62\xa1\x04text";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = bytes_dup_text((Bytes){data, size});
    size_t used = MIN(size, strlen(text) + 1);
    g_autoptr(GError) error = NULL;
    g_autoptr(Selector) selector = selector_compile(text, &error);
    if (selector == NULL) {
        g_assert_nonnull(error);
        return 0;
    }

    int nesting = (int)LIMITS_DEFAULT.nesting;
    g_autoptr(Message) message = message_parse((Bytes){data + used, size - used}, 1, nesting, NULL);
    if (message == NULL)
        message = message_parse((Bytes){(uint8_t *)USUAL, sizeof USUAL - 1}, 1, nesting, NULL);

    /* A match that the index would miss is a message that is never delivered. */
    SelectorKey key;
    const char *identifier = selector_required(selector, &key);
    if (selector_matches(selector, message, 0) && identifier)
        g_assert_cmpuint(selector_key_of(message, identifier), ==, key);
    return 0;
}
