"""The scheduler's sums of the partitions' losses."""

import pytest

from oocore.cluster import ledger
from oocore.cluster.connecting import connect
from oocore.cluster.ledger import Ledger, Outline, Sums
from oocore.options import Work

OUTLINE = Outline(title="", epochs=2, entries=1)


@pytest.fixture
def session(client):
    with connect(Work(client=client)) as opened:
        yield opened


@pytest.fixture
def account(session):
    (opened := Ledger(session)).open(1, OUTLINE, [], Sums())
    yield opened
    opened.close("finished")


def report(session, partition, sums, attempt=1, epoch=0):
    session.client.submit(ledger.report, session.id, attempt, epoch, partition, sums, pure=False).result()


def test_the_loss_is_the_ratio_of_the_sums_and_not_a_mean_of_ratios(session, account):
    report(session, 0, Sums(1, 1, 8, 2))
    report(session, 1, Sums(27, 9, 2, 2))
    assert account.total().losses() == {"loss": 2.8, "holdout_loss": 2.5}


def test_a_partition_that_is_reported_twice_counts_once(session, account):
    for partition in (0, 1, 1):
        report(session, partition, Sums(0.5, 1))
    assert account.total() == Sums(1, 2)


def test_small_terms_are_not_lost_beside_large_ones(session, account):
    for partition, loss in enumerate([2.0**53, 1, 1]):
        report(session, partition, Sums(loss))
    assert account.total().loss == 2**53 + 2


def test_a_new_attempt_starts_from_its_checkpoints_sums_and_ignores_the_old_one(session, account):
    report(session, 5, Sums(100, 1))
    account.open(2, OUTLINE, [], Sums(0.25, 1))
    report(session, 6, Sums(100, 1))
    report(session, 0, Sums(0.5, 1), attempt=2)
    assert account.total() == Sums(0.75, 2)


def test_an_epoch_takes_nothing_from_the_one_before(session, account):
    report(session, 0, Sums(3, 1))
    assert account.end_epoch() == Sums(3, 1)
    report(session, 0, Sums(3, 1))
    report(session, 1, Sums(2, 1), epoch=1)
    assert account.end_epoch() == Sums(2, 1)
