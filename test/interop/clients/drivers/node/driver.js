// The driver for kafkajs. ../../doc.go has the protocol.
'use strict'

const { once } = require('node:events')
const { readFileSync } = require('node:fs')
const { text } = require('node:stream/consumers')
const { CompressionCodecs, CompressionTypes, Kafka, logLevel } = require('kafkajs')
const snappy = require('kafkajs-snappy')
const LZ4 = require('@2l/kafkajs-lz4')
const zstd = require('@bokuweb/zstd-wasm')

// kafkajs has only gzip built in.
CompressionCodecs[CompressionTypes.Snappy] = snappy
CompressionCodecs[CompressionTypes.LZ4] = new LZ4().codec
CompressionCodecs[CompressionTypes.ZSTD] = () => ({
  compress: async (encoder) => Buffer.from(zstd.compress(encoder.buffer)),
  decompress: async (buffer) => Buffer.from(zstd.decompress(buffer)),
})
const codecs = ['none', 'gzip', 'snappy', 'lz4', 'zstd'] // by their numbers

const [broker, clientId, command, topic, ...args] = process.argv.slice(2)
const { DRIVER_USER: username, DRIVER_PASSWORD: password, DRIVER_CA: ca } = process.env
const login = username && { ssl: { ca: readFileSync(ca) }, sasl: { mechanism: 'scram-sha-512', username, password } }
const kafka = new Kafka({
  ...login,
  brokers: [broker],
  clientId,
  logLevel: logLevel.WARN,
  logCreator: () => ({ log }) => console.error(JSON.stringify(log)),
})
const stopping = once(process, 'SIGTERM')
// A consumer disconnects only between fetches, which by default wait five seconds.
const maxWaitTimeInMs = 500

const commands = {
  async produce(...names) {
    const records = (await text(process.stdin)).trim().split('\n').map((line) => line.split(' '))
    const producer = kafka.producer()
    await producer.connect()
    for (const [partition, name] of names.entries()) {
      const messages = records.map(([key, value]) => ({ partition, key, value }))
      await producer.send({ topic, messages, compression: codecs.indexOf(name) })
    }
    await producer.disconnect()
  },

  // kafkajs cannot consume without a group, so this one has a group to itself.
  async read(offset, maxBytes) {
    const consumer = kafka.consumer({ groupId: clientId, maxWaitTimeInMs, maxBytesPerPartition: Number(maxBytes) })
    consumer.on(consumer.events.CRASH, ({ payload }) => fail(payload.error))
    await consumer.subscribe({ topic })
    const running = consumer.run({ autoCommit: false, eachMessage })
    consumer.seek({ topic, partition: 0, offset })
    await running
    await stopping
    await consumer.disconnect()
  },

  async join(groupId) {
    const consumer = kafka.consumer({ groupId, maxWaitTimeInMs, heartbeatInterval: 500 })
    consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || fail(payload.error))
    await consumer.subscribe({ topic, fromBeginning: true })
    await consumer.run({ eachMessage })
    await stopping
    await consumer.disconnect()
  },
}

async function eachMessage({ partition, message }) {
  console.log(`record ${partition} ${message.offset} ${message.key} ${message.value}`)
}

function fail(error) {
  console.error(error)
  process.exit(1)
}

// A connection that has once failed can keep the process alive after disconnect.
zstd.init().then(() => commands[command](...args)).then(() => process.exit(0), fail)
