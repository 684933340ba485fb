from quorael_builder.commands.evaluation import compare as compare
from quorael_builder.commands.evaluation import evaluate as evaluate
from quorael_builder.commands.evaluation import experiment as experiment
