#include "busmodel/broker/applied_file.h"
#include "model_fixture.h"

static Topology *file_with(const char *queue)
{
    Topology *topology = topology_new();
    define(topology, DEFINITION_BUS, "A", NULL, "A", NULL);
    define(topology, DEFINITION_QUEUE, "A", NULL, queue, NULL);
    return topology;
}

Test(applied_file, only_a_file_that_is_not_older_is_applied_at_a_start)
{
    static const struct {
        const char *file, *node;
        bool stood_by;
        int64_t serial;
        bool outranked;
    } rows[] = {
        {"second", "b", true, 1, false},  {"first", "b", true, 1, true},
        {"first", "b", true, 2, true},    {"first", "b", false, -1, true},
        {"first", "a", false, -1, false}, {"first", "a", true, 2, true},
        {"third", "b", true, 2, false},   {"third", "b", true, 1, true},
        {"third", "a", true, -1, true},   {"third", "b", false, -1, false},
    };
    g_autoptr(Topology) first = file_with("first");
    g_autoptr(Topology) second = file_with("second");
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(Broker) broker = broker_with(topology_copy(second));
        applied_file_note(broker, first, "a");
        applied_file_note(broker, second, "a");
        applied_file_note(broker, second, "a");
        g_autoptr(Topology) own = file_with(rows[i].file);
        LocalFile file = {own, rows[i].node, rows[i].stood_by, rows[i].serial};
        cr_expect_eq(applied_file_outranks(broker, &file), rows[i].outranked, "row %zu", i);
    }
}
