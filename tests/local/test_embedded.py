import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from ackline import InvalidInput
from ackline.local.embedded import EmbeddedAws, isolated


def test_isolation_drops_every_setting_that_could_reach_an_account():
    shell = {"AWS_PROFILE": "prod", "AWS_ENDPOINT_URL_SQS": "x", "ACKLINE_TABLE": "prod-jobs", "HOME": "/home/a"}
    environ = isolated(shell | {"AWS_ACCESS_KEY_ID": "real", "NO_PROXY": "corp"}, "http://127.0.0.1:1")
    assert environ.keys() & shell.keys() == {"HOME"}
    assert environ["AWS_ACCESS_KEY_ID"] == "testing"
    assert environ["no_proxy"] == "127.0.0.1,corp"


def test_a_port_in_use_is_refused_in_one_message(aws, capsys):
    with pytest.raises(InvalidInput, match=f"port {aws.port} .*in use.*--port"), EmbeddedAws(aws.port):
        pass
    assert capsys.readouterr().err == ""


def test_a_long_poll_gets_a_message_whose_delay_ends_while_it_waits(live):
    id = live.send({"type": "a"}, DelaySeconds=1)
    assert [message["MessageId"] for message in live.receive(wait=20)] == [id]


def test_a_long_poll_gets_a_groups_next_message_once_the_first_is_deleted(live):
    ids = [live.send({"type": "a"}, "ordered", MessageGroupId="g", MessageDeduplicationId=n) for n in "12"]
    [first] = live.sqs.receive_message(QueueUrl=live.url("ordered"))["Messages"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(live.receive, "ordered", wait=20)
        time.sleep(0.1)
        live.sqs.delete_message(QueueUrl=live.url("ordered"), ReceiptHandle=first["ReceiptHandle"])
        assert [message["MessageId"] for message in waiting.result()] == ids[1:]


def test_a_long_poll_whose_client_has_gone_takes_nothing(live):
    body = json.dumps({"QueueUrl": live.url("default"), "WaitTimeSeconds": 20})
    headers = {
        "Host": "127.0.0.1",
        "Authorization": "AWS4-HMAC-SHA256 Credential=testing/20270101/us-east-1/sqs/aws4_request, Signature=0",
        "Content-Type": "application/x-amz-json-1.0",
        "Content-Length": len(body),
        "X-Amz-Target": "AmazonSQS.ReceiveMessage",
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection(("127.0.0.1", urlsplit(live.endpoint).port), timeout=15) as client:
        client.sendall(f"POST / HTTP/1.1\r\n{head}\r\n{body}".encode())
        client.shutdown(socket.SHUT_WR)
        assert client.recv(12) == b"HTTP/1.1 200"  # the poll ended before its time
    id = live.send({"type": "a"})
    assert [message["MessageId"] for message in live.receive()] == [id]


def test_concurrent_clients_get_each_message_once(live):
    def round_trip(number):
        live.send(str(number))
        messages = live.receive()
        for message in messages:
            live.sqs.delete_message(QueueUrl=live.url("default"), ReceiptHandle=message["ReceiptHandle"])
        return [int(message["Body"]) for message in messages]

    with ThreadPoolExecutor(8) as pool:
        received = [number for batch in pool.map(round_trip, range(40)) for number in batch]
    assert sorted(received) == list(range(40))
    assert live.depth() == 0
