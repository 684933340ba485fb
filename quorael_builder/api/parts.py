from quorael_builder.api.options import optional_kb as optional_kb
