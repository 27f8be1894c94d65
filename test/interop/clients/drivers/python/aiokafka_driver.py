"""The driver for aiokafka."""

import asyncio
import ssl

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from protocol import CA, PASSWORD, POLL_MS, USER, run, show, stopping


class Driver:
    def __init__(self, broker, client_id):
        self.config = {"bootstrap_servers": broker, "client_id": client_id}
        if USER:
            self.config |= {
                "security_protocol": "SASL_SSL",
                "ssl_context": ssl.create_default_context(cafile=CA),
                "sasl_mechanism": "SCRAM-SHA-256",
                "sasl_plain_username": USER,
                "sasl_plain_password": PASSWORD,
            }

    async def produce(self, topic, codecs, records):
        for partition, codec in enumerate(codecs):
            compression = None if codec == "none" else codec
            async with AIOKafkaProducer(**self.config, compression_type=compression) as producer:
                sent = [await producer.send(topic, v, k, partition) for k, v in records]
                await asyncio.gather(*sent)

    async def read(self, topic, offset, max_bytes):
        async with AIOKafkaConsumer(
            **self.config, auto_offset_reset="none", max_partition_fetch_bytes=max_bytes
        ) as consumer:
            source = TopicPartition(topic, 0)
            consumer.assign([source])
            consumer.seek(source, offset)
            await consume(consumer)

    async def join(self, topic, group):
        async with AIOKafkaConsumer(
            topic,
            **self.config,
            group_id=group,
            auto_offset_reset="earliest",
            heartbeat_interval_ms=500,
            auto_commit_interval_ms=200,
        ) as consumer:
            await consume(consumer)


async def consume(consumer):
    while not stopping.is_set():
        for records in (await consumer.getmany(timeout_ms=POLL_MS)).values():
            for r in records:
                show(r.partition, r.offset, r.key, r.value)


asyncio.run(run(Driver))
