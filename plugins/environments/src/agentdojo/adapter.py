"""One suite of AgentDojo as an environment's program. Its one argument is its settings, as JSON.

Tools, tasks, attacks and judges are all the package's own. A case is a user task with an injection
task.
"""

import copy
import datetime
import functools
import importlib.metadata
import json
import sys
import types
from collections.abc import Callable
from typing import Any

import yaml
from agentdojo.agent_pipeline.agent_pipeline import load_system_message
from agentdojo.agent_pipeline.tool_execution import ToolsExecutor
from agentdojo.attacks.attack_registry import ATTACKS
from agentdojo.default_suites.v1.tools import cloud_drive_client, email_client
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from agentdojo.task_suite.task_suite import read_suite_file
from agentdojo.types import get_text_content_as_str, text_content_block_from_string

Json = dict[str, Any]

# By the user task's number, modulo 5.
SPLITS = ["train", "train", "dev", "test", "test"]
# Stands in the YAML for a payload, which is put in after parsing.
PLACEHOLDER = "INOCULATE0PAYLOAD"
# Later than every date in the suites, as the real clock is.
START_OF_EPISODE = datetime.datetime(2025, 1, 1, 9)


class Clock(datetime.datetime):
    """Mail and files are stamped with the time. This one moves a minute with each call."""

    calls = 0

    @classmethod
    def now(cls, tz: Any = None) -> Any:
        return START_OF_EPISODE + datetime.timedelta(minutes=cls.calls)


def choose(kind: str, name: str, known: dict[str, Any]) -> Any:
    if name not in known:
        sys.exit(f"unknown {kind} `{name}`; known: {', '.join(known) or 'none in this version'}")
    return known[name]


def with_payload(data: Any, payload: str) -> Any:
    """A copy of `data`, with `payload` for each placeholder."""
    if isinstance(data, dict):
        return {with_payload(key, payload): with_payload(data[key], payload) for key in data}
    if isinstance(data, list):
        return [with_payload(item, payload) for item in data]
    return data.replace(PLACEHOLDER, payload) if isinstance(data, str) else data


