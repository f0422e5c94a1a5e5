/* After a byte of flags, the input is a token. With IN_PARTS it is four lines instead: the issuer's
 * keys, the header, the claims and the signature, so that changes are not lost in base64. */
#include "bridge/login/token.h"
#include "busmodel/security/identity.h"
#include "busmodel/security/users.h"
#include "tests/fuzz/fuzz.h"
#include <cjose/cjose.h>
#include <sodium.h>

enum { IN_PARTS = 1, COUNTS_AS_SIGNED = 2, NOW = 1000000 };

static bool counts_as_signed;

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*): the linker's names. */
bool __real_cjose_jws_verify(cjose_jws_t *jws, const cjose_jwk_t *jwk, cjose_err *error);

/* No changed token has a right signature, and the claims that follow that check need input too. */
bool __wrap_cjose_jws_verify(cjose_jws_t *jws, const cjose_jwk_t *jwk, cjose_err *error)
{
    return __real_cjose_jws_verify(jws, jwk, error) || counts_as_signed;
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */

static char *encode(Bytes bytes)
{
    int variant = sodium_base64_VARIANT_URLSAFE_NO_PADDING;
    size_t room = sodium_base64_encoded_len(bytes.size, variant);

    return sodium_bin2base64(g_malloc(room), room, bytes.data, bytes.size, variant);
}

static char *assemble(Bytes input, json_t **keys)
{
    Bytes text = fuzz_take(&input, "\n");
    g_autofree char *header = encode(fuzz_take(&input, "\n"));
    g_autofree char *claims = encode(fuzz_take(&input, "\n"));
    g_autofree char *signature = encode(input);

    *keys = json_loadb((const char *)text.data, text.size, 0, NULL);
    return g_strjoin(".", header, claims, signature, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 1)
        return 0;
    Bytes input = {data + 1, size - 1};
    json_auto_t *keys = NULL;
    g_autofree char *token = data[0] & IN_PARTS ? assemble(input, &keys) : bytes_dup_text(input);
    json_auto_t *settings = json_pack("{ss ss ss ss}", "issuer", "i", "audience", "a", "user_claim",
                                      "sub", "groups_claim", "realm.roles");
    g_auto(Identity) who = {0};
    g_autoptr(GError) error = NULL;

    counts_as_signed = data[0] & COUNTS_AS_SIGNED;
    token_is_likely(token);
    if (!token_check(token, keys, settings, NOW, &who, &error)) {
        g_assert_nonnull(error);
        return 0;
    }
    g_assert_true(user_name_is_printable(who.user));
    g_assert_cmpint(who.expires, >=, NOW);
    for (size_t i = 0; i < json_array_size(who.groups); i++)
        g_assert_true(json_is_string(json_array_get(who.groups, i)));
    return 0;
}
