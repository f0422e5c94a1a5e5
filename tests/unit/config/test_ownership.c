/* Applying a file over what runs. In these tests a destination holds messages if its name is
 * `full`, and a bus holds none itself. */
#include "busmodel/topology/attributes.h"
#include "tests/unit/config/support.h"

static uint64_t depth_of(void *full, const Definition *definition)
{
    return g_strcmp0(definition->name, full) == 0 ? 3 : 0;
}

static Topology *topology_of(const char *buses)
{
    g_autofree char *yaml = g_strconcat("buses: ", buses, NULL);
    g_autoptr(Settings) settings = must_load(yaml);
    return topology_copy(settings->topology);
}

static void made_by_cli(Topology *topology, const char *name)
{
    EACH_VALUE (Definition, definition, topology->definitions)
        if (g_strcmp0(definition->name, name) == 0)
            definition->origin = ORIGIN_CLI;
}

Test(ownership, applying_a_file)
{
    static const struct {
        const char *running, *cli, *full, *file, *want;
    } rows[] = {
        {"[{name: A, queues: [{name: p}, {name: q}]}]", NULL, NULL,
         "[{name: A, queues: [{name: q, max_depth: 1}, {name: r}]}]",
         "-queue p\n~queue q\n+queue r\n"},
        {"[{name: A, queues: [{name: q}]}]", NULL, "q", "[{name: A}]", "~queue q (orphan)\n"},
        {"[{name: A, queues: [{name: q}]}]", "q", NULL, "[{name: A}]", ""},
        {"[{name: A, queues: [{name: q}]}]", "q", NULL, "[{name: A, queues: [{name: q}]}]", ""},
        {"[{name: A, queues: [{name: q}]}]", "q", NULL,
         "[{name: A, queues: [{name: q, max_depth: 1}]}]", "~queue q\n"},
        {"[{name: A}, {name: B}]", "B", NULL, "[{name: A}]", ""},
        {"[{name: A}, {name: B}]", NULL, NULL, "[{name: A}]",
         "-bus B\n-queue _SYSTEM.Exception.Destination\n-topic-space Default.Topic.Space\n"},
        {"[{name: A}, {name: B}]", NULL, SYSTEM_EXCEPTION_DESTINATION, "[{name: A}]",
         "~bus B (orphan)\n"},
        {"[{name: A}, {name: B, queues: [{name: p}, {name: q}]}]", NULL, "q", "[{name: A}]",
         "~bus B (orphan)\n-queue p\n~queue q (orphan)\n"},
        {"[{name: A, queues: [{name: q}], aliases: [{name: a, target: q}]}]", "a", NULL,
         "[{name: A}]", "~queue q (orphan)\n"},
        {"[{name: A, queues: [{name: q, exception_destination: e}, {name: e}]}]", NULL, "q",
         "[{name: A}]", "~queue e (orphan)\n~queue q (orphan)\n"},
        {"[{name: A, foreign_buses: [{name: F, next_hop: G}, {name: G, inbound: true}],"
         "  foreign_destinations: [{name: d, bus: F}]}]",
         "d", NULL, "[{name: A}]", "~foreign-bus F (orphan)\n~foreign-bus G (orphan)\n"},
        {"[{name: A, foreign_buses: [{name: F, kind: jms, pull: [{from: x, to: 'topic://t'}]}]}]",
         NULL, "F", "[{name: A}]", "~foreign-bus F (orphan)\n-pull x\n"},
        {"[{name: A, topic_spaces: [{name: s, topics: [{name: t, senders: []}]}]}]", NULL, "s",
         "[{name: A}]", "~topic-space s (orphan)\n~topic t (orphan)\n"},
        {"[{name: A, topic_spaces: [{name: Default.Topic.Space, max_depth: 1}]}]", NULL, NULL,
         "[{name: A}]", "~topic-space Default.Topic.Space\n"},
        {"[{name: A, topic_spaces: [{name: Default.Topic.Space, max_depth: 1}]}]",
         DEFAULT_TOPIC_SPACE, NULL, "[{name: A}]", ""},
        {"[{name: A, queues: [{name: q}]}]", NULL, NULL, "[{name: A, topic_spaces: [{name: q}]}]",
         "~topic-space q\n"},
        {"[{name: A, queues: [{name: q}]}]", NULL, "q", "[{name: A, topic_spaces: [{name: q}]}]",
         "queue 'q' on bus 'A' holds 3 messages, so the file cannot change its kind to topic "
         "space; "
         "drain, move or purge them first"},
        {"[{name: A, queues: [{name: q}], aliases: [{name: a, target: q}, {name: b, target: a}]}]",
         "b", NULL, "[{name: A, queues: [{name: q}, {name: a}]}]", "~queue a\n"},
        {"[{name: A, queues: [{name: q, exception_destination: e}, {name: e}]}]", "q", NULL,
         "[{name: A, topic_spaces: [{name: e}]}]",
         "the file conflicts with definitions made on the command line:\n"
         "bus 'A': queue 'q' uses topic space 'e' as a queue\n"
         "  hint: write topic://TOPIC?topicSpace=SPACE"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(Topology) running = topology_of(rows[i].running);
        g_autoptr(Topology) file = topology_of(rows[i].file);
        made_by_cli(running, rows[i].cli);
        void *full = (void *)rows[i].full;
        g_autoptr(GError) error = NULL;
        g_autoptr(Topology) merged = topology_merge_file(running, file, depth_of, full, &error);
        g_autofree char *got = merged ? changes_between(running, merged) : g_strdup(error->message);
        cr_expect_str_eq(got, rows[i].want, "row %zu: %s", i, got);
        if (merged == NULL)
            continue;

        g_autoptr(Topology) twice = topology_merge_file(merged, file, depth_of, full, NULL);
        g_autofree char *again = changes_between(merged, twice);
        cr_expect_str_empty(again, "row %zu, applied again: %s", i, again);
        g_autoptr(Topology) swept = topology_sweep_orphans(merged, depth_of, full);
        cr_expect_null(swept, "row %zu: an orphan went too soon", i);
    }
}

Test(ownership, an_orphan_goes_when_drained_or_returns_with_the_file)
{
    g_autoptr(Topology) running = topology_of("[{name: A}, {name: B, queues: [{name: q}]}]");
    g_autoptr(Topology) file = topology_of("[{name: A}]");
    g_autoptr(Topology) orphaned = topology_merge_file(running, file, depth_of, "q", NULL);

    g_autoptr(Topology) drained = topology_sweep_orphans(orphaned, depth_of, NULL);
    g_autofree char *left = changes_between(file, drained);
    cr_expect_str_empty(left, "%s", left);

    g_autoptr(Topology) returned = topology_merge_file(orphaned, running, depth_of, "q", NULL);
    g_autofree char *changes = changes_between(running, returned);
    cr_expect_str_empty(changes, "%s", changes);
}

Test(ownership, export_then_apply_changes_nothing)
{
    g_autoptr(Settings) settings = must_load("buses: [{name: A, queues: [{name: kept}]}]");
    g_autoptr(Topology) before = topology_of("[{name: A, queues: [{name: cli}, {name: orphan}]}]");
    made_by_cli(before, "cli");
    g_autoptr(Topology) running =
        topology_merge_file(before, settings->topology, depth_of, "orphan", NULL);

    g_autofree char *yaml = settings_export(settings, running);
    EXPECT_CONTAINS(yaml, "- name: cli\n");
    g_autoptr(Settings) exported = must_load(yaml);
    g_autoptr(Topology) after =
        topology_merge_file(running, exported->topology, depth_of, "orphan", NULL);
    g_autofree char *changes = changes_between(running, after);
    cr_expect_str_empty(changes, "%s", changes);
}
