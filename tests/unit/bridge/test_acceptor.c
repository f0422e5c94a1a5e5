#include "bridge/listener/acceptor.h"
#include <criterion/criterion.h>

Test(acceptor, a_listener_off_loopback_needs_a_way_to_log_in)
{
    static const struct {
        const char *url;
        bool anonymous, users_exist;
        const char *refusal;
    } rows[] = {
        {"amqp://127.0.0.1", false, false, NULL},
        {"amqp://[::1]", true, true, NULL},
        {"amqp://localhost", false, false, NULL},
        {"amqps://0.0.0.0", false, true, NULL},
        {"amqps://0.0.0.0", false, false, "no user exists"},
        {"amqps://[::]", true, true, "remove 'anonymous'"},
        {"amqp://0.0.0.0", false, true, "login needs TLS"},
        {"amqp://127.0.0.1.example.test", false, false, "login needs TLS"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        ListenerSettings listener = {.anonymous = rows[i].anonymous};
        g_autoptr(GError) error = NULL;
        cr_assert(host_port_parse_url(rows[i].url, &listener.address, NULL));
        bool allowed = acceptor_check_listener(&listener, rows[i].users_exist, &error);
        cr_expect_eq(allowed, rows[i].refusal == NULL, "row %zu", i);
        if (error && rows[i].refusal)
            cr_expect_not_null(strstr(error->message, rows[i].refusal), "%s", error->message);
        host_port_clear(&listener.address);
    }
}
