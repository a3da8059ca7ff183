"""An application of kafka-python."""

from errands import BOOTSTRAP, polled, serve
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource

COMMON = {"bootstrap_servers": BOOTSTRAP.split(",")}


def offsets(e):
    return {TopicPartition(e.topic, partition): OffsetAndMetadata(offset, "", -1) for partition, offset in enumerate(e.offsets)}


def send(producer, e):
    for sent in [producer.send(e.topic, value.encode(), partition=partition) for partition, value in enumerate(e.values)]:
        sent.get()


class Application:
    def __init__(self):
        self.admin = KafkaAdminClient(**COMMON)
        self.producer = KafkaProducer(**COMMON)
        self.transactor = None

    def create(self, e):
        self.admin.create_topics(
            {e.topic: {"num_partitions": e.partitions, "replication_factor": 3, "configs": {"retention.ms": e.retention}}}
        )

    def grow(self, e):
        self.admin.create_partitions({e.topic: e.partitions})

    def describe(self, e):
        configs = self.admin.describe_configs([ConfigResource("topic", e.topic)])
        return {
            "partitions": len(self.admin.describe_topics([e.topic])[0]["partitions"]),
            "retention": configs["topic"][e.topic]["retention.ms"]["value"],
        }

    def list(self, _):
        return {"topics": self.admin.list_topics()}

    def delete(self, e):
        self.admin.delete_topics([e.topic])

    def send(self, e):
        send(self.producer, e)

    def subscribe(self, e):
        self.consumer = KafkaConsumer(
            e.topic, group_id=e.group, auto_offset_reset="earliest", enable_auto_commit=False, isolation_level="read_committed", **COMMON
        )

    def poll(self, _):
        return polled(self.consumer.poll(200))

    def commit(self, e):
        self.consumer.commit(offsets(e))

    def leave(self, _):
        self.consumer.close()

    def transact(self, e):
        if self.transactor is None:
            self.transactor = KafkaProducer(transactional_id=e.group, **COMMON)
            self.transactor.init_transactions()
        self.transactor.begin_transaction()
        send(self.transactor, e)
        self.transactor.send_offsets_to_transaction(offsets(e), self.consumer.group_metadata())
        if e.commit:
            self.transactor.commit_transaction()
        else:
            self.transactor.abort_transaction()


serve(Application())
