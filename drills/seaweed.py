"""A real S3-compatible server, SeaweedFS, on loopback."""

import json
import secrets
import socket
import subprocess
from contextlib import ExitStack, suppress

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from drills.tools import weed
from tests.support.installation import wait_until

BUCKET, PREFIX = "mailward", "events"
SERVERS = ("master", "volume", "filer", "s3")


class Seaweed:
    """`with Seaweed(folder) as s3: installation.environment |= s3.environment`"""

    def __init__(self, folder):
        self.folder = folder
        self.process = None
        names = [f"{server}.port{kind}" for server in SERVERS for kind in ("", ".grpc")]
        self.ports = dict(zip(names, _free_ports(len(names)), strict=True))
        self.environment = {
            "EVENT_STORE": f"s3://{BUCKET}/{PREFIX}",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": "mailward",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.client = boto3.client(
            "s3",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            aws_access_key_id=self.environment["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.environment["AWS_SECRET_ACCESS_KEY"],
            region_name=self.environment["AWS_DEFAULT_REGION"],
            config=Config(read_timeout=20, retries={"total_max_attempts": 1}),
        )

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """Returns once it stores files. After `stop` it has the same address and contents."""
        (self.folder / "data").mkdir(parents=True, exist_ok=True)
        keys = {
            "accessKey": self.environment["AWS_ACCESS_KEY_ID"],
            "secretKey": self.environment["AWS_SECRET_ACCESS_KEY"],
        }
        identity = {"name": "mailward", "credentials": [keys], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = self.ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": self.folder / "data",
            "master.telemetry": "false",
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 30,
            "volume.preStopSeconds": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [weed(), "server", *(f"-{name}={value}" for name, value in options.items())],
                cwd=self.folder,
                env={"HOME": str(self.folder), "TMPDIR": str(self.folder)},
                stdout=log,
                stderr=log,
            )
        wait_until(self._stores_files)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def objects(self):
        """The keys of the event files, as the bucket has them: `events/TENANT/NAME`."""
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=BUCKET, Prefix=f"{PREFIX}/"
        )
        return sorted(each["Key"] for page in pages for each in page.get("Contents", []))

    def _stores_files(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(BotoCoreError, ClientError):
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            self.client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
            return self.client.get_object(Bucket=BUCKET, Key="ready")["Body"].read() == b"ready"
        return False


def _free_ports(count):
    with ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in taken]
