#include "bridge/login/token.h"
#include "busmodel/security/users.h"
#include <jose/b64.h>
#include <jose/jws.h>
#include <openssl/err.h>

/* An issuer's clock may run ahead of ours. An expiry gets no such allowance. */
enum { CLOCK_SKEW_MS = 30000 };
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

static void ignore_error(void *context, const char *file, int line, uint64_t code,
                         const char *format, va_list values)
{
}

static bool check_signature(const json_t *jws, const json_t *header, const json_t *keys,
                            GError **error)
{
    const char *id = text_at(header, "kid");
    const char *type = *text_at(header, "alg") == 'E' ? "EC" : "RSA";
    jose_cfg_auto_t *jose = jose_cfg();
    bool verified = false;

    jose_cfg_set_err_func(jose, ignore_error, NULL); /* It would write to standard error. */
    for (size_t i = 0; !verified && i < json_array_size(keys); i++) {
        const json_t *key = json_array_get(keys, i);
        const char *key_id = text_at(key, "kid");
        if (g_strcmp0(text_at(key, "kty"), type) == 0 &&
            (!id || !key_id || strcmp(id, key_id) == 0))
            verified = jose_jws_ver(jose, jws, NULL, key, false);
    }
    ERR_clear_error();
    return verified || bus_fail(error, BUS_ERROR_NOT_FOUND,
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
    json_auto_t *jws = g_strv_length(parts) != 3
                           ? NULL
                           : json_pack("{ss ss ss}", "protected", parts[0], "payload", parts[1],
                                       "signature", parts[2]);
    json_auto_t *header = jose_b64_dec_load(json_object_get(jws, "protected"));
    json_auto_t *claims = jose_b64_dec_load(json_object_get(jws, "payload"));
    if (text_at(header, "alg") == NULL || !json_is_object(claims))
        return refuse(error, "is not a signed JWT");
    if (!g_strv_contains(ALGORITHMS, text_at(header, "alg")))
        return refuse(error, "is not signed with an RS, PS or ES algorithm");
    if (json_object_get(header, "crit"))
        return refuse(error, "needs an extension (crit)");
    /* The claims come first, so that other issuers' tokens cause no fetch of keys. */
    if (!check_claims(claims, settings, now, error) || !check_signature(jws, header, keys, error))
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
