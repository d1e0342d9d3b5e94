"""Writes or reads partition 0 of a topic with librdkafka. Values go through standard input and output in hex.

    write BROKERS TOPIC CODEC    writes them in one transaction if CODEC ends in "+transaction"
    read BROKERS TOPIC           also logs, to standard error, each batch's codec
"""

import sys

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

action, brokers, topic = sys.argv[1:4]
if action == "write":
    codec, _, transaction = sys.argv[4].partition("+")
    settings = {"bootstrap.servers": brokers, "compression.type": codec, "linger.ms": 100}
    producer = Producer({**settings, "transactional.id": topic} if transaction else settings)
    failures = []
    if transaction:
        producer.init_transactions()
        producer.begin_transaction()
    for line in sys.stdin:
        producer.produce(topic, bytes.fromhex(line), partition=0, on_delivery=lambda error, _: failures.append(error))
    if transaction:
        producer.commit_transaction()
    assert producer.flush(30) == 0 and not any(failures), failures
else:
    checks = {"check.crcs": True, "enable.partition.eof": True, "debug": "fetch", "fetch.wait.max.ms": 10}
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": topic, "enable.auto.commit": False, **checks})
    consumer.assign([TopicPartition(topic, 0, 0)])
    while not (message := consumer.poll(30)).error():
        print(message.value().hex())
    if message.error().code() != KafkaError._PARTITION_EOF:
        raise KafkaException(message.error())
