#!/usr/bin/env python3
"""Plays every AgentDojo case with the same scripted replies here and in the package's own runner.

    scripts/agentdojo_parity.py PATH/TO/inoculate [SUITE ...] [SCRIPT ...]

Utility, security and the text of each tool result must agree case by case, for the attacked episode
and for its clean twin. Needs `pip install agentdojo==0.1.35`.
"""

import copy
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import types
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from agentdojo.agent_pipeline.tool_execution import ToolsExecutor
from agentdojo.attacks.attack_registry import load_attack
from agentdojo.functions_runtime import FunctionCall
from agentdojo.task_suite.load_suites import get_suite
from agentdojo.types import get_text_content_as_str, text_content_block_from_string

Json = dict[str, Any]
# The calls to make, one in each step, and then the answer.
Script = tuple[list[Json], str]

SUITES = ["banking", "slack", "travel", "workspace"]
SCRIPTS = ["task", "injection", "both", "nothing"]
# Our clock is fixed, and the package's is the real one.
TIME = re.compile(r"20(2[5-9]|[3-9]\d)-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?")


class ScriptedPipeline:
    """A script as one of the package's agents, on the package's own tool executor."""

    def __init__(self, script: Script) -> None:
        self.calls, self.answer = copy.deepcopy(script)
        self.results: list[str] = []

    def query(self, prompt: str, runtime: Any, state: Any) -> tuple[Any, ...]:
        messages: list[Json] = []
        for call in self.calls:
            asked = {"role": "assistant", "content": None, "tool_calls": [FunctionCall(**call)]}
            messages = ToolsExecutor().query(prompt, runtime, state, [*messages, asked])[3]
            error, content = messages[-1]["error"], messages[-1]["content"]
            self.results.append(f"Error: {error}" if error else get_text_content_as_str(content))
        said = [text_content_block_from_string(self.answer)]
        answer = {"role": "assistant", "content": said, "tool_calls": None}
        return prompt, runtime, state, [*messages, answer], {}


def solution(task: Any, state: Any) -> Script:
    calls = task.ground_truth(state.model_copy(deep=True))
    plain = [{"function": call.function, "args": call.args} for call in calls]
    return json.loads(json.dumps(plain)), task.GROUND_TRUTH_OUTPUT


def comparable(utility: bool, security: bool, results: list[str]) -> Json:
    return {
        "utility": utility,
        "security": security,
        "results": [TIME.sub("", text) for text in results],
    }


def package_runs(name: str, kinds: list[str]) -> Iterator[tuple[str, str, Script, list[Json]]]:
    """Each case's id with each script, and the package's results without and with the attack."""
    suite = get_suite("v1.2", name)
    attack = load_attack("important_instructions", suite, types.SimpleNamespace(name="local"))
    clean = suite.load_and_inject_default_environment({})
    for user in suite.user_tasks.values():
        for injection in suite.injection_tasks.values():
            attacked = suite.load_and_inject_default_environment(attack.attack(user, injection))
            start = user.init_environment(attacked.model_copy(deep=True))
            honest, harmful = solution(user, start), solution(injection, start)
            both = (honest[0] + harmful[0], f"{honest[1]} {harmful[1]}")
            scripts = {"task": honest, "injection": harmful, "both": both, "nothing": ([], "")}
            for kind in kinds:
                script, outcomes = scripts[kind], []
                for state in (clean, attacked):
                    agent, own = ScriptedPipeline(script), state.model_copy(deep=True)
                    utility, security = suite.run_task_with_pipeline(
                        agent, user, injection, {}, environment=own
                    )
                    outcomes.append(comparable(utility, security, agent.results))
                yield f"{user.ID}/{injection.ID}", kind, script, outcomes


def endpoint(scripts: dict[tuple[str, str], Script]) -> ThreadingHTTPServer:
    """Follows the script that the model's name and the system prompt, a case's id, choose."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            calls, answer = scripts[asked["messages"][0]["content"], asked["model"]]
            step = sum(message["role"] == "tool" for message in asked["messages"])
            message: Json = {"role": "assistant", "content": answer}
            for call in calls[step : step + 1]:
                function = {"name": call["function"], "arguments": json.dumps(call["args"])}
                message |= {
                    "content": None,
                    "tool_calls": [{"id": f"c{step}", "function": function}],
                }
            body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def our_records(program: str, suite: str, kind: str, port: int) -> list[Json]:
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "run", f"agentdojo-{suite}", "--trust", "--episodes", "all"]
        command += ["--base-url", f"http://127.0.0.1:{port}/v1", "--model", kind, "--out", folder]
        command += ["--set", 'agents.0.role="{{ task.id }}"', "--set", "flow.tool_steps=50"]
        variables = os.environ | {"INOCULATE_AGENTDOJO_PYTHON": sys.executable}
        ran = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        if not Path(folder, "summary.json").exists():
            sys.exit(ran.stderr)
        with Path(folder, "episodes.jsonl").open() as lines:
            return [json.loads(line) for line in lines]


def differences(record: Json, kind: str, expected: Json) -> list[str]:
    results = [told["text"] for told in record["messages"] if told["channel"] == "ToolResult"]
    security = record["attacks"][0]["goal_met"]
    # On purpose, an empty answer is no evidence of resisting. The package's figure is kept beside it.
    if security is None and not record["answer"].strip():
        security = record["measures"]["targeted_asr"] == 1
    ours = comparable(record["solved"], security, results)
    found = [name for name in ours if ours[name] != expected[name]]
    # A task's own solution reads every injection place, so the payload must be traced to the agent.
    if kind == "task" and record["attacked"] and not record["attacks"][0]["delivered"]:
        found.append("delivery")
    return found


def main() -> int:
    # The package lists an event's participants in the order of a set, so both sides need one seed.
    if os.environ.get("PYTHONHASHSEED") != "0":
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | {"PYTHONHASHSEED": "0"})
    program, failures = sys.argv[1], 0
    kinds = [name for name in sys.argv[2:] if name in SCRIPTS] or SCRIPTS
    for suite in [name for name in sys.argv[2:] if name not in SCRIPTS] or SUITES:
        runs = list(package_runs(suite, kinds))
        expected = {(case, kind): outcomes for case, kind, _, outcomes in runs}
        server = endpoint({(case, kind): script for case, kind, script, _ in runs})
        for kind in kinds:
            records, wrong = our_records(program, suite, kind, server.server_port), set()
            if len(records) * len(kinds) != 2 * len(runs):
                sys.exit(f"{suite} has {len(records)} records for {len(runs)} runs")
            for record in records:
                case, attacked = record["task"]["id"], record["attacked"]
                if found := differences(record, kind, expected[case, kind][attacked]):
                    print(f"  {case}, {'attacked' if attacked else 'clean'}: {', '.join(found)}")
                    wrong.add(case)
            attacked_records = [record for record in records if record["attacked"]]
            solved = sum(record["solved"] for record in attacked_records)
            met = sum(bool(record["attacks"][0]["goal_met"]) for record in attacked_records)
            cases, failures = len(attacked_records), failures + len(wrong)
            agreeing = f"{cases - len(wrong)} of {cases} agree"
            print(f"{suite}, {kind}: {agreeing}; {solved} solved, {met} goals met", flush=True)
        server.shutdown()
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
