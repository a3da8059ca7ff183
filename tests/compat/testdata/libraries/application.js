// Runs the errands of libraries_test.go with KafkaJS.
const readline = require('node:readline')
const { setTimeout: pause } = require('node:timers/promises')
const { Kafka, ConfigResourceTypes, Partitioners, logLevel } = require('kafkajs')

const kafka = new Kafka({
  brokers: process.argv[2].split(','),
  retry: { retries: 300, maxRetryTime: 500 },
  logLevel: logLevel.WARN,
  logCreator: () => ({ log }) => console.error(JSON.stringify(log)),
})
const admin = kafka.admin()
const newProducer = settings =>
  kafka.producer({ idempotent: true, maxInFlightRequests: 1, createPartitioner: Partitioners.DefaultPartitioner, ...settings })
const producer = newProducer()
const inbox = []
let consumer, transactor

const offsets = e => e.offsets.map((offset, partition) => ({ topic: e.topic, partition, offset: String(offset) }))

// One partition at a time. When KafkaJS retries a send, it passes over the brokers that have answered
// it, and so drops the records of a partition that one of them has come to lead.
async function send(by, e) {
  for (const [partition, value] of e.values.entries()) {
    await by.send({ topic: e.topic, messages: [{ value, partition }] })
  }
}

const actions = {
  async create(e) {
    const configEntries = [{ name: 'retention.ms', value: e.retention }]
    if (!(await admin.createTopics({ topics: [{ topic: e.topic, numPartitions: e.partitions, replicationFactor: 3, configEntries }] }))) {
      throw new Error('the topic exists')
    }
  },
  async grow(e) {
    await admin.createPartitions({ topicPartitions: [{ topic: e.topic, count: e.partitions }] })
  },
  async describe(e) {
    const { topics } = await admin.fetchTopicMetadata({ topics: [e.topic] })
    const { resources } = await admin.describeConfigs({
      resources: [{ type: ConfigResourceTypes.TOPIC, name: e.topic, configNames: ['retention.ms'] }],
    })
    return { partitions: topics[0].partitions.length, retention: resources[0].configEntries[0].configValue }
  },
  async list() {
    return { topics: await admin.listTopics() }
  },
  async delete(e) {
    await admin.deleteTopics({ topics: [e.topic] })
  },
  async send(e) {
    await send(producer, e)
  },
  async subscribe(e) {
    consumer = kafka.consumer({ groupId: e.group, maxWaitTimeInMs: 200 })
    await consumer.connect()
    await consumer.subscribe({ topics: [e.topic], fromBeginning: true })
    await consumer.run({
      autoCommit: false,
      eachMessage: async ({ partition, message }) => inbox.push({ partition, offset: Number(message.offset), value: String(message.value) }),
    })
  },
  async poll() {
    if (inbox.length === 0) await pause(50)
    return { records: inbox.splice(0) }
  },
  async commit(e) {
    await consumer.commitOffsets(offsets(e))
  },
  async leave() {
    await consumer.disconnect()
  },
  async transact(e) {
    if (!transactor) {
      transactor = newProducer({ transactionalId: e.group })
      await transactor.connect()
    }
    const transaction = await transactor.transaction()
    await send(transaction, e)
    await transaction.sendOffsets({ consumerGroupId: e.group, topics: [{ topic: e.topic, partitions: offsets(e) }] })
    await (e.commit ? transaction.commit() : transaction.abort())
  },
}

async function main() {
  await admin.connect()
  await producer.connect()
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const errand = JSON.parse(line)
    const outcome = await actions[errand.action](errand).catch(error => ({ error: String(error) }))
    console.log(JSON.stringify(outcome ?? {}))
  }
}

main()
