"""TLS, SASL and ACLs on Apache Kafka, and what a user is told when they are wrong."""

import asyncio
import json
import random
import subprocess
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer
from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth

from offkilter.errors import InputError
from offkilter.kafka import cluster
from offkilter.kafka.cluster import Cluster
from offkilter.kafka.security import PASSWORD_VARIABLE, Security
from offkilter.worker.credentials import faust_credentials
from offkilter.worker.topics import prepare_topics
from tests.support.broker import NoBrokerError, free_port
from tests.support.command import command_line, offkilter
from tests.support.feed import Feed
from tests.support.moments import freeze_in_mid_commit, thaw
from tests.support.plant import add, assert_same_events, pump
from tests.support.secured import USER, SecuredKafka, self_signed, token_server, unsigned_token
from tests.support.site import Site
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    try:
        secured = SecuredKafka(tmp_path_factory.mktemp("keys"))
    except NoBrokerError as error:
        pytest.skip(str(error))
    with secured:
        secured.add_scram_user()
        yield secured


@pytest.fixture
def site(kafka, model_folder, tmp_path):
    with Site(kafka.address, model_folder, tmp_path) as site:
        yield site


@pytest.fixture
def scram(kafka):
    """The variables that make every command log in."""
    return {
        "OFFKILTER_TLS_CA": str(kafka.certificate),
        "OFFKILTER_SASL_MECHANISM": "scram-sha-512",
        "OFFKILTER_SASL_USERNAME": USER,
        PASSWORD_VARIABLE: kafka.password,
    }


def grant_topics(kafka, site):
    prepare_topics(site.settings, site.cluster)
    kafka.grant("topic", site.settings.input, "read")
    kafka.grant("topic", site.settings.output, "write")
    kafka.grant("topic", site.settings.traces, "write")
    kafka.grant("topic", site.settings.changelog, "read", "write", "describe_configs")


def grant_the_rest(kafka, site):
    kafka.grant("topic", site.settings.dead_letters, "write")
    kafka.grant("group", site.settings.group, "read")
    kafka.grant("transactional_id", f"{site.settings.group}-", "write", pattern="prefixed")


def test_worker_with_tls_scram_and_the_least_rights_outlives_a_broker_restart(
    kafka, site, scram, model
):
    grant_topics(kafka, site)
    grant_the_rest(kafka, site)
    with Feed(site, model.trained) as feed:
        worker = site.start_worker("--brokers", kafka.sasl, env=scram)
        site.wait_until_scored()
        freeze_in_mid_commit(site, random.Random(1), worker)
        kafka.kill(1)
        thaw(worker)
        kafka.start(1)
        feed.assert_as_if_undisturbed()
    assert kafka.password not in site.log.read_text()
    assert "Traceback" not in site.log.read_text()


def test_run_replay_and_watch_take_oauth_from_one_file(kafka, site, model, tmp_path):
    grant_topics(kafka, site)
    grant_the_rest(kafka, site)
    kafka.grant("topic", site.settings.input, "write")
    kafka.grant("topic", site.settings.output, "read")
    frame = add(pump(200), "temp", 35, 150)
    data, secret, config = (tmp_path / name for name in ("pump.csv", "secret", "config.yaml"))
    frame.write_csv(data)
    secret.write_text("hush\n")
    wanted = model.backtest(frame).events
    assert wanted

    with token_server("hush") as (url, granted):
        config.write_text(
            f"tls-ca: {kafka.certificate}\nsasl-mechanism: OAUTHBEARER\nsasl-username: {USER}\n"
            f"sasl-password-file: {secret}\noauth-token-url: {url}\noauth-scope: kafka\n"
        )
        login = ("--brokers", kafka.sasl, "--config", config)
        site.start_worker(*login)
        watch = command_line("watch", *login, "--topic", site.settings.output, "--json")
        with subprocess.Popen(watch, stdout=subprocess.PIPE) as watcher:
            try:
                offkilter("replay", data, *login, "--topic", site.settings.input)
                site.wait_until_scored()
                assert_same_events([json.loads(watcher.stdout.readline()) for _ in wanted], wanted)
            finally:
                watcher.kill()
    # One token for each process, however many clients it makes.
    assert granted == [{"grant_type": ["client_credentials"], "scope": ["kafka"]}] * 3


