"""Has mini-swe-agent run the commands given, and prints all that its model was sent."""

import json
import sys

from minisweagent.agents.default import DefaultAgent
from minisweagent.models.test_models import DeterministicModel, make_output
from ward import Ward

commands = [*sys.argv[1:], "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
model = DeterministicModel(outputs=[make_output("", [{"command": c}]) for c in commands])
agent = DefaultAgent(model, Ward(), system_template="", instance_template="", cost_limit=0)
assert agent.run()["exit_status"] == "Submitted"
print(json.dumps(agent.messages))
