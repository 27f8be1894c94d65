"""The driver for kafka-python."""

import sys

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaConnectionError

from protocol import CA, PASSWORD, POLL_MS, USER, run, show, stopping


class Driver:
    def __init__(self, broker, client_id):
        self.config = {"bootstrap_servers": broker, "client_id": client_id}
        if USER:
            self.config |= {
                "security_protocol": "SASL_SSL",
                "ssl_cafile": CA,
                "sasl_mechanism": "SCRAM-SHA-512",
                "sasl_plain_username": USER,
                "sasl_plain_password": PASSWORD,
            }

    def produce(self, topic, codecs, records):
        for partition, codec in enumerate(codecs):
            compression = None if codec == "none" else codec
            producer = KafkaProducer(**self.config, compression_type=compression)
            sent = [producer.send(topic, v, k, partition=partition) for k, v in records]
            for answer in sent:
                answer.get()
            producer.close()

    def read(self, topic, offset, max_bytes):
        consumer = KafkaConsumer(
            **self.config, auto_offset_reset="none", max_partition_fetch_bytes=max_bytes
        )
        source = TopicPartition(topic, 0)
        consumer.assign([source])
        consumer.seek(source, offset)
        consume(consumer)

    def join(self, topic, group):
        consumer = KafkaConsumer(
            topic,
            **self.config,
            group_id=group,
            auto_offset_reset="earliest",
            heartbeat_interval_ms=500,
            auto_commit_interval_ms=200,
        )
        # Without this it may join before it knows the partitions, and then again.
        # If a poll times out in that second join it stays idle, on Kafka too.
        consumer.partitions_for_topic(topic)
        consume(consumer, passing=KafkaConnectionError)


def consume(consumer, passing=()):
    while not stopping.is_set():
        try:
            polled = consumer.poll(timeout_ms=POLL_MS)
        except passing as error:
            print(error, file=sys.stderr)
            continue
        for records in polled.values():
            for r in records:
                show(r.partition, r.offset, r.key, r.value)
    consumer.close()


run(Driver)
