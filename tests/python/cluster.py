"""A standalone Spark cluster on loopback: a master and two workers, each a process."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

from support import free_port, wait_until

HOME = Path(pyspark.__file__).parent
# A speculative copy never runs on a host that has had an attempt.
WORKERS = ["127.0.0.2", "127.0.0.3"]
# Short jobs are over before the optimising compiler pays.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def get_json(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=30) as answer:
        return json.load(answer)


class Cluster:
    def __init__(self, directory, jvm_options=QUICK_JVM):
        self.directory, self.jvm_options, self.processes = directory, jvm_options, []
        self.port, self.page = free_port(), free_port()
        self.url = f"spark://127.0.0.1:{self.port}"

    def __enter__(self):
        os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
        try:
            self._start("master.Master", "127.0.0.1", self.page, "--port", str(self.port))
            for host in WORKERS:
                work = ["--cores", "1", "--memory", "1g", "--work-dir", self.directory / host]
                self._start("worker.Worker", host, free_port(), *work, self.url)
            wait_until("both workers have joined", lambda: self._alive() == len(WORKERS), 180)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def session(self, **settings):
        builder = SparkSession.builder.master(self.url).appName("tests")
        for key, value in {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraJavaOptions": self.jvm_options,
            "spark.executor.extraJavaOptions": self.jvm_options,
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.cores.max": "2",
            "spark.sql.shuffle.partitions": "4",
            "spark.sql.warehouse.dir": str(self.directory / "warehouse"),
            "spark.ui.showConsoleProgress": "false",
            "spark.ui.port": "0",
            **settings,
        }.items():
            builder = builder.config(key, value)
        return builder.getOrCreate()

    def executors(self):
        """The process ids of our own workers' children."""
        tasks = [task for it in self.processes for task in Path(f"/proc/{it.pid}/task").iterdir()]
        found = []
        for task in tasks:
            with suppress(FileNotFoundError):
                found += map(int, (task / "children").read_text().split())
        return found

    def _start(self, kind, host, page, *arguments):
        command = [HOME / "bin/spark-class", f"org.apache.spark.deploy.{kind}", "--host", host]
        options = f"-Dspark.master.rest.enabled=false {self.jvm_options}"
        env = {"SPARK_HOME": HOME, "SPARK_LOCAL_IP": host, "SPARK_DAEMON_JAVA_OPTS": options}
        env["SPARK_LOCAL_DIRS"] = self.directory
        with (self.directory / f"{host}.log").open("w") as log:
            process = subprocess.Popen(
                [*command, "--webui-port", str(page), *arguments],
                env={**os.environ, **env},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)

    def _alive(self):
        with suppress(OSError, ValueError):
            return get_json(f"http://127.0.0.1:{self.page}/json/")["aliveworkers"]
