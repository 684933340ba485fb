from quorael_builder.api.rounds import audit as audit
from quorael_builder.api.rounds import next_round as next_round
