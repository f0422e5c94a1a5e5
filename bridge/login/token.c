#include "bridge/login/token.h"
#include "busmodel/security/users.h"
#include <cjose/cjose.h>
#include <openssl/err.h>
#include <sodium.h>

/* An issuer's clock may run ahead of ours. An expiry gets no such allowance. */
enum { CLOCK_SKEW_MS = 30000, RSA_BITS_MIN = 2048 };
#define LATEST_MS 4e15

/* Only public-key algorithms: a key set is public, so it cannot serve as an HMAC secret. */
static const char *const ALGORITHMS[] = {"RS256", "RS384", "RS512", "PS256", "PS384",
                                         "PS512", "ES256", "ES384", "ES512", NULL};

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

bool token_is_likely(const char *text)
{
    const char *dot = strchr(text, '.');

    /* "ey" is how a JSON object starts in base64. */
    return g_str_has_prefix(text, "ey") && dot && g_str_has_prefix(dot, ".ey") &&
           strchr(dot + 1, '.');
}

static bool refuse(GError **error, const char *why)
{
    return bus_fail(error, BUS_ERROR_UNAUTHORIZED, "the token %s", why);
}

static bool differs(const char *one, const char *other)
{
    return one && other && strcmp(one, other) != 0;
}

static bool key_fits(const json_t *key, const json_t *header)
{
    const char *algorithm = text_at(header, "alg");

    return g_strcmp0(text_at(key, "kty"), *algorithm == 'E' ? "EC" : "RSA") == 0 &&
           !differs(text_at(key, "kid"), text_at(header, "kid")) &&
           !differs(text_at(key, "alg"), algorithm) && !differs(text_at(key, "use"), "sig");
}

/* NULL unless it is base64url without padding. */
static GBytes *decode(const char *text)
{
    size_t size = strlen(text);
    g_autofree uint8_t *bytes = g_malloc(size + 1);

    if (sodium_base642bin(bytes, size, text, size, NULL, &size, NULL,
                          sodium_base64_VARIANT_URLSAFE_NO_PADDING) != 0)
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&bytes), size);
}

static json_t *decode_part(const char *text)
{
    g_autoptr(GBytes) json = decode(text);

    return json ? json_loadb(g_bytes_get_data(json, NULL), g_bytes_get_size(json),
                             JSON_REJECT_DUPLICATES, NULL)
                : NULL;
}

/* The signature comes from a stranger, so the library sees only one of the key's own length. */
static bool sizes_fit(const cjose_jwk_t *jwk, const char *signature)
{
    g_autoptr(GBytes) bytes = decode(signature);
    size_t bits = cjose_jwk_get_keysize(jwk, NULL), size = (bits + 7) / 8;

    if (cjose_jwk_get_kty(jwk, NULL) == CJOSE_JWK_KTY_EC)
        return bytes && g_bytes_get_size(bytes) == 2 * size;
    return bytes && g_bytes_get_size(bytes) == size && bits >= RSA_BITS_MIN;
}

/* cjose aborts on some bad base64, so it gets only the public numbers, checked. May be NULL. */
static cjose_jwk_t *import_key(const json_t *key)
{
    static const char *const NUMBERS[] = {"n", "e", "x", "y"};
    json_auto_t *checked =
        json_pack("{ss ss*}", "kty", text_at(key, "kty"), "crv", text_at(key, "crv"));

    for (size_t i = 0; i < G_N_ELEMENTS(NUMBERS); i++) {
        const char *padded = text_at(key, NUMBERS[i]);
        g_autofree char *number = padded ? g_strndup(padded, strcspn(padded, "=")) : NULL;
        g_autoptr(GBytes) bytes = number && *number ? decode(number) : NULL;
        if (bytes)
            json_object_set_new(checked, NUMBERS[i], json_string(number));
    }
    g_autofree char *text = json_dumps(checked, JSON_COMPACT);
    return cjose_jwk_import(text, strlen(text), NULL);
}

static bool is_signed_by(const char *token, const json_t *key)
{
    cjose_jwk_t *jwk = import_key(key);
    bool usable = jwk && sizes_fit(jwk, strrchr(token, '.') + 1);
    cjose_jws_t *jws = usable ? cjose_jws_import(token, strlen(token), NULL) : NULL;
    bool verified = jws && cjose_jws_verify(jws, jwk, NULL);

    cjose_jws_release(jws);
    if (jwk)
        cjose_jwk_release(jwk);
    ERR_clear_error();
    return verified;
}

