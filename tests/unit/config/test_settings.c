#include "busmodel/topology/attributes.h"
#include "busmodel/topology/policy.h"
#include "tests/unit/config/support.h"
#include <glib/gstdio.h>

static const char EVERYTHING[] =
    "data_dir: ../var/bus\n"
    "store: postgresql://app@db:5432/bus?sslmode=verify-full\n"
    "http: '[::1]:8672'\n"
    "http_tls: {certificate_file: web.pem, key_file: /keys/web.key}\n"
    "log_level: warning\n"
    "log_format: json\n"
    "limits: {message_size: 16MiB, hops: 3, free_disk: 0}\n"
    "listeners:\n"
    "- {url: 'amqps://localhost', bus: B, dialect: mqlight, anonymous: yes,\n"
    "   certificate_file: c.pem, key_file: c.key, ca_file: ca.pem}\n"
    "buses:\n"
    "- {name: B, connectors: [everyone], senders: 'ann, group:ops', receivers: []}\n"
    "- name: A\n"
    "  queues:\n"
    "  - {name: 007, default_priority: 0, delivery_mode: NonPersistent, send_allowed: false}\n"
    "  - {name: _SYSTEM.Exception.Destination, max_depth: 10}\n"
    "  topic_spaces: [{name: Default.Topic.Space, topics: [{name: a/b, inherit: false}]}]\n"
    "  aliases: [{name: far, target: anything, target_bus: Depot}]\n"
    "  foreign_buses:\n"
    "  - {name: Depot, next_hop: Hub}\n"
    "  - {name: Hub, url: 'amqp://h', topic_space_mappings: [{remote: R, local: "
    "Default.Topic.Space}]}\n"
    "  - {name: Cloud, kind: rabbitmq, url: ['amqps://a', 'amqps://b'], user: u, password_file: "
    "p,\n"
    "     pull: [{from: replies, to: 007}]}\n"
    "  foreign_destinations: [{name: Picks, bus: Hub}, {name: Picks, bus: Depot}]\n";

static void expect_everything(const Settings *settings)
{
    cr_expect_str_eq(settings->data_dir, "/var/bus");
    cr_expect_str_eq(settings->store, "postgresql://app@db:5432/bus?sslmode=verify-full");
    cr_expect_str_eq(settings->http.host, "::1");
    cr_expect(settings->http.port == 8672 && settings->http.tls);
    cr_expect_str_eq(settings->http_tls.certificate_file, "/etc/web.pem");
    cr_expect_str_eq(settings->http_tls.key_file, "/keys/web.key");
    cr_expect(settings->log_level == G_LOG_LEVEL_WARNING && settings->log_json);
    Limits limits = LIMITS_DEFAULT;
    limits.message_size = 16 << 20;
    limits.hops = 3;
    limits.free_disk = 0;
    cr_expect_arr_eq(&settings->limits, &limits, sizeof limits);

    const ListenerSettings *listener = settings->listeners->pdata[0];
    cr_expect(listener->address.port == 5671 && listener->dialect == dialect_named("mqlight") &&
              listener->anonymous);
    cr_expect_str_eq(listener->bus, "B");
    cr_expect_str_eq(listener->tls.ca_file, "/etc/ca.pem");

    const Topology *topology = settings->topology;
    Policy policy = policy_of(topology_find(topology, DEFINITION_QUEUE, "A", NULL, "007"));
    policy_inherit(&policy, policy_defaults());
    cr_expect(policy.default_priority == 0 && policy.delivery_mode == DELIVERY_MODE_NONPERSISTENT);
    cr_expect(policy.send_allowed == 0 && policy.receive_allowed == 1);
    cr_expect(policy.max_failed_deliveries == 5 && policy.max_depth < 0);
    policy = policy_of(
        topology_find(topology, DEFINITION_QUEUE, "A", NULL, SYSTEM_EXCEPTION_DESTINATION));
    cr_expect_eq(policy.max_depth, 10);
    json_auto_t *roles = json_pack("{s[s] s[ss] s[]}", "connectors", "everyone", "senders", "ann",
                                   "group:ops", "receivers");
    cr_expect(
        json_equal(topology_find(topology, DEFINITION_BUS, "B", NULL, "B")->attributes, roles));
    cr_expect_not_null(topology_find(topology, DEFINITION_PULL, "A", "Cloud", "replies"));
    cr_expect_not_null(topology_find(topology, DEFINITION_MAPPING, "A", "Hub", "R"));
    cr_expect_not_null(topology_find(topology, DEFINITION_TOPIC, "A", DEFAULT_TOPIC_SPACE, "a/b"));
    EXPECT_CONTAINS(settings->warnings, "warning: password_file cannot be read: No such file");
}

Test(settings, every_key_is_read_and_survives_an_export)
{
    g_autoptr(Settings) settings = must_load(EVERYTHING);
    expect_everything(settings);
    g_autofree char *yaml = settings_export(settings, settings->topology);
    g_autoptr(Settings) again = must_load(yaml);
    expect_everything(again);
    g_autofree char *changes = changes_between(settings->topology, again->topology);
    cr_expect_str_empty(changes, "%s", changes);
}

