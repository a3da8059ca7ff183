import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

PATIENCE = 60  # Seconds. Only a test that fails waits that long.


def write(producer, *values):
    errors = []
    for value in values:
        producer.produce("orders", value, on_delivery=lambda error, _: errors.append(error))
    producer.flush(PATIENCE)
    assert errors == [None] * len(values)


def read_all(cluster):
    consumer = Consumer({"bootstrap.servers": cluster.bootstrap_servers, "group.id": "unused", "enable.partition.eof": True, "enable.auto.commit": False})
    consumer.assign([TopicPartition("orders", 0, OFFSET_BEGINNING)])
    values = []
    try:
        while True:
            message = consumer.poll(PATIENCE)
            assert message is not None, "the partition cannot be read"
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF
                return values
            values.append(message.value().decode())
    finally:
        consumer.close()


def leader(producer):
    return producer.list_topics("orders", PATIENCE).topics["orders"].partitions[0].leader


def test_nothing_is_lost_when_the_leader_is_killed(cluster):
    producer = Producer({"bootstrap.servers": cluster.bootstrap_servers, "enable.idempotence": True})
    write(producer, "one", "two")

    victim = leader(producer)
    cluster.fault("kill", broker=victim)
    assert cluster.faults() == [{"action": "kill", "broker": victim}]

    write(producer, "three")
    assert leader(producer) != victim

    cluster.fault("heal")
    assert read_all(cluster) == ["one", "two", "three"]


@pytest.mark.parametrize("idempotent, stored", [(False, ["one", "one"]), (True, ["one"])])
def test_a_lost_reply_makes_a_duplicate_unless_the_producer_is_idempotent(cluster, idempotent, stored):
    producer = Producer({"bootstrap.servers": cluster.bootstrap_servers, "enable.idempotence": idempotent})
    cluster.fault("lose-produce-reply")
    write(producer, "one")
    assert read_all(cluster) == stored


def test_a_mistaken_fault_says_what_is_wrong(cluster):
    with pytest.raises(RuntimeError, match='there is no broker "4"'):
        cluster.fault("kill", broker=4)