static bool check_signature(const char *token, const json_t *header, const json_t *keys,
                            GError **error)
{
    for (size_t i = 0; i < json_array_size(keys); i++)
        if (key_fits(json_array_get(keys, i), header) &&
            is_signed_by(token, json_array_get(keys, i)))
            return true;
    return bus_fail(error, BUS_ERROR_NOT_FOUND,
                    "the token is not signed by any of the issuer's keys");
}

static bool is_or_includes(const json_t *claim, const char *wanted)
{
    for (size_t i = 0; i < json_array_size(claim); i++)
        if (g_strcmp0(json_string_value(json_array_get(claim, i)), wanted) == 0)
            return true;
    return g_strcmp0(json_string_value(claim), wanted) == 0;
}

static double milliseconds_at(const json_t *claims, const char *key)
{
    return json_number_value(json_object_get(claims, key)) * 1000;
}

static bool check_claims(const json_t *claims, const json_t *settings, int64_t now, GError **error)
{
    const json_t *not_before = json_object_get(claims, "nbf");

    if (g_strcmp0(text_at(claims, "iss"), text_at(settings, "issuer")) != 0)
        return refuse(error, "is from another issuer");
    if (!is_or_includes(json_object_get(claims, "aud"), text_at(settings, "audience")))
        return refuse(error, "is for another audience");
    if (!json_is_number(json_object_get(claims, "exp")))
        return refuse(error, "has no expiry");
    if (milliseconds_at(claims, "exp") <= (double)now)
        return refuse(error, "has expired");
    if ((not_before && !json_is_number(not_before)) ||
        milliseconds_at(claims, "nbf") > (double)(now + CLOCK_SKEW_MS))
        return refuse(error, "is not valid yet");
    return true;
}

/* A name with dots is one claim if there is such a claim, and otherwise a path. */
static json_t *claim_at(json_t *claims, const char *name)
{
    json_t *claim = json_object_get(claims, name);
    if (claim)
        return claim;
    g_auto(GStrv) steps = g_strsplit(name, ".", -1);
    for (char **step = steps; *step; step++)
        claims = json_object_get(claims, *step);
    return claims;
}

static json_t *groups_in(json_t *claim)
{
    json_t *groups = json_array();

    if (json_is_string(claim))
        json_array_append(groups, claim);
    for (size_t i = 0; i < json_array_size(claim); i++)
        if (json_is_string(json_array_get(claim, i)))
            json_array_append(groups, json_array_get(claim, i));
    return groups;
}

bool token_check(const char *token, const json_t *keys, const json_t *settings, int64_t now,
                 Identity *who, GError **error)
{
    if (strlen(token) > TOKEN_SIZE_MAX)
        return refuse(error, "is over 24 KiB");
    g_auto(GStrv) parts = g_strsplit(token, ".", 4);
    bool has_parts = g_strv_length(parts) == 3;
    json_auto_t *header = has_parts ? decode_part(parts[0]) : NULL;
    json_auto_t *claims = has_parts ? decode_part(parts[1]) : NULL;
    if (text_at(header, "alg") == NULL || !json_is_object(claims))
        return refuse(error, "is not a signed JWT");
    if (!g_strv_contains(ALGORITHMS, text_at(header, "alg")))
        return refuse(error, "is not signed with an RS, PS or ES algorithm");
    if (json_object_get(header, "crit"))
        return refuse(error, "needs an extension (crit)");
    /* The claims come first, so that other issuers' tokens cause no fetch of keys. */
    if (!check_claims(claims, settings, now, error) || !check_signature(token, header, keys, error))
        return false;

    const char *user = json_string_value(claim_at(claims, text_at(settings, "user_claim")));
    if (user == NULL || !user_name_is_printable(user))
        return refuse(error, "names no usable user (user_claim)");
    *who = (Identity){.user = g_strdup(user),
                      .source = IDENTITY_TOKEN,
                      .groups = groups_in(claim_at(claims, text_at(settings, "groups_claim"))),
                      .expires = (int64_t)MIN(milliseconds_at(claims, "exp"), LATEST_MS)};
    return true;
}
