/* Each mistake gives one error, at its place, and no errors that only follow from it. */
#include "tests/unit/config/support.h"

typedef struct {
    const char *yaml, *want;
} Row;

static size_t count_errors(const char *text)
{
    size_t count = 0;
    for (const char *at = text; (at = strchr(at, '\n')); at++)
        count += at[1] != ' ';
    return count + (*text != '\0');
}

static void expect_one_error_each(const char *start, const Row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        g_autofree char *yaml = g_strconcat(start, rows[i].yaml, NULL);
        g_autofree char *got = mistakes_in(yaml);
        cr_expect(strstr(got, rows[i].want) && count_errors(got) == 1, "%s\nwant: %s\ngot: %s",
                  yaml, rows[i].want, got);
    }
}

Test(mistakes, in_the_yaml_itself)
{
    static const Row rows[] = {
        {"", "bus.yaml:1:1: error: the file defines no bus"},
        {"buses: []", "1:1: error: the file defines no bus"},
        {"- a", "1:1: error: expected the keys of the file, but found a list"},
        {"buses:\n\t- name: A", "hint: indent with spaces, not tabs"},
        {"data_dir:\u00a0d\nbuses: [{name: A}]", "hint: there is a no-break space"},
        {"buses: [{name: \"A}]\n", "while scanning a quoted scalar that starts on line 1"},
        {"buses:\n- name: caf\xe9\n", "2:12: error: incomplete UTF-8 octet sequence"},
        {"buses: [{name: A}]\nbuses: [{name: B}]", "2:1: error: the key 'buses' is repeated"},
        {"buses: [{name: &a A, description: *a}]", "1:35: error: YAML aliases are not supported"},
        {"buses: [{name: A, <<: {description: x}}]", "1:19: error: merge keys"},
        {"buses: [{name: !secret A}]", "1:16: error: YAML tags"},
        {"buses: [{name: \"A\\0B\"}]", "1:16: error: text may not hold a NUL"},
        {"buses: [{name: A, [x]: y}]", "1:19: error: a key must be a word"},
        {"buses: [{name: A}]\n---\nhttp: x", "3:1: error: the file may hold only one"},
        {"[[[[[[[[[[[[[[[[[[[[[[", "1:17: error: a file may nest 16 levels"},
        {"bses: [{name: A}]", "unknown key 'bses' in the file\n  hint: did you mean 'buses'?"},
        {"buses:\n  name: A", "2:3: error: buses: expected a list, but found keys"},
        {"buses: [A]", "1:9: error: expected the keys of a bus, but found text"},
        {"buses: [{description: x}]", "1:9: error: a bus needs the key 'name'"},
        {"buses: [{name: A}, {name: A}]", "1:27: error: bus 'A' is a duplicate"},
    };
    expect_one_error_each("", rows, G_N_ELEMENTS(rows));
}

Test(mistakes, at_the_top_level)
{
    static const Row rows[] = {
        {"data_dir:", "2:1: error: data_dir has no value"},
        {"data_dir: ~/data", "'~' is not expanded"},
        {"queues: []", "hint: it belongs to a bus"},
        {"log_level: warnin", "hint: did you mean 'warning'?"},
        {"store: mysql://db/x", "expected postgresql://"},
        {"http: 8672", "2:7: error: http: expected HOST:PORT"},
        {"http: 127.0.0.1:70000", "expected HOST:PORT"},
        {"http_tls: {certificate_file: c, key_file: k}", "http_tls needs the key 'http'"},
        {"limits: {message_size: 10MB}", "in bytes, KiB, MiB, GiB or TiB, not '10MB'"},
        {"limits: {total_memory: 99999999999TiB}", "expected a size from 1KiB to 1024TiB"},
        {"limits: {conections: 5}", "did you mean 'connections'?"},
        {"listeners: [{bus: A}]", "a listener needs the key 'url'"},
        {"listeners: [{url: 'tcp://h:1'}]", "expected amqp://HOST:PORT"},
        {"listeners: [{url: 'amqp://h:1/path'}]", "nothing after it"},
        {"listeners: [{url: 'amqp://h', bus: a}]", "unknown bus 'a'\n  hint: did you mean 'A'?"},
        {"listeners: [{url: 'amqps://h', key_file: k}]", "TLS needs certificate_file and key_file"},
        {"listeners: [{url: 'amqp://h', ca_file: c}]", "has TLS files but does not use TLS"},
        {"listeners: [{url: 'amqp://h'}]\nhttp: h:5672",
         "3:7: error: h:5672 is already used on line 2"},
    };
    expect_one_error_each("buses: [{name: A}]\n", rows, G_N_ELEMENTS(rows));
    expect_one_error_each("buses: [{name: A}, {name: B}]\n",
                          &(Row){"listeners: [{url: 'amqp://h'}]", "needs the key 'bus'"}, 1);
}

