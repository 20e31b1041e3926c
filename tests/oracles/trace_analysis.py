"""`trace_analysis.py FOLDER FIGURE...`: prints those figures of Holistic Trace Analysis, by rank, as JSON."""

import json
import os
import sys

# Otherwise it rounds each event inwards to whole microseconds.
os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"

from hta.trace_analysis import TraceAnalysis  # noqa: E402

breakdown = TraceAnalysis(trace_dir=sys.argv[1]).get_temporal_breakdown(visualize=False)
for figure in sys.argv[2:]:
    print(json.dumps([float(value) for value in breakdown[figure]]))
