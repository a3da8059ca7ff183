"""An application of aiokafka."""

import asyncio

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import for_code
from errands import BOOTSTRAP, polled, serve


def offsets(e):
    return {TopicPartition(e.topic, partition): offset for partition, offset in enumerate(e.offsets)}


def check(results):
    """Raises what the admin client hands on as it came."""
    for _, code, *_ in results:
        if code:
            raise for_code(code)


class Application:
    def __init__(self):
        self.clients = {}

    async def client(self, kind, **settings):
        key = (kind, *settings.values())
        if key not in self.clients:
            self.clients[key] = kind(bootstrap_servers=BOOTSTRAP, **settings)
            await self.clients[key].start()
        return self.clients[key]

    async def create(self, e):
        admin = await self.client(AIOKafkaAdminClient)
        created = await admin.create_topics([NewTopic(e.topic, e.partitions, 3, topic_configs={"retention.ms": e.retention})])
        check(created.topic_errors)

    async def grow(self, e):
        admin = await self.client(AIOKafkaAdminClient)
        await admin.create_partitions({e.topic: NewPartitions(e.partitions)})

    async def describe(self, e):
        admin = await self.client(AIOKafkaAdminClient)
        [topic] = await admin.describe_topics([e.topic])
        [configs] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, e.topic, {"retention.ms": None})])
        [(*_, [(_, retention, *_)])] = configs.resources
        return {"partitions": len(topic["partitions"]), "retention": retention}

    async def list(self, _):
        admin = await self.client(AIOKafkaAdminClient)
        return {"topics": await admin.list_topics()}

    async def delete(self, e):
        admin = await self.client(AIOKafkaAdminClient)
        check((await admin.delete_topics([e.topic])).topic_error_codes)

    async def send(self, e, producer=None):
        producer = producer or await self.client(AIOKafkaProducer, enable_idempotence=True)
        await asyncio.gather(*(producer.send_and_wait(e.topic, v.encode(), partition=p) for p, v in enumerate(e.values)))

    async def subscribe(self, e):
        self.consumer = AIOKafkaConsumer(
            e.topic,
            bootstrap_servers=BOOTSTRAP,
            group_id=e.group,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            isolation_level="read_committed",
        )
        await self.consumer.start()

    async def poll(self, _):
        return polled(await self.consumer.getmany(timeout_ms=200))

    async def commit(self, e):
        await self.consumer.commit(offsets(e))

    async def leave(self, _):
        await self.consumer.stop()

    async def transact(self, e):
        transactor = await self.client(AIOKafkaProducer, transactional_id=e.group)
        await transactor.begin_transaction()
        await self.send(e, transactor)
        await transactor.send_offsets_to_transaction(offsets(e), e.group)
        await (transactor.commit_transaction() if e.commit else transactor.abort_transaction())


serve(Application())