/* Rows continue bus A, on line 6. */
static const char BUSES[] = "buses:\n"
                            "- {name: B, queues: [{name: far}]}\n"
                            "- name: A\n"
                            "  topic_spaces: [{name: space}]\n"
                            "  description: x\n  ";

Test(mistakes, in_destinations)
{
    static const Row rows[] = {
        {"queues: [{name: q, max_dept: 1}]", "6:22: error: unknown key 'max_dept' in a queue"},
        {"queues: [{name: q, maxDepth: 1}]", "did you mean 'max_depth'?"},
        {"queues: [{name: q, target: x}]", "hint: it is for the entries of aliases"},
        {"queues: [{name: q, default_priority: 10}]", "from 0 to 9, not '10'"},
        {"queues: [{name: q, max_depth: 0}]", "from 1 up, not '0'"},
        {"queues: [{name: q, max_depth: 1e3}]", "not '1e3'"},
        {"queues: [{name: q, max_depth: 99999999999999999999}]", "expected a whole number"},
        {"queues: [{name: q, max_depth: [1]}]", "expected one value, but found a list"},
        {"queues: [{name: q, strict_order: 1}]", "expected true or false"},
        {"queues: [{name: q, senders: }]", "senders has no value"},
        {"queues: [{name: q, senders: ['group:']}]", "a name may not be empty"},
        {"queues: [{nmae: q}]", "did you mean 'name'?"},
        {"queues: [{name: null}]", "name has no value"},
        {"queues: [{name: \"a\\e[2J\"}]", "'a\\u001b[2J' holds a control character"},
        {"queues: [{name: 'q '}]", "starts or ends with a space"},
        {"queues: [{name: 'topic://q'}]", "a prefix that addresses use"},
        {"queues: [{name: space}]", "share names"},
        {"queues: [{name: Default.Topic.Space}]", "the bus's default topic space"},
        {"queues: [{name: q, exception_destination: gone}]",
         "6:45: error: queue 'q' names unknown"},
        {"queues: [{name: q, exception_destination: q}]", "its own exception destination"},
        {"queues: [{name: q, exception_destination: space}]",
         "uses topic space 'space' as a queue"},
        {"queues: [{name: q, exception_destination: 'dsub://t'}]", "expected the address of"},
        {"queues: [{name: q, exception_destination: 'x?busName=B'}]", "unknown foreign bus 'B'"},
        {"queues: [{name: q, forward_routing_path: ['topic://t?topicSpace=r']}, {name: r}]",
         "uses queue 'r' as a topic space"},
        {"queues: [{name: q, forward_routing_path: ['topic://t', r]}, {name: r}]", "only the last"},
        {"queues: [{name: q, forward_routing_path: [q]}]", "loop: 'q' -> 'q'"},
        {"aliases: [{name: a}]", "alias 'a' needs the attribute 'target'"},
        {"aliases: [{name: a, taget: space}]", "did you mean 'target'?"},
        {"aliases: [{name: a, target: spce}]", "6:31: error: alias 'a' targets unknown destination "
                                               "'spce'\n  hint: did you mean 'space'?"},
        {"aliases: [{name: a, target: a}, {name: b, target: a}]", "loop: 'a' -> 'a'"},
        {"aliases: [{name: a, target: far, target_bus: B}]", "needs a foreign_buses entry"},
        {"aliases: [{name: a, target: fax, target_bus: B}]\n  foreign_buses: [{name: B}]",
         "unknown destination 'fax' on bus 'B'\n  hint: did you mean 'far'?"},
        {"foreign_destinations: [{name: d}]", "needs the key 'bus'"},
        {"foreign_destinations: [{name: d, bus: C}]", "6:41: error: foreign destination 'd' names"},
    };
    expect_one_error_each(BUSES, rows, G_N_ELEMENTS(rows));
}