Test(settings, definitions_survive_their_stored_form)
{
    g_autoptr(Settings) settings = must_load(EVERYTHING);
    EACH_VALUE (Definition, definition, settings->topology->definitions) {
        json_auto_t *json = definition_to_json(definition);
        g_autoptr(Definition) restored = definition_from_json(json, NULL);
        cr_expect(restored && definition_equal(definition, restored), "%s", definition->key);
        json_object_set_new(json_object_get(json, "attributes"), "from_the_future", json_true());
        cr_expect_null(definition_from_json(json, NULL));
        json_object_del(json, "name");
        cr_expect_null(definition_from_json(json, NULL));
    }
}

Test(settings, a_bus_is_all_that_a_file_needs)
{
    static const char *const files[] = {
        "buses: [{name: Main}]",
        "\xef\xbb\xbf---\r\nbuses:\r\n  - name: Main\r\n    queues:\r\n...\r\n",
        "{\"buses\": [{\"name\": \"Main\"}], \"listeners\": [{\"url\": \"amqp://127.0.0.1/\"}]}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autoptr(Settings) settings = must_load(files[i]);
        cr_expect_str_eq(settings->data_dir, "/etc/data");
        cr_assert_eq(settings->listeners->len, 1);
        const ListenerSettings *listener = settings->listeners->pdata[0];
        cr_expect(host_port_is_loopback(&listener->address) && listener->address.port == 5672);
        cr_expect_str_eq(listener->bus, "Main");
        cr_expect_null(settings->http.host);
        cr_expect_eq(g_hash_table_size(settings->topology->definitions), 3);
    }
}

static char *awkward_text(GRand *random)
{
    static const char *const CHUNKS[] = {"a",
                                         "null",
                                         "~",
                                         "1",
                                         "true",
                                         ": ",
                                         ":",
                                         " #",
                                         " ",
                                         ",",
                                         "\\",
                                         "\"",
                                         "'",
                                         "[",
                                         "{",
                                         "-",
                                         "*",
                                         "&",
                                         "!",
                                         "%",
                                         "|",
                                         "?",
                                         "@",
                                         "---",
                                         "\n",
                                         "\t",
                                         "\xc2\x85",
                                         "\xc2\xa0",
                                         "é",
                                         "😀",
                                         "\xe2\x80\xa8",
                                         "\xef\xbb\xbf",
                                         "\x7f"};
    GString *text = g_string_new(NULL);
    for (int count = g_rand_int_range(random, 1, 5); count > 0; count--)
        g_string_append(text, CHUNKS[g_rand_int_range(random, 0, G_N_ELEMENTS(CHUNKS))]);
    return g_string_free(text, false);
}

Test(settings, any_text_survives_an_export)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Settings) settings = must_load("buses: [{name: A}]");
    for (int i = 0; i < 5000; i++) {
        g_autofree char *name = awkward_text(random);
        g_autofree char *description = awkward_text(random);
        if (!name_check(DEFINITION_QUEUE, name, NULL))
            continue;
        Definition *queue = definition_new(DEFINITION_QUEUE, "A", NULL, name, ORIGIN_FILE);
        json_auto_t *values =
            json_pack("{ss s[ss]}", "description", description, "senders", name, name);
        const char *key = NULL;
        json_t *value = NULL;
        json_object_foreach (values, key, value)
            cr_assert(definition_set(queue, key, value, NULL));
        cr_assert(json_equal(queue->attributes, values), "%s", name);
        topology_put(settings->topology, queue);
    }
    cr_assert_gt(g_hash_table_size(settings->topology->definitions), 1000);
    g_autofree char *yaml = settings_export(settings, settings->topology);
    g_autoptr(Settings) again = must_load(yaml);
    g_autofree char *changes = changes_between(settings->topology, again->topology);
    cr_expect_str_empty(changes, "%s", changes);
}

Test(settings, the_location_is_found_in_a_broken_file_but_never_guessed)
{
    static const struct {
        const char *yaml, *data_dir;
    } rows[] = {
        {"data_dir: /d\nbuses: [{name: A, queues: 3}]\nlisteners: [x]\nodd: 1", "/d"},
        {"data_dir: /d\nbuses:\n\t- name: A", "/d"},
        {"buses:\n\t- name: A\ndata_dir: /d", NULL},
        {"data_dir: /d\nbuses: [\"\nstore: postgresql://db/x", NULL},
        {"datadir: /d\nbuses: [{name: A}]", NULL},
        {"data_dir: /d\nstore: mysql://db\nbuses: [{name: A}]", NULL},
        {"data_dir: /d\ndata_dir: /e\nbuses: [{name: A}]", "/d"},
    };
    g_autofree char *path = NULL;
    g_close(g_file_open_tmp(NULL, &path, NULL), NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        cr_assert(g_file_set_contents_full(path, rows[i].yaml, -1, 0, 0600, NULL));
        g_autoptr(GError) error = NULL;
        g_autoptr(Settings) settings = settings_load_location(path, &error);
        cr_expect(g_strcmp0(settings ? settings->data_dir : NULL, rows[i].data_dir) == 0, "%s",
                  rows[i].yaml);
        cr_expect((settings == NULL) == (error != NULL));
    }
    g_unlink(path);
}

Test(settings, a_file_that_cannot_be_read_says_why)
{
    static const char *const rows[][2] = {
        {"/absent.yaml", "/absent.yaml: error: cannot read the file: No such file or directory"},
        {"/", "/: error: cannot read the file: Is a directory"},
        {"/dev/zero", "/dev/zero: error: the file is larger than 16 MiB"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        cr_assert_null(settings_load(rows[i][0], &error));
        cr_expect_str_eq(error->message, rows[i][1]);
    }
}