def test_user_with_too_few_rights_is_told_what_to_ask_for(kafka, site, scram):
    def complaint():
        assert site.start_worker("--brokers", kafka.sasl, env=scram).wait(90) == 2
        assert "Traceback" not in site.log.read_text()
        return site.log.read_text().splitlines()[-1]

    settings = site.settings
    grant_topics(kafka, site)
    kafka.grant("topic", settings.dead_letters, "write")
    told = complaint()
    assert "denies joining the group" in told
    for name in (settings.input, settings.output, settings.dead_letters, settings.changelog):
        assert name in told
    assert f"transactional ids with the prefix {settings.group}-" in told

    kafka.grant("group", settings.group, "read")
    assert "denies the transaction" in complaint()


def test_missing_topics_and_rights_to_write_show_at_the_start(kafka, site, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, kafka.password)
    user = Cluster(kafka.sasl, Security(True, kafka.certificate, mechanism="PLAIN", username=USER))
    kafka.grant("topic", site.settings.group, "read", pattern="prefixed")
    wait_until(lambda: user.partitions(site.settings.input), "the ACL to apply")
    with pytest.raises(InputError, match=f"cannot create the topic {site.settings.output}"):
        prepare_topics(site.settings, user)
    prepare_topics(site.settings, site.cluster)
    with pytest.raises(InputError, match=f"denies Write on {site.settings.output}"):
        prepare_topics(site.settings, user)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "OAUTHBEARER", None])
def test_both_kinds_of_client_log_in(kafka, site, mechanism, monkeypatch):
    secret = unsigned_token() if mechanism == "OAUTHBEARER" else kafka.password
    monkeypatch.setenv(PASSWORD_VARIABLE, secret)
    if mechanism:
        brokers = kafka.sasl
        security = Security(True, kafka.certificate, mechanism=mechanism, username=USER)
    else:
        brokers, security = kafka.mutual, Security(True, *[kafka.certificate] * 2, kafka.key)
    kafka.grant("topic", site.settings.input, "describe")
    wait_until(lambda: Cluster(brokers, security).partitions(site.settings.input), "the topic")

    async def topics_seen_by_faust():
        login = credentials_to_aiokafka_auth(faust_credentials(security))
        async with AIOKafkaConsumer(bootstrap_servers=brokers, **login) as consumer:
            return await consumer.topics()

    assert site.settings.input in asyncio.run(topics_seen_by_faust())
    assert secret not in repr(Cluster(brokers, security))


def test_wrong_password_ends_in_one_line_without_it(kafka, scram):
    wrong = scram | {PASSWORD_VARIABLE: "not-the-password"}
    (line,) = offkilter("watch", "--brokers", kafka.sasl, env=wrong, status=2).stderr.splitlines()
    assert "refused the login" in line
    assert "not-the-password" not in line


def test_broker_with_an_unknown_certificate_is_refused(kafka, tmp_path):
    stranger, _ = self_signed(tmp_path, "stranger")
    with pytest.raises(InputError, match="check --tls-ca"):
        Cluster(kafka.sasl, Security(tls=True, ca=stranger)).partitions("any")


def test_unreachable_broker_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "_CONTACT_SECONDS", [0.5])
    brokers = f"127.0.0.1:{free_port()}"
    with pytest.raises(InputError, match=f"no Kafka broker answered at {brokers}"):
        Cluster(brokers).partitions("any")


def test_refused_client_secret_is_reported_without_it(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "not-the-secret")
    with token_server("hush") as (url, _), pytest.raises(InputError, match="401") as refusal:
        Security(mechanism="OAUTHBEARER", username=USER, token_url=url).check()
    assert "not-the-secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("security", "mend"),
    [
        (Security(username="me"), "needs --sasl-mechanism"),
        (Security(mechanism="PLAIN"), "needs --sasl-username"),
        (Security(mechanism="PLAIN", username="me"), PASSWORD_VARIABLE),
        (Security(mechanism="OAUTHBEARER", password_file=Path("hush")), "file: No such file"),
        (Security(mechanism="PLAIN", username="me", scope="all"), "OAUTHBEARER"),
        (Security(tls=True, ca=Path(__file__)), "must be a PEM file"),
        (Security(tls=True, key=Path(__file__)), "go together"),
        (Security(tls=True, certificate=Path(__file__), key=Path(__file__)), "unencrypted PEM"),
    ],
)
def test_settings_that_cannot_work_are_refused(security, mend):
    with pytest.raises(InputError, match=mend) as refusal:
        security.check()
    assert "hush" not in str(refusal.value)