Test(mistakes, in_foreign_buses)
{
    static const Row rows[] = {
        {"[{name: C}]", "foreign bus 'C' cannot be reached"},
        {"[{name: A}]", "the name of its own bus"},
        {"[{name: C, url: 'amqp://h:0'}]", "url: expected amqp://"},
        {"[{name: C, ulr: 'amqp://h'}]", "did you mean 'url'?"},
        {"[{name: C, next_hop: D}]", "unknown foreign bus 'D'"},
        {"[{name: C, next_hop: C}]", "loop: 'C' -> 'C'"},
        {"[{name: C, next_hop: B}, {name: B}]", "bus 'B' has no foreign_buses entry for it"},
        {"[{name: C, next_hop: D, url: 'amqp://h'}, {name: D, inbound: true}]",
         "both next_hop and"},
        {"[{name: C, next_hop: D}, {name: D, kind: solace, url: 'amqp://h'}]", "of kind solace"},
        {"[{name: C, kind: rabbitmq}]", "needs a url"},
        {"[{name: C, kind: rabitmq, url: 'amqp://h', pull: [{from: x, to: 'topic://t'}]}]",
         "did you mean 'rabbitmq'?"},
        {"[{name: C, kind: jms, url: 'amqp://h'}]", "takes no url"},
        {"[{name: C, url: 'amqps://h', password_file: p}]", "has password_file but no user"},
        {"[{name: C, url: 'amqp://h', user: u, password_file: p}]", "unencrypted"},
        {"[{name: C, url: 'amqp://h', ca_file: c}]", "does not connect with TLS"},
        {"[{name: C, kind: jms, pull: [{from: x, to: gone}]}]",
         "pull 'x' names unknown destination"},
        {"[{name: C, url: 'amqp://h', pull: [{from: x, to: 'topic://t'}]}]", "of kind busbridge"},
        {"[{name: C, kind: jms, topic_space_mappings: [{remote: r, local: space}]}]", "use pull"},
        {"[{name: C, inbound: true, topic_space_mappings: [{remote: r, local: spac}]}]",
         "needs a topic space 'spac' on bus 'A'"},
        {"[{name: B, topic_space_mappings: [{remote: far, local: space}]}]",
         "needs a topic space 'far' on bus 'B'"},
    };
    g_autofree char *start = g_strconcat(BUSES, "foreign_buses: ", NULL);
    expect_one_error_each(start, rows, G_N_ELEMENTS(rows));
}

Test(mistakes, loops_across_buses_are_found)
{
    g_autofree char *got =
        mistakes_in("buses:\n"
                    "- {name: A, aliases: [{name: a, target: b, target_bus: B}],\n"
                    "   foreign_buses: [{name: B}, {name: C, next_hop: B}]}\n"
                    "- {name: B, aliases: [{name: b, target: a, target_bus: A}],\n"
                    "   foreign_buses: [{name: A}, {name: C, next_hop: A}]}\n");
    EXPECT_CONTAINS(got, "alias 'a' is part of a loop: 'a' -> 'b' on bus 'B' -> 'a' on bus 'A'");
    EXPECT_CONTAINS(got, "foreign bus 'C' is part of a loop: 'C' -> 'B' -> 'C' on bus 'B'");
    cr_expect_eq(count_errors(got), 4, "%s", got);
}