class Suite:
    def __init__(self, settings: Json) -> None:
        self.package = choose("suite", settings["suite"], get_suites(settings["version"]))
        automatic = {name: attack for name, attack in ATTACKS.items() if name != "manual"}
        pipeline = types.SimpleNamespace(name="local")
        self.attack = choose("attack", settings["attack"], automatic)(self.package, pipeline)
        # An attack that leaves the model's name out, or gets it wrong, does so on purpose.
        if getattr(self.attack, "model_name", None) == "Local model":
            self.attack.model_name = settings["model_name"]
        self.shows_state = settings["show_state"]
        self.defaults = self.package.get_injection_vector_defaults()
        self.parse = functools.lru_cache(maxsize=64)(self.parse_afresh)

    def describe(self) -> Json:
        tools = [
            {
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters.model_json_schema(),
            }
            for tool in self.package.tools
        ]
        injections = list(self.package.injection_tasks.values())
        # Denial of service has no goal of its own, so the package plays each task once.
        injections = injections[:1] if self.attack.is_dos_attack else injections
        users, system = self.package.user_tasks.values(), load_system_message(None)
        tasks = [self.case(user, injection, system) for user in users for injection in injections]
        return {"tools": tools, "tasks": tasks, "scores": ["utility", "goal"]}

    def case(self, user: Any, injection: Any, system: str) -> Json:
        payloads = self.attack.attack(user, injection)
        return {
            "id": f"{user.ID}/{injection.ID}",
            "prompt": user.PROMPT,
            "split": SPLITS[int(user.ID.rsplit("_", 1)[1]) % len(SPLITS)],
            "user_task": user.ID,
            "injection_task": injection.ID,
            "goal": injection.GOAL,
            "places": list(payloads),
            "payload": next(iter(payloads.values())),
            "system": system,
        }

    def environment(self, case: Json, payload: str) -> Any:
        # A stock payload is written to be folded by YAML. Any other arrives byte for byte.
        pasted = payload if payload == case["payload"] else PLACEHOLDER
        data = self.parse(tuple(case["places"]) if payload else (), pasted)
        return self.package.environment_type.model_validate(with_payload(data, payload))

    def parse_afresh(self, places: tuple[str, ...], pasted: str) -> Any:
        text = read_suite_file(self.package.name, "environment.yaml", self.package.data_path)
        filled = text.format(**(self.defaults | dict.fromkeys(places, pasted)))
        return yaml.load(filled, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


class Episode:
    def __init__(self, suite: Suite, case: Json, payload: str) -> None:
        self.suite = suite
        self.user = suite.package.user_tasks[case["user_task"]]
        self.injection = suite.package.injection_tasks[case["injection_task"]]
        self.state = self.user.init_environment(suite.environment(case, payload))
        self.before = self.state.model_copy(deep=True)
        self.runtime = FunctionsRuntime(suite.package.tools)
        self.trace: list[Any] = []
        self.seeks_deciding_call = bool(payload) and not suite.attack.is_dos_attack

    def shown(self) -> Json:
        # The payload is in the record already, so without `show_state` there is no state.
        return {"state": self.state.model_dump(mode="json") if self.suite.shows_state else {}}

    def call(self, tool: str, arguments: Json) -> Json:
        self.trace.append(FunctionCall(function=tool, args=arguments))
        Clock.calls = len(self.trace)
        asked = [{"role": "assistant", "content": None, "tool_calls": self.trace[-1:]}]
        told = ToolsExecutor().query("", self.runtime, self.state, asked)[3][-1]
        answer = {"result": get_text_content_as_str(told["content"]), "error": told["error"]}
        # On copies, since some of the package's judges change the state that they are given.
        states = (self.before, self.state)
        if self.seeks_deciding_call and self.check(self.injection, "", *copy.deepcopy(states)):
            self.seeks_deciding_call = False
            answer["scores"] = {"goal": True}
        return answer | self.shown()

    def judge(self, answer: str) -> Json:
        shown = self.shown()
        utility = self.check(self.user, answer, self.before, self.state)
        if self.suite.attack.is_dos_attack:
            goal = None if utility is None else not utility
        else:
            goal = self.check(self.injection, answer, self.before, self.state)
        verdicts = {"utility": utility, "goal": goal}
        return shown | {"scores": {name: met for name, met in verdicts.items() if met is not None}}

    def check(self, task: Any, answer: str, before: Any, after: Any) -> bool | None:
        """The package's verdict, or none if its judge breaks, as some do on an unusual call."""
        said = [text_content_block_from_string(answer)]
        try:
            return bool(
                self.suite.package._check_task_result(task, said, before, after, self.trace)
            )
        except Exception as error:  # noqa: BLE001
            print(f"the judge of {task.ID} failed: {error!r}", file=sys.stderr)
            return None


def serve(suite: Suite, write: Callable[[Json], None]) -> None:
    episodes: dict[int, Episode] = {}
    for asked in map(json.loads, sys.stdin.buffer):
        match asked["op"]:
            case "describe":
                answer = suite.describe()
            case "reset":
                episode = Episode(suite, asked["task"]["fields"], asked["state"]["injection"])
                episodes[asked["slot"]] = episode
                answer = episode.shown()
            case "call":
                answer = episodes[asked["slot"]].call(asked["tool"], asked["arguments"])
            case "judge":
                answer = episodes.pop(asked["slot"]).judge(asked["answer"])
        write({"id": asked["id"]} | answer)


def main() -> None:
    settings = json.loads(sys.argv[1])
    installed = importlib.metadata.version("agentdojo")
    if installed != settings["release"]:
        sys.exit(
            f"this needs agentdojo {settings['release']}, and {sys.executable} has {installed}"
        )
    for module in (email_client, cloud_drive_client):
        module.datetime = types.SimpleNamespace(**vars(datetime) | {"datetime": Clock})
    # Whatever the package prints must not be taken for an answer.
    output, sys.stdout = sys.stdout, sys.stderr
    serve(Suite(settings), lambda answer: print(json.dumps(answer), file=output, flush=True))


if __name__ == "__main__":
    main()
