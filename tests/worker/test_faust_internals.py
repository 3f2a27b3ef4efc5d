"""The private names of Faust and aiokafka that we rely on are all in one file, and still exist."""

import ast
import asyncio
import inspect
from pathlib import Path

import faust
import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.fetcher import Fetcher, PartitionRecords
from aiokafka.consumer.group_coordinator import GroupCoordinator
from faust.tables.manager import TableManager
from faust.transport.consumer import ThreadDelegateConsumer
from faust.transport.drivers import aiokafka as driver

from offkilter.worker import faust_internals
from offkilter.worker.app import ScoringApp
from offkilter.worker.consumer import FetchConsumer
from offkilter.worker.table import StateTable

# Each name, under a class whose own source must both define it and use it.
PRIVATE_NAMES = {
    faust.App: ["_new_transport", "_create_directories"],
    ThreadDelegateConsumer: ["_new_consumer_thread", "_thread"],
    driver.AIOKafkaConsumerThread: [
        "_create_worker_consumer",
        "_create_client_consumer",
        "_ensure_consumer",
        "_consumer",
    ],
    TableManager: ["_recovery"],
    AIOKafkaConsumer: [
        "_coordinator",
        "_subscription",
        "_isolation_level",
        "_enable_auto_commit",
        "_fetch_max_wait_ms",
    ],
    PartitionRecords: [
        "_unpack_records",
        "_records",
        "_tp",
        "_consume_aborted_up_to",
        "_aborted_producers",
        "_contains_abort_marker",
    ],
}
WORKER = Path(faust_internals.__file__).parent


def private_names(source):
    """Return the private attributes that the source uses, and the private methods it defines."""
    tree = ast.parse(source)
    methods = [m for c in ast.walk(tree) if isinstance(c, ast.ClassDef) for m in c.body]
    names = [node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    names += [method.name for method in methods if hasattr(method, "name")]
    return [name for name in names if name.startswith("_") and not name.endswith("__")]


def test_the_list_here_is_complete():
    listed = {name for names in PRIVATE_NAMES.values() for name in names}
    assert set(private_names(inspect.getsource(faust_internals))) == listed


@pytest.mark.parametrize("owner", PRIVATE_NAMES, ids=lambda owner: owner.__name__)
def test_each_name_is_still_in_use_by_its_library(owner):
    used = private_names(inspect.getsource(owner))
    assert [name for name in PRIVATE_NAMES[owner] if used.count(name) < 2] == []


def test_what_those_names_lead_to_still_has_what_we_call():
    for method in "check_errors", "fetch_committed_offsets", "commit_offsets", "request_rejoin":
        assert callable(getattr(GroupCoordinator, method))
    assert "PartitionRecords(" in inspect.getsource(Fetcher)

    async def member():
        client = AIOKafkaConsumer()
        await client.stop()
        return faust_internals.GroupMember(client)

    assert asyncio.run(member()).assignment is None


def test_no_other_module_reaches_into_another_object():
    for path in set(WORKER.glob("*.py")) - {Path(faust_internals.__file__)}:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and private_names(f"_.{node.attr}"):
                assert ast.unparse(node.value) == "self", f"{path.name}: {ast.unparse(node)}"


@pytest.mark.parametrize("own", [ScoringApp, FetchConsumer, StateTable], ids=lambda c: c.__name__)
def test_no_other_subclass_uses_or_hides_a_private_name_of_its_bases(own):
    bases = [base for base in own.__mro__ if base.__module__.startswith(("faust", "mode"))]
    inherited = {name for base in bases for name in private_names(inspect.getsource(base))}
    assert not inherited & set(private_names(inspect.getsource(own)))
