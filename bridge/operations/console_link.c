/* bridge/operations/console_link.c: gives whoever can use the admin socket a login to the console.
 */
#include "bridge/admin/stats.h"
#include "bridge/operations/operations.h"
#include "busmodel/security/sessions.h"

static bool offer_link(AdminCall *call, GError **error)
{
    HostPort address = call->runtime->settings->http;
    if (address.host == NULL)
        return bus_fail(error, BUS_ERROR_NOT_FOUND,
                        "the console is off\n  hint: add 'http: 127.0.0.1:8672' to the file, and "
                        "run 'busbridge config apply'");
    if (g_str_equal(address.host, "0.0.0.0") || g_str_equal(address.host, "::"))
        address.host = (char *)g_get_host_name();

    /* Browsers send no fragment, so the token stays out of proxies' logs. The summary is logged. */
    g_autofree char *token = session_offer_link(call->broker, call->origin);
    g_autofree char *authority = host_port_format(&address);
    g_autofree char *url =
        g_strdup_printf("%s://%s/#login?link=%s", address.tls ? "https" : "http", authority, token);
    call_answer_summary(call, "Made a login link, which works once and for %d minutes",
                        LOGIN_LINK_MINUTES);
    row_put_text(call->result, "url", url);
    return true;
}

const Operation console_operation = {
    .name = "console",
    .summary = "Print a link that logs a browser in to the console",
    .details = "The link works once, and gives every role, as this command line has.",
    .traits = OPERATION_CHANGES | OPERATION_LIVE | OPERATION_LOCAL,
    .run = offer_link,
};
