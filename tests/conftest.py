import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side

import pytest
from hypothesis import settings

from offkilter_training import train
from tests.support.broker import NoBrokerError, apache_kafka
from tests.support.plant import pump
from tests.support.site import Site

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def model():
    """The default detector, trained on a healthy `pump`."""
    return train(pump(3000, seed=100))


@pytest.fixture(scope="session")
def candidate():
    """Another detector, with another history of the same `pump`."""
    return train(pump(2000, seed=101), "baseline")


@pytest.fixture(scope="session")
def model_folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "pump"
    model.save(folder)
    return folder


@pytest.fixture(scope="session")
def brokers():
    """The address of a real Apache Kafka: a new one, unless TEST_BROKERS names one."""
    if address := os.environ.get("TEST_BROKERS"):
        yield address
        return
    try:
        with apache_kafka() as address:
            yield address
    except NoBrokerError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture
def site(brokers, model_folder, tmp_path):
    with Site(brokers, model_folder, tmp_path) as site:
        yield site
