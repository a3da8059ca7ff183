"""An application of confluent-kafka, which wraps librdkafka."""

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic
from errands import BOOTSTRAP, serve

COMMON = {"bootstrap.servers": BOOTSTRAP}


def offsets(e):
    return [TopicPartition(e.topic, partition, offset) for partition, offset in enumerate(e.offsets)]


def send(producer, e):
    errors = []
    for partition, value in enumerate(e.values):
        producer.produce(e.topic, value, partition=partition, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    for error in filter(None, errors):
        raise KafkaException(error)


class Application:
    def __init__(self):
        self.admin = AdminClient(COMMON)
        self.producer = Producer(COMMON | {"enable.idempotence": True})
        self.transactor = None

    def create(self, e):
        topic = NewTopic(e.topic, e.partitions, 3, config={"retention.ms": e.retention})
        self.admin.create_topics([topic])[e.topic].result()

    def grow(self, e):
        self.admin.create_partitions([NewPartitions(e.topic, e.partitions)])[e.topic].result()

    def describe(self, e):
        resource = ConfigResource("topic", e.topic)
        return {
            "partitions": len(self.admin.list_topics(e.topic).topics[e.topic].partitions),
            "retention": self.admin.describe_configs([resource])[resource].result()["retention.ms"].value,
        }

    def list(self, _):
        return {"topics": list(self.admin.list_topics().topics)}

    def delete(self, e):
        self.admin.delete_topics([e.topic])[e.topic].result()

    def send(self, e):
        send(self.producer, e)

    def subscribe(self, e):
        self.consumer = Consumer(COMMON | {"group.id": e.group, "auto.offset.reset": "earliest", "enable.auto.commit": False})
        self.consumer.subscribe([e.topic])

    def poll(self, _):
        record = self.consumer.poll(0.2)
        if record is None:
            return None
        if record.error():
            raise KafkaException(record.error())
        return {"records": [{"partition": record.partition(), "offset": record.offset(), "value": record.value().decode()}]}

    def commit(self, e):
        self.consumer.commit(offsets=offsets(e), asynchronous=False)

    def leave(self, _):
        self.consumer.close()

    def transact(self, e):
        if self.transactor is None:
            self.transactor = Producer(COMMON | {"transactional.id": e.group})
            self.transactor.init_transactions()
        self.transactor.begin_transaction()
        send(self.transactor, e)
        self.transactor.send_offsets_to_transaction(offsets(e), self.consumer.consumer_group_metadata())
        if e.commit:
            self.transactor.commit_transaction()
        else:
            self.transactor.abort_transaction()


serve(Application())