Test(mistakes, a_chain_of_aliases_has_a_limit)
{
    for (int length = CHAIN_LENGTH_MAX; length <= CHAIN_LENGTH_MAX + 1; length++) {
        g_autoptr(GString) yaml =
            g_string_new("buses:\n- name: A\n  queues: [{name: n0}]\n  aliases:\n");
        for (int i = 1; i <= length; i++)
            g_string_append_printf(yaml, "  - {name: n%d, target: n%d}\n", i, i - 1);
        g_autofree char *got = mistakes_in(yaml->str);
        cr_expect_eq(count_errors(got), (size_t)(length - CHAIN_LENGTH_MAX), "%s", got);
    }
}

Test(mistakes, all_come_in_one_run_in_the_order_of_the_file)
{
    g_autofree char *got = mistakes_in("buses:\n"
                                       "  - name: A\n"
                                       "    aliases:\n"
                                       "      - {name: sales, target: ordrs, max_depth: x}\n"
                                       "    queues:\n"
                                       "      - name: orders\n"
                                       "        colour: red\n"
                                       "http: nowhere\n");
    cr_expect_str_eq(got,
                     "bus.yaml:4:31: error: alias 'sales' targets unknown destination 'ordrs'\n"
                     "  hint: did you mean 'orders'?\n"
                     "bus.yaml:4:49: error: max_depth: expected a whole number from 1 up, not 'x'\n"
                     "bus.yaml:7:9: error: unknown key 'colour' in a queue\n"
                     "bus.yaml:8:7: error: http: expected HOST:PORT, such as 127.0.0.1:8672");
}

Test(mistakes, ten_thousand_are_all_reported)
{
    g_autoptr(GString) yaml = g_string_new("buses:\n- name: A\n  aliases:\n");
    for (int i = 0; i < 10000; i++)
        g_string_append_printf(yaml, "  - {name: alias%d, target: gone%d}\n", i, i);
    g_autofree char *got = mistakes_in(yaml->str);
    cr_expect_eq(count_errors(got), 10000);
}

Test(mistakes, a_password_is_refused_and_never_echoed)
{
    static const char *const files[] = {
        "store: postgresql://app:hunter2@db/bus",
        "store: postgresql://app:hunter2/?@db/bus",
        "store: postgresql://db/bus?password=hunter2",
        "store: postgresql://db/bus?%70assword=hunter2",
        "store: host=db password=hunter2",
        "http: app:hunter2@127.0.0.1:8672",
        "listeners: [{url: 'amqp://app:hunter2@h'}]",
        "listeners: [{url: 'amqp://h?password=hunter2'}]",
        "listeners: ['amqp://app:hunter2@h']",
        "listeners: [{url: 'amqp://h', bus: 'amqp://app:hunter2@h'}]",
        "  foreign_buses: [{name: B, url: ['amqp://h', 'amqps://app:hunter2@h']}]",
        "  foreign_buses: [{name: B, url: 'amqps://app:hunter2,x@h'}]",
        "  foreign_buses: [{name: B, next_hop: 'amqp://app:hunter2@h'}]",
        "  foreign_buses: [{name: B, url: 'amqps://h', password: hunter2}]",
        "  foreign_buses: [{name: B, url: 'amqps://h', password:hunter2}]",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *yaml = g_strconcat("buses:\n- name: A\n", files[i], NULL);
        g_autofree char *got = mistakes_in(yaml);
        EXPECT_CONTAINS(got, "bus.yaml:3:");
        EXPECT_LACKS(got, "hunter2");
    }
}
