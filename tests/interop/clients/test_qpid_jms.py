"""Qpid JMS and Spring. The cases are in jms/, and each has a queue of its own name."""

import json

import pytest
from client_driver import Driver, check_java_cases, java_cases, jms_command, serving

CASES = java_cases("jms")

ATTRIBUTES = {
    "exhaustedAttemptsMoveTheMessage": {
        "max_failed_deliveries": 3,
        "exception_destination": "Dead",
    },
    "rejectionMovesTheMessage": {"exception_destination": "Dead"},
    "prefetchedMessagesAreNotCounted": {"max_failed_deliveries": 1},
    **{
        case.partition(".")[2]: {"exception_destination": "Poisoned"}
        for case in CASES
        if ".poison" in case
    },
    "strictOrderHoldsThroughARollbackBehindAPrefetch": {"strict_order": True},
    "aFullQueueRefusesTheSend": {"max_depth": 2},
    "aFullQueueFailsTheTransaction": {"max_depth": 2},
    "anExclusiveQueueRefusesASecondConsumer": {"receive_exclusive": True},
    "aClosedQueueRefusesProducers": {"send_allowed": False},
    "priorityFourIsNotReplacedByTheDefault": {"default_priority": 9},
}


def topology():
    names = [case.partition(".")[2] for case in CASES] + [
        "Dead",
        "Poisoned",
        "Second",
        "Q/tutorial",
    ]
    orders = {
        "name": "Orders",
        "queues": [{"name": name, **ATTRIBUTES.get(name, {})} for name in names],
        "topic_spaces": [{"name": "Prices"}],
        "aliases": [{"name": "Billing", "target": "Invoices", "target_bus": "Warehouse"}],
        "foreign_buses": [{"name": "Warehouse"}],
    }
    warehouse = {
        "name": "Warehouse",
        "queues": [{"name": "Invoices"}],
        "foreign_buses": [{"name": "Orders"}],
    }
    return json.dumps([orders, warehouse], indent=1)


@pytest.fixture(scope="module")
def jms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jms")
    with (
        serving(folder, topology(), [{"bus": "Orders"}]) as bridge,
        Driver(jms_command(), bridge) as driver,
    ):
        yield driver


@pytest.mark.parametrize("case", CASES)
def test_qpid_jms(jms, case):
    jms.run(case)


def test_every_case_is_run(jms):
    check_java_cases(jms, "jms")
